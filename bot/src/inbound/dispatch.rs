//! Turns a recorded interaction into a command of the engine.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use stair_api::*;

use super::authorization::RequiredRole;
use super::{Interaction, Sender};
use crate::action_payload::{ActionPayload, derive_gap_key};
use crate::messages::text::refang_text;
use crate::{Bot, IncidentLockKey};

/// An interaction that has been pending for longer is rejected as stale.
const INTERACTION_TTL: SignedDuration = SignedDuration::from_hours(1);

impl Bot {
    /// The interaction's id is the request id, so executing it again after a crash is idempotent.
    pub(crate) async fn execute_interaction(self: Arc<Self>, interaction: Interaction) {
        let notice = if interaction.press == ActionPayload::Open {
            self.open_incident(&interaction.from, interaction.text.clone()).await.map(Some)
        } else {
            self.submit_interaction(&interaction).await.map(|()| None)
        };
        if let Err(error) = self.store.mark_executed(&interaction) {
            tracing::error!(%error, "cannot mark the interaction as executed");
        }
        // A modal closes on submission, so an error notice repeats the user's input.
        let was_typed = matches!(interaction.press, ActionPayload::Feedback(_) | ActionPayload::Answer(_));
        let typed = if was_typed { format!(" You wrote: {}", interaction.text) } else { String::new() };
        if let Some(notice) = notice.unwrap_or_else(|error| Some(error.message + &typed)) {
            self.post_ephemeral(interaction.from, notice);
        }
    }

    async fn submit_interaction(&self, interaction: &Interaction) -> Result<()> {
        let Interaction { press: payload, from, .. } = interaction;
        // Serialized per incident, so that a double click acts once. Pause and resume use a separate lock.
        let lock_key =
            (payload.get_incident_id(), matches!(payload, ActionPayload::Pause(_) | ActionPayload::Resume(_)));
        let lock = self.get_incident_lock(lock_key);
        let _guard = lock.lock().await;
        let required_role = RequiredRole::from_payload(*payload);
        let actor = self.authorize_sender(from, required_role).await?;
        // The engine determines whether feedback answers a question.
        let has_feedback =
            matches!(payload, ActionPayload::Feedback(_) | ActionPayload::Reply(_) | ActionPayload::Clarify(..));
        let is_lead = required_role == RequiredRole::Lead || has_feedback && self.is_lead(from).await;
        if Timestamp::now().duration_since(interaction.received) > INTERACTION_TTL {
            return Err(ErrorKind::Stale.error("Stair could not act on your click within an hour. Please look again."));
        }
        let command = self.build_command(*payload, &interaction.text).await?;
        let request = Request { id: RequestId(interaction.id.clone()), actor, command, is_lead };
        self.call_engine(move |engine| engine.submit_request(request)).await.map(drop)
    }

    fn get_incident_lock(&self, lock_key: IncidentLockKey) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.incident_locks.lock();
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        locks.entry(lock_key).or_default().clone()
    }

    /// The engine rejects stale proposals and actions. All other stale payloads are rejected here.
    async fn build_command(&self, payload: ActionPayload, text: &str) -> Result<Command> {
        let stale = |what: String| ErrorKind::Stale.error(what);
        let status = async |id| Ok::<_, Error>(self.get_incident(id).await?.summary.status);
        Ok(match payload {
            ActionPayload::Approve(proposal) => Command::Approve { proposal },
            ActionPayload::Reject(proposal) => Command::Reject { proposal, reason: String::new() },
            ActionPayload::DoneByHand(proposal) => Command::DoneByHand { proposal },
            ActionPayload::MarkDone(action) => Command::MarkDone { action },
            ActionPayload::Undo(changes) => Command::Undo { changes },
            ActionPayload::Pause(id) | ActionPayload::Resume(id) | ActionPayload::FalseAlarm(id)
                if status(id).await?.is_terminal() =>
            {
                return Err(stale(format!("{id} is already over.")));
            }
            ActionPayload::Pause(id) if status(id).await? == Status::Paused => {
                return Err(stale(format!("{id} is already paused.")));
            }
            ActionPayload::Resume(id) if status(id).await? != Status::Paused => {
                return Err(stale(format!("{id} is not paused.")));
            }
            ActionPayload::Pause(incident) => Command::Pause { incident },
            ActionPayload::Resume(incident) => Command::Resume { incident },
            ActionPayload::FalseAlarm(incident) => Command::FalseAlarm { incident, reason: String::new() },
            ActionPayload::AcceptGap(incident, key) => {
                let view = self.get_incident(incident).await?;
                let gap = view.list_unaccepted_gaps().find(|gap| derive_gap_key(gap) == key);
                let gap = gap.ok_or_else(|| stale("That coverage gap is already accepted, or is gone.".into()))?;
                Command::Accept { incident, gaps: vec![gap.id.clone()], reason: String::new() }
            }
            ActionPayload::Choice(id, index) => {
                let view = self.get_incident(id.incident).await?;
                let choice =
                    view.list_open_questions().find(|question| question.id == id).and_then(|it| it.choices.get(index));
                let choice = choice.ok_or_else(|| stale(format!("{id} is already settled.")))?;
                Command::State { incident: id.incident, statement: choice.statement.clone() }
            }
            ActionPayload::Clarify(incident, note, index) => {
                let view = self.get_incident(incident).await?;
                let newest = view.notes.last().filter(|_| view.notes.len() - 1 == note);
                let choice = newest.and_then(|note| note.choices.get(index));
                let choice = choice.ok_or_else(|| stale("Stair has had newer feedback since.".into()))?;
                Command::State { incident, statement: choice.statement.clone() }
            }
            ActionPayload::Feedback(incident)
            | ActionPayload::Reply(incident)
            | ActionPayload::Answer(QuestionId { incident, .. }) => {
                Command::Feedback { incident, text: refang_text(text) }
            }
            ActionPayload::Alternatives(proposal) => {
                let candidate = text.parse().map_err(|_| ErrorKind::Invalid.error("No alternative was picked."))?;
                Command::Choose { proposal, candidate }
            }
            ActionPayload::Details(_) | ActionPayload::Open => {
                return Err(ErrorKind::Invalid.error("That decides nothing."));
            }
        })
    }

    pub(super) async fn open_incident(&self, from: &Sender, alerts: String) -> Result<String> {
        let actor = self.authorize_sender(from, RequiredRole::ApproverOrLead).await?;
        let source = EvidenceSource::from_bytes("pasted in Slack", alerts);
        let ingested = self
            .call_engine(move |engine| engine.ingest_sources(&actor, IngestDestination::Related, vec![source]))
            .await?;
        let lines = ingested.iter().map(|it| format!("{} {}.", if it.opened { "Opened" } else { "Added to" }, it.id));
        Ok(lines.collect::<Vec<_>>().join(" "))
    }
}
