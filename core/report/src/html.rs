use itertools::Itertools;

use crate::document::{BadgeStyle, Block, Document, RichText, Span};
use crate::graph;
use crate::sanitize::escape_html;

/// Even if escaping failed somewhere, the page could load nothing and run nothing.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

pub fn render_document(document: &Document) -> String {
    let (title, subtitle) = (escape_html(&document.title), render_inline(&document.subtitle));
    let (mut contents, mut sections) = (String::new(), String::new());
    for section in &document.sections {
        let (anchor, heading) = (section.get_anchor(), escape_html(section.heading));
        let blocks = section.blocks.iter().map(render_block).join("\n");
        contents += &format!("<a href=\"#{anchor}\">{heading}</a>\n");
        sections += &format!("<section id=\"{anchor}\">\n<h2>{heading}</h2>\n{blocks}\n</section>\n");
    }
    let style = include_str!("style.css");
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header>
<h1>{title}</h1>
<p>{subtitle}</p>
<nav>
{contents}</nav>
</header>
<main>
{sections}</main>
</body>
</html>
"#
    )
}

fn render_block(block: &Block) -> String {
    match block {
        Block::Subheading(text) => format!("<h3>{}</h3>", render_inline(text)),
        Block::Paragraph(text) => format!("<p>{}</p>", render_inline(text)),
        Block::List(items) => format!("<ul>{}</ul>", wrap_in_tags("li", items.iter().map(render_inline))),
        Block::Metrics(figures) => {
            let figure = |(name, value): &(&str, String)| format!("<dt>{name}</dt><dd>{}</dd>", escape_html(value));
            format!("<dl>{}</dl>", wrap_in_tags("div", figures.iter().map(figure)))
        }
        Block::Table(headings, rows) => {
            let head = wrap_in_tags("th", headings.iter().map(|heading| escape_html(heading)));
            let body = wrap_in_tags("tr", rows.iter().map(|row| wrap_in_tags("td", row.iter().map(render_inline))));
            format!("<div class=\"wide\"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>")
        }
        Block::Graph(diagram) => format!("<figure class=\"wide\">{}</figure>", graph::render_svg(diagram)),
    }
}

fn wrap_in_tags(tag: &str, items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("<{tag}>{item}</{tag}>")).join("\n")
}

fn render_inline(rich: &RichText) -> String {
    let spans = rich.0.iter().map(|span| match span {
        Span::Text(text) => escape_html(text),
        Span::Code(text) => format!("<code>{}</code>", escape_html(text)),
        Span::Badge(tone, text) => {
            let class = match tone {
                BadgeStyle::Success => "good",
                BadgeStyle::Warning => "doubtful",
                BadgeStyle::Danger => "bad",
                BadgeStyle::Neutral => "neutral",
            };
            format!("<b class=\"badge {class}\">{}</b>", escape_html(text))
        }
        Span::Link { text, target } => format!("<a href=\"{}\">{}</a>", escape_html(target), escape_html(text)),
        Span::Citation { text, anchor } => format!("<a class=\"cite\" href=\"#{anchor}\">{text}</a>"),
        Span::Break => "<span class=\"break\"></span>".into(),
        Span::Anchor(anchor) => format!("<span id=\"{anchor}\"></span>"),
        Span::Time(time) => format!("<time>{}</time>", time.strftime("%Y-%m-%d %H:%M:%S")),
    });
    spans.collect()
}
