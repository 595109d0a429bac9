//! CommonMark with GitHub's tables, and a Mermaid graph.

use itertools::Itertools;
use stair_api::Disposition;

use crate::document::{Block, Document, RichText, Span};
use crate::graph::Diagram;

pub fn render_document(document: &Document) -> String {
    let mut parts = vec![format!("# {}", escape_markdown(&document.title)), render_inline(&document.subtitle)];
    for section in &document.sections {
        parts.push(format!("## {}", section.heading));
        parts.extend(section.blocks.iter().map(render_block));
    }
    parts.join("\n\n") + "\n"
}

fn render_block(block: &Block) -> String {
    match block {
        Block::Subheading(text) => format!("### {}", render_inline(text)),
        Block::Paragraph(text) => render_inline(text),
        Block::List(items) => items.iter().map(|item| format!("- {}", render_inline(item))).join("\n"),
        Block::Metrics(figures) => render_table(
            &["Measure", "Value"],
            figures.iter().map(|(name, value)| format!("{name} | {}", escape_markdown(value))),
        ),
        Block::Table(headings, rows) => {
            render_table(headings, rows.iter().map(|row| row.iter().map(render_inline).join(" | ")))
        }
        Block::Graph(diagram) => render_mermaid(diagram),
    }
}

fn render_table(headings: &[&str], rows: impl Iterator<Item = String>) -> String {
    let head = [headings.join(" | "), headings.iter().map(|_| "---").join(" | ")];
    head.into_iter().chain(rows).map(|row| format!("| {row} |")).join("\n")
}

fn render_inline(rich: &RichText) -> String {
    let spans = rich.0.iter().map(|span| match span {
        // Viewers disagree on how these two end a code span in a table.
        Span::Code(text) if !text.trim().is_empty() && !text.contains(['`', '|']) => format!("`{text}`"),
        Span::Text(text) | Span::Code(text) => escape_markdown(text),
        Span::Badge(_, text) => format!("**{}**", escape_markdown(text)),
        Span::Link { text, target } => format!("[{}]({target})", escape_markdown(text)),
        Span::Citation { text, .. } => format!("[{text}](#evidence)"),
        Span::Break => "; ".into(),
        Span::Anchor(_) => String::new(),
        Span::Time(time) => time.strftime("%Y-%m-%d %H:%M:%S").to_string(),
    });
    let line = spans.collect::<String>();
    let line = line.trim();
    // At the start of a line, these would open a list or a rule.
    let digits = line.len() - line.trim_start_matches(|character: char| character.is_ascii_digit()).len();
    let (number, rest) = line.split_at(digits);
    let numbered = rest.strip_prefix(['.', ')']).is_some_and(|after| after.is_empty() || after.starts_with(' '));
    let opens_a_block = if digits == 0 { rest.starts_with(['-', '+', '=']) } else { numbered };
    if opens_a_block { format!("{number}\\{rest}") } else { line.to_owned() }
}

/// Escapes no more than it must, since the source is read too.
fn escape_markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        let (before, after) = (&text[..index], &text[index + character.len_utf8()..]);
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => true,
            '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
            // Bare addresses become links on GitHub.
            ':' => after.starts_with("//"),
            '.' => before.get(index.saturating_sub(3)..).is_some_and(|word| word.eq_ignore_ascii_case("www")),
            _ => false,
        };
        match character {
            // Entities, since older viewers pass a tag through after a backslash.
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            _ if is_markup => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

fn render_mermaid(diagram: &Diagram) -> String {
    let label = |text: &str| {
        let entity = |character: char| match character {
            ' ' | '.' | '/' | '-' | ',' | '×' | '…' => character.to_string(),
            _ if character.is_alphanumeric() => character.to_string(),
            _ => format!("#{};", character as u32),
        };
        stair_api::format::truncate_chars(text, 48).chars().map(entity).collect::<String>()
    };
    let mut lines = vec!["```mermaid".to_owned(), "flowchart TD".to_owned()];
    for (index, card) in diagram.cards.iter().enumerate() {
        let class = if card.state >= Disposition::Suspected { format!(":::{}", card.state) } else { String::new() };
        let handled = card.handled.as_ref().map(|handled| format!(", {}", label(handled))).unwrap_or_default();
        lines.push(format!("  n{index}[\"{} ({}{handled})\"]{class}", label(&card.name), label(&card.caption)));
    }
    lines.extend(
        diagram.arrows.iter().map(|arrow| format!("  n{} -->|\"{}\"| n{}", arrow.from, label(&arrow.label), arrow.to)),
    );
    lines.extend(["  classDef confirmed stroke:#c22", "  classDef suspected stroke:#b70", "```"].map(String::from));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;
    use crate::document::{build_code, build_text};

    /// The rendered text of `markdown`, and its number of structural elements.
    fn parse_markdown(markdown: &str) -> (String, usize) {
        let options =
            Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH | Options::ENABLE_TASKLISTS;
        let (mut shown, mut structures) = (String::new(), 0);
        for event in Parser::new_ext(markdown, options) {
            match event {
                Event::Text(text) | Event::Code(text) => shown += &text,
                Event::Start(Tag::Paragraph) | Event::End(_) => {}
                _ => structures += 1,
            }
        }
        (shown, structures)
    }

    proptest! {
        #[test]
        fn markup_is_escaped_in_lists_tables_and_paragraphs(raw in r"([ -/:-@\[-`{-~a1é\n]|www|//|&lt;|1\. |---){1,12}") {
            let expected = stair_api::escape_controls(&raw).trim().to_owned();
            prop_assume!(!expected.is_empty());
            for span in [build_text, build_code] {
                let blocks = |content: &str| {
                    let rich = || span(content.to_owned());
                    [Block::List(vec![rich()]), Block::Table(&[""], vec![vec![rich()]]), Block::Paragraph(rich())]
                };
                for (hostile, harmless) in blocks(&raw).iter().zip(&blocks("x")) {
                    let (shown, structures) = parse_markdown(&render_block(hostile));
                    prop_assert_eq!((shown.trim(), structures), (expected.as_str(), parse_markdown(&render_block(harmless)).1));
                }
            }
        }
    }

    #[test]
    fn addresses_do_not_become_links_and_plain_names_stay_plain() {
        assert_eq!(escape_markdown("http://www.evil.example"), r"http\://www\.evil.example");
        assert_eq!(render_inline(&build_text("10.0.0.1 read authorized_keys")), "10.0.0.1 read authorized_keys");
    }
}
