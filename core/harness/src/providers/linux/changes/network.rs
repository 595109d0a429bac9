//! Firewall changes of two kinds: a block drops the listed networks, and an allowlist drops all others.

use ipnet::IpNet;
use stair_api::format::format_list;
use stair_api::{CapabilityCall, Result};
use stair_config::{Policy, TransportKind};

use super::firewall::{Firewall, Rules, format_network, render_nft_expiry, render_nft_ruleset};
use super::{Change, ChangeContext, Operation, reject_change};
use crate::guards::{check_unprotected_path, refuse_call};
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::survey::system_info;
use crate::providers::linux::transport::{Script, ScriptOutput};

/// The kernel takes a filter of only so many addresses.
const MAX_NETWORKS_PER_FILTER: usize = 200;
const MAX_PREVIEW_NETWORKS: usize = 20;

pub fn fetch_firewall_facts(context: &ChangeContext) -> Result<ScriptOutput> {
    context.link.run_checked(Script::default().add_bare_call("firewall_facts"))
}

pub fn get_port(call: &CapabilityCall) -> u16 {
    arguments::get_text(call, "port").parse().unwrap_or_default()
}

fn build_firewall(
    context: &ChangeContext,
    facts: &ScriptOutput,
    rules: Rules,
    networks: Vec<IpNet>,
) -> Result<Firewall> {
    let Ok(backend) = facts.get_text("backend").trim().parse() else {
        return reject_change(
            "the host has neither a working nft nor iptables; install one, or use the firewall in front of it",
        );
    };
    let is_protected = |path: &str| check_unprotected_path(context.workspace, context.profile, path).is_err();
    Ok(Firewall {
        // Short, since iptables limits the names of its chains.
        name: format!("stair_{}", context.id.rsplit('-').next().unwrap_or_default()),
        backend,
        networks: IpNet::aggregate(&networks),
        rules,
        is_boot_entry_protected: facts.get_text("boot").lines().any(is_protected),
    })
}

/// Stair's own address, if it comes over the network.
fn list_responder_networks(context: &ChangeContext) -> Result<Vec<IpNet>> {
    if context.link.host.via == Some(TransportKind::Ssh) && context.access.address.is_none() {
        return refuse_call("the host does not say which address Stair comes from, so the rule could shut it out");
    }
    Ok(Vec::from_iter(context.access.address.map(IpNet::from)))
}

/// A filter for ss.
fn build_connection_filter(networks: &[IpNet]) -> String {
    let test = |network: &IpNet| match network {
        IpNet::V4(_) => format!("dst {}", format_network(network)),
        IpNet::V6(_) => format!("dst [{}]", format_network(network)),
    };
    networks.iter().map(test).collect::<Vec<_>>().join(" or ")
}

#[derive(Clone, Copy)]
pub enum PreviewKind {
    Block,
    /// `placeholder` stands for allowed addresses that are not known until the change is prepared.
    Allowlist {
        placeholder: Option<&'static str>,
        comment: Option<&'static str>,
    },
}

/// Of a long list it shows the widest networks, where a mistake would cost the most.
pub fn render_rules_preview(context: &PreviewContext, rules: &Rules, kind: PreviewKind) -> String {
    let mut networks = IpNet::aggregate(&match kind {
        PreviewKind::Block => arguments::get_networks(context.call, "addresses"),
        PreviewKind::Allowlist { .. } => list_allowed_networks(context.call, context.policy),
    });
    networks.sort_by_key(|network| network.prefix_len().saturating_add(128 - network.max_prefix_len()));
    let (shown, hidden) = networks.split_at(networks.len().min(MAX_PREVIEW_NETWORKS));
    let mut listed = [true, false].map(|ipv4| {
        let is_of_family = |network: &&IpNet| network.addr().is_ipv4() == ipv4;
        let more = Some(hidden.iter().filter(is_of_family).count()).filter(|more| *more > 0);
        Vec::from_iter(
            shown.iter().filter(is_of_family).map(format_network).chain(more.map(|more| format!("… {more} more"))),
        )
    });
    if let PreviewKind::Allowlist { placeholder, .. } = kind {
        listed[0].extend(std::iter::once("STAIR_ADDRESS").chain(placeholder).map(String::from));
    }
    let ruleset = render_nft_ruleset("stair_ID", rules, &listed);
    let expiry = render_nft_expiry("stair_ID", context.minutes.map(|minutes| u64::from(minutes) * 60));
    let mut text = format!("nft -f - <<'END'   # or the same rules through iptables-restore\n{ruleset}\n{expiry}\nEND");
    if matches!(kind, PreviewKind::Block) {
        text += &format!(
            "\nss -K -t -n '{}{}'",
            build_connection_filter(shown),
            if hidden.is_empty() { "" } else { " or …" }
        );
    }
    if !hidden.is_empty() {
        text += "\n# The widest come first. `stair show --json` lists them all.";
    }
    if let PreviewKind::Allowlist { comment: Some(comment), .. } = kind {
        text += &format!("\n# {comment}");
    }
    text + "\n# /etc/stair-firewall.sh, run by systemd or cron, loads it again at boot."
}

pub fn prepare_block(context: &ChangeContext, rules: Rules, direction: &str) -> Result<Change> {
    let facts = fetch_firewall_facts(context)?;
    let firewall = build_firewall(context, &facts, rules, arguments::get_networks(context.call, "addresses"))?;
    let tables = facts.get_text("addresses");
    let is_hit = |own: &_| firewall.networks.iter().any(|network| network.contains(own));
    if let Some(own) = system_info::parse_addresses(&tables, &tables).into_iter().find(is_hit) {
        return refuse_call(format!("{own} is an address of the host itself"));
    }
    let filters: Vec<String> = firewall.networks.chunks(MAX_NETWORKS_PER_FILTER).map(build_connection_filter).collect();
    let mut change = Change::from_outcome(format!(
        "{} drops traffic {direction} {}",
        firewall.backend,
        format_list(context.get_texts("addresses"))
    ));
    change.operations.push(Operation::Firewall(firewall));
    change.add_routine("disconnect", filters);
    Ok(change)
}

fn list_allowed_networks(call: &CapabilityCall, policy: &Policy) -> Vec<IpNet> {
    policy.trusted.iter().map(|network| network.0).chain(arguments::get_networks(call, "clients")).collect()
}

/// The listed networks are the trusted ones, the call's `clients`, Stair's own address and `exempt`.
pub fn build_allowlist(
    context: &ChangeContext,
    facts: &ScriptOutput,
    rules: Rules,
    exempt: Vec<IpNet>,
) -> Result<Firewall> {
    let allowed = list_allowed_networks(context.call, &context.workspace.config.policy);
    build_firewall(context, facts, rules, [allowed, list_responder_networks(context)?, exempt].concat())
}

pub fn build_allowlist_change(outcome: String, firewall: Firewall) -> Change {
    Change { operations: vec![Operation::Firewall(firewall)], risks_access: true, ..Change::from_outcome(outcome) }
}
