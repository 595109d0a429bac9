//! Records made of `key=value` pairs: CEF, Splunk's raw events, firewalls' logs and Falco's text.

use std::borrow::Cow;

use super::Fields;
use crate::time::{RecordTime, TimestampParser};

const CEF_HEADER: [&str; 6] = ["cef.vendor", "cef.product", "cef.version", "cef.signature", "cef.name", "cef.severity"];
const FALCO_PRIORITIES: [&str; 8] =
    ["Emergency", "Alert", "Critical", "Error", "Warning", "Notice", "Informational", "Debug"];
const MIN_PAIRS: usize = 4;

/// The index of the first `delimiter` that no backslash escapes.
#[inline]
pub fn find_unescaped(text: &str, delimiter: u8) -> Option<usize> {
    let backslashes = |index: usize| text[..index].bytes().rev().take_while(|byte| *byte == b'\\').count();
    memchr::memchr_iter(delimiter, text.as_bytes()).find(|index| backslashes(*index) % 2 == 0)
}

fn unescape_value(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().contains(&b'\\') {
        return text.into();
    }
    let parts = text.split("\\\\").map(|part| part.replace("\\=", "=").replace("\\|", "|").replace("\\\"", "\""));
    parts.collect::<Vec<_>>().join("\\").into()
}

/// The start index of the word that ends at `end`.
fn find_word_start(text: &str, end: usize) -> usize {
    text.as_bytes()[..end]
        .iter()
        .rposition(|byte| matches!(byte, b' ' | b',' | b'(' | b'\'' | 0x1d))
        .map_or(0, |index| index + 1)
}

/// Pairs whose values are quoted or end at a space, without unescaping.
pub fn parse_raw_pairs(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let equals = text.bytes().position(|byte| byte == b'=')?;
        let (key, rest) = (&text[find_word_start(text, equals)..equals], &text[equals + 1..]);
        let end = match rest.strip_prefix('"') {
            Some(inside) => find_unescaped(inside, b'"').map_or(rest.len(), |quote| quote + 2),
            // auditd nests pairs in single quotes.
            None if rest.starts_with('\'') => 0,
            None => rest.bytes().position(|byte| matches!(byte, b' ' | 0x1d)).unwrap_or(rest.len()),
        };
        text = &rest[end..];
        Some((key, &rest[..end]))
    })
}

pub fn parse_pairs(text: &str) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
    parse_raw_pairs(text).map(|(key, value)| match value.strip_prefix('"') {
        Some(inside) => (key, unescape_value(inside.trim_suffix('"'))),
        None => (key, value.trim_end_matches(',').into()),
    })
}

/// Pairs whose values extend to the next key, including spaces.
fn parse_spaced_pairs(text: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    let is_key = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-[]".contains(byte);
    let keys = memchr::memchr_iter(b'=', text.as_bytes()).filter_map(move |equals| {
        let start = equals - text.as_bytes()[..equals].iter().rev().take_while(|byte| is_key(byte)).count();
        (start < equals && (start == 0 || text.as_bytes()[start - 1] == b' ')).then_some((start, equals))
    });
    let mut keys = keys.peekable();
    std::iter::from_fn(move || {
        let (start, equals) = keys.next()?;
        let end = keys.peek().map_or(text.len(), |(next, _)| *next);
        Some((text[start..equals].into(), unescape_value(text[equals + 1..end].trim_ascii_end().trim_matches('"'))))
    })
}

/// `CEF:0|vendor|product|version|signature|name|severity|pairs`. A syslog daemon may have taken `CEF:` for a tag.
pub fn parse_cef(text: &str) -> Option<Fields<'_>> {
    let versioned = text.trim_prefix("CEF:").trim_ascii_start();
    let mut rest = versioned.strip_prefix("0|").or_else(|| versioned.strip_prefix("1|"))?;
    let mut header = Vec::with_capacity(CEF_HEADER.len());
    for name in CEF_HEADER {
        let bar = find_unescaped(rest, b'|')?;
        header.push((name.into(), unescape_value(&rest[..bar])));
        rest = &rest[bar + 1..];
    }
    Some(Fields::from_pairs(header.into_iter().chain(parse_spaced_pairs(rest))))
}

/// A line that is mostly pairs, and the time that it starts with.
pub fn parse_record<'a>(text: &'a str, time_parser: &TimestampParser) -> Option<(Fields<'a>, Option<RecordTime>)> {
    let timestamp_text = text.split([' ', ',']).next()?;
    let time = time_parser.parse(timestamp_text, false).or_else(|| time_parser.parse(text, false));
    let plain = || {
        let found: Vec<_> = parse_pairs(text).map(|(key, value)| (key.into(), value)).collect();
        (found.len() >= MIN_PAIRS).then(|| Fields::from_pairs(found))
    };
    Some((parse_falco(text).or_else(plain)?, time))
}

/// `10:15:00.123456789: Warning Sensitive file opened (user=root file=/etc/shadow)`
fn parse_falco(text: &str) -> Option<Fields<'_>> {
    let (timestamp_text, output) = text.split_once(": ")?;
    let (priority, rest) = output.split_once(' ').filter(|(priority, _)| FALCO_PRIORITIES.contains(priority))?;
    let first_key = find_word_start(
        rest,
        rest.find('=').filter(|_| timestamp_text.starts_with(|first: char| first.is_ascii_digit()))?,
    );
    let rule = rest[..first_key].trim_end_matches([' ', '(', '|']);
    let header =
        [("priority", priority), ("rule", rule), ("output", output)].map(|(key, value)| (key.into(), value.into()));
    Some(Fields::from_pairs(header.into_iter().chain(parse_spaced_pairs(rest[first_key..].trim_end_matches(')')))))
}
