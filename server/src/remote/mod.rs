//! The engine of a team server, used from another machine.

mod cache;
mod client;

use std::io::{self, Cursor, Read, Seek};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::Method;
use reqwest::blocking::{Body, RequestBuilder};
use serde::de::DeserializeOwned;
use stair_api::*;
use stair_config::{Remote, Workspace};

use self::cache::ResponseCache;
use self::client::Client;
use crate::private_file;
use crate::tokens::Principal;
use crate::wire::{EventsQuery, EvidenceQuery, MAX_WAIT_MS, UploadHeader, UploadPart};

const TOKEN_VARIABLE: &str = "STAIR_TOKEN";
const TOKEN_FILE: &str = "token";
const READ_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The retry limit after a broken connection. The request id makes retries idempotent.
const MAX_RETRIES: u32 = 5;

/// The team server's engine if the workspace names one, else the workspace's own. It contacts nobody yet.
pub fn connect_engine(workspace: &Workspace) -> Result<Arc<dyn Engine>> {
    let Some(remote) = &workspace.config.remote else {
        return Ok(Arc::new(stair_engine::LocalEngine::open(workspace.clone())?));
    };
    let saved = || std::fs::read_to_string(workspace.get_state_directory().join(TOKEN_FILE)).ok();
    let token = std::env::var(TOKEN_VARIABLE).ok().or_else(saved).ok_or_else(|| {
        let url = remote.url.as_str();
        ErrorKind::Forbidden.error(format!("{url} needs a token: run `stair token use`, or set {TOKEN_VARIABLE}"))
    })?;
    Ok(Arc::new(RemoteEngine::new(workspace, remote, &token)?))
}

/// Checks a token with the workspace's team server, and saves it for later connections.
pub fn use_token(workspace: &Workspace, token: &str) -> Result<Principal> {
    let remote = workspace.config.remote.as_ref();
    let remote =
        remote.ok_or_else(|| ErrorKind::Invalid.error("stair.toml names no team server: add [remote] with its url"))?;
    let engine = RemoteEngine::new(workspace, remote, token)?;
    let principal = engine.fetch_json(engine.build_get_request("token")?)?;
    private_file::write_atomically(&workspace.get_state_directory(), TOKEN_FILE, token.trim().as_bytes())?;
    Ok(principal)
}

pub struct RemoteEngine {
    client: Client,
    cache: ResponseCache,
    /// Why the last call did not reach the server.
    outage: Mutex<Option<String>>,
}

impl RemoteEngine {
    pub fn new(workspace: &Workspace, remote: &Remote, token: &str) -> Result<Self> {
        let client = Client::new(workspace, remote, token.trim())?;
        Ok(Self { cache: ResponseCache::new(workspace, client.get_url()), client, outage: Mutex::new(None) })
    }

    fn build_get_request(&self, path: &str) -> Result<RequestBuilder> {
        Ok(self.client.build_request(Method::GET, path)?.timeout(READ_TIMEOUT))
    }

    fn fetch_body(&self, request: RequestBuilder) -> reqwest::Result<Result<Vec<u8>>> {
        Ok(match self.client.send_request(request)? {
            Ok(response) => Ok(response.bytes()?.into()),
            Err(error) => Err(error),
        })
    }

    /// Records whether `attempt` reached the server, and returns its result.
    fn record_connectivity<T>(&self, attempt: reqwest::Result<Result<T>>) -> Result<T> {
        let mut outage = self.outage.lock();
        *outage = None;
        attempt.unwrap_or_else(|error| {
            let (url, cause) = (self.client.get_url(), format_root_cause(&error));
            let notice = format!("Offline and read-only: cannot reach the team server at {url} ({cause}).");
            Err(ErrorKind::Unreachable.error(outage.insert(notice)))
        })
    }

    fn fetch_json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.decode_body(&self.record_connectivity(self.fetch_body(request))?)
    }

    fn decode_body<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| {
            let url = self.client.get_url();
            ErrorKind::Internal
                .error(format!("cannot decode the response of {url}, which may run another version: {error}"))
        })
    }

    /// The live response or, when offline, the cached one with a notice.
    fn fetch_with_cache<T: DeserializeOwned>(&self, path: &str) -> Result<(T, Option<String>)> {
        match self.record_connectivity(self.fetch_body(self.build_get_request(path)?)) {
            Ok(body) => {
                let value = self.decode_body(&body)?;
                self.cache.store_response(path, &body);
                Ok((value, None))
            }
            Err(error) if error.kind == ErrorKind::Unreachable => {
                let (body, saved) = self.cache.load_response(path).ok_or_else(|| error.clone())?;
                let notice = format!("{error} This is a copy from {}.", format::format_minute(saved));
                *self.outage.lock() = Some(notice.clone());
                Ok((self.decode_body(&body)?, Some(notice)))
            }
            Err(error) => Err(error),
        }
    }
}

