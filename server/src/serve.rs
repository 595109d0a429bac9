//! Starts and stops the parts of the server.

use std::fs::File;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use stair_api::{Engine, Error, ErrorKind, EventKind, Result};
use stair_bot::{Bot, Credentials};
use stair_config::Workspace;
use stair_engine::LocalEngine;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::http::{self, AppState};
use crate::ingest_queue::IngestQueue;
use crate::metrics::Metrics;
use crate::scheduler::PlanningScheduler;
use crate::{TokenStore, private_file, tls};

/// Also how long a stop may wait for the follower.
const EVENT_POLL_TIMEOUT: Duration = Duration::from_millis(500);
/// Lets events accumulate into pages during an alert storm.
const EVENT_BATCH_DELAY: Duration = Duration::from_millis(10);

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: axum::Router,
    stop: CancellationToken,
    url: String,
    lock: File,
}

impl Server {
    /// Binds the address and starts work on the incidents. `slack` is needed if the workspace has a `[slack]` table.
    pub async fn start(workspace: Workspace, slack: Option<Credentials>) -> Result<Self> {
        let settings = &workspace.config.server;
        if workspace.config.remote.is_some() {
            return Err(ErrorKind::Invalid
                .error("this workspace is a client of the server under [remote], so it cannot be one"));
        }
        tls::install_crypto_provider();
        let tls = settings.tls.as_ref().map(|files| tls::build_acceptor(&workspace.root, files)).transpose()?;
        let lock = lock_workspace(&workspace)?;
        let listener = bind_listener(&settings.listen, tls.is_some()).await?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);

        let engine = Arc::new(LocalEngine::open(workspace.clone())?);
        let stop = CancellationToken::new();
        let (publish_cursor, cursor) = watch::channel(engine.get_cursor()?);
        let (bot, slack_routes) = match workspace.config.slack.clone().zip(slack) {
            Some((settings, credentials)) => {
                let started =
                    Bot::start(engine.clone(), settings, credentials, &workspace.get_state_directory(), stop.clone())
                        .await?;
                (Some(started.0), started.1)
            }
            None => (None, axum::Router::new()),
        };
        let scheduler = PlanningScheduler::start(engine.clone(), stop.clone())?;
        let follower = EventFollower { engine: engine.clone(), cursor: publish_cursor, scheduler, bot: bot.clone() };
        tokio::task::spawn_blocking({
            let stop = stop.clone();
            move || follower.follow_events(&stop)
        });
        let app = AppState {
            ingest_queue: IngestQueue::open(engine.clone(), settings.max_waiting_deliveries.get() as usize),
            tokens: TokenStore::from_workspace(&workspace),
            metrics: Metrics::default(),
            spool_directory: workspace.get_state_directory(),
            stop: stop.clone(),
            local_engine: engine.clone(),
            engine,
            cursor,
            bot,
        };
        Ok(Self { listener, tls, routes: http::build_routes(app, slack_routes), stop, url, lock })
    }

    pub fn get_url(&self) -> &str {
        &self.url
    }

    /// Serves until `signal`, and then answers the requests that have begun. Dropping the runtime afterwards waits for
    /// any change that is being made.
    pub async fn run(self, signal: impl Future<Output = ()>) {
        let stopping = async {
            signal.await;
            self.stop.cancel();
        };
        tokio::join!(
            stopping,
            http::connections::accept_connections(self.listener, self.tls, self.routes, self.stop.clone())
        );
        drop(self.lock);
    }
}

/// Two servers would each post every incident to Slack.
fn lock_workspace(workspace: &Workspace) -> Result<File> {
    private_file::create_directory(&workspace.get_state_directory())?;
    let lock = File::create(workspace.get_state_directory().join("serve.lock"))?;
    let to_busy_error =
        |_| ErrorKind::Busy.error(format!("another `stair serve` is running in {}", workspace.root.display()));
    lock.try_lock().map_err(to_busy_error)?;
    Ok(lock)
}

async fn bind_listener(listen: &str, has_tls: bool) -> Result<TcpListener> {
    let to_listen_error = |cause: &dyn std::fmt::Display| -> Error {
        ErrorKind::Invalid.error(format!("cannot listen on {listen}: {cause}"))
    };
    let addresses: Vec<SocketAddr> =
        tokio::net::lookup_host(listen).await.map_err(|error| to_listen_error(&error))?.collect();
    if !has_tls && !addresses.iter().all(|address| address.ip().to_canonical().is_loopback()) {
        return Err(to_listen_error(
            &"tokens cross a network only under TLS; set certificate and key under [server.tls]",
        ));
    }
    TcpListener::bind(&addresses[..]).await.map_err(|error| to_listen_error(&error))
}

/// The one reader that waits on the event log. It sees what commands beside the server write, too.
struct EventFollower {
    engine: Arc<LocalEngine>,
    cursor: watch::Sender<u64>,
    scheduler: PlanningScheduler,
    bot: Option<Arc<Bot>>,
}

impl EventFollower {
    fn follow_events(self, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            let after = *self.cursor.borrow();
            let events = self.engine.list_events(after, EVENT_POLL_TIMEOUT).unwrap_or_else(|error| {
                tracing::error!(%error, "cannot read events");
                std::thread::sleep(EVENT_POLL_TIMEOUT);
                Vec::new()
            });
            let Some(newest) = events.last() else { continue };
            self.cursor.send_replace(newest.cursor);
            for event in
                events.iter().filter(|event| !matches!(event.kind, EventKind::EvidenceAdded | EventKind::Other))
            {
                tracing::info!(incident = %event.incident, by = ?event.by.name, text = ?event.text);
            }
            if let Err(error) = self.scheduler.handle_events(&events) {
                // Dropping the cursor's sender fails the health check.
                if !stop.is_cancelled() {
                    tracing::error!(%error, "events are no longer followed; restart the server");
                }
                return;
            }
            self.bot.iter().for_each(|bot| bot.handle_events(&events));
            std::thread::sleep(EVENT_BATCH_DELAY);
        }
    }
}
