//! The TCP connector for the Web API and Socket Mode, with proxy support.

use axum::http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

/// Connects through the proxy that `HTTPS_PROXY` and `NO_PROXY` name for the destination, if there is one.
pub async fn connect_tcp(destination: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);
    // A destination without TLS is on loopback, and its token must not reach a proxy.
    let proxy = Matcher::from_env().intercept(&destination).filter(|_| destination.scheme_str() == Some("https"));
    let Some(proxy) = proxy else { return Ok(direct.oneshot(destination).await?) };
    if proxy.uri().scheme_str() != Some("http") {
        return Err("the URL in HTTPS_PROXY must start with http://".into());
    }
    let tunnel =
        proxy.basic_auth().cloned().into_iter().fold(Tunnel::new(proxy.uri().clone(), direct), Tunnel::with_auth);
    Ok(tunnel.oneshot(destination).await?)
}
