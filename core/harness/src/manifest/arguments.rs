//! Checks a call's arguments against its manifest, and reads them.

use std::borrow::Cow;

use ipnet::IpNet;
use serde_json::Value;
use stair_api::{CapabilityCall, ErrorKind, Result};
use stair_config::Network;

use super::{Manifest, Parameter, ParameterKind};
use crate::quoting::escape_unprintable;

const MAX_NETWORKS: usize = 50_000;
const MAX_ITEMS: usize = 2_000;
const MAX_VALUE_BYTES: usize = 256 * 1024;
const SHAPES: [&str; 4] = ["number", "word", "path", "text"];

/// A list's items, a single value as a list of one, or nothing.
pub fn get_items<'a>(call: &'a CapabilityCall, name: &str) -> &'a [Value] {
    match call.arguments.get(name) {
        None | Some(Value::Null) => &[],
        Some(Value::Array(items)) => items,
        Some(value) => std::slice::from_ref(value),
    }
}

pub fn to_argument_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}

pub fn get_texts(call: &CapabilityCall, name: &str) -> Vec<String> {
    let mut seen = foldhash::HashSet::default();
    get_items(call, name).iter().filter(|item| seen.insert(*item)).map(|item| to_argument_text(item).into()).collect()
}

/// Empty if it is absent.
pub fn get_text(call: &CapabilityCall, name: &str) -> String {
    get_items(call, name).first().map(to_argument_text).unwrap_or_default().into()
}

/// Two fields of each object in a list.
pub fn get_pairs(call: &CapabilityCall, name: &str, [first, second]: [&str; 2]) -> Vec<(String, String)> {
    get_items(call, name)
        .iter()
        .map(|item| (to_argument_text(&item[first]).into(), to_argument_text(&item[second]).into()))
        .collect()
}

pub fn parse_network(text: &str) -> Option<IpNet> {
    Network::try_from(text.to_owned()).ok().map(|network| network.0)
}

pub fn get_networks(call: &CapabilityCall, name: &str) -> Vec<IpNet> {
    get_items(call, name).iter().filter_map(|item| parse_network(item.as_str()?)).collect()
}

pub fn parse_process_identity(text: &str) -> Option<(&str, &str)> {
    text.split_once(':').filter(|(pid, start)| {
        text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':')
            && pid.parse::<u32>().is_ok_and(|number| number > 0 && !pid.starts_with('0'))
            && start.parse::<u64>().is_ok()
    })
}

impl Parameter {
    /// How many values one call may give it.
    pub fn get_max_items(&self) -> usize {
        match self.kind {
            _ if !self.list => 1,
            ParameterKind::Network => MAX_NETWORKS,
            _ => MAX_ITEMS,
        }
    }
}

/// A person can act on a Windows path or a process's name, so a manual step takes any text for those.
pub fn validate_arguments(manifest: &Manifest, call: &CapabilityCall, manual: bool) -> Result<()> {
    let invalid = |cause: String| Err(ErrorKind::Invalid.error(format!("{}: {cause}", manifest.name)));
    if let Some(unknown) = call.arguments.keys().find(|name| manifest.find_parameter(name).is_none()) {
        let known: Vec<&str> = manifest.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        return invalid(format!("there is no parameter {unknown:?} (it takes {known})"));
    }
    for parameter in &manifest.parameters {
        let (name, values) = (&parameter.name, get_items(call, &parameter.name));
        let limit = parameter.get_max_items();
        if values.is_empty() && parameter.required {
            return invalid(format!("`{name}` is required"));
        }
        if values.len() > limit {
            return invalid(format!("`{name}` has {} values, and the limit is {limit}", values.len()));
        }
        for value in values {
            if let Err(expected) = check_value(parameter, value, manual) {
                let shown: String = escape_unprintable(&to_argument_text(value)).chars().take(80).collect();
                return invalid(format!("`{name}` must be {expected}, and \"{shown}\" is not"));
            }
        }
    }
    Ok(())
}

fn check_value(parameter: &Parameter, value: &Value, manual: bool) -> std::result::Result<(), String> {
    use ParameterKind::*;
    let field = |name: &str| value[name].as_str().filter(|_| value.as_object().is_some_and(|fields| fields.len() == 2));
    let text = value.as_str().unwrap_or_default();
    if !parameter.choices.is_empty() && !parameter.choices.iter().any(|choice| choice == text) {
        return Err(format!("one of {}", parameter.choices.join(", ")));
    }
    let (is_match, expected) = match parameter.kind {
        Network => (parse_network(text).is_some(), "an address or a range"),
        Port => (to_argument_text(value).parse::<u16>().is_ok_and(|port| port > 0), "a port from 1 to 65535"),
        Account => (is_line(text) && !text.starts_with('-'), "an account's name"),
        // A command would parse a leading dash as an option, however the value is quoted.
        Path | Process if manual => (is_text(text) && !text.starts_with('-'), "text with no leading dash"),
        Process => (parse_process_identity(text).is_some(), "a process as PID:START"),
        Domain => (is_domain(text), "a domain name"),
        Path => (is_path(text), "an absolute path without . or .."),
        UrlPath => (is_line(text) && text.starts_with('/') && text.len() <= 512, "a URL's path"),
        Entry => (
            field("path").is_some_and(is_path) && field("text").is_some_and(is_line),
            "an object with an absolute `path` and one line of `text`",
        ),
        ShapedParameter => (
            field("name").is_some_and(|name| is_line(name) && name.len() <= 64)
                && field("shape").is_some_and(|shape| SHAPES.contains(&shape)),
            "an object with a `name` and a `shape` of number, word, path or text",
        ),
        Name => (is_name(text), "a name of letters, digits and _.@:-"),
        Line => (is_line(text), "one line of text"),
        Text => (is_text(text), "text"),
    };
    if is_match { Ok(()) } else { Err(expected.into()) }
}

fn is_text(text: &str) -> bool {
    !text.is_empty() && text.len() <= MAX_VALUE_BYTES && !text.contains('\0')
}

fn is_line(text: &str) -> bool {
    is_text(text) && !text.contains('\n')
}

pub fn is_name(text: &str) -> bool {
    is_text(text)
        && !text.starts_with(['-', '.'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.@:-".contains(c))
}

/// One spelling for each path, so that the guards can compare them.
pub fn is_path(text: &str) -> bool {
    is_text(text)
        && text.strip_prefix('/').is_some_and(|rest| rest.split('/').all(|part| !["", ".", ".."].contains(&part)))
}

fn is_domain(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    text.len() <= 253 && text.contains('.') && text.split('.').all(is_label) && parse_network(text).is_none()
}

/// The shell variables of an operator's script.
pub fn build_variables(manifest: &Manifest, call: &CapabilityCall) -> Vec<(String, String)> {
    let parameters = manifest.parameters.iter().map(|parameter| &parameter.name);
    let values = parameters.map(|name| (name.clone(), get_texts(call, name).join("\n")));
    values.chain([("host".into(), call.host.clone().unwrap_or_default())]).collect()
}
