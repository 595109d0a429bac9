//! Shows text that an attacker may have written with its control characters escaped.

use std::borrow::Cow;

/// Control characters, and those that reorder or hide the text around them.
pub fn is_display_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// One line in which such characters are spelt out, as `\n` or `\u{1b}`.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(is_display_control) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_display_control(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_overrides_are_escaped_and_other_scripts_are_kept() {
        assert_eq!(escape_controls("a\x1b[2J\r\n\u{9b}\u{202e}é漢"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é漢");
    }
}
