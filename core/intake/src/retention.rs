//! What is retained of each kind of observation as an input grows.

use stair_api::Severity;

use crate::{Activity, MentionedEntity, Observation, Parameter, Threat};

/// An observation takes one more slot for each so many bytes of text that it holds.
const SLOT_BYTES: usize = 1000;

/// Each pool has its own capacity, so that context never evicts what is essential.
#[derive(Clone, Copy, PartialEq)]
pub enum RetentionPool {
    /// Failed logins, ordinary or refused requests, and routine events.
    Context,
    /// Logins, commands, account changes, alerts, and attacks that the server did not refuse.
    Essential,
}

/// Which sightings of a behaviour are retained.
#[derive(Clone, Copy, PartialEq)]
pub enum SightingRetention {
    FirstAndLast,
    /// All while there is capacity: the time of a request with a body can explain a file's change.
    Preferred,
    Complete,
}

fn has_attack(parameters: &[Parameter]) -> bool {
    parameters.iter().any(|parameter| parameter.attack.is_some())
}

fn is_read_method(method: &str) -> bool {
    matches!(method, "GET" | "HEAD")
}

/// Within a pool, the lowest rank is evicted first.
pub fn classify_observation(observation: &Observation) -> (RetentionPool, u8) {
    match &observation.activity {
        Activity::Routine { .. } => (RetentionPool::Context, 0),
        Activity::Request { .. } if observation.is_answered_attack() => (RetentionPool::Essential, 4),
        Activity::Request { parameters, .. } if has_attack(parameters) => (RetentionPool::Context, 3),
        Activity::Request { method, .. } => (RetentionPool::Context, 1 + u8::from(!is_read_method(method))),
        Activity::LoginFailed { unknown_account, .. } => (RetentionPool::Context, 4 - u8::from(*unknown_account)),
        Activity::Alert { threat: Threat::Noise | Threat::Scan, .. } => (RetentionPool::Essential, 0),
        Activity::JobRan { .. } => (RetentionPool::Essential, 1),
        Activity::Alert { .. } => (RetentionPool::Essential, 1 + observation.severity as u8),
        _ => (RetentionPool::Essential, 6),
    }
}

pub fn select_history(observation: &Observation) -> SightingRetention {
    let has_command = || observation.mentions.iter().any(|mention| matches!(mention, MentionedEntity::Process(_)));
    match &observation.activity {
        Activity::Request { .. } if observation.is_answered_attack() => SightingRetention::Complete,
        Activity::Request { method, status: ..400, .. } if !is_read_method(method) => SightingRetention::Preferred,
        Activity::Alert { threat, .. }
            if !matches!(threat, Threat::Noise | Threat::Scan | Threat::PasswordGuessing)
                && observation.severity >= Severity::Medium
                && (observation.account.is_some() || has_command()) =>
        {
            SightingRetention::Complete
        }
        Activity::Request { .. }
        | Activity::Alert { .. }
        | Activity::Routine { .. }
        | Activity::LoginFailed { .. }
        | Activity::JobRan { .. } => SightingRetention::FirstAndLast,
        _ => SightingRetention::Complete,
    }
}

pub fn count_slots(observation: &Observation) -> usize {
    let count_mention_bytes = |mention: &MentionedEntity| match mention {
        MentionedEntity::Address(_) => 0,
        MentionedEntity::Host(text)
        | MentionedEntity::Domain(text)
        | MentionedEntity::Account(text)
        | MentionedEntity::File(text)
        | MentionedEntity::Process(text)
        | MentionedEntity::Hash(text)
        | MentionedEntity::CloudResource(text) => text.len(),
    };
    let activity_bytes = match &observation.activity {
        Activity::Elevated { command, .. } | Activity::JobRan { command } => command.len(),
        Activity::Request { path, parameters, .. } => {
            path.len() + parameters.iter().map(|it| size_of::<Parameter>() + it.name.len()).sum::<usize>()
        }
        _ => 0,
    };
    let mention_bytes: usize =
        observation.mentions.iter().map(|it| size_of::<MentionedEntity>() + count_mention_bytes(it)).sum();
    1 + (activity_bytes + mention_bytes) / SLOT_BYTES
}

/// Removes the fields that make unremarkable requests and events differ, and returns whether there were any.
/// With `includes_pages`, also the paths of plain pages and the command lines that matched no rule.
pub fn remove_detail(observation: &mut Observation, includes_pages: bool) -> bool {
    match &mut observation.activity {
        Activity::Request { method, path, parameters, status } if !has_attack(parameters) => {
            let is_page = || path.ends_with(".html") || !path.contains('.');
            let is_content = || crate::web::is_static(path) || includes_pages && is_page();
            let is_removable = *status == 404 || is_read_method(method) && !path.contains("/.") && is_content();
            if is_removable {
                path.replace_range(.., "/…");
                parameters.clear();
            }
            is_removable
        }
        Activity::Routine { .. } | Activity::Alert { threat: Threat::Noise | Threat::Scan, .. } => {
            let mention_count = observation.mentions.len();
            observation.mentions.retain(|mention| match mention {
                MentionedEntity::Address(_) => true,
                MentionedEntity::Process(_) => !includes_pages,
                _ => false,
            });
            let (port, account) = (observation.port.take(), observation.account.take());
            port.is_some() || account.is_some() || observation.mentions.len() < mention_count
        }
        _ => false,
    }
}
