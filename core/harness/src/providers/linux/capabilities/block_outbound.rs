use stair_api::Result;

use super::Capability;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::firewall::PacketMatch::*;
use crate::providers::linux::changes::firewall::Rule::{Drop, Pass};
use crate::providers::linux::changes::firewall::Rules;
use crate::providers::linux::changes::network::PreviewKind;
use crate::providers::linux::changes::{Change, ChangeContext, network};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r#"
summary = "Drop traffic from the host to addresses or ranges, and end its open connections to them"
title = "Block traffic from {host} to {addresses}"
stages = ["containment"]
impact = "low"
achieves = ["callback_blocked"]
effects = ["blocks_network"]
verbs = ["block", "ban", "firewall"]
handled = "blocked"
expiry = "block"
parameters = [{ name = "addresses", kind = "network", list = true, guard = "blocks" }]
undo = "Delete those rules. Another incident's block of the same address stays."
manual = """
On {host}, or on the firewall in front of it, drop all traffic to: {addresses}
On Linux, for each address (ip6tables for IPv6):
  iptables -I OUTPUT -d ADDRESS -j DROP; iptables -I FORWARD -d ADDRESS -j DROP; ss -K dst ADDRESS
Check that `ss -tn dst ADDRESS` lists no connection."""
manual_undo = "Delete those rules: the same commands with -D in place of -I."
"#;

fn build_rules() -> Rules {
    [Vec::new(), vec![Drop(To)], vec![Pass(Resets), Drop(To)]]
}

fn render_preview(context: &PreviewContext) -> String {
    network::render_rules_preview(context, &build_rules(), PreviewKind::Block)
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    network::prepare_block(context, build_rules(), "to")
}
