//! The message that reports a task's outcome.

use stair_api::*;
use tower_lsp_server::ls_types::MessageType;

use crate::notebook::format::{capitalise_word, format_count, truncate_chars};

#[derive(Default)]
pub struct OutcomeMessage {
    sentences: Vec<String>,
    has_warning: bool,
    failed: bool,
}

impl OutcomeMessage {
    pub fn add_info(&mut self, sentence: &str) {
        let sentence = truncate_chars(sentence.trim(), 300);
        let stop = if sentence.ends_with(['.', '?', '…']) { "" } else { "." };
        self.sentences.push(sentence + stop);
    }

    pub fn add_warning(&mut self, sentence: &str) {
        self.has_warning = true;
        self.add_info(sentence);
    }

    pub fn add_error(&mut self, error: &Error) {
        self.failed |= !matches!(error.kind, ErrorKind::Stale | ErrorKind::Busy | ErrorKind::Cancelled);
        self.has_warning |= error.kind != ErrorKind::Cancelled;
        self.sentences.push(error.message.clone());
    }

    pub fn add_outcome(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Planned(plan) => match (&plan.proposal, &plan.question) {
                (Some(proposal), _) => self.add_info(&format!("Next, {}: {}", proposal.id, proposal.title)),
                (_, Some(question)) => self.add_info(&format!("Stair asks: {}", question.text)),
                _ => self.add_info(plan.message.as_deref().unwrap_or("Nothing is left to do")),
            },
            Outcome::Acted { actions } => actions.iter().for_each(|action| self.add_action(action)),
            Outcome::Heard(note) => {
                note.understood.iter().chain(&note.consequences).for_each(|sentence| self.add_info(sentence));
                note.not_understood.iter().for_each(|part| self.add_warning(&format!("Kept only as a note: {part}")));
            }
            Outcome::Recorded { message } => self.add_info(message),
        }
    }

    fn add_action(&mut self, Action { step, status, result, .. }: &Action) {
        match status {
            ActionStatus::Running => self.add_info(&format!("To do by hand: {}", step.title)),
            ActionStatus::Succeeded => self.add_info(&format!("Done: {}", step.title)),
            ActionStatus::Undone => self.add_info(&format!("Undone: {}", step.title)),
            ActionStatus::Failed | ActionStatus::Reverted | ActionStatus::Unknown => {
                self.failed = true;
                self.add_info(&format!("{}: {} ({result})", capitalise_word(status), step.title));
            }
        }
    }

    pub fn add_ingest_result(&mut self, IngestResult { id, opened, records, problems, repeated, .. }: &IngestResult) {
        if !repeated.is_empty() {
            return self.add_info(&format!("{id} already holds this evidence"));
        }
        self.add_info(&format!(
            "{} {id} from {}",
            if *opened { "Opened" } else { "Updated" },
            format_count(records.read, "record")
        ));
        if let Some(IngestProblem { line, cause, .. }) = problems.first() {
            let line = line.map(|line| format!("line {line}: ")).unwrap_or_default();
            self.add_warning(&format!("Could not read {} ({line}{cause})", format_count(records.unreadable, "record")));
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failed
    }

    pub fn take(&mut self) -> Option<(MessageType, String)> {
        let Self { sentences, has_warning: warns, failed } = std::mem::take(self);
        let level = match (failed, warns) {
            (true, _) => MessageType::ERROR,
            (_, true) => MessageType::WARNING,
            _ => MessageType::INFO,
        };
        (!sentences.is_empty()).then(|| (level, sentences.join(" ")))
    }
}
