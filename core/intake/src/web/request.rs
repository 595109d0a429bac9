//! A request's path and parameters, decoded as the server would decode them.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use stair_api::Severity;

use super::attack;
use crate::normalize::{truncate_name, truncate_text};
use crate::parsed_event::ParsedEvent;
use crate::{Activity, Parameter, Shape, WebAttack};

const MAX_PARAMETERS: usize = 16;
const STATIC_EXTENSIONS: [&str; 14] =
    ["css", "js", "map", "png", "jpg", "jpeg", "gif", "svg", "ico", "webp", "woff", "woff2", "ttf", "mp4"];

pub fn is_static(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| STATIC_EXTENSIONS.contains(&extension))
}

pub fn parse_request<'a>(method: &str, target: &'a str, status: u16, headers: &[&str]) -> ParsedEvent<'a> {
    let unescaped = unescape_target(target);
    let (raw_path, query) = unescaped.split_once('?').unwrap_or((&unescaped, ""));
    let decoded_path = percent_decode_str(strip_origin(raw_path)).decode_utf8_lossy();

    let mut parameters: Vec<_> = query.split('&').filter_map(parse_parameter).collect();
    let unnamed_attack = attack::detect_in_path(&decoded_path)
        .or_else(|| headers.iter().find_map(|header| attack::detect_in_header(header)));
    parameters.extend(unnamed_attack.map(build_unnamed_parameter));
    if parameters.len() > MAX_PARAMETERS {
        // Truncation must not discard a parameter that contains an attack.
        parameters.sort_by_key(|parameter| parameter.attack.is_none());
        parameters.truncate(parameters.partition_point(|parameter| parameter.attack.is_some()).max(MAX_PARAMETERS));
    }
    parameters.sort_by(|a, b| (&a.name, a.shape, a.attack).cmp(&(&b.name, b.shape, b.attack)));
    parameters.dedup();

    let attack = parameters.iter().find_map(|parameter| parameter.attack);
    let mut event = ParsedEvent::new(Activity::Request {
        method: truncate_name(method),
        path: normalize_path(&decoded_path),
        status,
        parameters,
    });
    if let Some(attack) = attack {
        event.what.severity = if (200..300).contains(&status) { Severity::High } else { Severity::Medium };
        event.what.technique = Some(if attack == WebAttack::ShellCommand { "T1505.003" } else { "T1190" }.into());
    }
    event.sample = (attack.is_some() || !query.is_empty()).then_some(target.into());
    event
}

fn build_unnamed_parameter(attack: WebAttack) -> Parameter {
    Parameter { name: String::new(), shape: Shape::Anything, attack: Some(attack) }
}

/// Undoes the log's own escapes, leaving `\x22` as `%22` for the next step.
fn unescape_target(target: &str) -> Cow<'_, str> {
    if !target.contains('\\') {
        return target.into();
    }
    target.replace("\\\\", "%5C").replace("\\\"", "%22").replace("\\x", "%").into()
}

/// A request may name the whole URL, as one to a proxy does.
fn strip_origin(path: &str) -> &str {
    let Some((_, rest)) = (!path.starts_with('/')).then(|| path.split_once("://")).flatten() else { return path };
    rest.find('/').map_or("/", |slash| &rest[slash..])
}

fn normalize_path(path: &str) -> String {
    if !path.as_bytes().windows(2).any(|pair| matches!(pair, b"//" | b"/.")) {
        return truncate_text(path);
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    let slash = if path.ends_with('/') && !segments.is_empty() { "/" } else { "" };
    truncate_text(&format!("/{}{slash}", segments.join("/")))
}

fn decode_component(text: &str) -> Cow<'_, str> {
    if text.contains('+') {
        return percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned().into();
    }
    percent_decode_str(text).decode_utf8_lossy()
}

fn parse_parameter(pair: &str) -> Option<Parameter> {
    let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
    let (name, value) = (decode_component(name), decode_component(value));
    let is_name = |byte: u8| is_word_byte(byte) || matches!(byte, b'[' | b']');
    if !name.bytes().all(is_name) {
        return attack::detect_in_value("", &decode_component(pair), Shape::Anything).map(build_unnamed_parameter);
    }
    // A bare number is a cache buster.
    if value.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let shape = classify_shape(&value);
    Some(Parameter { attack: attack::detect_in_value(&name, &value, shape), name: truncate_name(&name), shape })
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'@' | b':')
}

fn classify_shape(value: &str) -> Shape {
    if value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Shape::Number;
    }
    if value.starts_with(['-', '/']) || value.contains("..") {
        return Shape::Anything;
    }
    if value.bytes().all(is_word_byte) {
        return Shape::Word;
    }
    if value.bytes().all(|byte| is_word_byte(byte) || byte == b'/') && !value.contains("//") {
        return Shape::Path;
    }
    let is_text = |character: char| match u8::try_from(character) {
        Ok(byte) if byte.is_ascii() => is_word_byte(byte) || b"/ ,+'".contains(&byte),
        _ => character.is_alphanumeric(),
    };
    let plain = value.chars().all(is_text) && value.matches('\'').count() <= 1 && !value.contains("//");
    if plain { Shape::Text } else { Shape::Anything }
}
