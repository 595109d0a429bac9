//! Makes untrusted text safe to display.

use std::fmt::Display;

use stair_api::escape_controls;
use stair_api::format::truncate_chars;

const MAX_TEXT_CHARS: usize = 2000;

/// Truncates `content` and escapes its control characters.
pub fn sanitize_text(content: impl Display) -> String {
    escape_controls(&truncate_chars(&content.to_string(), MAX_TEXT_CHARS)).into_owned()
}

pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
