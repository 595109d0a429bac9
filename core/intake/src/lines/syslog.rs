//! The part of a syslog line between its time and its message: classic, ISO and RFC 5424.

use crate::normalize::is_host_name;

const MAX_REPEAT_COUNT: u64 = 1_000_000;

pub struct SyslogHeader<'a> {
    pub host: &'a str,
    pub program: &'a str,
    pub pid: &'a str,
    pub message: &'a str,
}

/// Strips `<38>`, and returns whether RFC 5424's version number followed it.
pub fn strip_priority(line: &str) -> (&str, bool) {
    let Some((_, rest)) = line.strip_prefix('<').and_then(|rest| rest.split_once('>')) else { return (line, false) };
    rest.strip_prefix("1 ").map_or((rest.trim_start(), false), |rest| (rest, true))
}

/// The message inside `message repeated 5 times: [ … ]`, and its repeat count.
pub fn parse_repeated_message(message: &str) -> (&str, u64) {
    let repeated = || {
        let (count, rest) = message.strip_prefix("message repeated ")?.split_once(" times: [")?;
        Some((rest.trim_suffix(']').trim(), count.parse::<u64>().ok()?.clamp(1, MAX_REPEAT_COUNT)))
    };
    repeated().unwrap_or((message, 1))
}

fn split_first_word(text: &str) -> (&str, &str) {
    let end = text.bytes().position(|byte| byte == b' ' || byte == b'\t').unwrap_or(text.len());
    (&text[..end], text[end..].trim_ascii_start())
}

/// Reads `sshd[12]:`, `sudo:` or `[sshd]` as program and process id.
fn parse_tag(word: &str) -> Option<(&str, &str)> {
    let bare = word.strip_suffix(':').or_else(|| word.ends_with(']').then_some(word))?;
    let (program, pid) = match bare.strip_suffix(']').and_then(|bare| bare.rsplit_once('[')) {
        Some(("", program)) => (program, ""),
        Some(pair) => pair,
        None => (bare, ""),
    };
    let program = if program.starts_with('/') { program.rsplit('/').next()? } else { program };
    (!program.is_empty()).then_some((program, pid))
}

impl<'a> SyslogHeader<'a> {
    pub fn parse(after_time: &'a str, is_rfc5424: bool) -> Option<Self> {
        Self::parse_fields(after_time.strip_prefix([' ', '\t', ':'])?.trim_ascii_start(), is_rfc5424)
    }

    /// Parses a `line` without a timestamp. It must have a numeric process id to count as syslog.
    pub fn parse_undated(line: &'a str) -> Option<Self> {
        Self::parse_fields(line, false).filter(|header| header.pid.parse::<u32>().is_ok())
    }

    fn parse_fields(text: &'a str, is_rfc5424: bool) -> Option<Self> {
        let (first, rest) = split_first_word(text);
        let (second, rest_of_second) = split_first_word(rest);
        if is_rfc5424 {
            let (pid, rest) = split_first_word(rest_of_second);
            let message = skip_structured_data(split_first_word(rest).1).trim_start_matches([' ', '\u{feff}']);
            return Some(Self { host: first, program: second, pid, message });
        }
        let (host, (program, pid), message) = if let Some(tag) = parse_tag(first) {
            ("", tag, rest)
        } else if let Some(tag) = parse_tag(second) {
            // Fail2ban's own log names no host, and pads its name before the process id.
            if first.starts_with("fail2ban.") {
                ("", (first, tag.0), rest_of_second)
            } else {
                (first, tag, rest_of_second)
            }
        } else if second.contains('.')
            && let (third, message) = split_first_word(rest_of_second)
            && let Some(tag) = parse_tag(third)
        {
            // BusyBox puts `facility.level` before the program.
            (first, tag, message)
        } else if is_host_name(first) && (rest.starts_with("last message repeated") || rest.starts_with("-- MARK")) {
            (first, ("syslog", ""), rest)
        } else {
            return None;
        };
        // Solaris numbers its messages.
        let unnumbered = message.strip_prefix("[ID ").and_then(|rest| rest.split_once("] "));
        Some(Self { host, program, pid, message: unnumbered.map_or(message, |(_, message)| message) })
    }
}

fn skip_structured_data(text: &str) -> &str {
    if !text.starts_with('[') {
        return text.trim_prefix('-');
    }
    let (mut quoted, mut escaped) = (false, false);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b']' if !quoted && !text[index + 1..].starts_with('[') => return &text[index + 1..],
            _ => {}
        }
    }
    ""
}
