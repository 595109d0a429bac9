//! The one redactor. It replaces passwords, tokens, keys and password hashes, and keeps the text around them.
//!
//! Each detector takes time linear in the text, and redacting twice gives the same text as redacting once.

mod assignments;
mod commands;
mod errors;
mod formats;
mod names;
mod reader;
mod structured;
mod values;

use std::borrow::Cow;
use std::ops::Range;

use regex::Regex;

pub use self::names::is_secret_name;
pub use self::reader::RedactingReader;
pub use self::structured::{map_strings, redact_field, redact_value};

/// What stands in place of a secret.
pub const PLACEHOLDER: &str = "***";

type Span = Range<usize>;

pub fn redact_text(text: &str) -> Cow<'_, str> {
    replace_secrets(text, PLACEHOLDER)
}

pub fn replace_secrets<'a>(text: &'a str, placeholder: &str) -> Cow<'a, str> {
    let mut spans = Vec::new();
    // syslog writes a line break as `#012` and a tab as `#011`, which joins them to the next word. The replacements
    // have the same length, so the spans hold for `text`.
    let unescaped = text.contains("#01").then(|| text.replace("#012", "   \n").replace("#011", "    "));
    for variant in std::iter::once(text).chain(unescaped.as_deref()) {
        formats::find_secrets(variant, &mut spans);
        assignments::find_secrets(variant, &mut spans);
        commands::find_secrets(variant, &mut spans);
    }
    spans.retain(|span| !span.is_empty() && !values::is_placeholder(&text[span.clone()]));
    if spans.is_empty() {
        return text.into();
    }
    spans.sort_unstable_by_key(|span| span.start);
    let (mut output, mut copied_end) = (String::with_capacity(text.len()), None);
    for span in spans {
        if copied_end.is_none_or(|end| end < span.start) {
            output.extend([&text[copied_end.unwrap_or(0)..span.start], placeholder]);
        }
        copied_end = copied_end.max(Some(span.end));
    }
    (output + &text[copied_end.unwrap_or(0)..]).into()
}

/// Whether `text` holds [`PLACEHOLDER`] at a position where the redactor would have put it.
pub fn has_redacted_secret(text: &str) -> bool {
    const PROBE: &str = "Pr0beValue0Pr0beValue0";
    text.contains(PLACEHOLDER) && {
        let probed = text.replace(PLACEHOLDER, PROBE);
        redact_text(&probed).matches(PROBE).count() < probed.matches(PROBE).count()
    }
}

fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}
