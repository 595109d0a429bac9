//! Runs an approved proposal: hosts in parallel, and each host's steps in order.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use stair_api::*;
use stair_harness::{ApprovedStep, CollectedFile, ExecutionResult};
use stair_intake::Clock;
use stair_types::facts::ParsedInput;

use super::authorization::build_call_profile;
use super::proposal::start_action;
use super::request_handler::RequestHandler;
use crate::store;
use crate::store::evidence::CompressedBlob;
use crate::transaction::EventWriter;
use stair_analysis::investigation::format_transcript;
use stair_planning::experience::{ExperienceRecord, StateFeatures};
use stair_planning::objectives::IncidentContext;
use stair_types::schema::{EventPayload, EvidenceContent};

const MAX_CONCURRENT_HOSTS: usize = 64;

impl RequestHandler<'_> {
    pub fn execute_proposal(&self, proposal: &Proposal, steps: &[ApprovedStep]) -> Result<Vec<Action>> {
        let snapshot = self.get_snapshot()?;
        let mut by_host: IndexMap<_, Vec<&ApprovedStep>> = IndexMap::new();
        for approved in steps {
            let step = approved.get_step();
            by_host.entry(step.call.host.as_ref().filter(|_| !step.manual)).or_default().push(approved);
        }
        let run = |steps: &[&ApprovedStep]| self.execute_host_steps(snapshot.get_context(), proposal, steps);
        for hosts in by_host.values().collect_vec().chunks(MAX_CONCURRENT_HOSTS) {
            std::thread::scope(|scope| {
                let others = hosts[1..].iter().map(|steps| scope.spawn(|| run(steps))).collect_vec();
                let first = run(hosts[0]);
                others
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .fold(first, Result::and)
            })?;
        }
        let ledger = self.engine.load_state(self.incident)?;
        Ok(ledger
            .actions
            .iter()
            .map(|action_record| &action_record.action)
            .filter(|action| action.proposal == proposal.id)
            .cloned()
            .collect())
    }

    fn execute_host_steps(&self, case: IncidentContext, proposal: &Proposal, steps: &[&ApprovedStep]) -> Result<()> {
        for approved in steps {
            let step = approved.get_step();
            let interruptions = self.engine.load_state(self.incident).map(|ledger| {
                (ledger.status_override.is_some(), ledger.assertions.last() != case.state.assertions.last())
            })?;
            if self.check_cancelled().is_err() || interruptions != (false, false) {
                break;
            }
            let action =
                self.write_events(|writer| start_action(writer, &Actor::new_system(), proposal, step.clone()))?;
            if step.manual {
                continue;
            }
            let lifted = step.call.list_lifted_actions();
            let report = if lifted.is_empty() {
                let record = &mut |intent| self.append_event(EventPayload::Intended { intent });
                self.engine.harness.execute(approved, action.id, &build_call_profile(case, &step.call), record)
            } else {
                self.lift_containment(proposal, &lifted)?
            };
            let unreachable = report.unreachable;
            self.finish_action(case, &action, report)?;
            if unreachable {
                break;
            }
        }
        Ok(())
    }

    /// Stores the evidence, the result and the experience record of `action` in one transaction.
    pub fn finish_action(&self, case: IncidentContext, action: &Action, report: ExecutionResult) -> Result<()> {
        let ExecutionResult { status, effect, result, unreachable, cause, survey, logs, preserved } = report;
        let host = &action.step.call.host;
        let known = survey.as_ref().or_else(|| Some(&*case.state.get_last_survey(host.as_ref()?)?.survey));
        let zone = known.map_or(TimeZone::UTC, |survey| survey.get_time_zone());
        let clock = Clock {
            now: survey.as_ref().map_or_else(Timestamp::now, |survey| survey.taken),
            zone,
            is_zone_known: known.is_some(),
        };

        let mut collected = Vec::new();
        for log in logs.into_iter().filter(|log| !log.bytes.is_empty()) {
            let digest =
                self.engine.intake.read(&mut log.bytes.as_slice(), &clock).unwrap_or_else(|error| ParsedInput {
                    gaps: vec![format!("nothing was analysed: {}", error.message.trim_end_matches('.'))],
                    ..ParsedInput::default()
                });
            let content = EvidenceContent::Digest(digest);
            collected.push((log, EvidenceKind::HostLog, content));
        }
        collected.extend(preserved.into_iter().map(|copy| (copy, EvidenceKind::Preserved, EvidenceContent::Opaque)));
        let reached = survey.as_ref().is_some_and(|survey| survey.has_all_sections());
        if let Some(survey) = survey {
            let facts = CollectedFile { name: "survey".into(), bytes: format_transcript(&survey).into_bytes() };
            collected.push((facts, EvidenceKind::Survey, EvidenceContent::Survey(Arc::new(survey))));
        }
        let packed: Vec<_> = collected
            .iter()
            .map(|(item, ..)| CompressedBlob::from_bytes(&item.bytes))
            .collect::<std::io::Result<_>>()?;
        let lesson = effect.filter(|_| !unreachable).map(|effect| ExperienceRecord {
            situation: StateFeatures::from_step(case, &action.step),
            stage: action.stage,
            capability: action.step.call.capability.clone(),
            effect,
            feedback: result.clone(),
            origin: self.incident.to_string(),
            count: 1,
        });
        if let Some(host) = host.as_ref().filter(|_| unreachable) {
            self.record_retry_time(host);
        }

        let stair = &Actor::new_system();
        self.write_events(|writer| {
            for ((item, kind, content), mut packed) in collected.into_iter().zip(packed) {
                let same = |known: &Evidence| {
                    (&known.sha256, known.kind, &known.host, &known.name) == (&packed.sha256, kind, host, &item.name)
                };
                if !writer.get_state().evidence.iter().any(same) {
                    packed.write(writer.connection)?;
                    let (sha256, bytes, collected) = (packed.sha256, packed.byte_count, Timestamp::now());
                    let evidence = Evidence {
                        sha256,
                        name: item.name,
                        kind,
                        host: host.clone(),
                        bytes,
                        collected,
                        by: stair.clone(),
                    };
                    writer.append(stair, EventPayload::EvidenceAdded { evidence, content })?;
                }
            }
            if reached && host.as_ref().is_some_and(|host| !case.state.has_current_survey(host)) {
                let here =
                    writer.get_state().list_pending_manual_steps().filter(|action| action.step.call.host == *host);
                let here = here.filter(|action| self.engine.is_automatable(&action.step));
                let fallback_actions = here.map(|action| action.id).collect();
                cancel_fallback_steps(writer, fallback_actions)?;
            }
            lesson.iter().try_for_each(|lesson| store::experience::add_record(writer.connection, lesson))?;
            writer.append(
                stair,
                EventPayload::ActionFinished { action: action.id, status, effect, result, unreachable, cause },
            )
        })
    }
}

/// Cancels the manual steps that were planned for an unreachable host, so that they are planned again.
pub fn cancel_fallback_steps(writer: &mut EventWriter, fallback_actions: Vec<ActionId>) -> Result<()> {
    fallback_actions.into_iter().try_for_each(|action| {
        let result = "No longer needed by hand: Stair can reach the host".into();
        writer.append(
            &Actor::new_system(),
            EventPayload::ActionFinished {
                action,
                status: ActionStatus::Failed,
                effect: None,
                result,
                unreachable: false,
                cause: None,
            },
        )
    })
}
