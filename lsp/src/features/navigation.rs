//! Definitions (cited log lines), references and highlights.

use stair_api::{EvidenceRef, Rationale, Result};
use tower_lsp_server::ls_types::{Location, Position, Range};

use crate::entity_index::MentionTarget;
use crate::evidence::locate_evidence;
use crate::server_state::project::Project;
use crate::snapshot::Snapshot;

const MAX_LOG_LINES: usize = 50;

/// Blocks, since it may fetch evidence.
pub type LocationSearch = fn(&Snapshot, Position, &Project) -> Result<Vec<Location>>;

pub fn find_definition(snapshot: &Snapshot, position: Position, project: &Project) -> Result<Vec<Location>> {
    find_log_lines(snapshot, position, project, 1)
}

pub fn find_references(snapshot: &Snapshot, position: Position, project: &Project) -> Result<Vec<Location>> {
    let mentions =
        find_occurrences(snapshot, position).into_iter().map(|range| Location::new(snapshot.uri.clone(), range));
    Ok(mentions.chain(find_log_lines(snapshot, position, project, MAX_LOG_LINES)?).collect())
}

/// Mentions of the same thing in the notebook, by any of its names.
pub fn find_occurrences(snapshot: &Snapshot, position: Position) -> Vec<Range> {
    let (offset, content) = (snapshot.text.to_offset(position), &snapshot.text.content);
    let Some((view, target)) = snapshot.view.as_ref().zip(snapshot.find_mention(&(offset..offset))) else {
        return Vec::new();
    };
    let mentions = view.entity_index.find_mentions(content, 0..content.len()).into_iter();
    let same = mentions.filter(|mention| mention.targets.contains(&target.targets[0]));
    same.map(|mention| snapshot.text.to_range(&mention.span)).collect()
}

fn find_log_lines(snapshot: &Snapshot, position: Position, project: &Project, limit: usize) -> Result<Vec<Location>> {
    let offset = snapshot.text.to_offset(position);
    let Some((view, mention)) = snapshot.view.as_ref().zip(snapshot.find_mention(&(offset..offset))) else {
        return Ok(Vec::new());
    };
    let incident = &view.incident;
    let cited = |rationales: &[Rationale]| rationales.iter().flat_map(|rationale| rationale.evidence.clone()).collect();
    let pointers: Vec<EvidenceRef> = match &mention.targets[0] {
        MentionTarget::Node(_) => view.resolve_nodes(&mention, &snapshot.text)[0].evidence.clone(),
        MentionTarget::Technique(index) => {
            let edges =
                incident.edges.iter().filter(|edge| edge.technique.as_ref() == Some(&incident.techniques[*index].id));
            edges.flat_map(|edge| edge.evidence.clone()).take(limit).collect()
        }
        MentionTarget::Proposal(index) => cited(&incident.proposals[*index].grounds),
        MentionTarget::Question(index) => cited(&incident.questions[*index].grounds),
        MentionTarget::Action(index) => {
            let proposal = incident.get_proposal(incident.actions[*index].proposal).ok();
            cited(proposal.map_or(&[], |proposal| &proposal.grounds))
        }
        MentionTarget::Citation(pointer) => vec![pointer.clone()],
        MentionTarget::Capability(_) => Vec::new(),
    };
    pointers.iter().take(limit).map(|pointer| locate_evidence(project, incident, pointer)).collect()
}
