//! The extent of the value that follows a secret's name or option, and whether that value is a secret at all.

use std::sync::LazyLock;

use regex::Regex;

use super::{PLACEHOLDER, Span, compile_pattern};

/// Quotes as a shell, JSON, JSON inside JSON and a URL spell them. Longer spellings come first.
const QUOTES: [&str; 9] = [r#"'"'"'"#, r"'\''", r#"\\\""#, r#"\""#, r"\'", "%22", "\"", "'", "“"];
/// How many bytes past a value are read to recognise a payload that starts inside it.
const PAYLOAD_LOOKAHEAD: usize = 48;
/// Words that follow "password:" or "the token is" in a sentence.
const PROSE_WORDS: &str = "a an the no not none null nil yes true false on off in is of or and to for from at by with as \
    it its this that there too also now still only ok set unset sent kept known unknown wrong bad weak strong empty \
    valid invalid correct incorrect new old same gone lost stolen written shown short long safe cannot can could \
    must will has was does password token secret authentication permission error failure read give run use slack";

/// The start of an SQL injection, a command substitution, a script tag or a path traversal.
static PAYLOAD: LazyLock<Regex> = LazyLock::new(|| {
    let (quote, space) = (r#"(?:['")]|%27|%22|%29)"#, r"(?:[ +]|%20|/\*\*/)");
    let condition =
        format!(r#"(?:or|and)(?:{space}|{quote}|\()+(?:[\w'"%]{{1,12}}{space}*(?:=|%3d)|\w+\(|\(?select|true\b)"#);
    let statement = format!(r"union{space}+(?:all|select)|order{space}+by{space}+\d|waitfor{space}+delay");
    let alternatives: &[&str] = &[
        &format!(r"(?:{quote}+{space}*|{space}+)(?:{condition}|{statement})"),
        &format!(r"{quote}+{space}*--(?:[ +&]|%20|$)|{quote}(?:;|%3b){space}*(?:drop|select|exec|insert|update)"),
        r"\$\([a-z/]+[ )]|`[a-z/]+[ `]|\$\{\w+[}:]|(?:<|%3c)(?:script|\?php)|(?:(?:\.\.|%2e%2e)(?:/|%2f)){2}",
    ];
    compile_pattern(&format!("(?i-u){}", alternatives.join("|")))
});

pub struct Value {
    /// Without its quotes.
    pub span: Span,
    pub is_quoted: bool,
    /// The offset after the value and its closing quote.
    pub end: usize,
}

impl Value {
    pub fn read(text: &str, start: usize) -> Self {
        Self::read_until(text, start, None)
    }

    /// An unquoted value also ends at `extra_delimiter`.
    pub fn read_until(text: &str, start: usize, extra_delimiter: Option<char>) -> Self {
        let quote = QUOTES.into_iter().find(|quote| text[start..].starts_with(quote));
        let content_start = start + quote.map_or(0, str::len);
        let content = &text[content_start..];
        let closing_quote = quote.map(|quote| if quote == "“" { "”" } else { quote });
        // White space after a quote means that it closes an enclosing string, as in `grep 'password=' file`.
        if let Some(quote) = closing_quote.filter(|_| !content.starts_with(char::is_whitespace))
            && let Some(length) = find_closing_quote(content, quote)
        {
            let span = content_start..content_start + length;
            return Self { end: span.end + quote.len(), span, is_quoted: true };
        }
        let is_delimiter = |character: char| {
            Some(character) == extra_delimiter || character.is_whitespace() || "&;|'\"<>“”".contains(character)
        };
        let word = &content[..content.find(is_delimiter).unwrap_or(content.len())];
        let length = word.trim_end_matches(['\\', '.', ',', ')', ']', '}', '`']).len();
        Self { span: content_start..content_start + length, is_quoted: false, end: content_start + word.len() }
    }

    /// The part to redact. An attack payload is kept, so that a secret's name cannot hide one.
    pub fn to_secret_span(&self, text: &str) -> Option<Span> {
        let Span { start, end } = self.span;
        let content = &text[start..end];
        if is_variable(content) || is_placeholder(content) || content.starts_with("$(") {
            return None;
        }
        let window = &text[start..text.floor_char_boundary(end + PAYLOAD_LOOKAHEAD)];
        Some(start..PAYLOAD.find(window).map_or(end, |payload| end.min(start + payload.start())))
    }
}

fn find_closing_quote(content: &str, quote: &str) -> Option<usize> {
    let mut is_escaped = false;
    for (index, character) in content.char_indices().take_while(|(_, character)| !matches!(character, '\n' | '“')) {
        if !is_escaped && content[index..].starts_with(quote) {
            return Some(index);
        }
        is_escaped = !is_escaped && character == '\\' && quote == "\"";
    }
    None
}

/// The placeholder, perhaps truncated or followed by punctuation.
pub fn is_placeholder(value: &str) -> bool {
    value.trim_start_matches('*').trim_end_matches('…').is_empty()
        || value.strip_prefix(PLACEHOLDER).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

/// `$NAME`, `${NAME}`, `$_POST[…]`, `{{ name }}`, the `TOKEN` of a usage message, or a step's `generate`.
pub fn is_variable(value: &str) -> bool {
    let is_upper_case = |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let is_reference = |name: &str| name.starts_with(['{', '_']) || name.len() == 1 || is_upper_case(name);
    value.strip_prefix('$').is_some_and(is_reference)
        || value.starts_with("{{")
        || ["TOKEN", "generate"].contains(&value)
}

pub fn is_prose(value: &str) -> bool {
    let word = value.trim_end_matches(':').to_ascii_lowercase();
    word.bytes().all(|byte| byte.is_ascii_lowercase())
        && (word.ends_with("ed") || word.ends_with("ing") || PROSE_WORDS.split_whitespace().any(|known| known == word))
}

/// Whether `value` has at least `min_length` bytes, with both letters and digits.
pub fn is_mixed(value: &str, min_length: usize) -> bool {
    value.len() >= min_length
        && value.contains(|character: char| character.is_ascii_digit())
        && value.contains(|character: char| character.is_ascii_alphabetic())
}
