use stair_api::format::format_list;
use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::web::{
    DenyRules, discover_servers, encode_url, install_rules, render_rules_preview,
};
use crate::providers::linux::changes::{Change, ChangeContext};
use crate::request_rules;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r##"
summary = "Refuse every request to URL paths (nginx and Apache)"
title = "Close {paths} on {host}"
stages = ["containment", "hardening"]
impact = "medium"
achieves = ["endpoint_closed"]
effects = ["denies_requests"]
verbs = ["close", "deny", "disable"]
handled = "closed"
parameters = [{ name = "paths", kind = "url_path", list = true, guard = "alters" }]
command = "# Answers 403 at {paths.each}"
undo = "Remove the rule and reload the web server."
manual = """
In the web server of {host}, answer 403 to every request for: {paths}
Use `location ^~ PATH { return 403; }` in nginx, or `<Location PATH>` with `Require all denied` in Apache.
Test the configuration, reload, and request the path to check."""
manual_undo = "Remove the rule and reload."
"##;

fn build_deny_rules(call: &CapabilityCall) -> DenyRules {
    let paths = arguments::get_texts(call, "paths");
    let rules = paths.iter().map(|path| request_rules::build_denial_rule(path)).collect();
    let sample = encode_url(paths.first().map_or("/", String::as_str));
    DenyRules { rules, sample, ..DenyRules::default() }
}

fn render_preview(context: &PreviewContext) -> String {
    render_rules_preview(&build_deny_rules(context.call).rules)
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let deny_rules = build_deny_rules(context.call);
    let outcome = format!("requests for {} are refused", format_list(context.get_texts("paths")));
    install_rules(context, &discover_servers(context)?, outcome, |_| deny_rules.clone())
}
