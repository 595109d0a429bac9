use ipnet::IpNet;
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
summary = "Limit how fast each source may open connections to a TCP port; known clients are exempt"
title = "Limit new connections to port {port} on {host}"
stages = ["containment"]
impact = "medium"
achieves = ["flood_limited"]
verbs = ["limit", "throttle", "rate-limit"]
handled = "rate-limited"
expiry = "block"
parameters = [{ name = "port", kind = "port" }]
undo = "Delete those rules."
manual = """
On {host}, or on the load balancer in front of it, limit new connections to port {port} for each source. On Linux:
  iptables -I INPUT -p tcp --syn --dport {port} -m hashlimit --hashlimit-name flood --hashlimit-mode srcip --hashlimit-above 60/minute --hashlimit-burst 30 -j DROP
Exempt any proxy first, then check that the service still answers."""
manual_undo = "Delete that rule: the same command with -D in place of -I."
"#;

fn build_rules(port: u16) -> Rules {
    [vec![Pass(Loopback), Pass(From), Drop(Flooding(port))], Vec::new(), Vec::new()]
}

fn render_preview(context: &PreviewContext) -> String {
    let kind = PreviewKind::Allowlist { placeholder: Some("KNOWN_CLIENTS"), comment: None };
    network::render_rules_preview(context, &build_rules(network::get_port(context.call)), kind)
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let port = network::get_port(context.call);
    let clients = context.profile.clients.iter().filter(|(_, used)| *used == port).map(|(client, _)| client);
    let exempt = clients.chain(&context.profile.never_block).map(|address| IpNet::from(address.to_canonical()));
    let firewall = network::build_allowlist(
        context,
        &network::fetch_firewall_facts(context)?,
        build_rules(port),
        exempt.collect(),
    )?;
    Ok(network::build_allowlist_change(format!("new connections to port {port} are limited for each source"), firewall))
}
