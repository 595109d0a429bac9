//! Extracts entities from a free-text report with the model.

use std::net::IpAddr;
use std::sync::atomic::AtomicBool;

use itertools::Itertools;
use stair_api::Result;
use stair_model::ModelError;
use stair_model::responses::{Entities, Entity};
use stair_types::schema::EntityKind;

use super::{ModelReasoner, build_failure_event, finish_session, prompt_context};
use crate::objectives::{IncidentContext, ObjectiveKey};
use stair_types::schema::EventPayload;
use stair_types::schema::{ExtractedEntity, ModelEvent};

/// In bytes. More would not fit a prompt.
pub const MAX_REPORT_BYTES: u64 = 64 << 10;
const MAX_ENTITIES: usize = 20;
const MAX_NAME_BYTES: usize = 200;

impl ModelReasoner {
    /// The events to store, and the transcript.
    pub fn extract_entities(
        &self,
        case: IncidentContext,
        (sha256, text): (&str, &str),
        cancelled: &AtomicBool,
    ) -> Result<(Vec<EventPayload>, Option<Vec<u8>>)> {
        let (settings, consultation) =
            (self.get_settings(), self.client.start_session(case.state.model_usage, cancelled));
        let prompt_context = prompt_context::build_base_context(case, settings).with_text(
            "report",
            text,
            settings.prompt_tokens as usize / 2,
        );
        let read = |entities| ModelEvent::Read { sha256: sha256.into(), entities };
        let consulted =
            match consultation.request_completion(prompt_context.render_prompt("entities"), Entities::build_schema()) {
                Ok(Entities { entities }) => {
                    let found = entities.into_iter().filter_map(|entity| locate_entity(entity, text));
                    read(found.unique_by(|found| found.name.clone()).take(MAX_ENTITIES).collect())
                }
                Err(ModelError::Malformed(_) | ModelError::Truncated | ModelError::Refused(_)) => read(Vec::new()),
                Err(failure) => build_failure_event(&failure, &ObjectiveKey::Other(String::new()))?,
            };
        Ok(finish_session(consultation, Some(consulted)))
    }
}

/// `None` unless `text` contains the whole name, and the name has the syntax of its kind.
fn locate_entity(Entity { kind, name }: Entity, text: &str) -> Option<ExtractedEntity> {
    let is_name = |punctuation: &str| {
        name.chars().all(|character| character.is_alphanumeric() || punctuation.contains(character))
    };
    let is_address = name.parse::<IpAddr>().is_ok();
    let is_valid = match kind {
        EntityKind::AttackerAddress => is_address,
        EntityKind::AttackerDomain => is_name(".-") && name.contains('.') && !is_address,
        EntityKind::AffectedHost => is_name(".-_") || is_address,
        EntityKind::AffectedAccount => is_name(".-_@\\$"),
        EntityKind::SuspiciousFile => name.contains(['/', '\\', '.']),
    };
    let continues_token = |rest: &mut dyn Iterator<Item = char>| match rest.next() {
        Some('.' | '-' | '_' | '/') => rest.next().is_some_and(char::is_alphanumeric),
        next => next.is_some_and(char::is_alphanumeric),
    };
    let name = Some(name).filter(|name| is_valid && (2..=MAX_NAME_BYTES).contains(&name.len()))?;
    let (start, _) = text.match_indices(&name).find(|(start, _)| {
        !continues_token(&mut text[..*start].chars().rev()) && !continues_token(&mut text[start + name.len()..].chars())
    })?;
    Some(ExtractedEntity { kind, line: text[..start].matches('\n').count() as u64 + 1, name })
}
