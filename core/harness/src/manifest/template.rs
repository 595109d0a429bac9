//! Fills `{name}` in a manifest's texts. A line with `{name.field}` is repeated for each item of a list, and a line
//! that names an absent parameter is left out. In instructions, an indented line is a command.

use serde_json::Value;
use stair_api::CapabilityCall;
use stair_api::format::{format_list, truncate_chars};

use super::arguments::{get_items, parse_process_identity, to_argument_text};
use super::{Manifest, ParameterKind};
use crate::quoting::{escape_metacharacters, escape_unprintable, quote_for_display};

/// Starts a line that lists a value: prose, and a comment in a POSIX shell and in PowerShell if it is pasted anyway.
const LIST_ITEM_PREFIX: &str = "# - ";
const MAX_TITLE_ITEMS: usize = 3;
const MAX_TITLE_ITEM_CHARS: usize = 100;

enum Token<'a> {
    Literal(&'a str),
    Placeholder { name: &'a str, field: Option<&'a str> },
}

/// Braces around anything but a lower-case name, and those of `${name}` and `%{name}`, are literal.
fn tokenize_template(mut text: &str) -> Vec<Token<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once('{') {
        let is_slot = |inside: &str| {
            inside.starts_with(|first: char| first.is_ascii_lowercase())
                && inside.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_.".contains(c))
        };
        match after.split_once('}').filter(|(inside, _)| is_slot(inside) && !before.ends_with(['$', '%'])) {
            Some((inside, rest)) => {
                let (name, field) = inside.split_once('.').map_or((inside, None), |(name, field)| (name, Some(field)));
                pieces.extend([Token::Literal(before), Token::Placeholder { name, field }]);
                text = rest;
            }
            None => {
                pieces.push(Token::Literal(&text[..=before.len()]));
                text = after;
            }
        }
    }
    pieces.push(Token::Literal(text));
    pieces
}

pub fn find_error(template: &str, manifest: &Manifest) -> Option<String> {
    tokenize_template(template).into_iter().find_map(|piece| {
        let Token::Placeholder { name, field } = piece else { return None };
        match (manifest.find_parameter(name).map(|parameter| parameter.kind), field) {
            (None, None) if name == "host" => None,
            (None, _) => Some(format!("{{{name}}} is not a parameter")),
            (_, None | Some("each" | "plain" | "summary"))
            | (Some(ParameterKind::Process), Some("pid"))
            | (Some(ParameterKind::Entry), Some("path" | "text"))
            | (Some(ParameterKind::ShapedParameter), Some("name" | "shape")) => None,
            (_, Some(field)) => Some(format!("{{{name}}} has no field {field:?}")),
        }
    })
}

fn format_host(call: &CapabilityCall) -> String {
    call.host.as_deref().map_or_else(|| "the affected host".into(), escape_unprintable)
}

/// One short line, in which long lists are counted.
pub fn render_title(manifest: &Manifest, call: &CapabilityCall) -> String {
    let fill = |piece| match piece {
        Token::Literal(text) => text.to_owned(),
        Token::Placeholder { name: "host", .. } => format_host(call),
        Token::Placeholder { name, .. } => {
            let mut all: Vec<&Value> = get_items(call, name).iter().map(get_item_name).collect();
            all.dedup();
            let mut names: Vec<String> = all.iter().take(MAX_TITLE_ITEMS + 1).map(|name| shorten_name(name)).collect();
            if manifest.find_parameter(name).is_some_and(|parameter| parameter.kind == ParameterKind::Process) {
                names = names.iter().map(|identity| extract_pid(identity).to_owned()).collect();
            }
            if all.len() > names.len() {
                return format!("{} and {} more", names[..MAX_TITLE_ITEMS].join(", "), all.len() - MAX_TITLE_ITEMS);
            }
            names.join(", ")
        }
    };
    tokenize_template(&manifest.title).into_iter().map(fill).collect()
}

/// A manual step may name a process in any words.
fn extract_pid(process: &str) -> &str {
    parse_process_identity(process).map_or(process, |(pid, _)| pid)
}

fn get_item_name(item: &Value) -> &Value {
    item.get("path").or(item.get("name")).unwrap_or(item)
}

