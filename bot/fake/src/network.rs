//! Loopback listeners, with or without TLS, and the Socket Mode endpoint.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::serve::Listener;
use futures::{SinkExt, StreamExt};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};

use crate::SharedWorkspace;
use crate::workspace::Frame;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct LoopbackListener {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl LoopbackListener {
    pub async fn bind(tls: Option<TlsAcceptor>) -> Self {
        Self { listener: TcpListener::bind("127.0.0.1:0").await.unwrap(), tls }
    }

    pub fn format_url(&self, scheme: &str) -> String {
        format!("{scheme}{}://{}", if self.tls.is_some() { "s" } else { "" }, self.listener.local_addr().unwrap())
    }
}

impl Listener for LoopbackListener {
    type Io = Box<dyn Stream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.listener).await;
            let _ = stream.set_nodelay(true);
            let Some(tls) = &self.tls else { return (Box::new(stream), peer) };
            if let Ok(stream) = tls.accept(stream).await {
                return (Box::new(stream), peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

#[allow(deprecated)] // Ring has no post-quantum key exchange.
pub fn create_crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// An acceptor for 127.0.0.1, and its certificate as PEM.
pub fn create_self_signed_acceptor() -> (TlsAcceptor, String) {
    let certified_key = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(certified_key.signing_key.serialize_der()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(create_crypto_provider().into())
        .with_safe_default_protocol_versions();
    let config =
        config.unwrap().with_no_client_auth().with_single_cert(vec![certified_key.cert.der().clone()], key).unwrap();
    (Arc::new(config).into(), certified_key.cert.pem())
}

pub async fn serve_sockets(mut listener: LoopbackListener, shared: SharedWorkspace) {
    loop {
        tokio::spawn(serve_socket(listener.accept().await.0, shared.clone()));
    }
}

#[allow(clippy::result_large_err)] // The handshake's callback has this signature.
async fn serve_socket(stream: Box<dyn Stream>, shared: SharedWorkspace) {
    let consume_ticket = |request: &Request, response: Response| {
        let ticket = request.uri().query().and_then(|query| query.strip_prefix("ticket=")).unwrap_or_default();
        let mut rejection = ErrorResponse::new(None);
        *rejection.status_mut() = axum::http::StatusCode::FORBIDDEN;
        if shared.lock().tickets.remove(ticket) { Ok(response) } else { Err(rejection) }
    };
    let Ok(mut socket) = tokio_tungstenite::accept_hdr_async(stream, consume_ticket).await else { return };
    let (frames, mut outgoing) = mpsc::unbounded_channel();
    let hello = json!({ "type": "hello", "num_connections": 1, "connection_info": { "app_id": "A0APP" }, "debug_info": { "host": "fake" } });
    let _ = frames.send(Frame::Text(hello));
    shared.lock().sockets.push(frames);
    loop {
        tokio::select! {
            frame = outgoing.recv() => {
                let Some(Frame::Text(frame)) = frame else { return };
                let _ = socket.send(Message::text(frame.to_string())).await;
            }
            frame = socket.next() => match frame {
                Some(Ok(Message::Text(text))) => {
                    let acknowledgement: Value = serde_json::from_str(&text).unwrap_or_default();
                    let envelope = acknowledgement["envelope_id"].as_str().unwrap_or_default();
                    let mut workspace = shared.lock();
                    match workspace.awaiting_acknowledgement.remove(envelope) {
                        Some(waiter) => drop(waiter.send(acknowledgement["payload"].clone())),
                        None => workspace.violations.push(format!("{text} acknowledges nothing")),
                    }
                }
                Some(Ok(_)) => {}
                _ => return,
            },
        }
    }
}
