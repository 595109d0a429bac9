//! Formats with one record on each line of text.

mod accounts;
mod audit;
mod ids;
mod services;
mod sshd;
mod syslog;

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;

pub use self::audit::AuditParser;
pub use self::ids::parse_full_alert;
pub use self::syslog::SyslogHeader;
use crate::parsed_event::{ParsedEvent, ParsedLine};
use crate::time::{RecordTime, TimestampParser};
use crate::{Activity, Observation, Platform, web};

/// Entries per cache generation, sized to fit the CPU cache.
const PROCESS_CACHE_CAPACITY: usize = 1500;

/// The kinds of line that one login attempt logs: at most one of each, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum AttemptLineKind {
    UnknownAccount,
    Pam,
    Outcome,
}

/// The last line kind of each recent process, to deduplicate login attempts.
#[derive(Default)]
struct AttemptTracker {
    recent: HashMap<u64, AttemptLineKind>,
    older: HashMap<u64, AttemptLineKind>,
}

impl AttemptTracker {
    /// Records `line_kind` for `process`, and returns the previous kind.
    fn record_line(&mut self, process: u64, line_kind: AttemptLineKind) -> Option<AttemptLineKind> {
        if self.recent.len() >= PROCESS_CACHE_CAPACITY {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
        self.recent.insert(process, line_kind).or_else(|| self.older.get(&process).copied())
    }

    /// Records PAM's line for `client`, or the service's duplicate of it, and returns whether the attempt is new.
    fn record_pam_line(&mut self, client: u64, is_duplicate: bool) -> bool {
        let previous_kind =
            self.record_line(client, if is_duplicate { AttemptLineKind::Outcome } else { AttemptLineKind::Pam });
        !is_duplicate || previous_kind != Some(AttemptLineKind::Pam)
    }
}

fn hash_key(parts: impl Hash) -> u64 {
    FixedState::default().hash_one(parts)
}

pub struct LineParser<'c> {
    timestamp_parser: &'c TimestampParser,
    attempts: AttemptTracker,
    previous_sudo: Option<Box<Observation>>,
}

impl<'c> LineParser<'c> {
    pub fn new(time_parser: &'c TimestampParser) -> Self {
        Self { timestamp_parser: time_parser, attempts: AttemptTracker::default(), previous_sudo: None }
    }

    pub fn parse_line<'a>(&mut self, line: &'a str) -> Option<ParsedLine<'a>> {
        let (timestamp_text, is_rfc5424) = syslog::strip_priority(line);
        let Some((time, rest)) = self.timestamp_parser.parse_prefix(timestamp_text) else {
            return web::parse_access_line(line, self.timestamp_parser)
                .or_else(|| web::parse_apache_error(line, self.timestamp_parser));
        };
        let header = || SyslogHeader::parse(rest, is_rfc5424);
        let (format, mut event) = ids::parse_fast_alert(rest)
            .or_else(|| web::parse_nginx_error(rest))
            .or_else(|| Some(self.parse_message(&header()?)))?;
        if let Some(event) = &mut event {
            event.time.get_or_insert(time);
        }
        Some((format, event))
    }

    /// The time and host, if `prefix` is exactly one syslog header.
    pub fn parse_header<'a>(&self, prefix: &'a str) -> Option<(RecordTime, &'a str)> {
        let (timestamp_text, is_rfc5424) = syslog::strip_priority(prefix);
        let (time, rest) = self.timestamp_parser.parse_prefix(timestamp_text)?;
        let only_host = || Some(rest.trim()).filter(|host| !host.contains(' '));
        let header = SyslogHeader::parse(rest, is_rfc5424).filter(|header| header.message.is_empty());
        Some((time, header.map(|header| header.host).or_else(only_host)?))
    }

    /// Parses a syslog or journal message.
    pub fn parse_message<'a>(&mut self, header: &SyslogHeader<'a>) -> ParsedLine<'a> {
        let (message, count) = syslog::parse_repeated_message(header.message);
        if matches!(header.program, "snort" | "suricata")
            && let Some(parsed_line) = ids::parse_syslog_alert(message)
        {
            return parsed_line;
        }
        let process = hash_key((header.host, header.pid));
        let (mut format, mut event) = match header.program {
            "sshd" | "sshd-session" | "sshd-auth" => {
                ("syslog", sshd::parse_message(message, header, &mut self.attempts))
            }
            "su" => ("syslog", accounts::parse_su_message(message, process, &mut self.attempts)),
            "sudo" => {
                let command = accounts::parse_sudo_message(message, &mut self.previous_sudo);
                ("syslog", Some(command.unwrap_or_else(|| ParsedEvent::new_routine("sudo"))))
            }
            program => {
                let known =
                    accounts::parse_message(program, message).or_else(|| services::parse_message(program, message));
                ("syslog", Some(known.unwrap_or_else(|| ParsedEvent::new_routine(program))))
            }
        };
        if (header.program == "dovecot" || message.starts_with("pam_unix(dovecot:"))
            && let Some(failed) =
                event.as_ref().filter(|event| matches!(event.what.activity, Activity::LoginFailed { .. }))
            && !self.attempts.record_pam_line(hash_key((header.host, &failed.what.remote)), header.program == "dovecot")
        {
            event = None;
        }
        if ["nginx", "apache", "httpd"].iter().any(|server| header.program.starts_with(server))
            && let Some(parsed_line) = web::parse_access_line(message, self.timestamp_parser)
        {
            (format, event) = parsed_line;
        }
        if let Some(event) = &mut event {
            event.count *= count;
            event.what.host = crate::normalize::parse_machine(header.host);
            event.what.platform = Platform::Linux;
        }
        (format, event)
    }
}

/// The text after the first `start`, up to the first of `ends` or to the end.
fn find_between<'a>(text: &'a str, start: &str, ends: &[char]) -> Option<&'a str> {
    text.split_once(start)?.1.split(ends).next()
}
