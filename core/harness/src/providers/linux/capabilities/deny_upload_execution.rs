use stair_api::Result;
use stair_api::format::format_list;

use super::Capability;
use crate::guards::is_within;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::web::{
    DenyRules, discover_servers, encode_url, install_rules, render_rules_preview,
};
use crate::providers::linux::changes::{Change, ChangeContext, reject_change};
use crate::providers::linux::web::VirtualHost;
use crate::request_rules;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r#"
summary = "Stop the web server from running scripts in upload folders, while it still serves other files (nginx and Apache)"
title = "Stop scripts from running in {folders} on {host}"
stages = ["hardening"]
impact = "low"
achieves = ["uploads_inert"]
verbs = ["harden"]
handled = "made inert"
parameters = [
    { name = "folders", kind = "path", list = true },
    { name = "except", kind = "path", list = true, required = false },
]
command = """
# Answers 403 for any script under {folders.each}
#   except {except}"""
undo = "Remove the rule and reload the web server."
manual = """
In the web server of {host}, refuse scripts under: {folders}
These must keep running: {except}
In nginx, put `location ~* ^/FOLDER/.*\\.(php|phtml|phar) { return 403; }` before the PHP location.
In Apache, use `SetHandler default-handler` and `AllowOverride None` for the folder. Test the configuration and reload."""
manual_undo = "Remove the rule and reload."
"#;

/// Only the host knows under which URL a directory is served.
fn render_preview(&PreviewContext { call, .. }: &PreviewContext) -> String {
    let except = arguments::get_texts(call, "except");
    let rule = |directory: &String| {
        let kept = except.iter().filter(|path| is_within(path, directory));
        let kept: Vec<String> = kept.map(|path| format!("/FOLDER_URL{}", &path[directory.len()..])).collect();
        request_rules::build_script_rule("/FOLDER_URL", &kept, None)
    };
    render_rules_preview(&Vec::from_iter(arguments::get_texts(call, "folders").iter().map(rule)))
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let web = discover_servers(context)?;
    let directories = context
        .get_texts("folders")
        .iter()
        .map(|directory| context.resolve_path(directory))
        .collect::<Result<Vec<_>>>()?;
    if let Some(directory) =
        directories.iter().find(|directory| !web.list_mappings().any(|mount| is_within(directory, &mount.directory)))
    {
        return reject_change(format!("no site serves {directory}"));
    }
    let kept = context.get_texts("except");
    let for_host = |host: &VirtualHost| {
        let mut deny_rules = DenyRules::default();
        for mount in &host.mounts {
            let url = |path: &String| {
                is_within(path, &mount.directory).then(|| format!("{}{}", mount.prefix, &path[mount.directory.len()..]))
            };
            let kept: Vec<String> = kept.iter().filter_map(url).collect();
            for prefix in directories.iter().filter_map(url) {
                let document_root = mount.prefix.is_empty().then_some(&mount.configured_directory);
                deny_rules.rules.push(request_rules::build_script_rule(&prefix, &kept, document_root));
                deny_rules.static_paths.extend(
                    (kept.is_empty() && !prefix.is_empty()).then(|| request_rules::build_directory_pattern(&prefix)),
                );
                deny_rules.sample = encode_url(&format!("{prefix}/stair-check.php"));
            }
        }
        deny_rules
    };
    let outcome = format!(
        "scripts under {} are refused{}",
        format_list(&directories),
        if kept.is_empty() { "" } else { ", except the known ones" }
    );
    install_rules(context, &web, outcome, for_host)
}
