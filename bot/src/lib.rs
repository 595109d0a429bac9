//! The Slack bot. It shows incidents and passes on decisions; the engine decides and executes.

mod action_payload;
mod inbound;
mod interaction;
mod messages;
mod metrics;
mod outbound;
mod preflight;
mod slack;
mod store;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stair_api::{Engine, ErrorKind, Event, Incident, IncidentId, Result};
use stair_config::Slack;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::inbound::authorization::GroupCache;
use crate::messages::MessageRenderer;
pub use crate::metrics::BotMetrics;
use crate::metrics::Counters;
use crate::outbound::update_queue::{QueuedUpdate, UpdateQueue};
pub use crate::preflight::run_slack_preflight;
use crate::slack::socket;
use crate::slack::web::{ApiError, ApiResult, WebApiClient};
use crate::store::Store;

/// Alerts must be ingested while Slack is down, so startup waits no longer than this.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Credentials {
    pub bot_token: String,
    /// For Socket Mode.
    pub app_token: Option<String>,
    /// For signed HTTP.
    pub signing_secret: Option<String>,
}

impl Credentials {
    pub fn from_environment() -> Result<Self> {
        let variable =
            |name| std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let (app_token, signing_secret) = (variable("SLACK_APP_TOKEN"), variable("SLACK_SIGNING_SECRET"));
        let bot_token = variable("SLACK_BOT_TOKEN").filter(|_| app_token.is_some() || signing_secret.is_some());
        let message =
            "[slack] needs SLACK_BOT_TOKEN, with SLACK_APP_TOKEN (Socket Mode) or SLACK_SIGNING_SECRET (HTTP)";
        Ok(Self { bot_token: bot_token.ok_or_else(|| ErrorKind::Invalid.error(message))?, app_token, signing_secret })
    }
}

/// An incident, and whether the command is a pause or resume, which must not wait for other commands.
type IncidentLockKey = (Option<IncidentId>, bool);

pub struct Bot {
    engine: Arc<dyn Engine>,
    slack: Slack,
    web: WebApiClient,
    store: Store,
    groups: GroupCache,
    incident_locks: Mutex<HashMap<IncidentLockKey, Arc<tokio::sync::Mutex<()>>>>,
    update_queue: Mutex<UpdateQueue>,
    changed: Notify,
    counters: Counters,
    stop: CancellationToken,
}

impl Bot {
    /// Resumes pending work, and runs until `stop` is cancelled. Returns the routes for signed HTTP.
    pub async fn start(
        engine: Arc<dyn Engine>,
        slack: Slack,
        credentials: Credentials,
        state_directory: &Path,
        stop: CancellationToken,
    ) -> Result<(Arc<Self>, axum::Router)> {
        let web = WebApiClient::new(&slack.api_url, &credentials.bot_token)?;
        let app = credentials.app_token.map(|token| web.with_token(&token));
        check_token("SLACK_BOT_TOKEN", web.post("auth.test", &serde_json::json!({}))).await?;
        let first_socket = match &app {
            Some(app) => check_token("SLACK_APP_TOKEN", socket::open_socket(app)).await?,
            None => None,
        };
        let bot = Arc::new(Self {
            store: Store::open(&state_directory.join(format!("slack-{}.db", slack.channel.0)))?,
            engine,
            slack,
            web,
            groups: GroupCache::default(),
            incident_locks: Mutex::default(),
            update_queue: Mutex::default(),
            changed: Notify::new(),
            counters: Counters::default(),
            stop,
        });
        bot.resume_pending_work().await?;
        bot.spawn_task(outbound::run_publisher(bot.clone()));
        if let Some(app) = app {
            bot.spawn_task(socket::maintain_connection(bot.clone(), app, first_socket));
        }
        let routes = credentials.signing_secret.map(|secret| slack::http::build_routes(bot.clone(), &secret));
        Ok((bot, routes.unwrap_or_default()))
    }

    /// Must be given every event from before the start on.
    pub fn handle_events(&self, events: &[Event]) {
        let (mut queue, now) = (self.update_queue.lock(), Instant::now());
        events.iter().for_each(|event| queue.enqueue_event(event, now));
        self.changed.notify_one();
    }

    pub fn get_metrics(&self) -> BotMetrics {
        self.counters.take_snapshot(self.update_queue.lock().count_overdue(Instant::now()) as u64)
    }

    async fn resume_pending_work(self: &Arc<Self>) -> Result<()> {
        for incident in self.call_engine(|engine| engine.list_incidents()).await? {
            // Incidents that ended before the bot's first start are not posted.
            if self.store.is_new && incident.status.is_terminal() {
                self.store.mark_finished(incident.id, incident.revision)?;
            } else if !self.store.is_finished(incident.id, incident.revision)? {
                self.update_queue.lock().push_update(incident.id, QueuedUpdate::from_due_time(Instant::now()));
            }
        }
        let (bot, pending) = (self.clone(), self.store.list_pending_interactions()?);
        self.spawn_task(async move {
            futures::future::join_all(
                pending.into_iter().map(|interaction| bot.clone().execute_interaction(interaction)),
            )
            .await;
        });
        Ok(())
    }

    fn create_renderer(&self) -> MessageRenderer<'_> {
        MessageRenderer { slack: &self.slack, issuer: &self.store.issuer }
    }

    fn spawn_task(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    async fn call_engine<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Engine) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let engine = self.engine.clone();
        tokio::task::spawn_blocking(move || call(&*engine)).await.map_err(|error| ErrorKind::Internal.error(error))?
    }

    async fn get_incident(&self, id: IncidentId) -> Result<Arc<Incident>> {
        self.call_engine(move |engine| engine.get_incident(id)).await
    }

    fn log_failure(&self, to: &str, failure: &ApiError) {
        self.counters.count_failure();
        let hint = match failure {
            ApiError::Rejected(code) if code == "not_in_channel" || code == "channel_not_found" => {
                "; invite the bot to the channel"
            }
            ApiError::Rejected(code) if code == "missing_scope" => "; give the app the scopes of its manifest",
            _ => "",
        };
        tracing::warn!("cannot {to}: {failure}{hint}");
    }
}

/// Fails only if Slack rejects the token in `variable`.
async fn check_token<T>(variable: &str, call: impl Future<Output = ApiResult<T>>) -> Result<Option<T>> {
    match timeout(STARTUP_TIMEOUT, call).await.unwrap_or_else(|_| Err(ApiError::NoResponse("timed out".into()))) {
        Ok(value) => Ok(Some(value)),
        Err(failure) if failure.is_bad_token() => Err(ErrorKind::Forbidden.error(format!("{variable}: {failure}"))),
        Err(failure) => {
            tracing::warn!("cannot check {variable}, and will keep trying: {failure}");
            Ok(None)
        }
    }
}
