//! A Web API client with a timeout on each call, and errors classified for retrying.

use std::time::Duration;

use axum::http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use slack_morphism::errors::{SlackClientError, SlackClientHttpProtocolError};
use slack_morphism::prelude::*;
use stair_api::{ErrorKind, Result, format_root_cause};
use stair_config::SecureUrl;
use tokio::net::TcpStream;
use tower::BoxError;
use tower::util::BoxCloneSyncService;

use super::connector::connect_tcp;

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ATTEMPTS: u32 = 5;
/// After these errors the call may still have taken effect.
const INTERNAL_ERRORS: &[&str] = &["internal_error", "fatal_error", "service_unavailable", "request_timeout"];

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("rate limited by Slack; retry after {0:?}")]
    RateLimited(Duration),
    /// With Slack's error code. Nothing happened.
    #[error("Slack refused: {0}")]
    Rejected(String),
    /// The call may or may not have taken effect.
    #[error("no response from Slack: {0}")]
    NoResponse(String),
}

pub type ApiResult<T = Value> = std::result::Result<T, ApiError>;

impl ApiError {
    /// The backoff delay after `failures` consecutive failures.
    pub fn compute_backoff(&self, failures: u32) -> Duration {
        match self {
            Self::RateLimited(wait) => *wait,
            _ => Duration::from_secs(2_u64.saturating_pow(failures.saturating_sub(1)).min(15)),
        }
    }

    pub fn is_bad_token(&self) -> bool {
        let codes = [
            "invalid_auth",
            "not_authed",
            "account_inactive",
            "token_revoked",
            "token_expired",
            "not_allowed_token_type",
        ];
        matches!(self, Self::Rejected(code) if codes.contains(&code.as_str()))
    }
}

/// The library's error messages are omitted, since they quote whole response bodies.
impl From<SlackClientError> for ApiError {
    fn from(error: SlackClientError) -> Self {
        let min_delay = Duration::from_secs(1);
        match error {
            SlackClientError::RateLimitError(error) => {
                Self::RateLimited(error.retry_after.unwrap_or_default().max(min_delay))
            }
            SlackClientError::ApiError(error) if error.code == "ratelimited" => Self::RateLimited(min_delay),
            SlackClientError::ApiError(error) if INTERNAL_ERRORS.contains(&error.code.as_str()) => {
                Self::NoResponse(error.code)
            }
            SlackClientError::ApiError(error) => Self::Rejected(error.code),
            SlackClientError::HttpError(error) => Self::NoResponse(error.status_code.to_string()),
            SlackClientError::ProtocolError(_) => Self::NoResponse("the response is not JSON".into()),
            SlackClientError::HttpProtocolError(SlackClientHttpProtocolError { cause: Some(cause), .. }) => {
                Self::NoResponse(format_root_cause(&*cause))
            }
            other => Self::NoResponse(other.to_string()),
        }
    }
}

type TcpConnector = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

#[derive(Clone)]
pub struct WebApiClient {
    client: SlackClient<SlackClientHyperConnector<HttpsConnector<TcpConnector>>>,
    token: SlackApiToken,
}

impl WebApiClient {
    pub fn new(api_url: &SecureUrl, token: &str) -> Result<Self> {
        let provider = rustls::crypto::CryptoProvider::get_default();
        let provider = provider.ok_or_else(|| ErrorKind::Internal.error("no TLS provider is installed"))?;
        let roots = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider.clone());
        let roots = roots.map_err(|error| ErrorKind::Internal.error(format!("{error}; install ca-certificates")))?;
        let tcp_connector = TcpConnector::new(tower::service_fn(connect_tcp));
        let connector = SlackClientHyperConnector::with_connector(
            roots.https_or_http().enable_http1().wrap_connector(tcp_connector),
        );
        let client = SlackClient::new(connector.with_slack_api_url(api_url.as_str()));
        Ok(Self { client, token: SlackApiToken::new(token.into()) })
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { client: self.client.clone(), token: SlackApiToken::new(token.into()) }
    }

    pub async fn post(&self, method: &str, arguments: &Value) -> ApiResult {
        let session = self.client.open_session(&self.token);
        check_ok_field(call_with_timeout(session.http_session_api.http_post(method, arguments, None)).await?)
    }

    /// For the methods that take no JSON.
    pub async fn get(&self, method: &str, arguments: &[(&'static str, &str)]) -> ApiResult {
        let arguments: Vec<_> = arguments.iter().map(|(name, value)| (*name, Some(value.to_string()))).collect();
        let session = self.client.open_session(&self.token);
        check_ok_field(call_with_timeout(session.http_session_api.http_get(method, &arguments, None)).await?)
    }

    /// Uploads `content` as `name`, and returns the file id.
    pub async fn upload_file(&self, name: &str, content: &[u8]) -> ApiResult<String> {
        let length = content.len().to_string();
        let ticket = self.get("files.getUploadURLExternal", &[("filename", name), ("length", &length)]).await?;
        let url = parse_private_url(&ticket["upload_url"])?;
        let session = self.client.open_session(&self.token);
        let _: Value =
            call_with_timeout(session.http_session_api.http_post_uri_binary(url, "text/plain".into(), content, None))
                .await?;
        Ok(get_string_field(&ticket, "file_id")?.into())
    }

    pub async fn share_file(&self, file: &str, title: &str, channel: &str, thread: Option<&str>) -> ApiResult {
        let mut arguments = json!({ "files": [{ "id": file, "title": title }], "channel_id": channel });
        if let Some(thread) = thread {
            arguments["thread_ts"] = thread.into();
        }
        self.post("files.completeUploadExternal", &arguments).await
    }
}

/// Retries `call` after a rate limit or an outage. `call` must be safe to repeat.
pub async fn call_with_retries<T, Call: Future<Output = ApiResult<T>>>(call: impl Fn() -> Call) -> ApiResult<T> {
    let mut failures = 0;
    loop {
        failures += 1;
        match call().await {
            Err(failure) if failures < MAX_ATTEMPTS && !matches!(failure, ApiError::Rejected(_)) => {
                tokio::time::sleep(failure.compute_backoff(failures)).await;
            }
            response => return response,
        }
    }
}

pub fn get_string_field<'a>(response: &'a Value, name: &str) -> ApiResult<&'a str> {
    response[name].as_str().ok_or_else(|| ApiError::NoResponse(format!("the response lacks the field {name}")))
}

/// Parses a URL from Slack, which must use TLS or loopback. It is a secret, so no error quotes it.
pub fn parse_private_url(value: &Value) -> ApiResult<url::Url> {
    let text = value.as_str().unwrap_or_default();
    let url = SecureUrl::try_from(to_http_url(text)).ok().and_then(|_| text.parse().ok());
    url.ok_or_else(|| ApiError::Rejected("the returned URL has no TLS".into()))
}

/// A socket's URL as that of its handshake.
pub fn to_http_url(url: &str) -> String {
    url.strip_prefix("ws").map_or_else(|| url.to_owned(), |rest| format!("http{rest}"))
}

async fn call_with_timeout<T>(call: impl Future<Output = ClientResult<T>>) -> ApiResult<T> {
    Ok(tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(|_| ApiError::NoResponse("timed out".into()))??)
}

/// The library parses a proxy's error page as an empty success.
fn check_ok_field(response: Value) -> ApiResult {
    if response["ok"] == true {
        Ok(response)
    } else {
        Err(ApiError::NoResponse("the response lacks the field ok".into()))
    }
}
