//! Replays recorded range cases, and compares the agenda before each decision with snapshots.

#[path = "../../../analysis/tests/replay/recordings.rs"]
mod recordings;

use itertools::Itertools;
use stair_analysis::investigation::{Findings, investigate};
use stair_config::Workspace;
use stair_harness::Catalog;
use stair_planning::objectives::{IncidentContext, build_response_plan};
use stair_state::IncidentState;
use stair_types::Step;

use crate::recordings::{Recording, assert_snapshots};

fn render_step(step: &Step) -> String {
    let call = &step.call;
    let host = call.host.as_deref().unwrap_or("-");
    let suffix = if step.manual { " (manual)" } else { "" };
    format!("{} {host} {}{suffix}", call.capability, serde_json::to_string(&call.arguments).unwrap())
}

/// One line for each goal's preferred step, and an `or` line for each alternative.
fn render_agenda(case: IncidentContext) -> Vec<String> {
    let agenda = build_response_plan(case);
    let mut lines = Vec::new();
    for objective in &agenda.objectives {
        lines.push(match objective.pending_verdict {
            Some(_) => format!("{} ({})", objective.phase, objective.key),
            None => objective.phase.to_string(),
        });
        for need in &objective.alternatives {
            lines.push(format!("    {}: {}", need.goal, need.options.iter().map(render_step).join("\n        or ")));
        }
    }
    lines.extend(agenda.unmet.iter().map(|text| format!("unmet: {text}")));
    lines
}

fn render_checkpoints(recording: &Recording) -> String {
    let workspace = Workspace { root: env!("CARGO_MANIFEST_DIR").into(), config: recording.config.clone() };
    let catalogue = Catalog::load(&workspace).unwrap();
    let mut cache: Option<(u64, Findings)> = None;
    let mut render_section = |heading: &str, ledger: &IncidentState| {
        cache.take_if(|(revision, _)| *revision != ledger.facts_revision);
        let (_, findings) =
            cache.get_or_insert_with(|| (ledger.facts_revision, investigate(ledger, &workspace.config)));
        let lines =
            render_agenda(IncidentContext { state: ledger, findings, workspace: &workspace, catalog: &catalogue });
        format!("# {heading}\n{}", lines.join("\n"))
    };
    let mut sections = Vec::new();
    let ledger = recording.replay(|ledger| {
        sections.push(render_section(&format!("Before decision {}", sections.len() + 1), ledger));
    });
    sections.push(render_section("At the end", &ledger));
    sections.join("\n\n")
}

#[test]
fn goals_of_recorded_cases_match_snapshots() {
    assert_snapshots("goals", render_checkpoints);
}