impl Engine for RemoteEngine {
    fn ingest_sources(
        &self,
        actor: &Actor,
        destination: IngestDestination,
        sources: Vec<EvidenceSource>,
    ) -> Result<Vec<IngestResult>> {
        let mut spool = tempfile::tempfile()?;
        let mut parts = Vec::new();
        for EvidenceSource { name, mut reader } in sources {
            let bytes = io::copy(&mut reader, &mut spool);
            parts.push(UploadPart {
                bytes: bytes.map_err(|error| ErrorKind::Invalid.error(format!("{name}: {error}")))?,
                name,
            });
        }
        let mut head = serde_json::to_vec(&UploadHeader { via: Some(actor.via), destination, sources: parts })
            .map_err(io::Error::from)?;
        head.push(b'\n');
        let length = head.len() as u64 + spool.stream_position()?;
        spool.rewind()?;
        let body = Body::sized(Cursor::new(head).chain(spool), length);
        self.fetch_json(self.client.build_request(Method::POST, "evidence")?.body(body))
    }

    fn submit_request(&self, request: Request) -> Result<Outcome> {
        let send =
            || Ok::<_, Error>(self.fetch_body(self.client.build_request(Method::POST, "requests")?.json(&request)));
        let mut attempt = send()?;
        let may_have_arrived = attempt.as_ref().is_err_and(|error| !error.is_connect());
        for _ in 0..MAX_RETRIES {
            if attempt.is_ok() || !may_have_arrived {
                break;
            }
            std::thread::sleep(RETRY_DELAY);
            attempt = send()?;
        }
        let unknown = may_have_arrived && attempt.is_err();
        let body = self.record_connectivity(attempt).map_err(|mut error| {
            if unknown {
                error.message +=
                    " The command may have been carried out; look at the incident when the server is back.";
            }
            error
        });
        self.decode_body(&body?)
    }

    fn cancel_request(&self, request: &RequestId) -> Result<()> {
        self.fetch_json(self.client.build_request(Method::POST, "cancellations")?.timeout(READ_TIMEOUT).json(request))
    }

    fn list_incidents(&self) -> Result<Vec<IncidentSummary>> {
        Ok(self.fetch_with_cache("incidents")?.0)
    }

    fn get_incident(&self, id: IncidentId) -> Result<Arc<Incident>> {
        let (mut incident, notice): (Incident, _) = self.fetch_with_cache(&format!("incidents/{id}"))?;
        incident.notices.splice(0..0, notice);
        Ok(Arc::new(incident))
    }

    fn list_events(&self, after: u64, wait: Duration) -> Result<Vec<Event>> {
        let started = Instant::now();
        loop {
            let poll_timeout = wait.saturating_sub(started.elapsed()).min(Duration::from_millis(MAX_WAIT_MS));
            let query = EventsQuery { after, wait_ms: poll_timeout.as_micros().div_ceil(1000) as u64 };
            let events: Result<Vec<Event>> =
                self.fetch_json(self.build_get_request("events")?.query(&query).timeout(poll_timeout + READ_TIMEOUT));
            match &events {
                Ok(events) if events.is_empty() && started.elapsed() < wait => continue,
                Ok(_) => {}
                // A caller that follows events in a loop must not spin while the server is down.
                Err(_) => std::thread::sleep(wait.min(RETRY_DELAY)),
            }
            return events;
        }
    }

    fn get_cursor(&self) -> Result<u64> {
        Ok(self.fetch_with_cache("cursor")?.0)
    }

    fn open_evidence(&self, sha256: &str, form: EvidenceForm) -> Result<Box<dyn Read + Send>> {
        if sha256.is_empty() || !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(ErrorKind::NotFound.error(format!("there is no evidence with the hash {sha256}")));
        }
        let request = self.client.build_request(Method::GET, &format!("evidence/{sha256}"))?;
        Ok(Box::new(
            self.record_connectivity(self.client.send_request(request.query(&EvidenceQuery { form: Some(form) })))?,
        ))
    }

    fn list_capabilities(&self) -> Result<Vec<Capability>> {
        Ok(self.fetch_with_cache("capabilities")?.0)
    }

    fn get_offline_notice(&self) -> Option<String> {
        self.outage.lock().clone()
    }
}
