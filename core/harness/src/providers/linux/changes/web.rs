//! Puts rules that refuse requests into the running web servers.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use stair_api::Result;

use super::rewrite::FileEdit;
use super::{Change, ChangeContext, preview, reject_change};
use crate::guards::check_legitimate_requests;
use crate::providers::linux::web::{Software, VirtualHost, WebServer, WebServers, apache, nginx};
use crate::quoting::to_bytes;
use crate::request_rules::RequestRule;

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// What one virtual host is to refuse.
#[derive(Clone, Default)]
pub struct DenyRules {
    pub rules: Vec<RequestRule>,
    /// A harmless request that they refuse.
    pub sample: String,
    /// Patterns of paths where nothing but plain files is served.
    pub static_paths: Vec<String>,
}

pub fn encode_url(text: &str) -> String {
    percent_encode(&to_bytes(text), ESCAPED_IN_URLS).to_string()
}

pub fn render_rules_preview(rules: &[RequestRule]) -> String {
    let location = "a new file that each nginx site includes (Apache gets the same patterns in <If> sections)";
    format!("{}\nnginx -t && kill -s HUP NGINX_PID", preview::render_addition(location, &nginx::render_rules(rules)))
}

pub fn discover_servers(context: &ChangeContext) -> Result<WebServers> {
    let web = WebServers::discover(context.link)?;
    match web.problems.first() {
        Some(problem) => reject_change(problem),
        None if web.servers.is_empty() => reject_change("neither nginx nor Apache is running on the host"),
        None => Ok(web),
    }
}

pub fn install_rules(
    context: &ChangeContext,
    web: &WebServers,
    outcome: String,
    for_host: impl Fn(&VirtualHost) -> DenyRules,
) -> Result<Change> {
    let mut change = Change::from_outcome(outcome);
    for server in &web.servers {
        let hosts = server.hosts.iter().map(|host| (host, for_host(host)));
        let hosts: Vec<_> = hosts.filter(|(_, deny_rules)| !deny_rules.rules.is_empty()).collect();
        if hosts.is_empty() {
            continue;
        }
        hosts.iter().try_for_each(|(_, deny_rules)| check_legitimate_requests(&deny_rules.rules, context.profile))?;
        match server.software {
            Software::Nginx => include_in_nginx(context, server, &hosts, &mut change)?,
            Software::Apache => include_in_apache(context, server, &hosts, &mut change)?,
        }
        change.add_reload(&format!("reload_{}", server.software.get_name()));
        // Apache may redirect a plain request before it asks who is allowed.
        let listens = hosts
            .iter()
            .flat_map(|(host, deny_rules)| host.listens.iter().map(move |listen| (*host, listen, deny_rules)));
        let prefers_tls = server.software == Software::Apache;
        if let Some((host, listen, deny_rules)) =
            listens.filter(|(_, listen, _)| listen.direct).min_by_key(|(_, listen, _)| listen.tls != prefers_tls)
        {
            let (scheme, name) =
                (if listen.tls { "https" } else { "http" }, host.name.as_deref().unwrap_or("localhost"));
            change.add_check([
                "refused_check",
                scheme,
                &listen.address,
                &listen.port.to_string(),
                name,
                &deny_rules.sample,
            ]);
        }
    }
    if change.operations.is_empty() {
        reject_change("the web server has no site to put the rule in")
    } else {
        Ok(change)
    }
}

/// Beside the main configuration, with an extension that no wildcard there includes.
fn create_rules_file(
    context: &ChangeContext,
    server: &WebServer,
    number: usize,
    rules: &str,
    change: &mut Change,
) -> Result<String> {
    let directory =
        context.resolve_path(server.main_file.rsplit_once('/').map_or("/etc", |(directory, _)| directory))?;
    let path = format!("{directory}/stair-{}-{number}.rules", context.id);
    change.add_routine("create", [&path, "644", &format!("# {}\n{rules}", context.format_attribution())]);
    Ok(path)
}

fn include_in_nginx(
    context: &ChangeContext,
    server: &WebServer,
    hosts: &[(&VirtualHost, DenyRules)],
    change: &mut Change,
) -> Result<()> {
    let (mut rules_files, mut edits) = (BTreeMap::<String, String>::new(), BTreeMap::<String, FileEdit>::new());
    let mut done = Vec::new();
    for (host, deny_rules) in hosts {
        let Some((file, opening)) = &host.opening else { continue };
        let (rules, file) = (nginx::render_rules(&deny_rules.rules), context.resolve_path(file)?);
        if !rules_files.contains_key(&rules) {
            rules_files.insert(rules.clone(), create_rules_file(context, server, rules_files.len(), &rules, change)?);
        }
        if !edits.contains_key(&file) {
            edits.insert(file.clone(), FileEdit::open_existing(context.link, &file)?);
        }
        let Some(edit) = edits.get_mut(&file).filter(|edit| edit.before.starts_with(opening)) else {
            return reject_change(format!("{file} was changed by someone else at the same moment"));
        };
        // A file that is included twice is edited once.
        if !done.contains(&(file.clone(), opening.len())) {
            edit.insert(opening.len(), format!("\n    include \"{}\";", rules_files[&rules]));
            done.push((file, opening.len()));
        }
    }
    edits.into_values().for_each(|edit| change.add_rewrite(edit));
    Ok(())
}

fn include_in_apache(
    context: &ChangeContext,
    server: &WebServer,
    hosts: &[(&VirtualHost, DenyRules)],
    change: &mut Change,
) -> Result<()> {
    let mut sections: Vec<String> = Vec::new();
    for (_, deny_rules) in hosts {
        sections.push(apache::render_rules(&deny_rules.rules));
        sections.extend(deny_rules.static_paths.iter().map(|pattern| apache::render_static(pattern)));
    }
    sections.sort();
    sections.dedup();
    let rules_file = create_rules_file(context, server, 0, &sections.concat(), change)?;
    let mut main = FileEdit::open_existing(context.link, &context.resolve_path(&server.main_file)?)?;
    main.append(&format!("Include \"{rules_file}\"\n"));
    change.add_rewrite(main);
    Ok(())
}
