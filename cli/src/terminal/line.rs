use std::fmt::Display;
use std::io::Write;

use console::{Style, Term, measure_text_width};
use stair_api::escape_controls;
use stair_api::redaction::redact_text;

use super::SPINNERS;

const MAX_LINE_WIDTH: usize = 120;
const MIN_WRAP_WIDTH: usize = 20;

/// One line of styled segments, each redacted and made [`visible`] as it is added.
#[derive(Default, Clone)]
#[must_use = "a line shows only when it is printed"]
pub struct Line {
    segments: Vec<(Style, String)>,
    hanging_indent: Option<usize>,
}

pub fn start_line() -> Line {
    Line::default()
}

impl Line {
    pub fn with_text(self, text: impl Display) -> Self {
        self.with_style(Style::new(), text)
    }

    pub fn with_bold(self, text: impl Display) -> Self {
        self.with_style(Style::new().bold(), text)
    }

    pub fn with_dim(self, text: impl Display) -> Self {
        self.with_style(Style::new().dim(), text)
    }

    pub fn with_success(self, text: impl Display) -> Self {
        self.with_style(Style::new().green(), text)
    }

    pub fn with_warning(self, text: impl Display) -> Self {
        self.with_style(Style::new().yellow(), text)
    }

    pub fn with_error(self, text: impl Display) -> Self {
        self.with_style(Style::new().red().bold(), text)
    }

    /// Appends an id or a command.
    pub fn with_code(self, text: impl Display) -> Self {
        self.with_style(Style::new().cyan(), text)
    }

    /// A secret that the user asked for, such as a new token.
    pub fn with_unredacted(mut self, secret: &str) -> Self {
        self.segments.push((Style::new(), escape_controls(secret).into_owned()));
        self
    }

    fn with_style(mut self, style: Style, text: impl Display) -> Self {
        self.segments.push((style, escape_controls(&redact_text(&text.to_string())).into_owned()));
        self
    }

    pub fn with_line(mut self, rest: Line) -> Self {
        self.segments.extend(rest.segments);
        self
    }

    /// In a terminal, later text wraps at word boundaries and is indented to the current column.
    pub fn with_hanging_indent(mut self) -> Self {
        self.hanging_indent = Some(self.measure_width());
        self
    }

    pub fn measure_width(&self) -> usize {
        self.segments.iter().map(|(_, text)| measure_text_width(text)).sum()
    }

    pub fn print(self) {
        // A closed pipe must not abort a response, so the error is only recorded.
        if let Err(error) = self.write(Term::stdout(), console::colors_enabled(), "\n") {
            let _ = super::OUTPUT_FAILURE.set(error);
        }
    }

    pub fn eprint(self) {
        let _ = self.write(Term::stderr(), console::colors_enabled_stderr(), "\n");
    }

    /// Prints to stderr without a trailing newline.
    pub fn print_prompt(self) {
        let _ = self.write(Term::stderr(), console::colors_enabled_stderr(), "");
    }

    fn write(self, mut term: Term, use_color: bool, end: &str) -> std::io::Result<()> {
        let text = self
            .render(use_color, term.size_checked().map(|(_, columns)| usize::from(columns).min(MAX_LINE_WIDTH)))
            + end;
        SPINNERS.suspend(|| term.write_all(text.as_bytes()))
    }

    fn render(&self, use_color: bool, columns: Option<usize>) -> String {
        let wrapping = columns.zip(self.hanging_indent).filter(|(columns, indent)| indent + MIN_WRAP_WIDTH <= *columns);
        let (columns, indent) = wrapping.unwrap_or((usize::MAX, 0));
        let (mut rendered, mut column) = (String::new(), 0);
        for (style, text) in &self.segments {
            let mut piece = String::new();
            for word in text.split_inclusive(' ') {
                if column > indent && column + measure_text_width(word) > columns {
                    piece += &format!("\n{:indent$}", "");
                    column = indent;
                }
                piece += word;
                column += measure_text_width(word);
            }
            rendered += &style.apply_to(piece).force_styling(use_color).to_string();
        }
        rendered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_in_text_are_escaped() {
        let rendered = start_line().with_success("\x1b]0;owned\x07\n").render(true, None);
        assert_eq!(rendered, "\x1b[32m\\u{1b}]0;owned\\u{7}\\n\x1b[0m");
    }

    #[test]
    fn secrets_are_redacted_unless_the_caller_opts_out() {
        assert_eq!(
            start_line().with_text("token=abc ").with_unredacted("token=abc").render(false, None),
            "token=*** token=abc"
        );
    }

    #[test]
    fn a_hanging_indent_wraps_only_in_a_terminal() {
        let line = start_line().with_text("- ").with_hanging_indent().with_text("one two three four five six seven");
        assert_eq!(line.render(false, Some(24)), "- one two three four \n  five six seven");
        assert_eq!(line.render(false, None), "- one two three four five six seven");
    }
}
