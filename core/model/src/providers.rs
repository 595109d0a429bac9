//! Request building and response parsing for each provider.

use std::time::Duration;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};
use stair_config::{ApiUrl, Model, Provider};

use crate::http::Endpoint;
use crate::prompt::{Prompt, sanitize_line};
use crate::{ModelError, schema};

const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Completion {
    /// The raw output, even if it is unusable.
    pub text: String,
    pub error: Option<ModelError>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// `None` for `openai-compatible` without a `base_url`.
pub fn build_endpoint(model: &Model) -> Option<Endpoint> {
    let (default_url, default_key) = match model.provider {
        Provider::OpenaiCompatible => (None, None),
        Provider::Openai => (Some("https://api.openai.com"), Some("OPENAI_API_KEY")),
        Provider::Anthropic => (Some("https://api.anthropic.com"), Some("ANTHROPIC_API_KEY")),
        Provider::Deepseek => (Some("https://api.deepseek.com"), Some("DEEPSEEK_API_KEY")),
        Provider::Ollama => (Some("http://127.0.0.1:11434"), None),
    };
    // A provider's default API key is sent only to its default URL.
    let key = model.api_key_env.as_deref().or(default_key.filter(|_| model.base_url.is_none())).map(Into::into);
    let base = model.base_url.clone().or_else(|| ApiUrl::try_from(default_url?.to_owned()).ok())?;
    let timeout = Duration::from_secs(model.timeout_seconds.into());
    Some(match model.provider {
        Provider::Anthropic => Endpoint::new(&base, "messages", key, add_anthropic_headers, timeout),
        _ => Endpoint::new(&base, "chat/completions", key, add_bearer_token, timeout),
    })
}

pub fn add_bearer_token(request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
    key.into_iter().fold(request, RequestBuilder::bearer_auth)
}

fn add_anthropic_headers(request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
    let request = request.header("anthropic-version", ANTHROPIC_VERSION);
    key.into_iter().fold(request, |request, key| request.header("x-api-key", key))
}

/// Whether the request asks for a cache entry. Writing one costs extra, so only a prompt that is repeated does.
pub fn is_cached(model: &Model, prompt: &Prompt) -> bool {
    model.provider == Provider::Anthropic
        && model.candidates > 1
        && ["candidate", "lookahead"].contains(&prompt.get_purpose())
}

pub fn build_request(model: &Model, prompt: &Prompt, schema: &Value) -> Value {
    // Local servers enforce schema bounds, which limit a small model's output. Hosted ones reject them.
    let is_local = matches!(model.provider, Provider::OpenaiCompatible | Provider::Ollama);
    let schema = if is_local { schema.clone() } else { schema::strip_bounds(schema) };
    let user = json!({ "role": "user", "content": prompt.get_user_message() });
    let mut body = json!({ "model": model.name });
    if model.provider == Provider::Anthropic {
        body["system"] = prompt.get_system_message().into();
        body["messages"] = json!([user]);
        if is_cached(model, prompt) {
            body["cache_control"] = json!({ "type": "ephemeral" });
        }
        body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
    } else {
        body["messages"] = json!([{ "role": "system", "content": prompt.get_system_message() }, user]);
        body["response_format"] = if model.provider == Provider::Deepseek {
            json!({ "type": "json_object" })
        } else {
            let json_schema = json!({ "name": prompt.get_purpose(), "strict": true, "schema": schema });
            json!({ "type": "json_schema", "json_schema": json_schema })
        };
    }
    if model.provider == Provider::Openai {
        body["max_completion_tokens"] = model.answer_tokens.into();
        body["store"] = false.into();
    } else {
        body["max_tokens"] = model.answer_tokens.into();
    }
    if let Some(temperature) = model.temperature {
        body["temperature"] = temperature.into();
    }
    body
}

pub fn parse_completion(provider: Provider, reply: &Value) -> Completion {
    if provider == Provider::Anthropic { parse_anthropic_message(reply) } else { parse_chat_completion(reply) }
}

fn build_refusal_error(reason: &Value) -> ModelError {
    ModelError::Refused(sanitize_line(reason.as_str().unwrap_or("no reason given"), 120))
}

fn build_stop_reason_error(reason: &Value) -> ModelError {
    match reason.as_str() {
        Some(reason) => ModelError::Malformed(format!("it ended with {}", sanitize_line(reason, 60))),
        None => ModelError::Malformed("the reply is not a finished answer".into()),
    }
}

fn parse_chat_completion(reply: &Value) -> Completion {
    let (message, reason) = (&reply["choices"][0]["message"], &reply["choices"][0]["finish_reason"]);
    let fault = match reason.as_str() {
        _ if message["refusal"].as_str().is_some_and(|reason| !reason.is_empty()) => {
            Some(build_refusal_error(&message["refusal"]))
        }
        Some("stop") => None,
        Some("length") => Some(ModelError::Truncated),
        Some("content_filter") => Some(build_refusal_error(reason)),
        _ => Some(build_stop_reason_error(reason)),
    };
    Completion {
        text: message["content"].as_str().unwrap_or_default().into(),
        error: fault,
        input_tokens: reply["usage"]["prompt_tokens"].as_u64(),
        output_tokens: reply["usage"]["completion_tokens"].as_u64(),
    }
}

fn parse_anthropic_message(reply: &Value) -> Completion {
    let fault = match reply["stop_reason"].as_str() {
        Some("end_turn") => None,
        Some("max_tokens" | "model_context_window_exceeded") => Some(ModelError::Truncated),
        Some("refusal") => Some(build_refusal_error(&reply["stop_details"]["category"])),
        _ => Some(build_stop_reason_error(&reply["stop_reason"])),
    };
    let texts = reply["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "text");
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    Completion {
        text: texts.filter_map(|block| block["text"].as_str()).collect(),
        error: fault,
        input_tokens: inputs.iter().filter_map(|name| reply["usage"][name].as_u64()).reduce(u64::saturating_add),
        output_tokens: reply["usage"]["output_tokens"].as_u64(),
    }
}
