use std::collections::HashMap;

use itertools::Itertools;
use stair_api::format::{format_count, format_label, format_list, format_timestamp, truncate_chars};
use stair_api::*;

use super::decision::DetailLevel;
use super::{
    action, decision, format_severity, format_status, print_heading, print_omitted_count, print_warning, start_bullet,
};
use crate::terminal::{Line, print_table, start_line};

const MAX_ROWS: usize = 12;
const MAX_FINDINGS_PER_KIND: usize = 5;
const MAX_NAME_LENGTH: usize = 44;

pub fn print_ingest_warnings(ingested: &IngestResult) {
    for IngestProblem { source, line, cause } in &ingested.problems {
        print_warning(format!("{source}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default()));
    }
    for source in &ingested.repeated {
        print_warning(format!("{} already holds {source}, so it is not counted again", ingested.id));
    }
}

pub fn print_ingested(ingested: &IngestResult, incident: &Incident) {
    if !ingested.opened && ingested.records.read == 0 {
        return start_line().with_text("Nothing was added to ").with_line(format_title(&incident.summary)).print();
    }
    let verb = if ingested.opened { "Opened " } else { "Added to " };
    start_line().with_text(verb).with_line(format_title(&incident.summary)).print();
    let RecordCounts { read, unreadable } = ingested.records;

    let unreadable = if unreadable == 0 { String::new() } else { format!(", {unreadable} unreadable") };
    start_line()
        .with_text("  ")
        .with_line(format_severity(incident.summary.severity))
        .with_dim(format!(" · {} of {}", format_count(read, "record"), format_list(&ingested.formats)))
        .with_warning(unreadable)
        .print();
    print_headlines(incident);
    print_coverage_gaps(incident);
}

pub fn print_incident(incident: &Incident, show_all: bool) {
    let IncidentSummary { id, opened, .. } = incident.summary;
    format_title(&incident.summary).print();
    let facts = format!(" · opened {} · {}", format_timestamp(opened), format_count(incident.records.read, "record"));
    start_line()
        .with_text("  ")
        .with_line(format_status(incident.summary.status))
        .with_dim(" · ")
        .with_line(format_severity(incident.summary.severity))
        .with_dim(facts)
        .print();
    format_stages(incident).print();
    print_headlines(incident);

    let (limit, rest) = (if show_all { usize::MAX } else { MAX_ROWS }, format!("stair show {id} --all"));
    let nodes = match show_all {
        true => incident.nodes.iter().filter(|node| node.kind != NodeKind::Defender).collect_vec(),
        false => incident.list_top_findings(MAX_FINDINGS_PER_KIND).collect_vec(),
    };
    if !nodes.is_empty() {
        print_heading("Involved");
        print_table([""; 4], nodes.iter().map(|node| format_node_row(node)));
        print_omitted_count(incident.list_findings().count(), nodes.len(), &rest);
    }
    let attacks = incident.list_attack_edges().collect_vec();
    if !attacks.is_empty() {
        print_heading("Attack");
        let names = incident.nodes.iter().map(|node| (node.id.as_str(), node.name.as_str())).collect();
        print_table([""; 3], attacks.iter().take(limit).map(|edge| format_edge_row(edge, &names)));
        print_omitted_count(attacks.len(), limit, &rest);
    }
    if !incident.actions.is_empty() {
        print_heading("Actions");
        incident.actions.iter().for_each(action::print_result);
    }
    if let Some(proposal) = incident.get_waiting_proposal() {
        decision::print_proposal(proposal, DetailLevel::Approval);
    }
    print_open_items(incident);
    print_next_commands(incident);
}

/// Prints the summary at the end of `stair run`.
pub fn print_run_summary(incident: &Incident, message: Option<&str>) {
    start_line().print();
    start_line()
        .with_code(incident.summary.id)
        .with_text(": ")
        .with_line(format_status(incident.summary.status))
        .print();
    format_stages(incident).print();
    message
        .into_iter()
        .for_each(|message| start_line().with_text("  ").with_hanging_indent().with_text(message).print());
    incident.notices.iter().for_each(|notice| start_bullet().with_warning(notice).print());
    print_changes_in_force(incident);
    print_open_items(incident);
    print_next_commands(incident);
}

pub fn print_changes_in_force(incident: &Incident) {
    if incident.list_active_changes().next().is_some() {
        print_heading("Changes in force");
        action::print_changes(incident.list_active_changes());
    }
}

fn print_open_items(incident: &Incident) {
    if incident.list_pending_manual_steps().next().is_some() {
        print_heading("To do by hand");
        incident.list_pending_manual_steps().for_each(action::print_instructions);
        if incident.actions.iter().all(|action| action.step.manual) {
            start_line()
                .with_text("  ")
                .with_hanging_indent()
                .with_dim("Stair does such steps itself on the Linux hosts that stair.toml names. Start with ")
                .with_code("stair init")
                .print();
        }
    }
    if incident.list_open_questions().next().is_some() {
        print_heading("Open questions");
        incident.list_open_questions().for_each(decision::print_question);
    }
    print_coverage_gaps(incident);
    print_follow_ups(incident);
}

pub fn print_coverage_gaps(incident: &Incident) {
    if incident.coverage_gaps.is_empty() {
        return;
    }
    print_heading("Coverage gaps");
    for CoverageGap { id, text, accepted_by, .. } in &incident.coverage_gaps {
        let row = start_line().with_text("  ").with_code(id).with_text(" ").with_hanging_indent();
        match accepted_by {
            Some(lead) => row.with_text(text).with_dim(format!(" Accepted by {}.", lead.name)).print(),
            None => row.with_warning(text).print(),
        }
    }
}

pub fn print_follow_ups(incident: &Incident) {
    if !incident.follow_ups.is_empty() {
        print_heading("Follow-ups");
        incident.follow_ups.iter().for_each(|follow_up| start_bullet().with_text(follow_up).print());
    }
}

/// Prints the commands that apply to the incident's status.
pub fn print_next_commands(incident: &Incident) {
    let id = incident.summary.id;
    let mut commands = Vec::new();
    match incident.summary.status {
        Status::Paused => commands.push(format!("resume {id}")),
        Status::FalseAlarm if incident.list_active_changes().next().is_some() => commands.push(format!("undo {id}")),
        Status::Closed | Status::FalseAlarm => commands.push(format!("report {id}")),
        Status::Recovered | Status::Quiet => commands.extend([format!("report {id}"), format!("close {id}")]),
        Status::Running => commands.push(format!("timeline {id} --follow")),
        Status::Open | Status::Waiting => {
            if let Some(proposal) = incident.get_waiting_proposal() {
                commands.extend([format!("approve {}", proposal.id), format!("reject {} [REASON]", proposal.id)]);
            }
            commands.extend(incident.list_open_questions().next().map(|question| match question.choices.len() {
                0 => format!("feedback {id} TEXT"),
                _ => format!("answer {} NUMBER", question.id),
            }));
            commands.extend(incident.list_pending_manual_steps().next().map(|action| format!("done {}", action.id)));
            commands.extend(incident.list_unaccepted_gaps().next().map(|gap| format!("accept {id} {}", gap.id)));
            commands.push(format!("run {id}"));
        }
    }
    let listed = commands.iter().map(|command| start_line().with_code(format!("stair {command}")));
    start_line().print();
    start_line()
        .with_dim("Next: ")
        .with_line(listed.reduce(|all, next| all.with_dim(" · ").with_line(next)).unwrap_or_default())
        .print();
}

pub fn format_event_row(event: &Event) -> Line {
    start_line()
        .with_dim(format_timestamp(event.at))
        .with_bold(format!("  {:10} ", event.by.name))
        .with_hanging_indent()
        .with_text(&event.text)
}

fn format_title(summary: &IncidentSummary) -> Line {
    start_line().with_code(summary.id).with_text(" ").with_bold(&summary.title)
}

fn print_headlines(incident: &Incident) {
    start_line().print();
    incident.headlines.iter().for_each(|headline| start_bullet().with_text(headline).print());
    incident.notices.iter().for_each(|notice| start_bullet().with_warning(notice).print());
}

fn format_stages(incident: &Incident) -> Line {
    incident.stages.iter().fold(
        start_line().with_text("  ").with_hanging_indent(),
        |all, StageProgress { stage, progress, .. }| {
            // U+00A0 keeps each icon on the same line as its stage.
            match progress {
                Progress::Done => all.with_success(format!("✓\u{a0}{stage} ")),
                Progress::Active => all.with_warning(format!("▸\u{a0}{stage} ")),
                Progress::Pending => all.with_dim(format!("·\u{a0}{stage} ")),
                Progress::NotNeeded => all.with_dim(format!("–\u{a0}{stage} ")),
            }
        },
    )
}

fn format_node_row(node: &Node) -> [Line; 4] {
    let state = match node.state {
        Disposition::Confirmed => start_line().with_error(node.state),
        Disposition::Suspected => start_line().with_warning(node.state),
        Disposition::Cleared => start_line().with_success(node.state),
        Disposition::Observed => start_line().with_dim(node.state),
    };
    let place = node.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
    let handled = node.handled.as_ref().map(|handled| format!("{handled}. ")).unwrap_or_default();
    let reason = node.reasons.first().map_or("", String::as_str);
    // A command line or a fingerprint is not worth reading twice.
    let predicate = reason.strip_prefix(&node.name).filter(|_| node.name.len() > MAX_NAME_LENGTH);
    let signals = node.signals.iter().filter(|signal| reason.contains(&signal.reason));
    let rule_ids = signals.map(|signal| format!(" [{}]", signal.rule_id)).join("");
    let reason = predicate.map_or(reason.into(), |predicate| format!("It{predicate}"));
    let reason = start_line().with_success(handled).with_text(reason).with_dim(rule_ids);
    [
        state,
        start_line().with_dim(format_label(node.class)),
        start_line().with_bold(truncate_chars(&node.name, 2 * MAX_NAME_LENGTH)).with_dim(place),
        reason,
    ]
}

fn format_edge_row(edge: &Edge, names: &HashMap<&str, &str>) -> [Line; 3] {
    let name = |id: &str| truncate_chars(names.get(id).unwrap_or(&id), MAX_NAME_LENGTH);
    let count = if edge.count > 1 { format!(" ×{}", edge.count) } else { String::new() };
    [
        start_line().with_dim(edge.technique.as_deref().unwrap_or_default()),
        start_line().with_text(name(&edge.from)).with_dim(" → ").with_text(name(&edge.to)),
        start_line().with_text(&edge.label).with_dim(count),
    ]
}
