//! Requests that hosted providers are reported to reject.

use serde_json::{Value, json};

use crate::{Reply, Request};

pub const GEMINI_PATH: &str = "/v1beta/openai";

pub fn find_rejection(request: &Request) -> Option<Reply> {
    let is_gemini = request.path.starts_with(GEMINI_PATH);
    let is_strict = request.body["response_format"]["json_schema"]["strict"] == true;
    let message = if is_gemini && request.body.get("store").is_some() {
        r#"Invalid JSON payload received. Unknown name "store": Cannot find field."#
    } else if is_strict && has_invalid_literal(request.get_schema()) {
        "Invalid schema: an enum value holds a double quote or a line break"
    } else {
        return None;
    };
    let error = json!({ "error": { "code": 400, "message": message } });
    Some(Reply::Raw(400, Vec::new(), if is_gemini { json!([error]) } else { error }))
}

fn has_invalid_literal(schema: &Value) -> bool {
    let mut literals = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
    literals.any(|literal| literal.contains(['"', '\n']))
        || schema.as_array().into_iter().flatten().any(has_invalid_literal)
        || schema.as_object().into_iter().flat_map(|fields| fields.values()).any(has_invalid_literal)
}
