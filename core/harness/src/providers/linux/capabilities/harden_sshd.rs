use std::collections::BTreeMap;

use stair_api::Result;
use stair_api::format::format_list;

use super::Capability;
use crate::manifest::arguments;
use crate::manifest::arguments::is_name;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::services::{RELOAD_SSHD, configure_sshd};
use crate::providers::linux::changes::{Change, ChangeContext, preview, reject_change, services};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r#"
summary = "Give SSH clients fewer tries and refuse empty passwords; the named accounts lose password login"
title = "Harden sshd on {host}"
stages = ["hardening"]
impact = "low"
achieves = ["guessing_limited"]
effects = ["modifies_account"]
verbs = ["harden"]
handled = "hardened"
parameters = [{ name = "key_only", kind = "account", list = true, required = false, guard = "alters" }]
undo = "Remove those lines and reload sshd."
manual = """
On {host}, with a session kept open, put `MaxAuthTries 4` and `PermitEmptyPasswords no` at the top of /etc/ssh/sshd_config.
At its end, add `Match User {key_only.each}` with `PasswordAuthentication no` and `KbdInteractiveAuthentication no`.
Run `sshd -t`, reload sshd, and check that you can log in anew."""
manual_undo = "Remove those lines and reload sshd."
"#;

const MAX_TRIES: u32 = 4;
const MAX_LOGIN_GRACE_SECONDS: u32 = 30;

/// What sshd's present `options` lack. With no options, everything.
fn list_missing_settings(options: &BTreeMap<String, String>) -> Vec<String> {
    let get_number = |name: &str| options.get(name).and_then(|value| value.parse::<u32>().ok());
    // A grace time of 0 means no limit.
    let is_strict = [
        get_number("maxauthtries").is_some_and(|tries| tries <= MAX_TRIES),
        get_number("logingracetime").is_some_and(|seconds| (1..=MAX_LOGIN_GRACE_SECONDS).contains(&seconds)),
        options.get("permitemptypasswords").is_some_and(|value| value.eq_ignore_ascii_case("no")),
    ];
    let settings = [
        format!("MaxAuthTries {MAX_TRIES}"),
        format!("LoginGraceTime {MAX_LOGIN_GRACE_SECONDS}"),
        "PermitEmptyPasswords no".into(),
    ];
    settings.into_iter().zip(is_strict).filter(|(_, is_strict)| !is_strict).map(|(setting, _)| setting).collect()
}

fn render_key_only_block(accounts: &[String]) -> Option<String> {
    let settings = "    PasswordAuthentication no\n    KbdInteractiveAuthentication no\n";
    (!accounts.is_empty()).then(|| format!("Match User {}\n{settings}", accounts.join(",")))
}

fn render_preview(&PreviewContext { call, .. }: &PreviewContext) -> String {
    let per_account = render_key_only_block(&arguments::get_texts(call, "key_only")).unwrap_or_default();
    let lines = format!("{}\n{per_account}", list_missing_settings(&BTreeMap::new()).join("\n"));
    format!("{}\n{RELOAD_SSHD}", preview::render_addition("sshd_config, where it is not as strict already", &lines))
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (services, key_only) = (services::fetch_services(context)?, context.get_texts("key_only"));
    if let Some(name) = key_only.iter().find(|name| !is_name(name)) {
        return reject_change(format!("sshd's configuration cannot name the account {name}"));
    }
    let is_unknown = |name: &&str| !services.sshd.get(*name).is_some_and(|value| value.parse::<u32>().is_ok());
    if let Some(name) = ["maxauthtries", "logingracetime"].into_iter().find(is_unknown)
        && !services.sshd.is_empty()
    {
        return reject_change(format!("`sshd -T` prints no number for {name}, so a new limit could loosen it"));
    }
    let settings = list_missing_settings(&services.sshd);
    let mut change = configure_sshd(context, &services, &settings, render_key_only_block(&key_only))?;
    settings.iter().for_each(|setting| change.add_check(["sshd_option_check", &context.access.account, setting]));
    key_only.iter().for_each(|name| change.add_check(["sshd_option_check", name, "PasswordAuthentication no"]));
    change.outcome = format!("sshd allows at most {MAX_TRIES} tries and no empty password");
    if !key_only.is_empty() {
        change.outcome += &format!(", and only keys for {}", format_list(&key_only));
    }
    Ok(change)
}
