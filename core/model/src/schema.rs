//! JSON schemas in the subset that every provider takes: inline, closed, with every property required.

use itertools::Itertools;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use crate::prompt::sanitize_line;

const BOUNDS: [&str; 4] = ["minimum", "maximum", "maxLength", "maxItems"];

pub fn generate_schema<T: JsonSchema>() -> Value {
    let portable = |schema: &mut Schema| {
        for keyword in ["format", "title", "description", "default"] {
            schema.remove(keyword);
        }
        if let Some(Value::Object(properties)) = schema.get("properties").cloned() {
            *schema = Schema::try_from(build_object(properties)).expect("an object is a schema");
        }
    };
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    RecursiveTransform(portable).transform(&mut schema);
    schema.to_value()
}

pub fn build_object(properties: impl IntoIterator<Item = (String, Value)>) -> Value {
    let properties: serde_json::Map<_, _> = properties.into_iter().collect();
    let required: Vec<_> = properties.keys().collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// `name` as a schema's `enum` may spell it. Strict schemas allow neither a double quote nor a line break there.
pub fn to_enum_literal(name: &str) -> String {
    sanitize_line(name, usize::MAX).replace('"', "'")
}

pub fn build_enum(values: &[String]) -> Value {
    let literals: Vec<_> = values.iter().map(|value| to_enum_literal(value)).unique().collect();
    json!({ "type": "string", "enum": literals })
}

pub fn strip_bounds(schema: &Value) -> Value {
    let mut schema = Schema::try_from(schema.clone()).unwrap_or_default();
    let remove_bounds = |schema: &mut Schema| BOUNDS.iter().for_each(|keyword| drop(schema.remove(*keyword)));
    RecursiveTransform(remove_bounds).transform(&mut schema);
    schema.to_value()
}
