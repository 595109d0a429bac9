//! An HTTP POST with retries, a deadline and cancellation.

use std::io::Read;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::blocking::{self, RequestBuilder};
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url, redirect};
use serde_json::Value;
use stair_api::format_root_cause;
use stair_config::ApiUrl;

use crate::ModelError;
use crate::prompt::sanitize_line;

const MAX_RETRIES: u32 = 2;
const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: u64 = 16 << 20;
const MAX_ERROR_CHARS: usize = 200;

pub type Authorizer = fn(RequestBuilder, Option<&str>) -> RequestBuilder;

pub struct Endpoint {
    url: Url,
    is_loopback: bool,
    key_variable: Option<String>,
    authorise: Authorizer,
    timeout: Duration,
    /// Built lazily, so that commands that call no model skip TLS initialization.
    client: OnceLock<Result<blocking::Client, ModelError>>,
    /// Set once the server has refused OpenAI's `store` field, as Gemini's compatible endpoint does.
    rejects_store: AtomicBool,
}

struct HttpResponse {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Endpoint {
    pub fn new(base: &ApiUrl, operation: &str, key: Option<String>, authorise: Authorizer, timeout: Duration) -> Self {
        let (url, is_loopback) = (base.build_endpoint(operation), base.is_loopback());
        Self {
            url,
            is_loopback,
            key_variable: key,
            authorise,
            timeout,
            client: OnceLock::new(),
            rejects_store: AtomicBool::new(false),
        }
    }

    pub fn post(&self, body: &Value, cancelled: &AtomicBool) -> Result<Value, ModelError> {
        let key = self.read_api_key()?;
        let client = self.client.get_or_init(|| self.build_client()).as_ref().map_err(Clone::clone)?;
        let deadline = Instant::now() + self.timeout;
        let (mut body, mut retries) = (body.clone(), 0);
        loop {
            if let Some(fields) = body.as_object_mut().filter(|_| self.rejects_store.load(Ordering::Relaxed)) {
                fields.remove("store");
            }
            let request = (self.authorise)(client.post(self.url.clone()), key.as_deref()).json(&body);
            let backoff = (INITIAL_BACKOFF * 2_u32.pow(retries)).mul_f64(rand::random_range(0.75..1.0));
            let (cause, delay) = match self.send(request, deadline, cancelled)? {
                Ok(reply) if reply.status.is_success() => return reply.parse_json(),
                Ok(reply) if body.get("store").is_some() && reply.rejects_field("store") => {
                    self.rejects_store.store(true, Ordering::Relaxed);
                    continue;
                }
                Ok(reply) => {
                    (reply.describe_error(), reply.is_retryable().then(|| reply.parse_retry_after().unwrap_or(backoff)))
                }
                Err(cause) => (format!("{}: {cause}", self.url.authority()), Some(backoff)),
            };
            let time_left = deadline.saturating_duration_since(Instant::now());
            let Some(delay) = delay.filter(|delay| retries < MAX_RETRIES && *delay < time_left) else {
                // Some servers quote the key that they refuse.
                let cause = key.iter().fold(cause, |cause, key| cause.replace(key, "***"));
                return Err(ModelError::Unavailable(sanitize_line(&cause, MAX_ERROR_CHARS)));
            };
            let resume = Instant::now() + delay;
            while let Some(left) = resume.checked_duration_since(Instant::now()) {
                check_cancelled(cancelled)?;
                std::thread::sleep(left.min(CANCEL_POLL_INTERVAL));
            }
            retries += 1;
        }
    }

    fn read_api_key(&self) -> Result<Option<String>, ModelError> {
        let Some(variable) = &self.key_variable else { return Ok(None) };
        if self.url.scheme() != "https" && !self.is_loopback {
            return Err(ModelError::Unavailable("its key may cross a network only under https".into()));
        }
        let key = std::env::var(variable).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let missing = || {
            ModelError::Unavailable(sanitize_line(&format!("the variable {variable} holds no key"), MAX_ERROR_CHARS))
        };
        key.map(Some).ok_or_else(missing)
    }

