//! Formats counts, lists, times and durations for display.

use std::fmt::Display;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

/// "1 host", "2 hosts", "2 addresses", "2 entries".
pub fn format_count(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count if noun.ends_with('s') => format!("{count} {noun}es"),
        count => match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
            Some(stem) => format!("{count} {stem}ies"),
            None => format!("{count} {noun}s"),
        },
    }
}

/// "a, b and c", or "a, b, c and 7 more".
pub fn format_list(items: impl IntoIterator<Item = impl Display>) -> String {
    const MAX_SHOWN_ITEMS: usize = 3;
    let items = items.into_iter().collect_vec();
    match items.as_slice() {
        [] => String::new(),
        [only] => only.to_string(),
        [most @ .., last] if most.len() <= MAX_SHOWN_ITEMS => format!("{} and {last}", most.iter().join(", ")),
        all => format!("{} and {} more", all[..MAX_SHOWN_ITEMS].iter().join(", "), all.len() - MAX_SHOWN_ITEMS),
    }
}

/// A text over `limit` characters is redacted first, since truncation can remove what marks a secret.
pub fn truncate_chars(text: &str, limit: usize) -> String {
    const LOOKAHEAD_BYTES: usize = 4096;
    let Some((limit_offset, _)) = text.char_indices().nth(limit) else { return text.to_owned() };
    let window = &text[..text.floor_char_boundary(limit_offset + LOOKAHEAD_BYTES)];
    let redacted = crate::redaction::redact_text(window);
    let end = redacted.char_indices().nth(limit).map_or(redacted.len(), |(end, _)| end);
    let ellipsis = if end < redacted.len() || window.len() < text.len() { "…" } else { "" };
    format!("{}{ellipsis}", &redacted[..end])
}

pub fn format_minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

pub fn format_timestamp(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// "850 ms", "42 s", "3 min 5 s", "2 h 10 min" or "3 d 4 h".
pub fn format_duration(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    let two = |large: i64, unit: &str, small: i64, small_unit: &str| match small {
        0 => format!("{large} {unit}"),
        _ => format!("{large} {unit} {small} {small_unit}"),
    };
    match seconds {
        0 => format!("{} ms", duration.as_millis().max(0)),
        1..60 => format!("{seconds} s"),
        60..3600 => two(seconds / 60, "min", seconds % 60, "s"),
        3600..86400 => two(seconds / 3600, "h", seconds % 3600 / 60, "min"),
        _ => two(seconds / 86400, "d", seconds % 86400 / 3600, "h"),
    }
}

/// A snake-case enum value with spaces: "false alarm".
pub fn format_label(word: impl Display) -> String {
    word.to_string().replace('_', " ")
}
