//! The Linux audit log. One event spans several lines, and the lines of different events interleave.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::{AttemptLineKind, AttemptTracker, hash_key};
use crate::limits::{MAX_MENTIONS, MAX_RECORD_BYTES};
use crate::merge::Aggregator;
use crate::normalize::{is_blank, is_unicast, parse_address, truncate_name, truncate_text};
use crate::parsed_event::ParsedEvent;
use crate::records::pairs::parse_raw_pairs;
use crate::time::{RecordTime, TimestampParser};
use crate::{Activity, LoginMethod, Machine, MentionedEntity, Platform};

/// Events that can still receive lines.
const MAX_OPEN_EVENTS: usize = 64;
const ENCODED_KEYS: [&str; 6] = ["acct", "cmd", "cwd", "exe", "name", "proctitle"];

#[derive(Default)]
pub struct AuditParser {
    open: VecDeque<AuditEvent>,
    attempts: AttemptTracker,
}

struct AuditEvent {
    id: u64,
    line: u64,
    time: Option<RecordTime>,
    host: Option<Machine>,
    /// The event of a `USER_*` record. `Some(None)` is a duplicate of an earlier event.
    reported: Option<Option<ParsedEvent<'static>>>,
    rule: Option<String>,
    account: Option<String>,
    command: Option<String>,
    has_execve: bool,
    is_truncated: bool,
    mentions: Vec<MentionedEntity>,
}

struct AuditRecord<'a>(Vec<(&'a str, &'a str)>);

impl<'a> AuditRecord<'a> {
    /// auditd hex-encodes a value that could contain a space or a quote, and quotes any other.
    fn get(&self, key: &str) -> Option<Cow<'a, str>> {
        let (_, value) = self.0.iter().find(|(name, _)| *name == key)?;
        let value =
            if ENCODED_KEYS.contains(&key) { decode_value(value) } else { value.trim_matches(['"', '\'']).into() };
        (!is_blank(&value)).then_some(value)
    }
}

fn decode_value(value: &str) -> Cow<'_, str> {
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).replace('\0', " ").into();
    if value.starts_with('"') {
        value.trim_matches(['"', '\'']).into()
    } else {
        hex::decode(value).map_or(value.into(), text)
    }
}

impl AuditParser {
    /// Reads `[node=HOST ]type=KIND msg=audit(TIME:SERIAL): pairs`, and returns whether the line was one.
    pub fn parse_line(
        &mut self,
        text: &str,
        host: &str,
        line: u64,
        time_parser: &TimestampParser,
        merger: &mut Aggregator,
    ) -> bool {
        let (host, rest) = text.strip_prefix("node=").and_then(|rest| rest.split_once(' ')).unwrap_or((host, text));
        let parts = || {
            let (kind, rest) = rest.strip_prefix("type=")?.split_once(' ')?;
            let (event_id, pairs) = rest.strip_prefix("msg=audit(")?.split_once(')')?;
            Some((kind, event_id, event_id.rsplit_once(':')?.0, pairs))
        };
        let Some((kind, event_id, time, pairs)) = parts() else { return false };
        let id = hash_key((host, event_id));
        let index = self.open.iter().rposition(|event| event.id == id).unwrap_or_else(|| {
            if self.open.len() >= MAX_OPEN_EVENTS
                && let Some(oldest) = self.open.pop_front()
            {
                oldest.flush(merger);
            }
            merger.count_record("auditd");
            self.open.push_back(AuditEvent {
                id,
                line,
                time: time_parser.parse(time, false),
                host: crate::normalize::parse_machine(host),
                reported: None,
                rule: None,
                account: None,
                command: None,
                has_execve: false,
                is_truncated: false,
                mentions: Vec::new(),
            });
            self.open.len() - 1
        });
        let mut record = AuditRecord(Vec::with_capacity(48));
        record.0.extend(parse_raw_pairs(pairs));
        let event = &mut self.open[index];
        match parse_user_record(kind, &record, host, &mut self.attempts) {
            Some(reported) => event.reported = Some(reported),
            None => event.add_record(kind, &record),
        }
        true
    }

    pub fn finish(self, merger: &mut Aggregator) {
        self.open.into_iter().for_each(|event| event.flush(merger));
    }
}

