//! Error logs. The access log has the same requests, so only what it lacks is more than routine.

use stair_api::Severity;

use crate::parsed_event::{ParsedEvent, ParsedLine};
use crate::time::TimestampParser;
use crate::{Threat, threat};

const FORMAT: &str = "web-error";
const LEVELS: [&str; 8] = ["debug", "info", "notice", "warn", "error", "crit", "alert", "emerg"];

/// What follows the time in `2024/01/02 03:04:05 [error] 7#7: *1 message, client: 192.0.2.1, server: …`.
pub fn parse_nginx_error(after_time: &str) -> Option<ParsedLine<'_>> {
    let (_, rest) = after_time.strip_prefix(" [")?.split_once("] ").filter(|(level, _)| LEVELS.contains(level))?;
    // The message and the request can both spoof the `client:` field. If it occurs twice, no client is set.
    let mut parts = rest.split(", client: ");
    let message = parts.next()?;
    let client = parts.next().filter(|_| parts.next().is_none()).and_then(|part| part.split(',').next());
    Some((FORMAT, Some(parse_error_message(message).with_remote(client.unwrap_or_default()))))
}

/// `[Tue Jan 02 03:04:05.678 2024] [core:error] [pid 7] [client 192.0.2.1:4711] message`
pub fn parse_apache_error<'a>(line: &'a str, time_parser: &TimestampParser) -> Option<ParsedLine<'a>> {
    let (time, rest) = time_parser.parse_prefix(line.strip_prefix('[')?)?;
    let (level, mut rest) = rest.strip_prefix("] [")?.split_once(']')?;
    level.rsplit(':').next().filter(|level| LEVELS.contains(level) || level.starts_with("trace"))?;
    let mut client = "";
    while let Some((label, after)) = rest.strip_prefix(" [").and_then(|rest| rest.split_once(']')) {
        if client.is_empty() {
            client = label.strip_prefix("client ").or_else(|| label.strip_prefix("remote ")).unwrap_or_default();
        }
        rest = after;
    }
    // Apache 2.4, which names the module, always adds the port.
    let client = client.rsplit_once(':').filter(|_| level.contains(':')).map_or(client, |(address, _)| address);
    Some((FORMAT, Some(ParsedEvent { time: Some(time), ..parse_error_message(rest.trim_start()).with_remote(client) })))
}

fn parse_error_message(message: &str) -> ParsedEvent<'_> {
    let known = parse_modsecurity_alert(message).or_else(|| parse_failed_login(message));
    let limited = || {
        message
            .contains(" limiting requests, excess")
            .then(|| ParsedEvent::new_alert("Requests over the rate limit", Threat::DenialOfService, true))
    };
    ParsedEvent {
        sample: Some(message.into()),
        ..known.or_else(limited).unwrap_or_else(|| ParsedEvent::new_routine("web server error"))
    }
}

fn parse_modsecurity_alert<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (_, rest) = message.split_once("ModSecurity: ")?;
    let (title, _) = rest.split_once("[msg \"")?.1.split_once("\"]")?;
    let classification = threat::classify_alert(title, "web attack");
    let mut event = ParsedEvent::new_alert(title, classification.threat, rest.starts_with("Access denied"));
    event.what.severity = classification.cap_severity(Severity::Medium);
    Some(event)
}

fn parse_failed_login<'a>(message: &str) -> Option<ParsedEvent<'a>> {
    let (before, rest) = message.split_once("user ")?;
    if before.contains(['"', '/']) {
        return None;
    }
    let suffixes = [
        (": password mismatch", false),
        (": authentication failure", false),
        (" was not found in", true),
        (" not found", true),
    ];
    let (account, unknown) =
        suffixes.iter().find_map(|(suffix, unknown)| Some((rest.split_once(suffix)?.0, *unknown)))?;
    Some(ParsedEvent::new_failed_login("http", unknown).with_account(account.trim_matches('"')))
}
