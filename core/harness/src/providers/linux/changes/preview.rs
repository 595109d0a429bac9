//! Formats file edits for the approver. No host is queried, so upper-case placeholders stand for the values that only
//! the host has.

use crate::quoting::escape_unprintable;

pub fn format_placeholder_attribution() -> String {
    super::format_attribution("ACTION", "CHANGE")
}

/// The lines are comments, since they can be the attacker's and stand among commands.
fn render_edit<'a>(location: &str, sign: char, lines: impl Iterator<Item = &'a str>) -> String {
    lines.fold(format!("# In {}", escape_unprintable(location)), |text, line| {
        format!("{text}\n#{sign} {}", escape_unprintable(line))
    })
}

pub fn render_addition(location: &str, text: &str) -> String {
    render_edit(location, '+', text.lines())
}

pub fn render_removal(location: &str, lines: &[String]) -> String {
    render_edit(location, '-', lines.iter().map(String::as_str))
}
