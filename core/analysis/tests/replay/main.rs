//! Replays recorded range cases, and compares the verdicts with snapshots.

mod recordings;

use itertools::Itertools;
use stair_analysis::investigation::investigate;
use stair_config::Config;
use stair_state::IncidentState;
use stair_types::Disposition;

use crate::recordings::{Recording, assert_snapshots};

/// Nodes are sorted by id and notes by text, so that only the order of a node's reasons is significant.
fn render_verdicts(heading: &str, ledger: &IncidentState, config: &Config) -> String {
    let findings = investigate(ledger, config);
    let nodes = findings.graph.iter_nodes().map(|(_, node)| node);
    let judged_nodes = nodes.filter(|node| node.disposition != Disposition::Observed || !node.rationales.is_empty());
    let mut lines = vec![format!("# {heading}")];
    for node in judged_nodes.sorted_by_key(|node| &node.id) {
        lines.push(format!("{} {:.2} {}", node.disposition, node.probability, node.id));
        lines.extend(node.rationales.iter().map(|reason| format!("    {}", reason.text)));
    }
    lines.extend(findings.recommendations.iter().map(|text| format!("remark: {text}")).sorted());
    lines.extend(findings.coverage_gaps.iter().map(|(_, text)| format!("coverage gap: {text}")).sorted());
    lines.join("\n")
}

fn render_checkpoints(recording: &Recording) -> String {
    let (mut after_alerts, mut after_survey) = (None, None);
    let ledger = recording.replay(|ledger| {
        let (section, heading) = match ledger.surveys.is_empty() {
            true => (&mut after_alerts, "After the alerts"),
            false => (&mut after_survey, "After the first survey"),
        };
        section.get_or_insert_with(|| render_verdicts(heading, ledger, &recording.config));
    });
    let at_end = render_verdicts("At the end", &ledger, &recording.config);
    [after_alerts, after_survey, Some(at_end)].into_iter().flatten().join("\n\n")
}

#[test]
fn verdicts_of_recorded_cases_match_snapshots() {
    assert_snapshots("verdicts", render_checkpoints);
}
