//! Socket Mode.
//!
//! slack-morphism's listener closes a socket before it opens the next, and acknowledges a frame that it cannot parse.
//! Either loses a click, which Slack does not send again, so the frames are read here.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, interval_at, sleep, sleep_until, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, client_async_tls};
use tower::BoxError;

use super::connector::connect_tcp;
use super::web::{ApiError, ApiResult, WebApiClient, parse_private_url, to_http_url};
use crate::Bot;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A socket that receives no frame for this long is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(25);
const MIN_RECONNECT_INTERVAL: Duration = Duration::from_secs(1);

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub async fn open_socket(app: &WebApiClient) -> ApiResult<Socket> {
    let url = parse_private_url(&app.post("apps.connections.open", &json!({})).await?["url"])?;
    let handshake = async {
        let stream = connect_tcp(to_http_url(url.as_str()).parse()?).await?.into_inner();
        Ok::<_, BoxError>(client_async_tls(url.as_str(), stream).await?.0)
    };
    let connected = timeout(HANDSHAKE_TIMEOUT, handshake).await;
    let connected = connected.map_err(|_| ApiError::NoResponse("the WebSocket handshake timed out".into()))?;
    connected.map_err(|error| ApiError::NoResponse(stair_api::format_root_cause(&*error)))
}

/// Reconnects indefinitely, until Slack rejects the token. A socket that Slack is about to close is served alongside
/// its replacement.
pub async fn maintain_connection(bot: Arc<Bot>, app: WebApiClient, mut first: Option<Socket>) {
    let mut failures = 0;
    loop {
        let opened = match first.take() {
            Some(socket) => Ok(socket),
            None => open_socket(&app).await,
        };
        match opened {
            Ok(socket) => {
                tracing::info!("connected to Slack");
                failures = 0;
                let (replace, replaced) = oneshot::channel();
                let earliest = Instant::now() + MIN_RECONNECT_INTERVAL;
                bot.spawn_task(serve_socket(bot.clone(), socket, replace));
                let _ = replaced.await;
                sleep_until(earliest).await;
            }
            Err(failure) if failure.is_bad_token() => {
                bot.log_failure("open a socket", &failure);
                return tracing::error!("stopped connecting to Slack; replace SLACK_APP_TOKEN and restart the server");
            }
            Err(failure) => {
                failures += 1;
                bot.log_failure("open a socket", &failure);
                sleep(failure.compute_backoff(failures)).await;
            }
        }
    }
}

/// Dropping `replace` asks for the next socket.
async fn serve_socket(bot: Arc<Bot>, mut socket: Socket, replace: oneshot::Sender<()>) {
    let _open = bot.counters.track_socket();
    let mut replace = Some(replace);
    let mut acknowledgements = FuturesUnordered::new();
    let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    let mut last_frame_at = Instant::now();
    loop {
        let outgoing = tokio::select! {
            biased;
            Some(acknowledgement) = acknowledgements.next() => acknowledgement,
            frame = socket.next() => {
                let Some(Ok(frame)) = frame else { return };
                last_frame_at = Instant::now();
                let Message::Text(text) = frame else { continue };
                match serde_json::from_str::<Value>(&text) {
                    Ok(frame) if frame["type"] == "disconnect" => drop(replace.take()),
                    Ok(frame) if frame["envelope_id"].is_string() => acknowledgements.push(acknowledge_envelope(&bot, frame)),
                    Ok(_) => {}
                    Err(error) => tracing::error!(%error, "Slack sent a frame that is not JSON"),
                }
                continue;
            }
            _ = pings.tick() => {
                if last_frame_at.elapsed() > IDLE_TIMEOUT {
                    return tracing::warn!("closing a socket on which Slack answered no ping for {IDLE_TIMEOUT:?}");
                }
                Some(Message::Ping(Vec::new().into()))
            }
        };
        if let Some(frame) = outgoing
            && !matches!(timeout(IDLE_TIMEOUT, socket.send(frame)).await, Ok(Ok(())))
        {
            return;
        }
    }
}

/// `None` if the payload could not be stored, so that Slack does not consider it delivered.
async fn acknowledge_envelope(bot: &Arc<Bot>, envelope: Value) -> Option<Message> {
    let mut acknowledgement = json!({ "envelope_id": envelope["envelope_id"] });
    if let Some(answer) = bot.handle_payload(&envelope["payload"]).await.ok()? {
        acknowledgement["payload"] = answer;
    }
    Some(Message::text(acknowledgement.to_string()))
}
