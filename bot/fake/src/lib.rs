//! A strict fake Slack on loopback, for tests and benchmarks. It has one channel, rejects what Slack documents that it
//! rejects, and records its client's protocol violations.

pub mod limits;
mod network;
pub mod payloads;
mod web;
mod workspace;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::network::LoopbackListener;
pub use crate::workspace::{Fault, Message, get_unix_seconds};
use crate::workspace::{Frame, Workspace};

pub const BOT_TOKEN: &str = "xoxb-fake";
pub const APP_TOKEN: &str = "xapp-fake";
pub const SIGNING_SECRET: &str = "fake-signing-secret";
pub const CHANNEL: &str = "C0INCIDENTS";
const BOT_USER: &str = "U0BOT";
const TEAM: &str = "T0TEAM";
const ACKNOWLEDGE_TIMEOUT: Duration = Duration::from_secs(3);

type SharedWorkspace = Arc<Mutex<Workspace>>;

pub struct FakeSlack {
    shared: SharedWorkspace,
    runtime: Runtime,
    http: reqwest::Client,
    /// The PEM certificate, if TLS is enabled.
    pub certificate: Option<String>,
}

impl FakeSlack {
    pub fn start() -> Self {
        Self::start_listeners(None)
    }

    pub fn start_with_tls() -> Self {
        Self::start_listeners(Some(network::create_self_signed_acceptor()))
    }

    fn start_listeners(tls: Option<(tokio_rustls::TlsAcceptor, String)>) -> Self {
        let _ = network::create_crypto_provider().install_default();
        let (acceptor, certificate) = tls.unzip();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let shared = SharedWorkspace::default();
        let (api, sockets) = (
            runtime.block_on(LoopbackListener::bind(acceptor.clone())),
            runtime.block_on(LoopbackListener::bind(acceptor)),
        );
        shared.lock().api_url = api.format_url("http") + "/api";
        shared.lock().socket_url = sockets.format_url("ws");
        runtime.spawn(axum::serve(api, web::build_routes(shared.clone())).into_future());
        runtime.spawn(network::serve_sockets(sockets, shared.clone()));
        Self { shared, runtime, http: reqwest::Client::builder().no_proxy().build().unwrap(), certificate }
    }

    pub fn get_api_url(&self) -> String {
        self.shared.lock().api_url.clone()
    }

    /// Oldest first.
    pub fn list_messages(&self) -> Vec<Message> {
        self.shared.lock().messages.clone()
    }

    /// Puts messages that were posted earlier into the channel.
    pub fn restore_messages(&self, messages: &[Message]) {
        self.shared.lock().messages.extend_from_slice(messages);
    }

    pub fn delete_message(&self, message: &Message) {
        self.shared.lock().messages.retain(|other| other.get_ts() != message.get_ts());
    }

    pub fn list_ephemeral_messages(&self, user: &str) -> Vec<Message> {
        self.shared.lock().ephemerals.iter().filter(|message| message.0["user"] == user).cloned().collect()
    }

    pub fn list_views(&self) -> Vec<Value> {
        self.shared.lock().views.clone()
    }

    /// Every message and view that was accepted, in each of its versions.
    pub fn list_accepted_payloads(&self) -> Vec<Value> {
        self.shared.lock().accepted_payloads.clone()
    }

    pub fn count_calls(&self, method: &str) -> usize {
        self.shared.lock().calls.iter().filter(|(called, _)| called == method).count()
    }

    pub fn take_violations(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().violations)
    }

    pub fn set_group(&self, group: &str, users: &[&str]) {
        self.shared.lock().groups.insert(group.into(), users.iter().map(|user| user.to_string()).collect());
    }

    pub fn inject_fault(&self, method: &str, fault: Fault) {
        self.shared.lock().faults.entry(method.into()).or_default().push_back(fault);
    }

    pub fn count_pending_faults(&self) -> usize {
        self.shared.lock().faults.values().map(|faults| faults.len()).sum()
    }

    /// While Slack is down, each call gets a 503 and no socket is open.
    pub fn set_down(&self, down: bool) {
        self.shared.lock().is_down = down;
        while down && self.count_open_sockets() > 0 {
            self.close_oldest_socket();
        }
    }

    pub fn count_open_sockets(&self) -> usize {
        let mut workspace = self.shared.lock();
        workspace.sockets.retain(|socket| !socket.is_closed());
        workspace.sockets.len()
    }

    /// Sends a disconnect warning on the oldest socket, which keeps receiving payloads until it is closed.
    pub fn send_disconnect_warning(&self) {
        let warning = json!({ "type": "disconnect", "reason": "warning", "debug_info": { "host": "fake" } });
        let _ = self.shared.lock().sockets[0].send(Frame::Text(warning));
    }

    pub fn close_oldest_socket(&self) {
        let _ = self.shared.lock().sockets.remove(0).send(Frame::Disconnect);
    }

    /// Sends `payload` once over the oldest socket. Returns the acknowledgement's payload, or `None` after a timeout.
    pub fn deliver_over_socket(&self, payload: &Value) -> Option<Value> {
        let (waiter, acknowledgement) = oneshot::channel();
        {
            let mut workspace = self.shared.lock();
            let (id, kind) = (workspace.generate_id("envelope-"), payloads::get_envelope_type(payload));
            let envelope = json!({ "envelope_id": id, "type": kind, "accepts_response_payload": kind != "events_api", "payload": payload });
            workspace.awaiting_acknowledgement.insert(id, waiter);
            workspace.sockets.iter().find(|socket| !socket.is_closed())?.send(Frame::Text(envelope)).ok()?;
        }
        self.runtime.block_on(async { tokio::time::timeout(ACKNOWLEDGE_TIMEOUT, acknowledgement).await.ok()?.ok() })
    }

    /// Posts `payload` to `url`, signed with `secret` at `timestamp`. Returns the response's status and body.
    pub fn deliver_over_http(&self, url: &str, payload: &Value, secret: &str, timestamp: u64) -> (u16, Value) {
        let (content_type, body) = payloads::encode_http_body(payload);
        let request = self.http.post(url).timeout(ACKNOWLEDGE_TIMEOUT).header("content-type", content_type);
        let request = request.header("x-slack-request-timestamp", timestamp);
        let request =
            request.header("x-slack-signature", payloads::compute_signature(secret, timestamp, &body)).body(body);
        self.runtime.block_on(async {
            let response = request.send().await.expect("an acknowledgement within 3 s");
            (response.status().as_u16(), response.json().await.unwrap_or_default())
        })
    }
}
