use std::collections::BTreeSet;

use stair_api::Result;

use super::Capability;
use crate::guards::refuse_call;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::accounts::generate_password;
use crate::providers::linux::changes::rewrite::FileEdit;
use crate::providers::linux::changes::services::{RELOAD_SSHD, configure_sshd};
use crate::providers::linux::changes::{Change, ChangeContext, Operation, preview, reject_change, services};
use crate::providers::linux::survey::services::is_secret;
use crate::providers::linux::survey::split_records;
use crate::providers::linux::transport::Script;
use crate::quoting::quote_for_display;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r#"
summary = "Set an option of sshd, Redis, Postfix or PHP, in the running service and in its file"
title = "Set {option} to {value} for {service} on {host}"
stages = ["hardening"]
impact = "medium"
achieves = ["option_set"]
verbs = ["configure", "reconfigure", "set"]
handled = "reconfigured"
parameters = [
    { name = "service", kind = "name", guard = "alters" },
    { name = "option", kind = "name" },
    { name = "value", kind = "line" },
]
undo = "Put the earlier value back, in the file and in the running service."
manual = "On {host}, set {option} to {value} in the configuration of {service}. Test it, reload the service, and check that its clients still work."
manual_undo = "Put the earlier value back and reload."
"#;

/// The only value that a password option takes, since arguments are logged.
const GENERATE_KEYWORD: &str = "generate";

/// A service whose options Stair can set.
#[derive(Clone, Copy)]
enum Daemon {
    Sshd,
    Redis,
    Postfix,
    Php,
}

impl Daemon {
    fn from_service_name(service: &str) -> Option<Self> {
        match service {
            "ssh" | "sshd" => Some(Self::Sshd),
            "redis" | "redis-server" => Some(Self::Redis),
            "postfix" => Some(Self::Postfix),
            _ => service.starts_with("php").then_some(Self::Php),
        }
    }

    /// The line in its configuration.
    fn format_setting(self, option: &str, value: &str) -> String {
        match self {
            Self::Sshd => format!("{option} {value}"),
            Self::Redis => format!("{} {value}", option.to_lowercase()),
            Self::Postfix | Self::Php => format!("{option} = {value}"),
        }
    }
}

fn render_preview(&PreviewContext { call, .. }: &PreviewContext) -> String {
    let [service, option, value] = ["service", "option", "value"].map(|name| arguments::get_text(call, name));
    let value = if is_secret(&option.to_lowercase()) && value == GENERATE_KEYWORD { "NEW_PASSWORD" } else { &value };
    let Some(daemon) = Daemon::from_service_name(&service) else {
        return format!("# Stair cannot set options of {service}");
    };
    let (file, reload) = match daemon {
        Daemon::Sshd => ("sshd_config", RELOAD_SSHD.into()),
        Daemon::Redis => ("redis.conf", format!("redis-cli CONFIG SET {option} {}", quote_for_display(value))),
        Daemon::Postfix => ("main.cf, in place of that option's last line", "kill -s HUP POSTFIX_PID".into()),
        Daemon::Php => ("each web server's php.ini", "php-fpm -t && kill -s USR2 PHP_PID   # and reload Apache".into()),
    };
    format!("{}\n{reload}", preview::render_addition(file, &daemon.format_setting(&option, value)))
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let [service, option, value] = ["service", "option", "value"].map(|name| context.get_text(name));
    if ["match", "include"].contains(&option.to_lowercase().as_str()) || value.contains(char::is_control) {
        return refuse_call(format!("{option} {value} is not a plain setting"));
    }
    let change = match Daemon::from_service_name(&service) {
        Some(Daemon::Sshd) => set_sshd_option(context, &option, &value)?,
        Some(Daemon::Redis) => set_redis_option(context, &option.to_lowercase(), &value)?,
        Some(Daemon::Postfix) => set_postfix_option(context, &option, &value)?,
        Some(Daemon::Php) => set_php_option(context, &option, &value)?,
        None => {
            return reject_change(format!("Stair can set options of sshd, redis, postfix and php, not of {service}"));
        }
    };
    let value = if change.credentials.is_empty() { &value } else { "a new password" };
    Ok(Change { outcome: format!("{service} has {option} set to {value}{}", change.outcome), ..change })
}

