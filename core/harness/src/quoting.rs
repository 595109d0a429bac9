//! Shell quoting, and lossless conversion between a host's bytes and text.

/// A byte that is not UTF-8 is carried as the private-use character at this offset, so that a file whose name is not
/// text can still be named in a call.
const RAW_BYTE_OFFSET: u32 = 0x10_FF00;

fn decode_raw_byte(character: char) -> Option<u8> {
    u8::try_from((character as u32).checked_sub(RAW_BYTE_OFFSET)?).ok().filter(|byte| !byte.is_ascii())
}

/// Lossless: [`to_bytes`] gives the same bytes back.
pub fn to_text(bytes: &[u8]) -> String {
    if bytes.is_ascii() {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let carry = |byte: &u8| char::from_u32(RAW_BYTE_OFFSET + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match decode_raw_byte(character) {
                Some(_) => text.extend(character.to_string().as_bytes().iter().filter_map(carry)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(carry));
    }
    text
}

pub fn to_bytes(text: &str) -> Vec<u8> {
    if text.is_ascii() {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match decode_raw_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// One word for a POSIX shell.
pub fn quote_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn is_hidden(character: char) -> bool {
    stair_api::is_display_control(character) || decode_raw_byte(character).is_some()
}

/// On one line, with control and invisible characters escaped.
pub fn escape_unprintable(text: &str) -> String {
    let escape = |character: char| match character {
        '\n' => r"\n".to_owned(),
        '\t' => r"\t".to_owned(),
        _ if is_hidden(character) => escape_character(character),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

fn is_shell_safe(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_./:@%+,-".contains(character)
}

/// PowerShell ends a single-quoted string at any of these.
fn is_single_quote(character: char) -> bool {
    matches!(character, '\'' | '\u{2018}'..='\u{201b}')
}

/// One shell word that is safe to show and to paste. A POSIX shell reads the exact text, and PowerShell only strings.
pub fn quote_for_display(text: &str) -> String {
    if !text.is_empty() && text.chars().all(is_shell_safe) {
        text.to_owned()
    } else if text.chars().any(is_hidden) {
        let escape_quote = |character: char| match character {
            _ if is_single_quote(character) => escape_character(character),
            _ => character.to_string(),
        };
        format!("$'{}'", escape_unprintable(&text.replace('\\', r"\\")).chars().map(escape_quote).collect::<String>())
    } else {
        let quote_character = |character: char| match character {
            _ if is_single_quote(character) => format!("'\"{character}\"'"),
            _ => character.to_string(),
        };
        format!("'{}'", text.chars().map(quote_character).collect::<String>())
    }
}

/// As [`for_people`], for a position inside quotes or backticks, where quoting does not hold: it has no metacharacter.
pub fn escape_metacharacters(text: &str) -> String {
    if text.chars().all(is_shell_safe) {
        return text.to_owned();
    }
    let escape =
        |character: char| if is_shell_safe(character) { character.to_string() } else { escape_character(character) };
    format!("$'{}'", text.chars().map(escape).collect::<String>())
}

fn escape_character(character: char) -> String {
    to_bytes(&character.to_string()).iter().map(|byte| format!(r"\x{byte:02x}")).collect()
}
