use jiff::SignedDuration;
use stair_api::format::{format_duration, format_timestamp};
use stair_api::*;

use crate::terminal::{Line, print_table, start_line};

fn format_status_icon(action: &Action) -> Line {
    match action.status {
        ActionStatus::Succeeded if action.has_failed_undo() => start_line().with_error("✗ "),
        ActionStatus::Succeeded => start_line().with_success("✓ "),
        ActionStatus::Running if action.step.manual => start_line().with_warning("☐ "),
        ActionStatus::Running => start_line().with_warning("… "),
        ActionStatus::Undone => start_line().with_dim("↩ "),
        ActionStatus::Failed | ActionStatus::Reverted | ActionStatus::Unknown => start_line().with_error("✗ "),
    }
}

pub fn print_result(action: &Action) {
    let detail = match (action.status, action.finished) {
        (ActionStatus::Running, _) if action.step.manual => "for a person to do".into(),
        (ActionStatus::Succeeded, _) if action.step.manual => "done by hand".into(),
        (ActionStatus::Succeeded, _) if action.has_failed_undo() => "still in force".into(),
        (ActionStatus::Succeeded, Some(finished)) => format_duration(finished.duration_since(action.started)),
        (ActionStatus::Undone, _) if action.step.manual => "taken back by hand, or called off".into(),
        (status, _) => status.to_string(),
    };
    format_status_icon(action)
        .with_code(action.id)
        .with_text(" ")
        .with_hanging_indent()
        .with_text(&action.step.title)
        .with_dim(format!(" ({detail})"))
        .print();
    if !action.step.manual || matches!(action.status, ActionStatus::Failed | ActionStatus::Undone) {
        action
            .result
            .lines()
            .for_each(|text| start_line().with_text("    ").with_hanging_indent().with_dim(text).print());
    }
}

/// Prints the exact command of `step` and its undo command.
pub fn print_change(step: &Step) {
    for text in step.command.lines() {
        // Commands are never wrapped, since a partial paste would run a different command.
        let is_prose = step.manual && !text.starts_with(' ');
        let indent = start_line().with_text("     ");
        if is_prose { indent.with_hanging_indent().with_text(text) } else { indent.with_code(text) }.print();
    }
    let undo = match (&step.undo, step.impact) {
        (Some(undo), _) => start_line().with_dim("     Undo: ").with_text(undo.lines().collect::<Vec<_>>().join("; ")),
        (None, Impact::None) => return,
        (None, _) => start_line().with_error("     This cannot be undone."),
    };
    let expiry =
        |minutes| format!(" (lifts itself after {})", format_duration(SignedDuration::from_mins(i64::from(minutes))));
    undo.with_dim(step.lasts_minutes.map(expiry).unwrap_or_default()).print();
}

pub fn print_instructions(action: &Action) {
    start_line()
        .with_text("  ")
        .with_line(format_status_icon(action))
        .with_code(action.id)
        .with_text(" ")
        .with_hanging_indent()
        .with_bold(&action.step.title)
        .print();
    print_change(&action.step);
}

pub fn print_changes<'a>(changes: impl Iterator<Item = &'a Action>) {
    let row = |action: &Action| {
        let lasting = if action.is_pending_manual_step() { "not done yet" } else { "until undone" };
        let until = action.expires.map_or(lasting.into(), |time| format!("until {}", format_timestamp(time)));
        [start_line().with_code(action.id), start_line().with_dim(until), start_line().with_text(&action.step.title)]
    };
    print_table([""; 3], changes.map(row));
}
