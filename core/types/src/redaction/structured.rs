//! Reaches every string of a value through its serialisation, so that a new field cannot be left out.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::values::is_variable;
use super::{PLACEHOLDER, is_secret_name, redact_text};
use crate::{ErrorKind, Result};

pub fn redact_value<T: Serialize + DeserializeOwned>(value: T) -> Result<T> {
    Ok(map_strings(&value, redact_field)?.unwrap_or(value))
}

/// The redacted `text` of the field `name`, or `None` if it holds no secret.
pub fn redact_field(name: &str, text: &str) -> Option<String> {
    let is_secret = is_secret_name(name) && !text.is_empty() && !is_variable(text);
    let redacted = if is_secret { PLACEHOLDER.into() } else { redact_text(text) };
    (redacted != text).then(|| redacted.into_owned())
}

/// Calls `replace` with each string and the field name before it. Returns `None` if `replace` changed no string.
///
/// In a pair such as `{"option": "requirepass", "value": "x"}`, the first string is the field name of the second.
pub fn map_strings<T: Serialize + DeserializeOwned>(
    value: &T,
    mut replace: impl FnMut(&str, &str) -> Option<String>,
) -> Result<Option<T>> {
    let mut map = || -> serde_json::Result<Option<T>> {
        let json = serde_json::to_string(value)?;
        let (mut output, mut copied_end, mut offset, mut field_name) = (String::new(), 0, 0, "");
        let mut setting_name = "";
        while let Some(start) = json[offset..].find('"').map(|index| offset + index) {
            offset = start + measure_literal(&json[start..]);
            let (literal, content) = (&json[start..offset], &json[start + 1..offset - 1]);
            if json[offset..].starts_with(':') {
                field_name = if content == "value" { setting_name } else { content };
                continue;
            }
            if ["name", "option"].contains(&field_name) {
                setting_name = content;
            }
            let text: Cow<str> =
                if content.contains('\\') { serde_json::from_str::<String>(literal)?.into() } else { content.into() };
            if let Some(replacement) = replace(field_name, &text) {
                output += &json[copied_end..start];
                output += &serde_json::to_string(&replacement)?;
                copied_end = offset;
            }
        }
        (copied_end > 0).then(|| serde_json::from_str(&(output + &json[copied_end..]))).transpose()
    };
    // The error's own message could quote a secret.
    map().map_err(|error| {
        let type_name = std::any::type_name::<T>();
        ErrorKind::Internal.error(format!("cannot rewrite the strings of {type_name}: {:?} error", error.classify()))
    })
}

/// The length, with both quotes, of the JSON string literal that `json` starts with.
fn measure_literal(json: &str) -> usize {
    let (bytes, mut index) = (json.as_bytes(), 1);
    while bytes[index] != b'"' {
        index += if bytes[index] == b'\\' { 2 } else { 1 };
    }
    index + 1
}
