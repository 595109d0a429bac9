//! A buffer's text. All UTF-16 arithmetic is here.

use tower_lsp_server::ls_types::{Position, Range, TextDocumentContentChangeEvent};

pub type Span = std::ops::Range<usize>;

/// Whether two spans overlap or meet.
pub fn is_touching(a: &Span, b: &Span) -> bool {
    a.start <= b.end && b.start <= a.end
}

#[derive(Debug)]
pub struct TextBuffer {
    pub content: String,
    line_starts: Vec<usize>,
}

impl TextBuffer {
    pub fn new(content: String) -> Self {
        let after_line_ends = memchr::memchr_iter(b'\n', content.as_bytes()).map(|index| index + 1);
        Self { line_starts: std::iter::once(0).chain(after_line_ends).collect(), content }
    }

    pub fn with_change(&self, change: TextDocumentContentChangeEvent) -> Self {
        let Some(range) = change.range else { return Self::new(change.text) };
        let span = self.to_span(range);
        Self::new([&self.content[..span.start], &change.text, &self.content[span.end..]].concat())
    }

    /// The line around an offset, without its line end.
    pub fn get_line_at(&self, offset: usize) -> Span {
        self.get_line_span(self.get_line_number(offset))
    }

    fn get_line_span(&self, number: usize) -> Span {
        let Some(&start) = self.line_starts.get(number) else { return self.content.len()..self.content.len() };
        let Some(&next) = self.line_starts.get(number + 1) else { return start..self.content.len() };
        start..next - 1 - usize::from(self.content[start..next].ends_with("\r\n"))
    }

    fn get_line_number(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) - 1
    }

    /// A `position` past the end of its line or of the text is clamped.
    pub fn to_offset(&self, position: Position) -> usize {
        let line = self.get_line_span(position.line as usize);
        let mut units = 0;
        let found = self.content[line.clone()].char_indices().find(|(_, character)| {
            units += character.len_utf16();
            units > position.character as usize
        });
        found.map_or(line.end, |(index, _)| line.start + index)
    }

    pub fn to_position(&self, offset: usize) -> Position {
        let line = self.get_line_number(offset);
        let units = self.content[self.line_starts[line]..offset].encode_utf16().count();
        Position::new(line as u32, units as u32)
    }

    pub fn to_span(&self, range: Range) -> Span {
        let (start, end) = (self.to_offset(range.start), self.to_offset(range.end));
        start.min(end)..start.max(end)
    }

    pub fn to_range(&self, span: &Span) -> Range {
        Range::new(self.to_position(span.start), self.to_position(span.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_utf16_units() {
        let text = TextBuffer::new("a\r\n🔥日x\r\n".into());
        let x = text.content.find('x').unwrap();
        assert_eq!(text.to_position(x), Position::new(1, 3));
        assert_eq!(text.to_offset(Position::new(1, 3)), x);
    }

    #[test]
    fn out_of_range_positions_are_clamped() {
        let text = TextBuffer::new("🔥\r\nb".into());
        assert_eq!(text.to_offset(Position::new(0, 1)), 0);
        assert_eq!(text.to_offset(Position::new(0, 99)), 4);
        assert_eq!(text.to_offset(Position::new(9, 0)), text.content.len());
    }
}
