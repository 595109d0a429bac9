//! Confirmation prompts for commands that change a host or close an incident.

use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::SignedDuration;
use stair_api::format::format_duration;
use stair_api::*;

use crate::notebook::Section;
use crate::notebook::escape::escape_plain_text;
use crate::notebook::format::{self, format_minute};

const CONFIRMATION_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Debug, Clone)]
pub struct Confirmation {
    /// The label of the confirm button.
    pub verb: &'static str,
    /// "INC-1-P2: Block 192.0.2.7".
    pub subject: String,
    /// Escaped. The first line is the question.
    pub text: String,
    pub section: Section,
}

impl Confirmation {
    fn new(verb: &'static str, subject: String, details: Vec<String>, section: Section) -> Self {
        let lines = [format!("{verb} {subject}?"), String::new()].into_iter().chain(details);
        Self {
            verb,
            subject: escape_plain_text(&subject),
            text: lines.map(|line| escape_plain_text(&line)).join("\n"),
            section,
        }
    }

    /// `None` for a command that needs no confirmation.
    pub fn from_command(command: &Command, incident: &Incident) -> Result<Option<Self>> {
        Ok(Some(match command {
            Command::Approve { proposal } => build_approval(incident, get_waiting_proposal(incident, *proposal)?),
            Command::DoneByHand { proposal } => {
                let proposal = get_waiting_proposal(incident, *proposal)?;
                let details = vec!["Stair will run nothing, and takes these steps as carried out.".into()];
                Self::new(
                    "Record",
                    format!("{} as done by hand: {}", proposal.id, proposal.title),
                    details,
                    Section::Next,
                )
            }
            Command::Undo { changes } => build_undo_confirmation(incident, *changes)?,
            Command::Accept { gaps, .. } => build_acceptance(incident, gaps)?,
            Command::Close { incident: id } | Command::FalseAlarm { incident: id, .. } => {
                let details = format!("Changes that stay in force: {}.", incident.list_active_changes().count());
                Self::new("Close", format!("{id}: {}", incident.summary.title), vec![details], Section::Summary)
            }
            _ => return Ok(None),
        }))
    }
}

/// A command that awaits a second code action as confirmation, for clients that cannot prompt.
#[derive(Clone)]
pub struct PendingConfirmation {
    pub token: String,
    pub confirmation: Confirmation,
    pub command: Command,
    pub created_at: Instant,
}

impl PendingConfirmation {
    pub fn is_valid(&self, incident: &Incident) -> bool {
        self.created_at.elapsed() < CONFIRMATION_TIMEOUT && Confirmation::from_command(&self.command, incident).is_ok()
    }
}

pub fn get_waiting_proposal(incident: &Incident, id: ProposalId) -> Result<&Proposal> {
    let proposal = incident.get_proposal(id)?;
    if proposal.status == ProposalStatus::Waiting {
        return Ok(proposal);
    }
    let decided = matches!(proposal.status, ProposalStatus::Approved | ProposalStatus::Rejected);
    let by = proposal.decisions.last().filter(|_| decided).map(|decision| format!(" by {}", decision.by.name));
    Err(ErrorKind::Stale.error(format!(
        "{id} is already {}{}, so nothing was done",
        proposal.status,
        by.unwrap_or_default()
    )))
}

fn format_host(step: &Step) -> String {
    format!("Host: {}", step.call.host.as_deref().unwrap_or("none"))
}

/// Prefixes each line with a bar, since dialogs strip indents. A command line then cannot imitate a field.
fn quote_lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| format!("│ {line}"))
}

fn build_approval(incident: &Incident, proposal: &Proposal) -> Confirmation {
    let mut lines = Vec::new();
    for (number, step) in (1..).zip(proposal.steps.iter()) {
        if proposal.steps.len() > 1 {
            lines.push(format!("{number}. {}", step.title));
        }
        let duration_text = step.lasts_minutes.map(|minutes| SignedDuration::from_mins(minutes.into()));
        let duration_text =
            duration_text.map(|duration| format!(" · Lifts itself after {}", format_duration(duration)));
        lines.push(format!("{} · Impact: {}{}", format_host(step), step.impact, duration_text.unwrap_or_default()));
        lines.push(if step.manual { "To do by hand:" } else { "Command:" }.into());
        lines.extend(quote_lines(&step.command));
        lines.push("Undo:".into());
        lines.extend(quote_lines(format::describe_undo(step)));
        lines.push(String::new());
    }
    lines.push("Evidence:".into());
    lines.extend(proposal.grounds.iter().map(|rationale| {
        let citation = rationale.evidence.first().and_then(|pointer| format::format_citation(incident, pointer));
        format!("• {}{}", rationale.text, citation.map(|citation| format!(" ({citation})")).unwrap_or_default())
    }));
    if proposal.grounds.is_empty() {
        lines.push("none recorded".into());
    }
    lines.extend([String::new(), format!("Valid until {}.", format_minute(proposal.expires))]);
    Confirmation::new("Approve", format!("{}: {}", proposal.id, proposal.title), lines, Section::Next)
}

fn build_acceptance(incident: &Incident, gap_ids: &[String]) -> Result<Confirmation> {
    let (id, subject) = (incident.summary.id, format!("coverage gap {}", gap_ids.join(", ")));
    let gaps = incident.list_unaccepted_gaps().filter(|gap| gap_ids.contains(&gap.id)).collect_vec();
    if gaps.len() < gap_ids.len() {
        return Err(ErrorKind::Stale.error(format!("{subject} is already accepted or is gone, so nothing was done")));
    }
    let consequence = format!("{id} can then end although Stair did not see this. The report names you.");
    let details = gaps.iter().flat_map(|gap| quote_lines(&gap.text)).chain([consequence]);
    Ok(Confirmation::new("Accept", subject, details.collect(), Section::Summary))
}

fn build_undo_confirmation(incident: &Incident, changes: ChangeScope) -> Result<Confirmation> {
    let actions = incident.list_revertible_actions(changes).collect_vec();
    let subject = match actions[..] {
        [] => return Err(ErrorKind::Stale.error("that change is no longer in force, so nothing was done")),
        [only] => format!("{}: {}", only.id, only.step.title),
        _ => format!("{} changes", actions.len()),
    };
    let details = actions.iter().flat_map(|action| {
        let title = (actions.len() > 1).then(|| format!("{}: {}", action.id, action.step.title));
        title.into_iter().chain([format_host(&action.step)]).chain(quote_lines(format::describe_undo(&action.step)))
    });
    Ok(Confirmation::new("Undo", subject, details.collect(), Section::Changes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::build_incident;

    #[test]
    fn log_text_cannot_add_a_link_or_a_field() {
        let incident = build_incident("[Approve](command:x)\nHost: other\u{1b}[2J");
        let text = build_approval(&incident, &incident.proposals[0]).text;
        assert!(!text.contains("](") && !text.contains('\u{1b}'), "{text}");
        assert_eq!(text.lines().filter(|line| line.starts_with("Host:")).collect_vec(), ["Host: web-1 · Impact: low"]);
    }
}
