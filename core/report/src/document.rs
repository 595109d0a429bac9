//! A format-independent report. It contains no markup: each renderer escapes all text in one function.

use std::fmt::Display;

use crate::graph::Diagram;
use crate::sanitize::sanitize_text;

pub struct Document {
    pub title: String,
    pub subtitle: RichText,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub heading: &'static str,
    pub blocks: Vec<Block>,
}

impl Section {
    /// As Markdown viewers derive it from the heading.
    pub fn get_anchor(&self) -> String {
        self.heading.to_lowercase().replace(' ', "-").replace('&', "")
    }
}

pub enum Block {
    Subheading(RichText),
    Paragraph(RichText),
    List(Vec<RichText>),
    Metrics(Vec<(&'static str, String)>),
    Table(&'static [&'static str], Vec<Vec<RichText>>),
    Graph(Diagram),
}

impl Block {
    /// Empty if `rows` is empty.
    pub fn build_table(headings: &'static [&'static str], rows: impl Iterator<Item = Vec<RichText>>) -> Vec<Self> {
        let rows: Vec<_> = rows.collect();
        if rows.is_empty() { Vec::new() } else { vec![Self::Table(headings, rows)] }
    }
}

#[derive(Clone, Copy)]
pub enum BadgeStyle {
    Success,
    Warning,
    Danger,
    Neutral,
}

pub enum Span {
    Text(String),
    Code(String),
    Badge(BadgeStyle, String),
    /// `target` is trusted: an anchor, or an ATT&CK URL.
    Link {
        text: String,
        target: String,
    },
    /// A link to an [`Span::Anchor`], which leads to the evidence section where a format has no anchors.
    Citation {
        text: String,
        anchor: String,
    },
    Anchor(String),
    Time(jiff::Timestamp),
    /// Between the items of a cell.
    Break,
}

#[derive(Default)]
pub struct RichText(pub Vec<Span>);

pub fn build_text(content: impl Display) -> RichText {
    RichText::default().with_text(content)
}

pub fn build_code(content: impl Display) -> RichText {
    RichText::default().with_code(content)
}

impl RichText {
    pub fn with_text(self, content: impl Display) -> Self {
        self.with_span(Span::Text(sanitize_text(content)))
    }

    pub fn with_code(self, content: impl Display) -> Self {
        self.with_span(Span::Code(sanitize_text(content)))
    }

    pub fn with_badge(self, tone: BadgeStyle, content: impl Display) -> Self {
        self.with_span(Span::Badge(tone, sanitize_text(content)))
    }

    pub fn with_link(self, content: impl Display, anchor: &str) -> Self {
        self.with_span(Span::Link { text: sanitize_text(content), target: format!("#{anchor}") })
    }

    pub fn with_span(mut self, span: Span) -> Self {
        self.0.push(span);
        self
    }

    pub fn concat(mut self, rest: RichText) -> Self {
        self.0.extend(rest.0);
        self
    }
}

impl From<Span> for RichText {
    fn from(span: Span) -> Self {
        Self(vec![span])
    }
}
