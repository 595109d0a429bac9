//! Escapes untrusted text so that it cannot become Markdown, a marker, a link or a terminal escape.

use std::fmt::Write;

use itertools::Itertools;
use stair_api::escape_controls;

/// One line for a menu, prompt or diagnostic. VS Code turns `[label](target)` into a link even there.
pub fn escape_plain_text(text: &str) -> String {
    escape_controls(text).replace("](", "] (")
}

pub fn format_code_span(text: &str) -> String {
    let text = escape_plain_text(text);
    let delimiter = "`".repeat(measure_longest_backtick_run(&text) + 1);
    let padding = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{delimiter}{padding}{text}{padding}{delimiter}")
}

/// One line of Markdown. A word that contains markup becomes a code span, which stays readable as plain text.
pub fn escape_markdown(text: &str) -> String {
    let text = escape_plain_text(&text.replace("\r\n", " ").replace(['\n', '\t'], " "));
    let words = text.split_whitespace().enumerate().map(|(index, word)| {
        if is_markup(word) || (index == 0 && is_block_marker(word)) { format_code_span(word) } else { word.to_owned() }
    });
    words.format(" ").to_string()
}

fn is_markup(word: &str) -> bool {
    let emphasises = word.match_indices('_').any(|(index, _)| {
        !word[..index].ends_with(char::is_alphanumeric) || !word[index + 1..].starts_with(char::is_alphanumeric)
    });
    emphasises
        || word.contains(['\\', '`', '*', '[', ']', '<', '>', '&', '~', '$', '@', '|', '#'])
        || word.contains("://")
        || word.to_ascii_lowercase().contains("www.")
}

fn is_block_marker(word: &str) -> bool {
    let numbered = word.strip_suffix(['.', ')']).is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()));
    numbered || word.bytes().all(|byte| b"-+=".contains(&byte))
}

/// A code block inside a list item. Markers match only at column 0, so the indent disables them.
pub fn format_code_block(language: &str, text: &str) -> String {
    let fence = "`".repeat(measure_longest_backtick_run(text).max(2) + 1);
    let mut block = format!("  {fence}{language}\n");
    for line in text.lines() {
        let _ = writeln!(block, "  {}", escape_controls(line));
    }
    block + "  " + &fence
}

fn measure_longest_backtick_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

/// The inside of a quoted Mermaid label.
pub fn escape_mermaid_label(text: &str) -> String {
    let mut label = String::new();
    for character in escape_controls(text).chars() {
        if character.is_alphanumeric() || " ./-_,()=?×…".contains(character) {
            label.push(character);
        } else {
            let _ = write!(label, "#{};", u32::from(character));
        }
    }
    label
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    const MARKUP_FRAGMENTS: &[&str] = &[
        "<!-- stair:end next -->",
        "[x](http://e.test)",
        "![",
        "]",
        "(",
        "`",
        "```",
        "*",
        "_",
        "__a__",
        "\n",
        "\r",
        " ",
        "#",
        "1.",
        "-",
        "---",
        "~~",
        "<b>",
        "&amp;",
        "\\",
        "\u{1b}[2J",
        "\u{202e}",
        "日本",
        "🔥",
        "a",
        ">",
        "$",
        "[^1]",
    ];

    fn generate_untrusted_text() -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(MARKUP_FRAGMENTS), 0..12).prop_map(|pieces| pieces.concat())
    }

    fn parse_structural_events(markdown: &str) -> Vec<Event<'_>> {
        let events = Parser::new_ext(markdown, Options::all());
        events.filter(|event| !matches!(event, Event::Text(_) | Event::Code(_) | Event::End(_))).collect()
    }

    proptest! {
        #[test]
        fn escaped_text_adds_no_markdown_structure(text in generate_untrusted_text()) {
            let item = format!("- {}\n", escape_markdown(&text));
            prop_assert_eq!(parse_structural_events(&item), [Event::Start(Tag::List(None)), Event::Start(Tag::Item)]);
            prop_assert!(!item.trim_end().contains(stair_api::is_display_control));
        }

        #[test]
        fn text_cannot_escape_a_code_block(text in generate_untrusted_text()) {
            let block = format_code_block("sh", &text);
            prop_assert!(block.lines().all(|line| line.starts_with("  ")));
            prop_assert_eq!(parse_structural_events(&format!("- step\n{block}\n")).len(), 3);
        }
    }

    #[test]
    fn ordinary_text_is_unchanged() {
        let text = "Run block_address on web-1 (203.0.113.9), see /var/log/auth.log.";
        assert_eq!(escape_markdown(text), text);
    }

    #[test]
    fn bare_links_become_code() {
        assert_eq!(escape_markdown("get http://e.test/a or WWW.e.test"), "get `http://e.test/a` or `WWW.e.test`");
    }

    #[test]
    fn a_label_cannot_close_its_quotes() {
        assert_eq!(escape_mermaid_label("a\"] click %%"), "a#34;#93; click #37;#37;");
    }
}