fn parse_user_record(
    kind: &str,
    record: &AuditRecord,
    host: &str,
    attempts: &mut AttemptTracker,
) -> Option<Option<ParsedEvent<'static>>> {
    if !kind.starts_with("USER_") && kind != "ADD_USER" {
        return None;
    }
    let succeeded = record.get("res").is_some_and(|result| result.starts_with("success"));
    let (account, remote) = (record.get("acct").or_else(|| record.get("ID")), record.get("addr"));
    let program = record.get("exe").unwrap_or_default();
    let service = program.rsplit('/').next().map_or("", |name| if name.starts_with("sshd") { "ssh" } else { name });
    let process = hash_key((host, record.get("pid"), &remote, succeeded));
    let line_kind = if kind == "USER_AUTH" { AttemptLineKind::Pam } else { AttemptLineKind::Outcome };
    let is_unknown_account = account.as_ref().is_some_and(|account| account.starts_with('('));
    let operation = record.get("op").unwrap_or_default();
    let event = match kind {
        // An agent offers its keys one by one, and clients start with `none`.
        "USER_AUTH" if !succeeded && matches!(&*operation, "pubkey" | "none") => None,
        "USER_AUTH" | "USER_LOGIN" if !succeeded => attempts
            .record_line(process, line_kind)
            .is_none_or(|previous_kind| previous_kind >= line_kind)
            .then(|| ParsedEvent::new_failed_login(service, is_unknown_account)),
        "USER_AUTH" | "USER_START" if succeeded && remote.is_some() && account.is_some() => {
            let method = match (kind, &*operation) {
                (_, "pubkey_auth" | "key") => LoginMethod::Key,
                ("USER_AUTH", _) => LoginMethod::Password,
                _ => LoginMethod::Other,
            };
            let login = || ParsedEvent::new(Activity::Login { service: truncate_name(service), method, key: None });
            attempts.record_line(process, line_kind).is_none().then(login)
        }
        "USER_CMD" => {
            let (command, directory) =
                (record.get("cmd")?.into_owned(), record.get("cwd").as_deref().map(truncate_text));
            let event =
                ParsedEvent::new(Activity::Elevated { to: "root".into(), command, directory, allowed: succeeded });
            return Some(Some(event.with_account(&record.get("AUID").unwrap_or_default())));
        }
        "ADD_USER" if succeeded && account.is_some() => {
            Some(ParsedEvent::new(Activity::AccountCreated { uid: record.get("id").and_then(|id| id.parse().ok()) }))
        }
        "USER_CHAUTHTOK" if succeeded && account.is_some() => Some(ParsedEvent::new(Activity::PasswordChanged)),
        _ => return None,
    };
    let account = account.filter(|_| !is_unknown_account).unwrap_or_default();
    Some(event.map(|event| event.with_account(&account).with_remote(&remote.unwrap_or_default())))
}

impl AuditEvent {
    fn add_record(&mut self, kind: &str, record: &AuditRecord) {
        let text = |key| record.get(key).as_deref().map(truncate_text);
        match kind {
            "SYSCALL" => {
                self.rule = text("key");
                self.account = text("AUID").filter(|name| name != "unset");
            }
            "EXECVE" => {
                let mut command = self.command.take().filter(|_| self.has_execve).unwrap_or_default();
                self.is_truncated |= command.len() > MAX_RECORD_BYTES;
                if !self.is_truncated {
                    append_arguments(&mut command, record);
                }
                (self.command, self.has_execve) = (Some(command), true);
            }
            "PATH" | "SOCKADDR" if self.mentions.len() >= MAX_MENTIONS => self.is_truncated = true,
            "PROCTITLE" if self.command.is_none() => self.command = text("proctitle"),
            "PATH" if !self.has_execve && self.rule.is_some() => {
                self.mentions.extend(text("name").map(MentionedEntity::File));
            }
            "SOCKADDR" => {
                self.mentions.extend(
                    record.get("saddr").and_then(|saddr| parse_socket_address(&saddr)).map(MentionedEntity::Address),
                );
            }
            _ if self.mentions.is_empty() => {
                self.mentions
                    .extend(record.get("addr").and_then(|text| parse_address(&text)).map(MentionedEntity::Address));
            }
            _ => {}
        }
    }

    fn flush(self, merger: &mut Aggregator) {
        let build_syscall_event = || {
            let command = self.command.filter(|_| self.has_execve || self.rule.is_some());
            let title = || self.rule.as_ref().map_or("audit event".into(), |rule| format!("audit rule {rule}"));
            let mut event = command
                .as_deref()
                .and_then(crate::command_rules::match_command)
                .unwrap_or_else(|| ParsedEvent::new_routine(&title()));
            event.what.account = self.account;
            if let Some(command) = command {
                event.add_command_mention(&command);
            }
            event.what.mentions.extend(self.mentions);
            event.is_truncated = self.is_truncated;
            Some(event)
        };
        if let Some(mut event) = self.reported.unwrap_or_else(build_syscall_event) {
            (event.time, event.what.host, event.what.platform) = (self.time, self.host, Platform::Linux);
            merger.add_event(event, self.line);
        }
    }
}

/// A long command spans several `EXECVE` records, and a long argument is split into `a1[0]`, `a1[1]` and so on.
fn append_arguments(command: &mut String, record: &AuditRecord) {
    for (key, value) in &record.0 {
        let (name, part_index) = key.split_once('[').unwrap_or((key, "0]"));
        if name.strip_prefix('a').is_some_and(|index| index.parse::<u32>().is_ok()) {
            if part_index == "0]" && !command.is_empty() {
                command.push(' ');
            }
            command.push_str(&decode_value(value));
        }
    }
}

/// The address in a `sockaddr` structure.
fn parse_socket_address(saddr: &str) -> Option<std::net::IpAddr> {
    let bytes = hex::decode(saddr).ok()?;
    let address = match bytes.first()? {
        2 => std::net::IpAddr::from(*bytes.get(4..)?.first_chunk::<4>()?),
        10 => std::net::IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(address.to_canonical()).filter(|address| is_unicast(*address))
}
