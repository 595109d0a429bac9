//! Runs a task: prompts for text, confirms, submits the command, and advances the response.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stair_api::*;
use stair_config::Workspace;
use tower_lsp_server::ls_types::{self as lsp, WorkDoneProgress};

use super::outcome::OutcomeMessage;
use super::{CommandParams, PastedInput, Task, call};
use crate::client::PromptReply;
use crate::confirmation::{Confirmation, PendingConfirmation, get_waiting_proposal};
use crate::jobs::Job;
use crate::notebook::escape::escape_plain_text;
use crate::server_state::project::Project;
use crate::server_state::{ServerState, run_blocking};

const PROGRESS_REPLY_TIMEOUT: Duration = Duration::from_secs(1);
const EXTENSION_MINUTES: i64 = 60;

pub async fn run_task(state: Arc<ServerState>, CommandParams { workspace, task }: CommandParams) {
    let mut message = OutcomeMessage::default();
    let done = async {
        let project = state.get_or_start_project(&run_blocking(move || Workspace::discover(&workspace)).await?.root);
        TaskRunner { server_state: &state, project, message: &mut message }.dispatch_task(task).await
    };
    if let Err(error) = done.await {
        message.add_error(&error);
    }
    if let Some((level, text)) = message.take() {
        state.editor.show_message(level, &text).await;
    }
}

struct TaskRunner<'a> {
    server_state: &'a Arc<ServerState>,
    project: Arc<Project>,
    message: &'a mut OutcomeMessage,
}

