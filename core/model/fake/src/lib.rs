//! A scripted model server on loopback, for tests and benchmarks.

mod validation;

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, Response, Uri};
use axum::{Json, Router};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub struct FakeModel {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    runtime: Option<tokio::runtime::Runtime>,
}

#[derive(Clone)]
pub struct Request {
    /// Zero-based.
    pub index: usize,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    /// Whether an identical request with `cache_control` had been answered when this one arrived.
    pub is_cache_hit: bool,
}

pub enum Reply {
    /// A complete response, in the envelope of the API that was called.
    Completion(String),
    /// A status, headers and a body.
    Raw(u16, Vec<(&'static str, String)>, Value),
    /// An endless stream of blank lines, as from an overloaded server.
    EndlessStream,
}

impl From<Value> for Reply {
    fn from(answer: Value) -> Self {
        Self::Completion(answer.to_string())
    }
}

impl Request {
    pub fn get_schema(&self) -> &Value {
        let openai = self.body.pointer("/response_format/json_schema/schema");
        openai.unwrap_or(&self.body["output_config"]["format"]["schema"])
    }

    /// Whether the response schema has `property`, which identifies the type of request.
    pub fn expects_property(&self, property: &str) -> bool {
        self.get_schema()["properties"].get(property).is_some()
    }

    /// The text of all its messages.
    pub fn get_prompt(&self) -> String {
        let messages = self.body["messages"].as_array().into_iter().flatten().map(|message| &message["content"]);
        let texts: Vec<_> = [&self.body["system"]].into_iter().chain(messages).filter_map(Value::as_str).collect();
        texts.join("\n")
    }

    /// One call of each offered tool, with the first host and the first value.
    pub fn list_first_tool_calls(&self) -> Vec<Value> {
        let tools = self.get_schema()["properties"]["steps"]["items"]["anyOf"].as_array().into_iter().flatten();
        tools.map(|tool| generate_instance(tool, &mut |_| 0)).collect()
    }

    /// A random response that matches the schema. Every number is 1.
    pub fn generate_random_response(&self, seed: u64) -> Value {
        let mut random = StdRng::seed_from_u64(seed ^ (self.index as u64) << 32);
        let mut answer = generate_instance(self.get_schema(), &mut |choices| random.random_range(0..choices));
        if let Some(justification) = answer.get_mut("justification") {
            *justification = json!(["It seems best", "Trust me"].choose(&mut random));
        }
        answer
    }
}

fn generate_instance(schema: &Value, pick: &mut dyn FnMut(usize) -> usize) -> Value {
    if let Some(literals) = schema["enum"].as_array() {
        return literals[pick(literals.len())].clone();
    }
    if let Some(variants) = schema["anyOf"].as_array() {
        return generate_instance(&variants[pick(variants.len())], pick);
    }
    match schema["type"].as_str() {
        Some("object") => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.map(|(name, schema)| (name.clone(), generate_instance(schema, pick))).collect()
        }
        Some("array") => (0..=pick(2)).map(|_| generate_instance(&schema["items"], pick)).collect(),
        Some("string") => json!("Reboot everything"),
        _ => json!(1),
    }
}

impl FakeModel {
    /// The script runs on a thread of its own for each request, so it may sleep.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("a runtime starts");
        let listener =
            runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("loopback has a free port");
        let url = format!("http://{}/v1", listener.local_addr().expect("it is bound"));
        let (script, requests) = (Arc::new(script), Arc::new(Mutex::new(Vec::new())));
        let (received, cache) = (requests.clone(), Arc::new(Mutex::new(HashSet::<String>::new())));
        let handle = move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| async move {
            let cache_key = body.get("cache_control").map(|_| body.to_string());
            let is_cache_hit = cache_key.as_ref().is_some_and(|key| cache.lock().contains(key));
            let request = {
                let mut received = received.lock();
                let request = Request { index: received.len(), path: uri.path().into(), headers, body, is_cache_hit };
                received.push(request.clone());
                request
            };
            let answered = tokio::task::spawn_blocking(move || {
                let reply = validation::find_rejection(&request).unwrap_or_else(|| script(&request));
                cache.lock().extend(cache_key.filter(|_| matches!(reply, Reply::Completion(_))));
                build_response(reply, &request)
            });
            answered.await.expect("the script does not panic")
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        Self { url, requests, runtime: Some(runtime) }
    }

    /// The base URL under which it behaves like Gemini's OpenAI-compatible endpoint.
    pub fn get_gemini_url(&self) -> String {
        self.url.replace("/v1", validation::GEMINI_PATH)
    }

    pub fn list_requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    /// The `[model]` table of a `stair.toml`, with `extra_keys` appended.
    pub fn format_config(&self, extra_keys: &str) -> String {
        format!(
            "\n[model]\nprovider = \"openai-compatible\"\nname = \"scripted\"\nbase_url = \"{}\"\n{extra_keys}\n",
            self.url
        )
    }
}

impl Drop for FakeModel {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

fn build_response(reply: Reply, request: &Request) -> Response<Body> {
    let (status, headers, body) = match reply {
        Reply::Completion(text) if request.path.ends_with("/messages") => {
            let content = json!([{ "type": "thinking", "thinking": "{}" }, { "type": "text", "text": text }]);
            let usage = match (request.body.get("cache_control"), request.is_cache_hit) {
                (None, _) => json!({ "input_tokens": 100, "output_tokens": 20 }),
                (_, true) => json!({ "input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 20 }),
                (_, false) => json!({ "input_tokens": 10, "cache_creation_input_tokens": 90, "output_tokens": 20 }),
            };
            (200, Vec::new(), json!({ "content": content, "stop_reason": "end_turn", "usage": usage }))
        }
        Reply::Completion(text) => {
            let choice = json!({ "message": { "content": text, "refusal": null }, "finish_reason": "stop" });
            (
                200,
                Vec::new(),
                json!({ "choices": [choice], "usage": { "prompt_tokens": 100, "completion_tokens": 20 } }),
            )
        }
        Reply::Raw(status, headers, body) => (status, headers, body),
        Reply::EndlessStream => {
            return Response::new(Body::from_stream(futures::stream::unfold((), |()| async {
                tokio::time::sleep(Duration::from_millis(50)).await;
                Some((Ok::<_, Infallible>("\n"), ()))
            })));
        }
    };
    let builder = Response::builder().status(status);
    let builder = headers.into_iter().fold(builder, |builder, (name, value)| builder.header(name, value));
    builder.body(body.to_string().into()).expect("the script's headers are valid")
}