fn shorten_name(name: &Value) -> String {
    truncate_chars(&escape_unprintable(&to_argument_text(name)), MAX_TITLE_ITEM_CHARS)
}

/// Values are quoted as shell words, since people paste these lines.
pub fn render_body(template: &str, call: &CapabilityCall) -> String {
    let mut lines = Vec::new();
    // After a line that opens a here-document or a string, quoting may not hold on any line.
    let mut is_nested = false;
    for line in template.lines() {
        let pieces = tokenize_template(line);
        let slots = || {
            pieces.iter().filter_map(|piece| match piece {
                Token::Placeholder { name, field } if *name != "host" => {
                    Some((get_items(call, name).len(), field.is_some_and(|field| field != "summary")))
                }
                _ => None,
            })
        };
        if slots().all(|(count, _)| count > 0) {
            let repeats = slots().filter(|(_, repeated)| *repeated).map(|(count, _)| count).max().unwrap_or(1);
            lines.extend((0..repeats).map(|index| render_line(&pieces, call, index, is_nested)));
        }
        is_nested |= line.contains("<<") || line.starts_with(char::is_whitespace) && is_inside_quotes(line);
    }
    lines.join("\n")
}

fn render_line(pieces: &[Token], call: &CapabilityCall, index: usize, is_nested: bool) -> String {
    // `prefix` is the template's own text so far, which decides how the next value is written.
    let (mut line, mut prefix) = (String::new(), String::new());
    for piece in pieces {
        match *piece {
            Token::Literal(text) => {
                line += text;
                prefix += text;
            }
            Token::Placeholder { name, field } => {
                // At the start of an indented line, even a quoted value would be the name of the command.
                if !prefix.is_empty() && prefix.trim().is_empty() {
                    (line, prefix) = (LIST_ITEM_PREFIX.into(), LIST_ITEM_PREFIX.into());
                }
                line += &render_placeholder(name, field, &prefix, call, index, is_nested);
                prefix.push('_');
            }
        }
    }
    line
}

fn render_placeholder(
    name: &str,
    field: Option<&str>,
    prefix: &str,
    call: &CapabilityCall,
    index: usize,
    is_nested: bool,
) -> String {
    let is_comment = prefix.starts_with('#') && !is_nested;
    let quote =
        if is_nested || !is_comment && is_inside_quotes(prefix) { escape_metacharacters } else { quote_for_display };
    if name == "host" {
        return call.host.as_deref().map_or_else(|| format_host(call), quote);
    }
    let items = get_items(call, name);
    let Some(field) = field else {
        return items.iter().map(|item| quote(&to_argument_text(item))).collect::<Vec<_>>().join(" ");
    };
    if field == "summary" {
        return format_list(
            items.iter().map(|item| quote(&truncate_chars(&to_argument_text(item), MAX_TITLE_ITEM_CHARS))),
        );
    }
    let item = &items[index.min(items.len() - 1)];
    let text = to_argument_text(item.get(field).unwrap_or(item));
    match field {
        "plain" if is_comment => escape_unprintable(&text),
        // Free text is prose, so none of its lines may be indented.
        "plain" if prefix.is_empty() && !is_nested => {
            text.lines().map(|line| escape_unprintable(line.trim())).collect::<Vec<_>>().join("\n")
        }
        "pid" => quote(extract_pid(&text)),
        _ => quote(&text),
    }
}

/// Whether `prefix` may leave a quote or a backtick open. An apostrophe inside a word opens none.
fn is_inside_quotes(prefix: &str) -> bool {
    let characters: Vec<char> = prefix.chars().collect();
    let is_apostrophe =
        |[before, character, after]: &&[char; 3]| *character == '\'' && before.is_alphabetic() && after.is_alphabetic();
    let apostrophe_count = characters.array_windows().filter(is_apostrophe).count();
    let is_open = |quote, ignored_count: usize| !(prefix.matches(quote).count() - ignored_count).is_multiple_of(2);
    let is_command = prefix.starts_with(char::is_whitespace);
    is_open('\'', if is_command { 0 } else { apostrophe_count }) || is_open('"', 0) || is_open('`', 0)
}
