//! Parses user-written text into headings, paragraphs and pasted logs.
//!
//! Logs are often pasted unfenced, and CommonMark would split them into headings, HTML and code. Blocks end only at
//! blank lines, fences and list items.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::text::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    Heading(usize),
    Paragraph,
    /// A paragraph that starts as a log line or an alert does.
    UnfencedLog,
    Fenced,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub kind: BlockKind,
    pub span: Span,
    /// Without fences, bullet or heading marks.
    pub content: Span,
}

impl Block {
    pub fn is_log(&self) -> bool {
        matches!(self.kind, BlockKind::UnfencedLog | BlockKind::Fenced) && !self.content.is_empty()
    }

    /// A hash of the content, which identifies the block after its offset changes.
    pub fn compute_fingerprint(&self, text: &str) -> String {
        let mut hasher = DefaultHasher::new();
        text[self.content.clone()].hash(&mut hasher);
        format!("{:x}", hasher.finish())
    }
}

pub fn parse_blocks(text: &str, region: Span) -> Vec<Block> {
    let mut next = region.start;
    let mut lines = text[region].split_inclusive('\n').map(|line| {
        let start = next;
        next += line.len();
        (start..start + line.trim_end().len(), line.trim(), next)
    });
    let mut blocks: Vec<Block> = Vec::new();
    let mut in_paragraph = false;
    while let Some((span, line, after)) = lines.next() {
        let rest = |prefix_length: usize| span.end - line[prefix_length..].trim_start().len()..span.end;
        let hash_count = line.len() - line.trim_start_matches('#').len();
        let continues = std::mem::replace(&mut in_paragraph, false);
        if let Some(fence) = parse_opening_fence(line) {
            let mut block = Block { kind: BlockKind::Fenced, span, content: after..after };
            for (span, line, after) in lines.by_ref() {
                block.span.end = span.end;
                if line.starts_with(fence) && line.bytes().all(|byte| byte == fence.as_bytes()[0]) {
                    break;
                }
                block.content.end = after;
            }
            blocks.push(block);
        } else if (1..=6).contains(&hash_count) && line[hash_count..].starts_with(' ') {
            blocks.push(Block { kind: BlockKind::Heading(hash_count), content: rest(hash_count), span });
        } else if !(line.is_empty() || line.starts_with("<!--") && line.ends_with("-->")) {
            in_paragraph = true;
            let bullet = ["- ", "* ", "+ "].iter().any(|bullet| line.starts_with(bullet));
            let kind = if !continues && !bullet && has_log_prefix(line) {
                BlockKind::UnfencedLog
            } else {
                BlockKind::Paragraph
            };
            match blocks.last_mut() {
                Some(last)
                    if continues && !bullet
                        || last.kind == BlockKind::UnfencedLog && (continues || kind == BlockKind::UnfencedLog) =>
                {
                    (last.span.end, last.content.end) = (span.end, span.end);
                }
                _ => blocks.push(Block { kind, content: rest(usize::from(bullet)), span }),
            }
        }
    }
    blocks
}

fn parse_opening_fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| ['`', '~'].contains(mark))?;
    let info = line.trim_start_matches(mark);
    Some(&line[..line.len() - info.len()]).filter(|fence| fence.len() >= 3 && !info.contains('`'))
}

/// A heuristic for listing code actions. The engine decides whether the text can be parsed.
fn has_log_prefix(line: &str) -> bool {
    let start = &line.as_bytes()[..line.len().min(80)];
    let is_time = |bytes: &[u8]| {
        bytes.iter().enumerate().all(|(index, byte)| if index % 3 == 2 { *byte == b':' } else { byte.is_ascii_digit() })
    };
    line == "["
        || ["{", "[{", "[**]", "CEF:", "type=", "#separator"].iter().any(|opening| line.starts_with(opening))
        || start.windows(8).any(is_time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_block_contents(text: &str) -> Vec<(BlockKind, &str)> {
        parse_blocks(text, 0..text.len()).into_iter().map(|block| (block.kind, &text[block.content])).collect()
    }

    #[test]
    fn paragraphs_list_items_and_logs_are_classified() {
        let text = "## Notes\r\n<!-- hint -->\r\none\r\ntwo\r\n- 項目\r\n\r\n{\r\n- x\r\n}\r\n\r\nMar 4 02:01:07 sshd\r\n\r\nend";
        let expected = [
            (BlockKind::Heading(2), "Notes"),
            (BlockKind::Paragraph, "one\r\ntwo"),
            (BlockKind::Paragraph, "項目"),
            (BlockKind::UnfencedLog, "{\r\n- x\r\n}\r\n\r\nMar 4 02:01:07 sshd"),
            (BlockKind::Paragraph, "end"),
        ];
        assert_eq!(parse_block_contents(text), expected);
    }

    #[test]
    fn a_fenced_block_ends_at_a_matching_fence_or_end_of_input() {
        assert_eq!(
            parse_block_contents("````log\n```\n\n# a\n````\n~~~\nb"),
            [(BlockKind::Fenced, "```\n\n# a\n"), (BlockKind::Fenced, "b")]
        );
    }
}
