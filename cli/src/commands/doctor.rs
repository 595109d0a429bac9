use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;
use stair_api::format::format_count;
use stair_config::{CONFIG_FILE, Model, Slack, Workspace, matches_pattern};
use stair_harness::{Catalog, Check, Harness, Verdict};
use stair_server::SlackCredentials;

use crate::session::Session;
use crate::terminal::{Spinner, start_line};

const MAX_CONCURRENT_HOSTS: usize = 64;

/// Test the setup, and say how to fix what fails
///
/// It tries the hosts, the model, Slack and the team server, and changes nothing.
#[derive(clap::Args)]
pub struct Args {
    /// Only these hosts of stair.toml
    hosts: Vec<String>,
}

pub fn run(Args { hosts }: Args, session: &Session) -> Result<()> {
    let workspace = session.discover_workspace()?;
    let config = &workspace.config;
    for host in &hosts {
        ensure!(config.hosts.contains_key(host), "{CONFIG_FILE} has no host {host:?}");
    }
    let harness = &Harness::new(workspace.clone(), Arc::new(Catalog::load(&workspace)?));
    let spinner = Spinner::new("Checking");
    let mut groups = Vec::new();
    if hosts.is_empty() {
        groups.push(("configuration".to_owned(), check_configuration(&workspace)));
    }
    let selected_hosts: Vec<&String> =
        config.hosts.keys().filter(|name| hosts.is_empty() || hosts.contains(name)).collect();
    for names in selected_hosts.chunks(MAX_CONCURRENT_HOSTS) {
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(
                names.iter().map(|name| scope.spawn(move || (format!("host {name}"), harness.diagnose(name)))),
            );
            groups.extend(
                threads
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
            );
        });
    }
    if hosts.is_empty() {
        groups.push(("planning".into(), vec![check_planner(config.model.as_ref())]));
        groups.extend(config.slack.as_ref().map(check_slack).transpose()?.map(|checks| ("Slack".into(), checks)));
        groups.extend(config.remote.as_ref().map(|_| ("team server".into(), vec![check_team_server(&workspace)])));
    }
    drop(spinner);

    let failed = groups.iter().flat_map(|(_, checks)| checks).filter(|check| check.verdict == Verdict::Failed).count();
    let json_groups = Vec::from_iter(groups.iter().map(|(name, checks)| json!({ "name": name, "checks": checks })));
    session.print_result(&json!({ "ok": failed == 0, "groups": json_groups }), || {
        groups.iter().for_each(|(name, checks)| print_checks(name, checks))
    })?;
    ensure!(failed == 0, "{} failed", format_count(failed, "check"));
    Ok(())
}

fn print_checks(name: &str, checks: &[Check]) {
    start_line().with_bold(name).print();
    let width = checks.iter().map(|check| check.subject.chars().count()).max().unwrap_or_default();
    for check in checks {
        let mark = match check.verdict {
            Verdict::Good => start_line().with_success("  ok    "),
            Verdict::Limited => start_line().with_warning("  note  "),
            Verdict::Failed => start_line().with_error("  FAIL  "),
        };
        mark.with_text(format!("{:width$}  ", check.subject)).with_hanging_indent().with_text(&check.finding).print();
        if let Some(remedy) = &check.remedy {
            start_line().with_text(" ".repeat(width + 10)).with_hanging_indent().with_dim(remedy).print();
        }
    }
}

fn check_configuration(workspace: &Workspace) -> Vec<Check> {
    let (file, config) = (workspace.root.join(CONFIG_FILE), &workspace.config);
    if !file.exists() {
        return vec![Check::new_limited(
            "file",
            format!("no {CONFIG_FILE}, so every step is manual"),
            "Run `stair init`.",
        )];
    }
    let mut checks = vec![Check::new_passed("file", file.display().to_string())];
    if config.remote.is_some() {
        return checks;
    }
    if config.hosts.is_empty() {
        checks.push(Check::new_limited("hosts", "none, so every step is manual", "Add a [hosts.NAME] table for each."));
    }
    if config.policy.trusted.is_empty() {
        checks.push(Check::new_limited(
            "trusted",
            "no addresses",
            "List your administrators' and scanners' under policy.trusted, so that they are never blocked.",
        ));
    }
    if config.policy.shadow {
        checks.push(Check::new_limited("shadow", "Stair only proposes", "Remove policy.shadow to let it act."));
    }
    for pattern in config.policy.rules.iter().flat_map(|rule| &rule.hosts) {
        if !config.hosts.keys().any(|name| matches_pattern(pattern, name)) {
            checks.push(Check::new_failed(
                "rules",
                format!("no host matches {pattern:?}"),
                "Correct the name, or the rule protects nothing.",
            ));
        }
    }
    checks
}

fn check_planner(model: Option<&Model>) -> Check {
    let Some(model) = model else { return Check::new_passed("reasoner", "built in") };
    match stair_model::Client::new(model).check_connection() {
        Ok(time) => Check::new_passed("model", format!("{} answered in {time:.1?}", model.name)),
        Err(failure) => Check::new_failed(
            "model",
            format!("{} {failure}", model.name),
            "Check base_url, name and the key under [model]. Until it answers, the built-in reasoner plans.",
        ),
    }
}

fn check_slack(settings: &Slack) -> Result<Vec<Check>> {
    let credentials = match SlackCredentials::from_environment() {
        Ok(credentials) => credentials,
        Err(error) => {
            return Ok(vec![Check::new_failed("tokens", error.message, "Set them from your Slack app's settings.")]);
        }
    };
    let results =
        tokio::runtime::Runtime::new()?.block_on(stair_server::run_slack_preflight(settings, &credentials))?;
    let mut checks = Vec::from_iter(results.into_iter().map(|result| match result.failure {
        None => Check::new_passed(&result.subject, "works"),
        Some(failure) => Check::new_failed(&result.subject, failure, result.remedy),
    }));
    if settings.approvers.is_empty() {
        checks.push(Check::new_limited(
            "approvers",
            "none, so nobody can approve from Slack",
            "List users or groups under slack.approvers.",
        ));
    }
    Ok(checks)
}

fn check_team_server(workspace: &Workspace) -> Check {
    match stair_server::connect_engine(workspace).and_then(|engine| engine.list_events(0, std::time::Duration::ZERO)) {
        Ok(_) => Check::new_passed("access", "it takes this workspace's token"),
        Err(error) => Check::new_failed(
            "access",
            error.message,
            "Check remote.url, and give this workspace a token with `stair token use`.",
        ),
    }
}
