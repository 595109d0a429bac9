//! Messages of sudo, su, cron and the tools that change accounts.

use super::{AttemptLineKind, AttemptTracker, find_between};
use crate::normalize::{truncate_name, truncate_text};
use crate::parsed_event::ParsedEvent;
use crate::{Activity, MentionedEntity, Observation};

pub fn parse_message<'a>(program: &str, message: &str) -> Option<ParsedEvent<'a>> {
    match program {
        "CRON" | "cron" | "CROND" | "crond" => parse_cron_job(message),
        "crontab" => parse_crontab_edit(message),
        "useradd" | "adduser" | "usermod" | "gpasswd" | "newusers" => {
            parse_account_creation(message).or_else(|| parse_group_addition(message))
        }
        "passwd" | "chpasswd" => parse_password_change(message),
        _ => None,
    }
}

/// sudo splits a long command over several messages. `previous` holds the last command that it logged.
pub fn parse_sudo_message<'a>(message: &str, previous: &mut Option<Box<Observation>>) -> Option<ParsedEvent<'a>> {
    if let Some(event) = parse_sudo_command(message) {
        *previous = Some(event.what.clone());
        return Some(event);
    }
    let (account, rest) = message.split_once(" : (command continued) ")?;
    let first_part = previous.as_ref().filter(|observation| observation.account.as_deref() == Some(account.trim()));
    let (to, directory, allowed) = match first_part.map(|observation| &observation.activity) {
        Some(Activity::Elevated { to, directory, allowed, .. }) => (to.clone(), directory.clone(), *allowed),
        // sudo's default target.
        _ => ("root".into(), None, true),
    };
    Some(
        ParsedEvent::new(Activity::Elevated { to, command: rest.to_owned(), directory, allowed })
            .with_account(account.trim()),
    )
}

/// `alice : TTY=pts/0 ; PWD=/home/alice ; USER=root ; COMMAND=/bin/ls`, with the reason first if it was refused.
fn parse_sudo_command<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (account, rest) = message.split_once(" : ")?;
    let (settings, command) = rest.split_once(" ; COMMAND=")?;
    let activity = Activity::Elevated {
        to: truncate_name(find_between(settings, "USER=", &[' '])?),
        command: command.to_owned(),
        directory: settings.split_once("PWD=").and_then(|(_, rest)| rest.split(" ; ").next()).map(truncate_text),
        allowed: settings.split(" ; ").next()?.contains('='),
    };
    Some(ParsedEvent::new(activity).with_account(account.trim()))
}

/// Each su implementation logs one user switch in up to three lines.
pub fn parse_su_message<'a>(message: &str, process: u64, attempts: &mut AttemptTracker) -> Option<ParsedEvent<'a>> {
    let Some((account, to, allowed)) = parse_user_switch(message) else { return Some(ParsedEvent::new_routine("su")) };
    let is_new = attempts.record_line(super::hash_key((process, to, allowed)), AttemptLineKind::Outcome).is_none();
    let activity = Activity::Elevated { to: truncate_name(to), command: "su".into(), directory: None, allowed };
    is_new.then(|| ParsedEvent::new(activity).with_account(account))
}

fn parse_user_switch(message: &str) -> Option<(&str, &str, bool)> {
    let failure_message = message.strip_prefix("FAILED SU ").or_else(|| message.strip_prefix("FAILED "));
    let rest = failure_message.or_else(|| message.strip_prefix("Successful ")).unwrap_or(message);
    if let Some(rest) = rest.strip_prefix("(to ") {
        let (to, rest) = rest.split_once(") ")?;
        return Some((rest.split(' ').next()?, to, failure_message.is_none()));
    }
    if let Some(rest) = rest.strip_prefix("su for ") {
        let (to, account) = rest.split_once(" by ")?;
        return Some((account, to, failure_message.is_none()));
    }
    if message.starts_with("+ ") || message.starts_with("- ") {
        let (account, to) = message.rsplit(' ').next()?.split_once(':')?;
        return Some((account, to, message.starts_with('+')));
    }
    let opened = message.strip_prefix("pam_unix(su")?;
    let account = find_between(opened, " by ", &['(']).filter(|account| !account.is_empty())?;
    Some((account, find_between(opened, "session opened for user ", &[' ', '('])?, true))
}

fn parse_cron_job<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (account, rest) = message.strip_prefix('(')?.split_once(") CMD (")?;
    let command = rest.strip_suffix(')').unwrap_or(rest).trim().to_owned();
    Some(ParsedEvent::new(Activity::JobRan { command }).with_account(account))
}

/// `(root) REPLACE (alice)`: root replaced the crontab of alice.
fn parse_crontab_edit<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (editor, owner) = message.strip_circumfix('(', ')')?.split_once(") REPLACE (")?;
    let mut event = ParsedEvent::new(Activity::CrontabEdited).with_account(owner);
    if editor != owner {
        event.add_mention(MentionedEntity::Account(truncate_name(editor)));
    }
    Some(event)
}

fn parse_account_creation<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let rest = message.strip_prefix("new user: ")?;
    let uid = find_between(rest, "UID=", &[',']).and_then(|uid| uid.parse().ok());
    Some(ParsedEvent::new(Activity::AccountCreated { uid }).with_account(find_between(rest, "name=", &[','])?))
}

fn parse_group_addition<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let quoted = || message.strip_circumfix("add '", '\'')?.split_once("' to group '");
    let plain = || {
        let (account, rest) = message.strip_prefix("user ")?.split_once(" added by ")?;
        Some((account, rest.split_once(" to group ")?.1))
    };
    let (account, group) = quoted().or_else(plain)?;
    Some(ParsedEvent::new(Activity::AddedToGroup { group: truncate_name(group) }).with_account(account))
}

fn parse_password_change<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let by_shadow = || Some(message.strip_prefix("password for '")?.split_once("' changed by")?.0);
    let account = find_between(message, "chauthtok): password changed for ", &[' ']).or_else(by_shadow)?;
    Some(ParsedEvent::new(Activity::PasswordChanged).with_account(account))
}