    fn build_client(&self) -> Result<blocking::Client, ModelError> {
        #[allow(deprecated)] // Ring has no post-quantum key exchange.
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        // A redirect would carry `x-api-key` to another host.
        let mut builder =
            blocking::Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        if self.is_loopback {
            builder = builder.no_proxy();
        }
        if self.url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        builder.build().map_err(|error| ModelError::Unavailable(format_root_cause(&error)))
    }

    /// The inner error is a connection failure. `deadline` is enforced here, since a server may stream keep-alive bytes
    /// indefinitely.
    fn send(
        &self,
        request: RequestBuilder,
        deadline: Instant,
        cancelled: &AtomicBool,
    ) -> Result<Result<HttpResponse, String>, ModelError> {
        let (sender, receiver) = mpsc::channel();
        let request = request.timeout(deadline.saturating_duration_since(Instant::now()) + 4 * CANCEL_POLL_INTERVAL);
        std::thread::spawn(move || sender.send(HttpResponse::from_request(request)).is_ok());
        loop {
            check_cancelled(cancelled)?;
            let received = receiver.recv_timeout(CANCEL_POLL_INTERVAL);
            match received {
                Ok(Ok(reply)) => return Ok(Ok(reply)),
                _ if Instant::now() >= deadline => {
                    let seconds = self.timeout.as_secs();
                    return Err(ModelError::Unavailable(format!(
                        "no answer within {seconds} s (model.timeout_seconds)"
                    )));
                }
                Ok(connection_error) => return Ok(connection_error),
                Err(RecvTimeoutError::Disconnected) => return Ok(Err("the request ended unexpectedly".into())),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

fn check_cancelled(cancelled: &AtomicBool) -> Result<(), ModelError> {
    if cancelled.load(Ordering::Relaxed) { Err(ModelError::Cancelled) } else { Ok(()) }
}

impl HttpResponse {
    fn from_request(request: RequestBuilder) -> Result<Self, String> {
        let response = request.send().map_err(|error| format_root_cause(&error))?;
        let mut reply = Self { status: response.status(), headers: response.headers().clone(), body: Vec::new() };
        response.take(MAX_RESPONSE_BYTES).read_to_end(&mut reply.body).map_err(|error| format_root_cause(&error))?;
        Ok(reply)
    }

    fn parse_json(&self) -> Result<Value, ModelError> {
        serde_json::from_slice(&self.body).map_err(|_| ModelError::Unavailable("the server's reply is not JSON".into()))
    }

    fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Gemini wraps the error object in an array.
    fn parse_error(&self) -> Value {
        let json = self.parse_json().unwrap_or_default();
        json.get(0).cloned().unwrap_or(json)
    }

    fn rejects_field(&self, name: &str) -> bool {
        let is_named =
            self.describe_error().split(|character: char| !character.is_alphanumeric()).any(|word| word == name);
        self.status == StatusCode::BAD_REQUEST && is_named
    }

    fn describe_error(&self) -> String {
        let json = self.parse_error();
        let message = [&json["error"]["message"], &json["error"], &json["message"]].into_iter().find_map(Value::as_str);
        format!("HTTP {}{}", self.status.as_u16(), message.map(|message| format!(", {message}")).unwrap_or_default())
    }

    fn is_retryable(&self) -> bool {
        let out_of_credit = self.parse_error()["error"]["code"] == "insufficient_quota";
        let is_transient = self.status.is_server_error() || [408, 409, 429].contains(&self.status.as_u16());
        self.get_header("x-should-retry").and_then(|word| word.parse().ok()).unwrap_or(is_transient && !out_of_credit)
    }

    fn parse_retry_after(&self) -> Option<Duration> {
        let number = |name| self.get_header(name)?.parse::<f64>().ok();
        let until_date = || {
            let date = jiff::fmt::rfc2822::parse(self.get_header("retry-after")?).ok()?;
            Some(date.timestamp().duration_since(Timestamp::now()).as_secs_f64())
        };
        let seconds = number("retry-after-ms").map(|millis| millis / 1000.0).or_else(|| number("retry-after"));
        Duration::try_from_secs_f64(seconds.or_else(until_date)?).ok()
    }
}
