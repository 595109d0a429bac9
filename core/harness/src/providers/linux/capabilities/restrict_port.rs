use stair_api::Result;
use stair_api::format::format_list;

use super::Capability;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::firewall::PacketMatch::*;
use crate::providers::linux::changes::firewall::Rule::{Drop, Pass};
use crate::providers::linux::changes::firewall::{Rules, format_network};
use crate::providers::linux::changes::network::PreviewKind;
use crate::providers::linux::changes::{Change, ChangeContext, network};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r##"
summary = "Let only its legitimate clients reach a port; loopback, Stair and trusted addresses always stay"
title = "Restrict port {port} on {host} to its clients"
stages = ["hardening"]
impact = "medium"
achieves = ["port_restricted"]
effects = ["restricts_port"]
verbs = ["restrict", "firewall", "close"]
handled = "restricted"
parameters = [{ name = "port", kind = "port" }, { name = "clients", kind = "network", list = true, required = false }]
command = "# Closes port {port} to all but loopback, Stair's address, the trusted addresses and the named clients"
undo = "Delete those rules."
manual = """
In the firewall or security group of {host}, close port {port} to everyone but your own administrators
  and these clients: {clients}
Make the rule permanent, and check from one client and from one stranger."""
manual_undo = "Remove the rule."
"##;

/// Matching published ports turns on connection tracking, which only a host that `is_forwarding` packets needs.
fn build_rules(port: u16, is_forwarding: bool) -> Rules {
    let forwarded = if is_forwarding { vec![Pass(From), Drop(ToPublishedPort(port))] } else { Vec::new() };
    [vec![Pass(Loopback), Pass(From), Drop(ToPort(port))], forwarded, Vec::new()]
}

fn render_preview(context: &PreviewContext) -> String {
    let comment = Some("A host that forwards nothing gets no forward chain.");
    let rules = build_rules(network::get_port(context.call), true);
    network::render_rules_preview(context, &rules, PreviewKind::Allowlist { placeholder: None, comment })
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (facts, port) = (network::fetch_firewall_facts(context)?, network::get_port(context.call));
    let rules = build_rules(port, facts.get_text("forwards").contains('1'));
    let firewall = network::build_allowlist(context, &facts, rules, Vec::new())?;
    let allowed = format_list(firewall.networks.iter().map(format_network).chain(["the host itself".into()]));
    Ok(network::build_allowlist_change(format!("port {port} is open only to {allowed}"), firewall))
}
