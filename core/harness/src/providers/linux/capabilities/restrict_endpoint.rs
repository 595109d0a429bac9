use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::web::{
    DenyRules, discover_servers, encode_url, install_rules, render_rules_preview,
};
use crate::providers::linux::changes::{Change, ChangeContext};
use crate::providers::linux::transport::Script;
use crate::providers::linux::web::WebServers;
use crate::request_rules::{RequestRule, TEST_VALUE};
use crate::{ConfirmedTarget, request_rules};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r#"
summary = "Let only values of the expected shape reach an endpoint's parameters (nginx and Apache)"
title = "Allow only expected values for {parameters} at {path} on {host}"
stages = ["hardening"]
impact = "low"
achieves = ["endpoint_guarded"]
effects = ["filters_requests"]
verbs = ["restrict", "filter"]
handled = "guarded"
parameters = [{ name = "path", kind = "url_path" }, { name = "parameters", kind = "shaped_parameter", list = true }]
command = """
# Answers 403 at {path}
#   unless {parameters.name} is a {parameters.shape}, however it is encoded or repeated
#   and, by one more rule, to a request with a body, if its script would read them from there and needs none"""
undo = "Remove the rule and reload the web server."
manual = """
In the web server or web application firewall of {host}, refuse requests to {path}
  unless {parameters.name} is a {parameters.shape}
Cover encoded and repeated parameters, test the configuration, and reload. Then fix the application itself."""
manual_undo = "Remove the rule and reload."
"#;

fn build_deny_rules(call: &CapabilityCall) -> DenyRules {
    let (path, parameters) =
        (arguments::get_text(call, "path"), arguments::get_pairs(call, "parameters", ["name", "shape"]));
    let name = parameters.first().map_or("", |(name, _)| name);
    let rules = request_rules::build_shape_rules(&path, &parameters);
    let sample = format!("{}?{}={TEST_VALUE}", encode_url(&path), encode_url(name));
    DenyRules { rules, sample, ..DenyRules::default() }
}

fn render_preview(context: &PreviewContext) -> String {
    render_rules_preview(&build_deny_rules(context.call).rules)
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (web, mut deny_rules, path) =
        (discover_servers(context)?, build_deny_rules(context.call), context.get_text("path"));
    let outcome = if should_deny_bodies(context, &web, &path)? {
        deny_rules.rules.push(RequestRule {
            only_with_body: true,
            ..RequestRule::from_path_pattern(&request_rules::build_endpoint_pattern(&path))
        });
        format!("{path} refuses other values, and requests with a body")
    } else {
        format!("{path} refuses other values in its query (request bodies are not inspected)")
    };
    install_rules(context, &web, outcome, |_| deny_rules.clone())
}

/// A web server cannot look into a body. If the script takes its parameters from one too, and has no use for bodies
/// by its code or by the logs, they are refused outright.
fn should_deny_bodies(context: &ChangeContext, web: &WebServers, path: &str) -> Result<bool> {
    let script = if path.ends_with('/') { format!("{path}index.php") } else { path.into() };
    let files = web
        .list_mappings()
        .filter_map(|mount| Some(format!("{}{}", mount.directory, script.strip_prefix(&mount.prefix)?)));
    let mut request = Script::default();
    request.add_call_with_list("excerpts", &["head", "1000000", "source"], files);
    request.add_call_with_list("search_logs", &[&format!("\"POST {}", encode_url(path))], web.list_access_logs());
    let output = context.link.run_checked(&request)?;
    let source: String = output.get_texts("source").collect::<String>().to_lowercase();
    let is_from_attacker = |line: &str| {
        let mut addresses = line.split(' ').take(2).filter_map(|word| word.parse().ok());
        addresses.any(|address| context.profile.confirmed.contains(&ConfirmedTarget::Address(address)))
    };
    let was_posted_to = output.get_texts("found").any(|lines| lines.lines().any(|line| !is_from_attacker(line)));
    let takes_forms =
        ["$_post", "$_files", "php://input", "method=\"post", "method='post"].iter().any(|sign| source.contains(sign));
    Ok(source.contains("$_request") && !takes_forms && !was_posted_to)
}
