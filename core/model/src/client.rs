//! Model calls within an incident's usage limits, with a transcript of each request and response.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use stair_api::ModelUsage;
use stair_config::{Model, Provider};

use crate::embeddings::Embedder;
use crate::http::Endpoint;
use crate::prompt::{self, Prompt, PromptContext};
use crate::responses::{self, Lookahead};
use crate::{ModelError, providers};

pub struct Client {
    pub settings: Model,
    endpoint: Option<Endpoint>,
    embedder: Option<Embedder>,
}

/// The calls for one decision. Several threads may call concurrently.
pub struct ModelSession<'a> {
    client: &'a Client,
    cancelled: &'a AtomicBool,
    /// The incident's usage before this session.
    earlier: ModelUsage,
    /// An in-flight call counts with its estimated prompt tokens.
    usage: Mutex<ModelUsage>,
    exchanges: Mutex<Vec<Exchange>>,
    /// By request body: the call that writes the provider's cache entry, and its failure if it had one.
    cache_writes: Mutex<HashMap<String, CacheWrite>>,
}

type CacheWrite = Arc<OnceLock<Option<ModelError>>>;

#[derive(Serialize)]
struct Exchange {
    #[serde(flatten)]
    prompt: Prompt,
    schema: Value,
    answer: String,
    failure: Option<String>,
    estimated_tokens: u64,
    input_tokens: u64,
    output_tokens: u64,
    milliseconds: u128,
}

impl Client {
    /// Opens no connection.
    pub fn new(settings: &Model) -> Self {
        let timeout = Duration::from_secs(settings.timeout_seconds.into());
        Self {
            endpoint: providers::build_endpoint(settings),
            embedder: settings.embeddings.as_ref().map(|embeddings| Embedder::new(embeddings, timeout)),
            settings: settings.clone(),
        }
    }

    pub fn start_session<'a>(&'a self, earlier: ModelUsage, cancelled: &'a AtomicBool) -> ModelSession<'a> {
        ModelSession {
            client: self,
            cancelled,
            earlier,
            usage: Mutex::default(),
            exchanges: Mutex::default(),
            cache_writes: Mutex::default(),
        }
    }

    /// Makes one small call without incident data, and returns its latency.
    pub fn check_connection(&self) -> Result<Duration, ModelError> {
        let (start, cancelled) = (Instant::now(), AtomicBool::new(false));
        let consultation = self.start_session(ModelUsage::default(), &cancelled);
        consultation
            .request_completion::<Lookahead>(
                PromptContext::default().render_prompt("check"),
                Lookahead::build_schema(1),
            )
            .map(|_| start.elapsed())
    }
}

impl ModelSession<'_> {
    /// Fails unless the usage limits allow `calls` more calls.
    pub fn check_call_budget(&self, calls: u64) -> Result<(), ModelError> {
        self.check_limits(&self.usage.lock(), calls, 0)
    }

    fn check_limits(&self, used: &ModelUsage, calls: u64, tokens: u64) -> Result<(), ModelError> {
        let (settings, earlier) = (&self.client.settings, &self.earlier);
        let token_count = earlier.input_tokens + earlier.output_tokens + used.input_tokens + used.output_tokens;
        if earlier.calls + used.calls + calls > settings.max_calls.into() {
            Err(ModelError::LimitReached("calls"))
        } else if token_count + tokens > settings.max_tokens.into() {
            Err(ModelError::LimitReached("tokens"))
        } else {
            Ok(())
        }
    }

    pub fn request_completion<T: DeserializeOwned>(&self, prompt: Prompt, schema: Value) -> Result<T, ModelError> {
        let (settings, estimated_tokens) = (&self.client.settings, prompt.estimate_tokens() as u64);
        let missing_url_error = || ModelError::Unavailable("this provider needs model.base_url".into());
        let endpoint = self.client.endpoint.as_ref().ok_or_else(missing_url_error)?;
        {
            let mut usage = self.usage.lock();
            self.check_limits(&usage, 1, estimated_tokens)?;
            usage.calls += 1;
            usage.input_tokens += estimated_tokens;
        }
        let start = Instant::now();
        let body = providers::build_request(settings, &prompt, &schema);
        let reply = match providers::is_cached(settings, &prompt) {
            true => self.post_after_cache_write(endpoint, &body),
            false => endpoint.post(&body, self.cancelled),
        };
        let (outcome, answer, input_tokens, output_tokens) = match reply {
            Ok(reply) => {
                let completion = providers::parse_completion(settings.provider, &reply);
                let get_count = |tokens: Option<u64>, estimate| tokens.unwrap_or(estimate).min(u32::MAX.into());
                let input = get_count(completion.input_tokens, estimated_tokens);
                let output = get_count(completion.output_tokens, prompt::estimate_tokens(&completion.text) as u64);
                let outcome = completion.error.map_or_else(|| responses::parse_response(&completion.text), Err);
                (outcome, completion.text, input, output)
            }
            Err(failure) => (Err(failure), String::new(), 0, 0),
        };
        let mut usage = self.usage.lock();
        usage.input_tokens = usage.input_tokens - estimated_tokens + input_tokens;
        usage.output_tokens += output_tokens;
        self.exchanges.lock().push(Exchange {
            failure: outcome.as_ref().err().map(ToString::to_string),
            milliseconds: start.elapsed().as_millis(),
            prompt,
            schema,
            answer,
            estimated_tokens,
            input_tokens,
            output_tokens,
        });
        outcome
    }

    /// A cache entry can be read only once its request is being answered, so identical requests wait for the first.
    fn post_after_cache_write(&self, endpoint: &Endpoint, body: &Value) -> Result<Value, ModelError> {
        let cache_write = self.cache_writes.lock().entry(body.to_string()).or_default().clone();
        let mut own_reply = None;
        let failure = cache_write.get_or_init(|| own_reply.insert(endpoint.post(body, self.cancelled)).clone().err());
        own_reply.unwrap_or_else(|| failure.clone().map_or_else(|| endpoint.post(body, self.cancelled), Err))
    }

    /// The cosine similarity of each of `texts` to `query`. `None` without an embeddings server.
    pub fn compute_similarities(&self, query: &str, texts: &[String]) -> Option<Result<Vec<f64>, ModelError>> {
        self.client.embedder.as_ref().map(|embedder| embedder.compute_similarities(query, texts, self.cancelled))
    }

    /// Ollama truncates a prompt that exceeds its context window, and reports only a lower token count.
    pub fn is_prompt_truncated(&self) -> bool {
        let is_truncated = |exchange: &Exchange| (1..exchange.estimated_tokens / 2).contains(&exchange.input_tokens);
        self.client.settings.provider == Provider::Ollama && self.exchanges.lock().iter().all(is_truncated)
    }

    /// The usage, and the transcript as JSON. `None` if no call was made.
    pub fn finish(self) -> Option<(ModelUsage, Vec<u8>)> {
        let mut usage = Some(self.usage.into_inner()).filter(|usage| usage.calls > 0)?;
        let prices = self.client.settings.prices;
        usage.cost = prices.map(|prices| {
            (prices.input * usage.input_tokens as f64 + prices.output * usage.output_tokens as f64) / 1e6
        });
        Some((usage, serde_json::to_vec_pretty(&self.exchanges.into_inner()).expect("exchanges are plain data")))
    }
}
