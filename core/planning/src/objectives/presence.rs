//! Whether an artifact is still on its host. It is gone only if a survey checked for it and did not find it.

use stair_harness::is_path;
use stair_types::facts::survey::{Section, Survey};

use super::IncidentContext;
use stair_analysis::investigation::{Artifact, ArtifactKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ArtifactPresence {
    Present,
    Gone,
    /// The latest survey does not list it, but no survey has checked for it by name.
    Unverified,
}

pub fn get_presence(case: IncidentContext, artifact: &Artifact) -> ArtifactPresence {
    let host = &case.findings.graph[artifact.host].name;
    let Some(latest) = case.state.get_last_survey(host) else { return ArtifactPresence::Present };
    if artifact.kind == ArtifactKind::Privilege || artifact.seen >= latest.cursor {
        return ArtifactPresence::Present;
    }
    let mut later_surveys = case.state.list_full_surveys().filter(|it| it.host == *host && it.cursor > artifact.seen);
    if later_surveys.any(|survey_record| covers_artifact(&survey_record.survey, artifact)) {
        ArtifactPresence::Gone
    } else {
        ArtifactPresence::Unverified
    }
}

/// The path under which a survey can check for `artifact`.
pub fn get_survey_path(artifact: &Artifact) -> Option<&str> {
    artifact.get_path().filter(|path| is_path(path))
}

fn covers_artifact(survey: &Survey, artifact: &Artifact) -> bool {
    let is_complete = |section| !survey.incomplete_sections.contains(&section);
    match (&artifact.kind, artifact.get_path()) {
        (_, Some(path)) => {
            survey.absent_paths.iter().any(|absent| absent == path) || survey.files.iter().any(|file| file.path == path)
        }
        (ArtifactKind::Process { .. }, None) => is_complete(Section::Processes),
        (_, None) => is_complete(Section::Accounts),
    }
}
