use stair_api::Result;
use stair_api::format::format_list;

use super::Capability;
use crate::guards::refuse_call;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::rewrite::FileEdit;
use crate::providers::linux::changes::{Change, ChangeContext, preview};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r#"
summary = "Make domain names resolve to nothing on a host"
title = "Sinkhole {domains} on {host}"
stages = ["containment"]
impact = "low"
achieves = ["domain_blocked"]
effects = ["blocks_domain"]
verbs = ["sinkhole", "block"]
handled = "sinkholed"
parameters = [{ name = "domains", kind = "domain", list = true, guard = "alters" }]
undo = "Remove those lines from /etc/hosts."
manual = """
Block these names at the DNS resolver that {host} uses: {domains}
Or put a line `0.0.0.0 NAME` for each at the top of its hosts file. Check with `getent hosts NAME`."""
manual_undo = "Remove the resolver rule or those lines."
"#;

fn render_sinkhole_lines(domains: &[String], remark: &str) -> String {
    domains.iter().map(|domain| format!("0.0.0.0 {domain} # {remark}\n:: {domain} # {remark}\n")).collect()
}

fn render_preview(&PreviewContext { call, .. }: &PreviewContext) -> String {
    let lines =
        render_sinkhole_lines(&arguments::get_texts(call, "domains"), &preview::format_placeholder_attribution());
    preview::render_addition("/etc/hosts, whose other lines lose these names", &lines)
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let domains = context.get_texts("domains");
    let config = &context.workspace.config;
    let is_ours = |domain: &&String| {
        let mut urls = config.hosts.values().flat_map(|host| host.services.values());
        config.hosts.contains_key(*domain)
            || urls.any(|url| url.0.host_str().is_some_and(|name| name.eq_ignore_ascii_case(domain)))
    };
    if let Some(domain) = domains.iter().find(is_ours) {
        return refuse_call(format!("{domain} is a name of ours"));
    }
    let mut hosts = FileEdit::open_existing(context.link, &context.resolve_path("/etc/hosts")?)?;
    hosts.insert(0, render_sinkhole_lines(&domains, &context.format_attribution()));
    // A resolver may give every line's address, not only the first.
    for (range, line) in hosts.list_lines().into_iter().filter(|(_, line)| !line.contains("Added by Stair")) {
        let words = line.split('#').next().unwrap_or_default().split_whitespace();
        let (sinkholed, kept): (Vec<_>, Vec<_>) =
            words.partition(|word| domains.iter().any(|domain| domain.eq_ignore_ascii_case(word)));
        if !sinkholed.is_empty() {
            hosts.replace(range, if kept.len() > 1 { kept.join(" ") + "\n" } else { String::new() });
        }
    }
    let mut change = Change::from_outcome(format!("/etc/hosts gives no address for {}", format_list(&domains)));
    change.add_rewrite(hosts);
    change.add_reload("reload_accounts");
    Ok(change)
}
