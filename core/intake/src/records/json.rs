//! Decodes one JSON value into fields.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::fields::{Fields, Value};
use crate::limits::MAX_NESTING_DEPTH;

pub fn is_object_start(text: &str) -> bool {
    text.strip_prefix('{')
        .is_some_and(|rest| matches!(rest.trim_ascii_start().bytes().next(), None | Some(b'"' | b'}')))
}

/// The value that `text` starts with and its length, or why there is none.
pub fn parse_value(text: &str) -> Result<(Fields<'_>, usize), String> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Fields>();
    match values.next() {
        Some(Ok(fields)) => Ok((fields, values.byte_offset())),
        Some(Err(error)) if !error.is_eof() => {
            // serde's position is relative to the record, and would be mistaken for a position in the file.
            let cause = error.to_string();
            Err(format!("invalid JSON: {}", cause.split(" at line ").next().unwrap_or_default()))
        }
        _ => Err("the JSON record is truncated".into()),
    }
}

/// Adds the JSON in `text` to `fields` under `key`.
pub fn parse_into<'a>(fields: &mut Fields<'a>, key: &'a str, text: &'a str) -> serde_json::Result<()> {
    FieldsBuilder { fields, key: key.into(), depth: 0 }.deserialize(&mut serde_json::Deserializer::from_str(text))
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = Fields::new();
        FieldsBuilder { fields: &mut fields, key: "".into(), depth: 0 }.deserialize(deserializer)?;
        Ok(fields)
    }
}

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct FieldsBuilder<'f, 'de> {
    fields: &'f mut Fields<'de>,
    key: Cow<'de, str>,
    depth: usize,
}

impl<'de> FieldsBuilder<'_, 'de> {
    #[inline(always)]
    fn push_leaf<E>(self, value: Value<'de>) -> Result<(), E> {
        self.fields.push(self.key, value);
        Ok(())
    }

    fn open_container<E: de::Error>(&mut self, value: Value<'de>) -> Result<usize, E> {
        if self.depth >= MAX_NESTING_DEPTH {
            return Err(E::custom(format_args!("nested more than {MAX_NESTING_DEPTH} levels deep")));
        }
        Ok(self.fields.push(std::mem::take(&mut self.key), value))
    }

    fn create_child(&mut self, key: Cow<'de, str>) -> FieldsBuilder<'_, 'de> {
        FieldsBuilder { fields: self.fields, key, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for FieldsBuilder<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FieldsBuilder<'_, 'de> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.push_leaf(Value::Text("".into()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.push_leaf(Value::Text(if value { "true" } else { "false" }.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.push_leaf(Value::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.push_leaf(Value::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.push_leaf(serde_json::Number::from_f64(value).map_or(Value::Text("".into()), Value::Number))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<(), E> {
        self.push_leaf(Value::Text(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.push_leaf(Value::Text(value.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let index = self.open_container(Value::Array)?;
        while elements.next_element_seed(self.create_child("".into()))?.is_some() {}
        self.fields.fold_named_values(index);
        self.fields.close_node(index);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let index = self.open_container(Value::Object)?;
        while let Some(Key(key)) = members.next_key()? {
            members.next_value_seed(self.create_child(key))?;
        }
        self.fields.close_node(index);
        Ok(())
    }
}
