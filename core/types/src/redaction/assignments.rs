//! Secrets that follow their name: variables, long options, headers, URL queries, JSON, YAML, source code and prose.

use std::sync::LazyLock;

use regex::Regex;

use super::names::{NAME_FRAGMENT, NameKind, classify_name};
use super::values::{Value, is_mixed, is_prose};
use super::{Span, compile_pattern};

const AUTHORIZATION_SCHEMES: &str = "basic bearer token negotiate ntlm apikey api-key splunk ssws bot key oauth";
const MIN_SESSION_LENGTH: usize = 8;
const MIN_UNMARKED_LENGTH: usize = 8;
const MIN_QUERY_KEY_LENGTH: usize = 16;

/// What can stand between a name and its value.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r#"\\*", ?\\*"[Vv]alue\\*": ?"#,
        r#"(?:\\*['"]|%22)?\]?[ \t]*(?:=>|:=|=|%3[dDaA])[ \t]*"#,
        r#"(?:\\*['"]|%22)?[ \t]*:[ \t]*"#,
        r#"\\*['"] ?, ?"#,
        r"[ \t]+(?:(?:is|was|to)(?: now)?:?[ \t]+)?",
        ">",
    ];
    compile_pattern(&format!("^(?:{})", alternatives.join("|")))
});

struct Assignment<'a> {
    /// The text before the name.
    prefix: &'a str,
    name: &'a str,
    separator: &'a str,
    value: &'a str,
    is_quoted: bool,
    /// The text after the value.
    suffix: &'a str,
}

pub fn find_secrets(text: &str, spans: &mut Vec<Span>) {
    let is_name_character = |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
    let mut offset = 0;
    while let Some(fragment) = NAME_FRAGMENT.find_at(text, offset) {
        let name_start = offset + text[offset..fragment.start()].trim_end_matches(is_name_character).len();
        let name_end = text.len() - text[fragment.end()..].trim_start_matches(is_name_character).len();
        offset = name_end;
        let (prefix, name) = (&text[..name_start], &text[name_start..name_end]);
        let Some(separator) = SEPARATOR.find(&text[name_end..]).map(|found| found.as_str()) else { continue };
        let mut value_start = name_end + separator.len();
        // Most lines of an authentication log end here.
        if separator == " " && text[value_start..].starts_with("for ") {
            continue;
        }
        let Some(kind) = classify_name(name).filter(|_| !name.ends_with('.')) else { continue };
        let is_header = separator.contains([':', '=']);
        if kind == NameKind::Cookie && is_header {
            offset = find_cookies(text, value_start, spans);
            continue;
        }
        // These names are common, and to read each one's value would skip the names inside it.
        if kind == NameKind::Ambiguous && !prefix.ends_with(['?', '&']) && !matches!(name, "auth" | "_auth") {
            continue;
        }
        let scheme_length = if kind == NameKind::Authorization { measure_scheme(&text[value_start..]) } else { 0 };
        value_start += scheme_length;
        // A session id in a URL's path ends at the query.
        let value = Value::read_until(text, value_start, (kind == NameKind::Session).then_some('?'));
        let (content, suffix) = (&text[value.span.clone()], &text[value.end..]);
        let assignment = Assignment { prefix, name, separator, value: content, is_quoted: value.is_quoted, suffix };
        let is_secret = is_header && scheme_length > 0 || assignment.is_secret(kind);
        spans.extend(is_secret.then(|| value.to_secret_span(text)).flatten());
        // After a space, or inside quotes, the value can hold another assignment, and is read at most twice.
        if !value.is_quoted && (is_secret || !separator.ends_with([' ', '\t'])) {
            offset = value.end;
        }
    }
}

