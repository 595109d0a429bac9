//! Response types and their schemas. A schema only guides the model, so the caller must validate the response.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use stair_api::schema::EntityKind;

use crate::prompt::sanitize_line;
pub use crate::schema::to_enum_literal;
use crate::{ModelError, schema};

/// Steps beyond this count in one response are ignored.
pub const MAX_STEPS: usize = 8;
pub const MAX_TEXT_CHARS: usize = 240;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Route {
    pub focus: String,
}

impl Route {
    pub fn build_schema(focuses: &[String]) -> Value {
        let mut schema = schema::generate_schema::<Self>();
        schema["properties"]["focus"] = schema::build_enum(focuses);
        schema
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Plan {
    #[schemars(length(max = 100))]
    #[serde(default)]
    pub justification: String,
    #[schemars(with = "Vec<bool>", length(min = 1))]
    pub steps: Vec<ToolCall>,
}

impl Plan {
    /// `max_steps` is the most steps that the objective can require.
    pub fn build_schema(tools: &[Tool], max_steps: usize) -> Value {
        let mut schema = schema::generate_schema::<Self>();
        schema["properties"]["steps"]["items"] = json!({ "anyOf": tools.iter().map(Tool::build_schema).collect_vec() });
        schema["properties"]["steps"]["maxItems"] = max_steps.clamp(1, MAX_STEPS).into();
        schema
    }
}

/// One tool call.
#[derive(Debug, Clone, Deserialize)]
pub struct ToolCall {
    pub tool: String,
    pub host: Option<String>,
    #[serde(flatten)]
    pub arguments: Map<String, Value>,
}

/// A capability, narrowed to the hosts and targets that it may be used on now.
#[derive(Debug, Clone)]
pub struct Tool {
    pub name: String,
    pub summary: String,
    pub hosts: Vec<String>,
    pub parameter: Option<Parameter>,
}

#[derive(Debug, Clone)]
pub struct Parameter {
    pub name: String,
    pub list: bool,
    /// If empty, the parameter takes free text.
    pub values: Vec<String>,
}

impl Tool {
    fn build_schema(&self) -> Value {
        let tool = ("tool".to_owned(), schema::build_enum(std::slice::from_ref(&self.name)));
        let host = (!self.hosts.is_empty()).then(|| ("host".to_owned(), schema::build_enum(&self.hosts)));
        let parameter = self.parameter.as_ref().map(|Parameter { name, list, values }| {
            let value = match values.len() {
                0 => json!({ "type": "string", "maxLength": MAX_TEXT_CHARS }),
                count if *list => {
                    json!({ "type": "array", "items": schema::build_enum(values), "minItems": 1, "maxItems": count })
                }
                _ => schema::build_enum(values),
            };
            (name.clone(), value)
        });
        schema::build_object([Some(tool), host, parameter].into_iter().flatten())
    }

    /// Its line in a prompt, since not every server shows the schema to the model.
    pub fn format_signature(&self) -> String {
        let format_alternatives =
            |values: &[String]| values.iter().map(|word| Value::from(to_enum_literal(word))).join("|");
        let host = (!self.hosts.is_empty()).then(|| format!("host={}", format_alternatives(&self.hosts)));
        let parameter = self.parameter.as_ref().map(|Parameter { name, list, values }| match values.len() {
            0 => format!("{name}=your words"),
            _ if *list => format!("{name}=[{}]", format_alternatives(values)),
            _ => format!("{name}={}", format_alternatives(values)),
        });
        format!("{}({}): {}", self.name, host.into_iter().chain(parameter).join(", "), self.summary)
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Lookahead {
    #[schemars(with = "u8")]
    pub steps_left: f64,
}

impl Lookahead {
    /// Given a wider range than the goals could need, a small model answers with any number in it.
    pub fn build_schema(max_steps: usize) -> Value {
        let mut schema = schema::generate_schema::<Self>();
        schema["properties"]["steps_left"]["maximum"] = max_steps.into();
        schema
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Entities {
    #[schemars(length(max = 20))]
    pub entities: Vec<Entity>,
}

impl Entities {
    pub fn build_schema() -> Value {
        schema::generate_schema::<Self>()
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Entity {
    pub kind: EntityKind,
    #[schemars(length(max = 200))]
    pub name: String,
}

/// Parses the first JSON object in `text` after any thinking block, ignoring the surrounding text.
pub fn parse_response<T: DeserializeOwned>(text: &str) -> Result<T, ModelError> {
    let thinking_split = text.split_once("</think>").filter(|_| !text.trim_start().starts_with('{'));
    if thinking_split.is_none() && text.trim_start().starts_with("<think>") {
        return Err(ModelError::Truncated);
    }
    let body = thinking_split.map_or(text, |(_, body)| body);
    let start = body.find('{').ok_or_else(|| ModelError::Malformed("it holds no JSON object".into()))?;
    T::deserialize(&mut serde_json::Deserializer::from_str(&body[start..]))
        .map_err(|error| ModelError::Malformed(sanitize_line(&error.to_string(), 120)))
}
