//! OpenSSH's messages.
//!
//! The user name is client-controlled and can imitate the rest of a line. So a message is matched by its prefix, and
//! its address is parsed from the end of the part that contains the name. sshd truncates names at a colon, so the first
//! `: ` after a name safely delimits that part.

use super::syslog::SyslogHeader;
use super::{AttemptLineKind, AttemptTracker, find_between, hash_key};
use crate::normalize::{parse_address, truncate_name};
use crate::parsed_event::{ParsedEvent, SessionBoundary};
use crate::{Activity, LoginMethod, Threat};

const SERVICE: &str = "ssh";
const DISCONNECT_PREFIXES: [&str; 4] =
    ["Connection closed by ", "Disconnected from ", "Connection reset by ", "Disconnecting "];
/// Prefixes that precede the address of a client that attempted no login.
const PROBE_PREFIXES: [&str; 4] = [
    "Did not receive identification string from ",
    "Unable to negotiate with ",
    "banner exchange: Connection from ",
    "ssh_dispatch_run_fatal: Connection from ",
];
const CLIENT_ADDRESS_PREFIXES: [&str; 5] = [
    "Received disconnect from ",
    "Connection from ",
    "Timeout before authentication for connection from ",
    "Timeout before authentication for ",
    "Address ",
];

struct SshClient<'a> {
    account: &'a str,
    unknown_account: bool,
    remote: &'a str,
    port: &'a str,
}

impl<'a> SshClient<'a> {
    /// Parses `[invalid user ]NAME<separator>ADDRESS[ port N][ ssh2]` from its end.
    fn parse(text: &'a str, separator: &str) -> Option<Self> {
        let text = text.strip_suffix(" ssh2").or_else(|| text.strip_suffix(" ssh1")).unwrap_or(text);
        let (before, last) = split_last_word(text)?;
        let (text, port) = before.strip_suffix(" port").map_or((text, ""), |text| (text, last));
        let (before, remote) = split_last_word(text)?;
        let name = before.strip_suffix(separator)?;
        let unknown = ["invalid user ", "illegal user "].iter().find_map(|prefix| name.strip_prefix(prefix));
        let hidden = (name == "<invalid username>").then_some("");
        Some(Self {
            account: unknown.or(hidden).unwrap_or(name),
            unknown_account: unknown.or(hidden).is_some(),
            remote,
            port,
        })
    }
}

fn split_last_word(text: &str) -> Option<(&str, &str)> {
    let space = text.bytes().rposition(|byte| byte == b' ')?;
    Some((&text[..space], &text[space + 1..]))
}

/// Splits at the first `: `.
fn split_at_colon(text: &str) -> (&str, &str) {
    let colon = memchr::memchr_iter(b':', text.as_bytes()).find(|colon| text[colon + 1..].starts_with(' '));
    colon.map_or((text, ""), |colon| (&text[..colon], &text[colon + 2..]))
}

/// What follows the first `key=`.
fn find_value<'a>(key: &str, text: &'a str) -> Option<&'a str> {
    let equals_index =
        text.bytes().enumerate().position(|(index, byte)| byte == b'=' && text[..index].ends_with(key))?;
    Some(&text[equals_index + 1..])
}

fn get_first_word(text: &str) -> &str {
    let word = &text[..text.bytes().position(|byte| byte == b' ').unwrap_or(text.len())];
    if parse_address(word).is_some() { word } else { word.trim_end_matches([':', ',']) }
}

pub fn parse_message<'a>(
    message: &'a str,
    header: &SyslogHeader,
    attempts: &mut AttemptTracker,
) -> Option<ParsedEvent<'a>> {
    let message = message.trim_suffix(" [preauth]");
    let message = message.strip_prefix("error: ").or_else(|| message.strip_prefix("fatal: ")).unwrap_or(message);
    if let Some((client, line_kind)) = parse_failure(message) {
        let before = attempts.record_line(
            hash_key((header.host, header.pid, client.remote)),
            line_kind.unwrap_or(AttemptLineKind::Outcome),
        );
        // With keyboard-interactive, one process logs PAM's line and another logs sshd's copy of it.
        let is_forwarded = message.starts_with("PAM: ");
        let is_new_pam_attempt = (line_kind == Some(AttemptLineKind::Pam))
            .then(|| attempts.record_pam_line(hash_key((header.host, client.remote)), is_forwarded));
        let is_new = match line_kind {
            _ if is_new_pam_attempt == Some(false) => false,
            Some(line_kind) => before.is_none_or(|before| before >= line_kind),
            None => before.is_none(),
        };
        return is_new.then(|| {
            ParsedEvent::new_failed_login(SERVICE, client.unknown_account)
                .with_account(client.account)
                .with_remote(client.remote)
        });
    }
    Some(
        parse_login(message, header)
            .or_else(|| parse_session_end(message, header))
            .unwrap_or_else(|| parse_other_message(message)),
    )
}

