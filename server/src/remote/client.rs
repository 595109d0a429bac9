//! The HTTP client of the team server.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::blocking::{self, RequestBuilder, Response};
use reqwest::{Certificate, Method, StatusCode, redirect};
use stair_api::{Error, ErrorKind, Result, format_root_cause};
use stair_config::{Remote, SecureUrl, Workspace};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);

pub struct Client {
    url: SecureUrl,
    token: String,
    authorities: Option<Vec<Certificate>>,
    /// Built on first use, because building blocks and the caller may still be on an asynchronous thread.
    http: OnceLock<Result<blocking::Client>>,
}

impl Client {
    pub fn new(workspace: &Workspace, remote: &Remote, token: &str) -> Result<Self> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(ErrorKind::Invalid.error("the token is not one that `stair token create` printed"));
        }
        let authorities = remote.ca_certificate.as_ref().map(|file| {
            let invalid =
                |cause: &dyn std::fmt::Display| ErrorKind::Invalid.error(format!("{}: {cause}", file.display()));
            let pem = std::fs::read(workspace.root.join(file)).map_err(|error| invalid(&error))?;
            let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            certificates.ok_or_else(|| invalid(&"no PEM certificate in it"))
        });
        Ok(Self {
            url: remote.url.clone(),
            token: token.into(),
            authorities: authorities.transpose()?,
            http: OnceLock::new(),
        })
    }

    pub fn get_url(&self) -> &str {
        self.url.as_str()
    }

    pub fn build_request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let http = self.http.get_or_init(|| self.build_http_client()).as_ref().map_err(Clone::clone)?;
        Ok(http.request(method, format!("{}/v1/{path}", self.get_url())).bearer_auth(&self.token))
    }

    fn build_http_client(&self) -> Result<blocking::Client> {
        crate::tls::install_crypto_provider();
        let mut builder = blocking::Client::builder()
            .timeout(None)
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(KEEPALIVE_INTERVAL)
            .redirect(redirect::Policy::none());
        if self.url.is_loopback() {
            builder = builder.no_proxy();
        }
        if let Some(authorities) = &self.authorities {
            builder = builder.tls_certs_only(authorities.clone());
        }
        builder.build().map_err(|error| ErrorKind::Internal.error(format_root_cause(&error)))
    }

    /// The outer error is a transport failure. The inner one is the server's error response.
    pub fn send_request(&self, request: RequestBuilder) -> reqwest::Result<Result<Response>> {
        let response = request.send()?;
        let (status, failure) = (response.status(), response.error_for_status_ref().err());
        if status.is_success() {
            return Ok(Ok(response));
        }
        match (response.json::<Error>(), failure) {
            (Ok(error), _) => Ok(Err(error)),
            // A proxy says that the server behind it is down.
            (Err(_), Some(failure)) if status > StatusCode::NOT_IMPLEMENTED => Err(failure),
            (Err(_), _) => {
                Ok(Err(ErrorKind::Internal.error(format!("{} answered {status}; is it Stair?", self.get_url()))))
            }
        }
    }
}
