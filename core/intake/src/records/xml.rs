//! Windows events as XML, from Event Viewer, `wevtutil` or Splunk.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::Fields;

const EVENT_END_TAG: &str = "</Event>";

type Pair<'a> = (Cow<'a, str>, Cow<'a, str>);

pub fn is_event_start(text: &str) -> bool {
    text.strip_prefix("<Event").is_some_and(|rest| rest.starts_with([' ', '>', '\r', '\n']))
}

/// The length of the declaration, or of the tag around all events, that `text` starts with.
pub fn measure_framing(text: &str) -> Option<usize> {
    let frames = ["<?xml ", "<Events>", "</Events>"].iter().any(|start| text.starts_with(start));
    frames.then(|| text.find(['>', '\n']).map_or(text.len(), |end| end + 1))
}

/// The length of the event that `text` starts with. A truncated one ends at the next event or non-XML line.
pub fn measure_event(text: &str) -> Option<usize> {
    let mut tags = memchr::memchr_iter(b'<', text.as_bytes()).skip(1);
    let bound = tags.find(|index| text[*index..].starts_with(EVENT_END_TAG) || is_event_start(&text[*index..]));
    if let Some(end) = bound.filter(|index| text[*index..].starts_with(EVENT_END_TAG)) {
        return Some(end + EVENT_END_TAG.len());
    }
    let mut lines = memchr::memchr_iter(b'\n', &text.as_bytes()[..bound.unwrap_or(text.len())]);
    lines.find(|end| !text[end + 1..].trim_start_matches([' ', '\t']).starts_with('<')).or(bound)
}

/// `<Data Name="a">` has the key `a`, any other innermost element its own name, and an attribute `Element.Attribute`.
pub fn parse_event(event: &str) -> Result<Fields<'_>, String> {
    if !event.ends_with(EVENT_END_TAG) {
        return Err("the XML record is truncated".into());
    }
    parse_pairs(event).map(Fields::from_pairs).map_err(|error| format!("invalid XML: {error}"))
}

fn parse_pairs(event: &str) -> quick_xml::Result<Vec<Pair<'_>>> {
    let mut reader = Reader::from_str(event);
    // Windows does not escape all that it should.
    reader.config_mut().allow_dangling_amp = true;
    let (mut pairs, mut innermost) = (Vec::with_capacity(64), None);
    loop {
        let before = reader.buffer_position() as usize;
        match reader.read_event()? {
            Event::Start(tag) => {
                innermost = Some((read_element_key(&tag, &mut pairs)?, reader.buffer_position() as usize))
            }
            Event::Empty(tag) => {
                read_element_key(&tag, &mut pairs)?;
                innermost = None;
            }
            Event::End(_) => pairs.extend(innermost.take().map(|(key, start)| {
                let raw_text = &event[start..before];
                (key.into(), unescape(raw_text).unwrap_or(raw_text.into()))
            })),
            Event::Eof => return Ok(pairs),
            _ => {}
        }
    }
}

/// The key for an element's text. Its attributes go to `pairs`.
fn read_element_key(tag: &BytesStart, pairs: &mut Vec<Pair>) -> quick_xml::Result<String> {
    let element = tag.local_name().into_inner();
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute?;
        match (element, attribute.key.into_inner()) {
            ("Data", "Name") => return Ok(attribute.value.into()),
            (_, name) => pairs.push(([element, ".", name].concat().into(), attribute.value.into_owned().into())),
        }
    }
    Ok(element.into())
}