impl Assignment<'_> {
    fn is_secret(&self, kind: NameKind) -> bool {
        let Self { prefix, name, separator, value, is_quoted, .. } = *self;
        let is_explicit = separator.contains(['=', '%']) || separator.contains(':') && is_quoted;
        let is_directory = name == "PWD" && value.starts_with('/');
        let is_comparison = value.starts_with('=');
        let is_call = !is_quoted && separator.contains(" = ") && value.contains('(');
        if is_directory || is_comparison || is_call || is_access_key_id(value) {
            return false;
        }
        match kind {
            NameKind::Session => is_explicit && value.len() >= MIN_SESSION_LENGTH,
            NameKind::Ambiguous => is_explicit && is_mixed(value, MIN_QUERY_KEY_LENGTH),
            NameKind::Authorization => separator.contains([':', '=']) && is_mixed(value, MIN_UNMARKED_LENGTH),
            NameKind::Cookie => false,
            _ if is_explicit => !["true", "false", "yes", "no", "null"].contains(&value),
            // `define('DB_PASSWORD', 'x')`, or an argument vector in JSON.
            _ if separator.contains(',') => {
                is_quoted && (prefix.trim_end_matches(['\'', '"', '\\', ' ']).ends_with('(') || self.is_option())
            }
            NameKind::Qualified if !is_mixed(value, MIN_UNMARKED_LENGTH) || value.contains(['/', '.']) => false,
            _ if separator == ">" => prefix.ends_with('<'),
            _ if !is_quoted && is_prose(value) => false,
            _ if separator.contains(':') => !self.is_part_of_path(),
            _ if separator.trim().is_empty() => self.is_secret_after_space(),
            _ if separator.trim() == "to" => prefix.ends_with("set ") || prefix.ends_with("Set "),
            _ => !self.is_part_of_path() && !value.starts_with('/'),
        }
    }

    fn is_option(&self) -> bool {
        self.name.starts_with('-') && !self.value.starts_with('-')
    }

    /// As in `/etc/passwd:`, an ARN or a node id, but not in the Windows option `/password:`.
    fn is_part_of_path(&self) -> bool {
        self.prefix.ends_with(['/', ':', '@', '\\']) && !self.prefix.ends_with(" /")
    }

    fn is_secret_after_space(&self) -> bool {
        let Self { prefix, name, value, is_quoted, suffix, .. } = *self;
        // `passwd` and `sshpass` are programs, whose next word is an account or an option.
        if self.is_part_of_path() || ["passwd", "sshpass"].contains(&name) {
            return false;
        }
        let line_prefix = prefix.trim_end_matches([' ', '\t']);
        let is_whole_line = (line_prefix.is_empty() || line_prefix.ends_with('\n'))
            && (suffix.is_empty() || suffix.starts_with(['\r', '\n', ';']));
        let is_password = name.eq_ignore_ascii_case("password");
        let is_unmarked_password = is_mixed(value, MIN_UNMARKED_LENGTH) && !value.contains(['/', '.', '-', ':', '=']);
        self.is_option()
            || is_whole_line
            || prefix.ends_with(" set ")
            || ["requirepass", "masterauth"].contains(&name) && !value.starts_with("value=")
            || is_password && (is_quoted || is_unmarked_password)
    }
}

/// The public half of an AWS credential, by which a responder deactivates it.
fn is_access_key_id(value: &str) -> bool {
    value.len() == 20 && (value.starts_with("AKIA") || value.starts_with("ASIA"))
}

/// The length of the scheme at the start of an `Authorization` header's value, or 0.
fn measure_scheme(header_value: &str) -> usize {
    let unquoted = header_value.trim_start_matches(['\\', '"', '\'']);
    let is_present = |scheme: &&str| {
        unquoted
            .split_at_checked(scheme.len())
            .is_some_and(|(start, rest)| start.eq_ignore_ascii_case(scheme) && rest.starts_with(' '))
    };
    let scheme = AUTHORIZATION_SCHEMES.split(' ').find(is_present);
    scheme.map_or(0, |scheme| header_value.len() - unquoted[scheme.len()..].trim_start_matches(' ').len())
}

/// Adds the value of each `name=value` pair from `start` on, and returns the offset after the last.
fn find_cookies(text: &str, start: usize, spans: &mut Vec<Span>) -> usize {
    static COOKIE_NAME: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r#"^(?:\\*['"]|; ?)?[A-Za-z0-9_.-]+="#));
    let mut offset = start;
    while let Some(name) = COOKIE_NAME.find(&text[offset..]) {
        let value = Value::read(text, offset + name.end());
        spans.extend(value.to_secret_span(text));
        offset = value.end;
    }
    offset
}