impl TaskRunner<'_> {
    async fn dispatch_task(&mut self, task: Task) -> Result<()> {
        let command = match task {
            Task::New { pasted } => return self.ingest_text(IngestDestination::New, pasted).await,
            Task::Add { incident, pasted } => {
                return self.ingest_text(IngestDestination::Incident(incident), pasted).await;
            }
            Task::Show { incident } => return self.show_notebook(incident).await,
            Task::Repair { uri, section } => return self.repair_section(&uri, &section).await,
            Task::Confirm { incident, token } => {
                let command = self.take_pending_command(incident, &token).await?;
                return self.execute_command(command, true).await;
            }
            Task::Start { incident } => Command::Advance { incident },
            Task::Replan { incident } => Command::Replan { incident },
            Task::Approve { proposal } => Command::Approve { proposal },
            Task::Choose { proposal, candidate } => Command::Choose { proposal, candidate },
            Task::Amend { proposal, step, text } => self.build_amend_command(proposal, step, text).await?,
            Task::Reject { proposal, text } => {
                let prompt = format!("Why reject {proposal}? Stair plans with your reason");
                Command::Reject { proposal, reason: self.get_or_prompt_text(text, &prompt, String::new()).await? }
            }
            Task::ByHand { proposal } => Command::DoneByHand { proposal },
            Task::Propose { incident, call } => Command::Propose { incident, call },
            Task::Done { action } => Command::MarkDone { action },
            Task::Undo { changes } => Command::Undo { changes },
            Task::Extend { action } => self.build_extend_command(action).await?,
            Task::Feedback { incident, text } => {
                let prompt = format!("Feedback on {incident}, such as \"192.0.2.7 is our scanner\"");
                Command::Feedback { incident, text: self.get_or_prompt_text(text, &prompt, String::new()).await? }
            }
            Task::Answer { incident, statement } | Task::Mark { incident, statement } => {
                Command::State { incident, statement }
            }
            Task::Accept { incident, gap, text } => {
                let reason = self.get_or_prompt_text(text, &format!("Why is {gap} acceptable?"), String::new()).await?;
                Command::Accept { incident, gaps: vec![gap], reason }
            }
            Task::Pause { incident } => Command::Pause { incident },
            Task::Resume { incident } => Command::Resume { incident },
            Task::FalseAlarm { incident, text } => {
                let prompt = format!("Why is {incident} a false alarm?");
                Command::FalseAlarm { incident, reason: self.get_or_prompt_text(text, &prompt, String::new()).await? }
            }
            Task::Close { incident } => Command::Close { incident },
        };
        self.execute_command(command, false).await
    }

    /// Submits `command` and its follow-up commands, until the next user decision.
    async fn execute_command(&mut self, command: Command, mut confirmed: bool) -> Result<()> {
        let mut next = Some(command);
        while let Some(command) = next.take() {
            // Build the confirmation from the engine's current state, never from the menu or the buffer.
            let before = self.load_incident(command.get_incident_id()).await?;
            if let Some(dialog) = Confirmation::from_command(&command, &before)?
                && !std::mem::take(&mut confirmed)
                && !self.request_confirmation(dialog, &command).await
            {
                break;
            }
            let (outcome, cancelled) = self.submit_command(command.clone()).await?;
            self.message.add_outcome(&outcome);
            if !cancelled && !self.message.has_failed() {
                next = self.get_next_command(&command, &outcome, &before).await;
            }
        }
        Ok(())
    }

    async fn get_next_command(&self, command: &Command, outcome: &Outcome, before: &Incident) -> Option<Command> {
        let incident = command.get_incident_id();
        let started = !(before.proposals.is_empty() && before.questions.is_empty());
        let is_inactive = matches!(before.summary.status, Status::Paused | Status::Closed | Status::FalseAlarm);
        let advance = (started && !is_inactive).then_some(Command::Advance { incident });
        match (command, outcome) {
            (Command::Amend { .. }, Outcome::Planned(plan)) => {
                Some(Command::Approve { proposal: plan.proposal.as_ref()?.id })
            }
            (Command::Feedback { .. }, Outcome::Heard(note)) if !note.choices.is_empty() => {
                let labels: Vec<_> = note.choices.iter().map(|choice| escape_plain_text(&choice.label)).collect();
                let question =
                    escape_plain_text(&format!("What did you mean by \"{}\"?", note.not_understood.join(" ")));
                match self.server_state.editor.prompt_for_choice(&question, &labels).await {
                    PromptReply::Selected(index) => {
                        Some(Command::State { incident, statement: note.choices[index].statement.clone() })
                    }
                    _ => advance,
                }
            }
            (Command::Approve { .. }, Outcome::Acted { actions }) => {
                advance.filter(|_| actions.iter().all(|action| action.status != ActionStatus::Running))
            }
            (Command::MarkDone { .. }, _) => advance.filter(|_| before.list_pending_manual_steps().count() <= 1),
            (Command::Resume { .. }, _) => Some(Command::Advance { incident }),
            (Command::Replan { .. } | Command::Reject { .. } | Command::Feedback { .. } | Command::State { .. }, _)
            | (Command::DoneByHand { .. } | Command::Accept { .. }, _) => advance,
            _ => None,
        }
    }

    async fn request_confirmation(&mut self, dialog: Confirmation, command: &Command) -> bool {
        match self.server_state.editor.prompt_for_choice(&dialog.text, &[dialog.verb.into(), "Cancel".into()]).await {
            PromptReply::Selected(answer) => return answer == 0,
            PromptReply::Dismissed => return false,
            PromptReply::Unsupported => {}
        }
        let (id, section) = (command.get_incident_id(), dialog.section);
        let pending = PendingConfirmation {
            token: RequestId::random().0,
            confirmation: dialog,
            command: command.clone(),
            created_at: Instant::now(),
        };
        self.server_state.update_snapshots(&self.project.root, Some(id), |snapshot| {
            snapshot.pending_confirmation = Some(pending.clone())
        });
        if let Some(snapshot) =
            self.server_state.find_incident_snapshot(&self.project.root, id).filter(|snapshot| snapshot.view.is_some())
        {
            let heading = snapshot.text.to_position(snapshot.find_heading(section).start);
            self.server_state.editor.show_document(snapshot.uri.clone(), Some(lsp::Range::new(heading, heading))).await;
        }
        self.message.add_info("Nothing is done yet. Read the details, then pick the code action \"Confirm\"");
        false
    }

    async fn take_pending_command(&self, id: IncidentId, token: &str) -> Result<Command> {
        let incident = self.load_incident(id).await?;
        let mut pending = None;
        self.server_state.update_snapshots(&self.project.root, Some(id), |snapshot| {
            pending = snapshot.pending_confirmation.take_if(|it| it.token == token)
        });
        let pending = pending.filter(|pending| pending.is_valid(&incident));
        pending
            .map(|pending| pending.command)
            .ok_or_else(|| ErrorKind::Stale.error(format!("the confirmation for {id} has expired")))
    }

    async fn submit_command(&self, command: Command) -> Result<(Outcome, bool)> {
        let (state, project, editor) = (self.server_state.clone(), self.project.clone(), &self.server_state.editor);
        let (id, title) = (command.get_incident_id(), format_progress_title(&command));
        let request = Request::new(state.setup.actor.clone(), command);
        let token = request.id.0.clone();
        let created = editor.client.create_work_done_progress(lsp::ProgressToken::String(token.clone()));
        let shows_progress = editor.get_features().progress
            && matches!(tokio::time::timeout(PROGRESS_REPLY_TIMEOUT, created).await, Ok(Ok(())));
        let engine = self.with_project(|project| project.get_engine()).await?;
        let job = Job { root: project.root.clone(), engine, request, shows_progress, cancelled: false };
        state.jobs.add(job.clone());
        let running = tokio::task::spawn_blocking(move || {
            let ended = state.jobs.run(job);
            project.load_incident(id);
            ended
        });
        if shows_progress {
            let begin = lsp::WorkDoneProgressBegin { title, cancellable: Some(true), ..Default::default() };
            editor.report_progress(&token, WorkDoneProgress::Begin(begin)).await;
        }
        let ended = running.await;
        if shows_progress {
            editor.report_progress(&token, WorkDoneProgress::End(Default::default())).await;
        }
        let (outcome, cancelled) = ended.map_err(|error| ErrorKind::Internal.error(error))?;
        Ok((outcome?, cancelled))
    }

    async fn ingest_text(&mut self, destination: IngestDestination, pasted: PastedInput) -> Result<()> {
        let text = match pasted {
            PastedInput::Text(text) => Some(text),
            PastedInput::Block { uri, fingerprint } => {
                self.server_state.get_snapshot(&uri).await.and_then(|snapshot| {
                    let text = &snapshot.text.content;
                    let block =
                        snapshot.get_blocks().iter().find(|block| block.compute_fingerprint(text) == fingerprint)?;
                    Some(text[block.content.clone()].to_owned())
                })
            }
        };
        let text = text.ok_or_else(|| ErrorKind::Stale.error("the block has changed; run the code action again"))?;
        let name = format!("pasted-{}.log", jiff::Timestamp::now().strftime("%H%M%S"));
        let (actor, sources) = (self.server_state.setup.actor.clone(), vec![EvidenceSource::from_bytes(name, text)]);
        for ingested in
            self.with_project(move |project| project.get_engine()?.ingest_sources(&actor, destination, sources)).await?
        {
            self.message.add_ingest_result(&ingested);
            if ingested.opened {
                self.show_notebook(ingested.id).await?;
            }
        }
        Ok(())
    }

    async fn repair_section(&self, uri: &lsp::Uri, section: &str) -> Result<()> {
        let edit = self.server_state.get_snapshot(uri).await.and_then(|snapshot| {
            let part =
                snapshot.sections.iter().find(|part| part.is_damaged() && part.section.to_string() == section)?;
            Some(snapshot.build_workspace_edit(
                vec![snapshot.build_repair_edit(part, &snapshot.view.as_ref()?.rendered)],
                self.server_state.editor.get_features(),
            ))
        });
        let edit = edit.ok_or_else(|| ErrorKind::Stale.error(format!("the section {section:?} needs no repair")))?;
        let is_applied = self.server_state.editor.client.apply_edit(edit).await.is_ok_and(|reply| reply.applied);
        is_applied.ok_or_else(|| ErrorKind::Stale.error(format!("the editor refused the repair of {section:?}")))
    }

    async fn show_notebook(&mut self, id: IncidentId) -> Result<()> {
        let path = self.with_project(move |project| project.write_notebook(id)).await?;
        let uri =
            lsp::Uri::from_file_path(&path).ok_or_else(|| ErrorKind::Internal.error("the notebook has no URI"))?;
        if !self.server_state.editor.show_document(uri, None).await {
            self.message.add_info(&format!("The notebook is {}", path.display()));
        }
        Ok(())
    }

    async fn build_amend_command(&self, proposal: ProposalId, step: usize, text: Option<String>) -> Result<Command> {
        let incident = self.load_incident(proposal.incident).await?;
        let found = get_waiting_proposal(&incident, proposal)?.steps.get(step);
        let CapabilityCall { capability, arguments: current_arguments, .. } =
            &found.ok_or_else(|| ErrorKind::Invalid.error(format!("{proposal} has no step at index {step}")))?.call;
        let text = self
            .get_or_prompt_text(text, &format!("Arguments of {capability}"), call::format_arguments(current_arguments))
            .await?;
        let parsed = call::parse_arguments(&text).filter(|parsed| !parsed.is_empty()).ok_or_else(|| {
            ErrorKind::Invalid.error(format!("cannot read {text:?}; write name = value, with \";\" between arguments"))
        })?;
        Ok(Command::Amend {
            proposal,
            step,
            arguments: call::split_list_values(parsed, |name| {
                current_arguments.get(name).is_some_and(|value| value.is_array())
            }),
        })
    }

    async fn build_extend_command(&self, action: ActionId) -> Result<Command> {
        let incident = self.load_incident(action.incident).await?;
        let expires = incident.list_active_changes().find(|found| found.id == action).and_then(|found| found.expires);
        let remaining_minutes = expires.map_or(0, |time| time.duration_since(jiff::Timestamp::now()).as_mins().max(0));
        Ok(Command::Extend {
            action,
            minutes: u32::try_from(remaining_minutes + EXTENSION_MINUTES).unwrap_or(u32::MAX),
        })
    }

    async fn get_or_prompt_text(&self, given: Option<String>, prompt: &str, value: String) -> Result<String> {
        match given {
            Some(text) => Ok(text),
            None => self
                .server_state
                .editor
                .prompt_for_text(prompt, value)
                .await
                .ok_or_else(|| ErrorKind::Cancelled.error("Nothing was sent.")),
        }
    }

    async fn load_incident(&self, id: IncidentId) -> Result<Arc<Incident>> {
        self.with_project(move |project| project.get_engine()?.get_incident(id)).await
    }

    async fn with_project<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Project) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let project = self.project.clone();
        run_blocking(move || work(&project)).await
    }
}

fn format_progress_title(command: &Command) -> String {
    match command {
        Command::Approve { proposal } => format!("Running {proposal}"),
        Command::Undo { .. } => format!("Undoing in {}", command.get_incident_id()),
        Command::Advance { incident } | Command::Replan { incident } => format!("Planning {incident}"),
        _ => format!("Updating {}", command.get_incident_id()),
    }
}
