//! The jobs, keys, startup lines and sudo rules on a host, grouped by file.

use itertools::Itertools;
use stair_types::facts::survey::{File, PackageStatus, PersistenceEntry, PersistenceKind};

use super::context::{ScoringContext, existed_before, is_whole_program};
use super::{Candidate, CandidateKind, ScoredCandidate};
use crate::facts::entries::identify_entry;
use crate::facts::files::is_drop_in;
use crate::facts::signatures::{extract_called_addresses, extract_paths};
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::findings::host_evidence::{HostEvidence, SurveyedItem};

pub struct EntryFile<'a> {
    pub file: Option<&'a File>,
    pub entries: Vec<&'a SurveyedItem<'a, PersistenceEntry>>,
}

pub fn list_entry_files<'a>(context: &ScoringContext, host_evidence: &'a HostEvidence<'a>) -> Vec<EntryFile<'a>> {
    let by_file = host_evidence.entries.values().into_group_map_by(|seen| (seen.first.cursor, seen.item.path.as_str()));

    let files = by_file.into_iter().sorted_by_key(|(key, _)| *key).filter_map(|(_, entries)| {
        let file = host_evidence.get_surveyed_file(entries[0].first, &entries[0].item.path);
        let is_excluded =
            file.is_some_and(|file| file.packaged == PackageStatus::Intact || is_whole_program(context, file));
        (!is_excluded).then_some(EntryFile { file, entries })
    });
    files.collect()
}

/// The command that `entry` runs, or an empty string.
pub fn get_entry_command(entry: &PersistenceEntry) -> &str {
    match entry.kind {
        PersistenceKind::Job | PersistenceKind::Startup => entry.value.as_str(),
        PersistenceKind::SshKey | PersistenceKind::SudoRule => "",
    }
}

pub fn build_entry_candidate<'a>(
    context: &ScoringContext,
    seen: &'a SurveyedItem<'a, PersistenceEntry>,
    file: Option<&'a File>,
) -> Candidate<'a> {
    let (entry, host_evidence) = (seen.item, context.host_evidence);
    let owner = file.map_or("root", |file| &file.owner);
    let mut trace =
        Artifact::new(host_evidence, seen, ArtifactKind::Entry(entry.clone()), file.map(|file| file.changed), owner);
    trace.account = entry.account.clone();
    let command = get_entry_command(entry);
    trace.paths =
        extract_paths(command, entry.account.as_deref().and_then(|account| host_evidence.get_home(account)), None);
    trace.calls = extract_called_addresses(command);

    let (class, key, name) = identify_entry(entry);
    Candidate { kind: CandidateKind::Entry(seen, file), class, key, name, trace, evidence: seen.get_citation() }
}

/// `file` as a whole, if it is a new drop-in file. `first` is its first entry, and `entries` are all of them, scored.
pub fn build_drop_in_candidate<'a>(
    context: &ScoringContext,
    file: &File,
    first: &SurveyedItem<PersistenceEntry>,
    entries: &[ScoredCandidate],
) -> Option<Candidate<'a>> {
    let new = file.packaged == PackageStatus::No
        && !existed_before(context, file)
        && first.first.cursor <= context.host_evidence.get_first_survey().cursor;

    (new && is_drop_in(&file.path)).then(|| {
        let kind = ArtifactKind::File { path: file.path.clone(), sha256: file.sha256.clone() };

        let trace = Artifact::new(context.host_evidence, first, kind, None, &file.owner);

        let min_entry_belief = entries.iter().map(|entry| entry.score.get_probability()).fold(1.0, f64::min);
        Candidate::from_file(
            CandidateKind::DropInFile { min_entry_belief, actor: entries[0].score.actor },
            file,
            trace,
            first.get_citation(),
        )
    })
}
