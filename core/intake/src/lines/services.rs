//! Logins to services other than SSH, packets that the firewall logged, and Fail2ban's bans.

use super::find_between;
use crate::normalize::parse_address;
use crate::parsed_event::ParsedEvent;
use crate::{Activity, LoginMethod, MentionedEntity, Threat};

pub fn parse_message<'a>(program: &str, message: &str) -> Option<ParsedEvent<'a>> {
    match program {
        "dovecot" => parse_dovecot_login(message),
        "fail2ban.actions" => parse_fail2ban_ban(message),
        "kernel" => parse_firewall_packet(message),
        "systemd" | "systemd-logind" | "CRON" => None,
        _ if program.starts_with("postfix") => parse_postfix_failure(message),
        _ => parse_pam_failure(message).or_else(|| parse_failed_login(program, message)),
    }
}

fn parse_dovecot_login<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (service, rest) = message.split_once("-login: ")?;
    let (outcome, details) = rest.split_once("user=<")?;
    let mut event = if outcome.starts_with("Login:") || outcome.starts_with("Logged in:") {
        ParsedEvent::new(Activity::Login {
            service: crate::normalize::truncate_name(service),
            method: LoginMethod::Password,
            key: None,
        })
    } else {
        let attempts = find_between(outcome, "auth failed, ", &[' '])?.parse::<u8>().ok()?;
        ParsedEvent { count: attempts.max(1).into(), ..ParsedEvent::new_failed_login(service, false) }
    };
    let (account, details) = details.rsplit_once(">, method=")?;
    event = event.with_account(account);
    Some(event.with_remote(find_between(details, " rip=", &[','])?))
}

fn parse_postfix_failure<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (client, outcome) = message.strip_prefix("warning: ")?.split_once("]: SASL ")?;
    let account = find_between(outcome, "sasl_username=", &[',']).unwrap_or_default();
    let remote = client.rsplit('[').next()?;
    outcome
        .contains("authentication failed")
        .then(|| ParsedEvent::new_failed_login("smtp", false).with_account(account).with_remote(remote))
}

fn parse_pam_failure<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (service, details) = message.strip_prefix("pam_unix(")?.split_once(":auth): authentication failure;")?;
    // `ruser` is client-controlled and precedes `rhost`; `user` is present only for an existing account.
    let (_, details) = details.rsplit_once(" rhost=")?;
    let account = find_between(details, " user=", &[' ']);
    let event = ParsedEvent::new_failed_login(if service == "dovecot" { "imap" } else { service }, account.is_none());
    Some(event.with_account(account.unwrap_or_default()).with_remote(details.split(' ').next()?))
}

/// `FAILED LOGIN for alice (192.0.2.1)`, as webmail and other applications write it.
fn parse_failed_login<'a>(program: &str, message: &str) -> Option<ParsedEvent<'a>> {
    let (_, rest) = message.split_once("FAILED LOGIN for ")?;
    let remote = rest.rsplit(['(', ')']).find(|part| parse_address(part).is_some())?;
    Some(
        ParsedEvent::new_failed_login(&program.to_lowercase(), false)
            .with_account(rest.split(' ').next()?)
            .with_remote(remote),
    )
}

fn parse_firewall_packet<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let mut event =
        ParsedEvent::new_routine("packet logged by the firewall").with_remote(find_between(message, " SRC=", &[' '])?);
    event.what.port = find_between(message, " DPT=", &[' ']).and_then(|port| port.parse().ok());
    event.add_mention(MentionedEntity::Address(parse_address(find_between(message, " DST=", &[' '])?)?));
    Some(event)
}

/// `NOTICE [sshd] Ban 192.0.2.1`. The failures before it are not counted again, as the service's own log has them.
fn parse_fail2ban_ban<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (jail, remote) = message.split_once('[')?.1.split_once("] Ban ")?;
    Some(
        ParsedEvent::new_alert(&format!("Banned by Fail2ban's {jail} jail"), Threat::PasswordGuessing, true)
            .with_remote(remote),
    )
}