fn set_sshd_option(context: &ChangeContext, option: &str, value: &str) -> Result<Change> {
    let settings = [Daemon::Sshd.format_setting(option, value)];
    let mut change = configure_sshd(context, &services::fetch_services(context)?, &settings, None)?;
    // For other values sshd prints its own spelling.
    if ["yes", "no"].contains(&value) && !option.eq_ignore_ascii_case("ChallengeResponseAuthentication") {
        change.add_check(["sshd_option_check", &context.access.account, &settings[0]]);
    }
    Ok(change)
}

fn set_redis_option(context: &ChangeContext, option: &str, value: &str) -> Result<Change> {
    let Some(redis) = services::fetch_services(context)?.redis else { return reject_change("Redis is not running") };
    let mut change = Change::default();
    let value = match (is_secret(option), value) {
        (false, _) => value.to_owned(),
        (true, GENERATE_KEYWORD) => generate_password(),
        (true, _) => {
            return refuse_call(format!(
                "a password given as an argument is logged; use the value \"{GENERATE_KEYWORD}\""
            ));
        }
    };
    if is_secret(option) {
        change.credentials.push(format!("redis {option} {value}"));
    }
    let arguments = vec![redis.address.ip().to_string(), redis.address.port().to_string(), option.into()];
    change.operations.push(Operation::Routine { name: "redis_option".into(), arguments, secret: Some(value.clone()) });
    if redis.file.is_empty() {
        change.outcome = " until it restarts, since it has no configuration file".into();
    } else {
        let mut file = FileEdit::open_existing(context.link, &context.resolve_path(&redis.file)?)?;
        file.append(&format!("# {}\n{}\n", context.format_attribution(), Daemon::Redis.format_setting(option, &value)));
        change.add_rewrite(file);
    }
    Ok(change)
}

fn set_postfix_option(context: &ChangeContext, option: &str, value: &str) -> Result<Change> {
    let Some(directory) = services::fetch_services(context)?.postfix.remove("config_directory") else {
        return reject_change("Postfix is not running");
    };
    let mut file = FileEdit::open_existing(context.link, &context.resolve_path(&format!("{directory}/main.cf"))?)?;
    let setting = format!("# {}\n{}\n", context.format_attribution(), Daemon::Postfix.format_setting(option, value));
    let lines = file.list_lines();
    // Postfix warns at every start about a second line for one option, so the last one is replaced.
    match lines.iter().rposition(|(_, line)| line.split('=').next().is_some_and(|name| name.trim_end() == option)) {
        Some(first) => {
            let continued = lines[first + 1..].iter().take_while(|(_, line)| line.starts_with([' ', '\t'])).count();
            file.replace(lines[first].0.start..lines[first + continued].0.end, setting);
        }
        None => file.append(&setting),
    }
    let mut change = Change::default();
    change.add_rewrite(file);
    change.add_reload("reload_postfix");
    change.add_check(["postfix_option_check", option, value]);
    Ok(change)
}

fn set_php_option(context: &ChangeContext, option: &str, value: &str) -> Result<Change> {
    let mut change = Change::default();
    let found = context.link.run_checked(Script::default().add_bare_call("php_settings"))?.get_text("settings");
    for path in split_records(&found).collect::<BTreeSet<_>>() {
        let mut file = FileEdit::open_existing(context.link, path)?;
        file.append(&format!("; {}\n{}\n", context.format_attribution(), Daemon::Php.format_setting(option, value)));
        change.add_rewrite(file);
    }
    if change.operations.is_empty() {
        return reject_change("the host has no php.ini for a web server");
    }
    change.add_reload("reload_php");
    Ok(change)
}
