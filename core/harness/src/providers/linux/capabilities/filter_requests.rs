use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::web::{
    DenyRules, discover_servers, encode_url, install_rules, render_rules_preview,
};
use crate::providers::linux::changes::{Change, ChangeContext};
use crate::request_rules;
use crate::request_rules::TEST_VALUE;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r##"
summary = "Refuse requests that match the patterns of web attacks, under a path (nginx and Apache)"
title = "Filter {attacks} under {path} on {host}"
stages = ["hardening"]
impact = "low"
achieves = ["requests_filtered"]
effects = ["filters_requests"]
verbs = ["filter"]
handled = "filtered"
parameters = [
    { name = "path", kind = "url_path" },
    { name = "attacks", kind = "line", list = true, choices = ["sql_injection", "command_injection", "shell_command", "path_traversal", "code_injection", "cross_site_scripting"] },
]
command = "# Answers 403 under {path} to the patterns of: {attacks}"
undo = "Remove the rule and reload the web server."
manual = """
In the web application firewall of {host}, turn on blocking under {path} for: {attacks}
Check that ordinary requests still work. Then fix the application itself."""
manual_undo = "Turn those rules off."
"##;

fn build_deny_rules(call: &CapabilityCall) -> DenyRules {
    let path = arguments::get_text(call, "path");
    let rules = request_rules::build_attack_rules(&path, &arguments::get_texts(call, "attacks"));
    let sample = format!("{}?check={TEST_VALUE}", encode_url(&path));
    DenyRules { rules, sample, ..DenyRules::default() }
}

fn render_preview(context: &PreviewContext) -> String {
    render_rules_preview(&build_deny_rules(context.call).rules)
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let deny_rules = build_deny_rules(context.call);
    let outcome = format!("queries under {} are filtered (request bodies are not inspected)", context.get_text("path"));
    install_rules(context, &discover_servers(context)?, outcome, |_| deny_rules.clone())
}