/// Parses a failed attempt. A line that only summarises a connection has no line kind.
fn parse_failure(message: &str) -> Option<(SshClient<'_>, Option<AttemptLineKind>)> {
    if let Some(rest) = message.strip_prefix("Failed ") {
        let (method, rest) = rest.split_once(' ')?;
        let client = SshClient::parse(split_at_colon(rest.strip_prefix("for ")?).0, " from")?;
        // An agent offers its keys one by one, and clients start with `none`, so neither is a failure yet.
        let is_key_offer = matches!(method, "publickey" | "none");
        return (!is_key_offer || client.unknown_account)
            .then_some((client, (!is_key_offer).then_some(AttemptLineKind::Outcome)));
    }
    if let Some(rest) = message.strip_prefix("Invalid user ").or_else(|| message.strip_prefix("Illegal user ")) {
        let client = SshClient { unknown_account: true, ..SshClient::parse(rest, " from")? };
        return Some((client, Some(AttemptLineKind::UnknownAccount)));
    }
    if let Some(rest) = message.strip_prefix("pam_unix(sshd:auth): authentication failure;") {
        let rest = find_value(" rhost", rest)?;
        let account = find_value(" user", rest);
        let (remote, unknown_account) = (get_first_word(rest), account.is_none());
        return Some((
            SshClient { account: account.unwrap_or_default(), unknown_account, remote, port: "" },
            Some(AttemptLineKind::Pam),
        ));
    }
    if let Some(rest) = DISCONNECT_PREFIXES.iter().find_map(|prefix| message.strip_prefix(prefix)) {
        let named =
            rest.strip_prefix("authenticating user ").or_else(|| rest.starts_with("invalid user ").then_some(rest));
        return Some((SshClient::parse(split_at_colon(named?).0, "")?, None));
    }
    if let Some(rest) = message.strip_prefix("maximum authentication attempts exceeded for ") {
        return Some((SshClient::parse(rest, " from")?, None));
    }
    if let Some(rest) = message.strip_prefix("PAM: ") {
        let (_, rest) = rest.split_once(" for ")?;
        let unrelayed = split_last_word(rest).and_then(|(before, _)| before.strip_suffix(" via"));
        return Some((SshClient::parse(unrelayed.unwrap_or(rest), " from")?, Some(AttemptLineKind::Pam)));
    }
    if let Some(rest) = message.strip_prefix("User ") {
        let (named, _) = rest.rsplit_once(" not allowed because ")?;
        return Some((SshClient::parse(named, " from")?, Some(AttemptLineKind::UnknownAccount)));
    }
    let remote = get_first_word(message.strip_prefix("ROOT LOGIN REFUSED FROM ")?);
    Some((SshClient { account: "root", unknown_account: false, remote, port: "" }, Some(AttemptLineKind::Pam)))
}

fn parse_login<'a>(message: &str, header: &SyslogHeader) -> Option<ParsedEvent<'a>> {
    let (method, rest) = message.strip_prefix("Accepted ")?.split_once(" for ")?;
    let (named, detail) = split_at_colon(rest);
    let client = SshClient::parse(named, " from")?;
    let method = match method {
        "publickey" => LoginMethod::Key,
        "password" | "keyboard-interactive" | "keyboard-interactive/pam" => LoginMethod::Password,
        _ => LoginMethod::Other,
    };
    let fingerprint = detail.split(' ').nth(1).filter(|word| word.starts_with("SHA256:")).map(truncate_name);
    let mut event = ParsedEvent::new(Activity::Login { service: SERVICE.into(), method, key: fingerprint });
    event.session = Some(SessionBoundary::Opens([
        hash_key((header.host, header.pid)),
        hash_key((header.host, client.remote, client.port)),
    ]));
    Some(event.with_account(client.account).with_remote(client.remote))
}

fn parse_session_end<'a>(message: &str, header: &SyslogHeader) -> Option<ParsedEvent<'a>> {
    let session = if message.starts_with("pam_unix(sshd:session): session closed") {
        hash_key((header.host, header.pid))
    } else {
        let client = SshClient::parse(message.strip_prefix("Disconnected from user ")?, "")?;
        hash_key((header.host, client.remote, client.port))
    };
    Some(ParsedEvent { session: Some(SessionBoundary::Closes(session)), ..ParsedEvent::new_routine("sshd") })
}

fn parse_other_message<'a>(message: &str) -> ParsedEvent<'a> {
    let after = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| message.strip_prefix(prefix)).map(get_first_word);
    let parse_bad_version = || SshClient::parse(message.strip_prefix("Bad protocol version identification ")?, " from");
    if let Some(remote) = after(&PROBE_PREFIXES).or_else(|| Some(parse_bad_version()?.remote)) {
        return ParsedEvent::new_alert("SSH connection with no attempt to log in", Threat::Scan, false)
            .with_remote(remote);
    }
    let parse_key_offer =
        || SshClient::parse(split_at_colon(message.strip_prefix("Failed ")?).0, " from").map(|client| client.remote);
    let parse_refused =
        || find_between(message.strip_prefix("refused connect from ")?.rsplit(' ').next()?, "(", &[')']);
    let remote = after(&DISCONNECT_PREFIXES)
        .or_else(|| after(&CLIENT_ADDRESS_PREFIXES))
        .or_else(parse_key_offer)
        .or_else(parse_refused);
    match remote.filter(|remote| parse_address(remote).is_some()) {
        Some(remote) => ParsedEvent::new_routine("SSH connection").with_remote(remote),
        None => ParsedEvent::new_routine("sshd"),
    }
}
