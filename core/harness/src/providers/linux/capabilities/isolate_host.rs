use stair_api::Result;

use super::Capability;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::firewall::PacketMatch::*;
use crate::providers::linux::changes::firewall::Rule::{Drop, Pass};
use crate::providers::linux::changes::firewall::Rules;
use crate::providers::linux::changes::network::PreviewKind;
use crate::providers::linux::changes::{Change, ChangeContext, network};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r##"
summary = "Cut a host off from everything but Stair and the trusted addresses"
title = "Isolate {host}"
stages = ["containment"]
impact = "high"
achieves = ["host_isolated"]
effects = ["isolates_host"]
verbs = ["isolate", "disconnect", "unplug"]
handled = "isolated"
temporary = true
expiry = "isolation"
command = "# Drops all traffic except loopback, DHCP, Stair's address and the trusted addresses"
undo = "Delete those rules. It lifts itself within 90 seconds if Stair cannot log in again."
manual = """
Cut {host} off from the network, and leave it running so that its memory survives.
Use your EDR's network containment, a security group that admits only responders, or the switch port.
Check that you can still reach it, and that it cannot open a connection to anything else."""
manual_undo = "Reconnect the host in the same place."
"##;

fn build_rules() -> Rules {
    let allow_only = |responders| vec![Pass(Loopback), Pass(responders), Pass(Housekeeping), Drop(All)];
    [allow_only(From), vec![Pass(From), Pass(To), Drop(All)], allow_only(To)]
}

fn render_preview(context: &PreviewContext) -> String {
    network::render_rules_preview(context, &build_rules(), PreviewKind::Allowlist { placeholder: None, comment: None })
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let firewall =
        network::build_allowlist(context, &network::fetch_firewall_facts(context)?, build_rules(), Vec::new())?;
    let outcome = "only Stair and trusted addresses can exchange traffic with the host";
    Ok(network::build_allowlist_change(outcome.into(), firewall))
}
