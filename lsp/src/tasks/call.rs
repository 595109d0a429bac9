//! Arguments as a responder types them: `addresses = ["192.0.2.7"]; port = 22`.

use itertools::Itertools;
use serde_json::Value;
use stair_api::{Arguments, Capability, CapabilityCall};

pub fn format_arguments(arguments: &Arguments) -> String {
    arguments.iter().map(|(name, value)| format!("{name} = {value}")).join("; ")
}

/// A value is a JSON string, list or object, or else bare text up to the next `;` or line end.
pub fn parse_arguments(text: &str) -> Option<Arguments> {
    let mut arguments = Arguments::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=')?;
        let name = Some(name.trim()).filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))?;
        let (value, after) = parse_value(after.trim_start())?;
        arguments.insert(name.into(), value);
        rest = after.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
    }
    Some(arguments)
}

fn parse_value(text: &str) -> Option<(Value, &str)> {
    if text.starts_with(['[', '{', '"']) {
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        return Some((values.next()?.ok()?, &text[values.byte_offset()..]));
    }
    let (bare, after) = text.split_once([';', '\n']).unwrap_or((text, ""));
    let bare = Some(bare.trim()).filter(|bare| !bare.is_empty())?;
    Some((bare.into(), after))
}

/// Splits string values at commas for each argument name that satisfies `is_list`.
pub fn split_list_values(mut parsed: Arguments, is_list: impl Fn(&String) -> bool) -> Arguments {
    for (_, value) in parsed.iter_mut().filter(|(name, _)| is_list(name)) {
        if let Value::String(text) = &*value {
            *value = text.split(',').map(str::trim).collect();
        }
    }
    parsed
}

/// `block_address on web-1: addresses = ["192.0.2.7"]`. The host and the arguments are optional.
pub fn parse_call(text: &str, capabilities: &[Capability]) -> Option<CapabilityCall> {
    let (head, tail) = text.split_once(':').unwrap_or((text, ""));
    let (name, host) = match head.split_whitespace().take(4).collect_vec()[..] {
        [name] => (name, None),
        [name, "on", host] => (name, Some(host.to_owned())),
        _ => return None,
    };
    let capability = capabilities.iter().find(|capability| capability.name == name)?;
    let arguments = split_list_values(parse_arguments(tail)?, |name| capability.lists.contains(name));
    Some(CapabilityCall { capability: capability.name.clone(), host, arguments })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn formatted_arguments_round_trip() {
        let original = json!({"entries": [{"path": "/etc/crontab", "text": "a; b = \"c\"\n"}], "value": "22"});
        let original: Arguments = serde_json::from_value(original).unwrap();
        assert_eq!(parse_arguments(&format_arguments(&original)), Some(original));
    }

    #[test]
    fn a_formatted_number_is_parsed_as_a_string() {
        let original: Arguments = serde_json::from_value(json!({"port": 22})).unwrap();
        assert_eq!(json!(parse_arguments(&format_arguments(&original))), json!({"port": "22"}));
    }

    #[test]
    fn unquoted_values_are_strings_or_string_lists() {
        let parsed = parse_arguments("addresses = 192.0.2.7, fd00::1\r\naccount=1001").unwrap();
        let parsed = split_list_values(parsed, |name| name == "addresses");
        assert_eq!(json!(parsed), json!({"addresses": ["192.0.2.7", "fd00::1"], "account": "1001"}));
    }

    #[test]
    fn free_text_is_not_parsed_as_arguments() {
        for text in ["I think a = b", "just words", "port =", "list = [1,"] {
            assert_eq!(parse_arguments(text), None, "{text}");
        }
    }
}
