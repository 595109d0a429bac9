//! Renders the engine's views for a terminal.

pub mod action;
pub mod decision;
pub mod incident;

use std::fmt::Display;

use stair_api::format::format_label;
use stair_api::{Severity, Stage, Status};

use crate::terminal::{Line, start_line};

pub fn print_warning(text: impl Display) {
    start_line().with_warning("warning: ").with_hanging_indent().with_text(text).eprint();
}

pub fn print_heading(text: &str) {
    start_line().print();
    start_line().with_bold(text).print();
}

pub fn format_stage_heading(stage: Stage) -> Line {
    start_line().with_dim("── ").with_bold(stage.to_string().to_uppercase()).with_dim(" ──")
}

pub fn start_bullet() -> Line {
    start_line().with_dim("  • ").with_hanging_indent()
}

/// If `total` exceeds `shown`, prints the omitted count and the `command` that lists everything.
pub fn print_omitted_count(total: usize, shown: usize, command: &str) {
    if total > shown {
        start_line().with_dim(format!("  … and {} more: ", total - shown)).with_code(command).print();
    }
}

pub fn format_status(status: Status) -> Line {
    match status {
        Status::Recovered | Status::Quiet => start_line().with_success(status),
        Status::Open | Status::Running | Status::Waiting | Status::Paused => start_line().with_warning(status),
        Status::FalseAlarm | Status::Closed => start_line().with_dim(format_label(status)),
    }
}

pub fn format_severity(severity: Severity) -> Line {
    match severity {
        Severity::Critical | Severity::High => start_line().with_error(severity),
        Severity::Medium => start_line().with_warning(severity),
        Severity::Low | Severity::Info => start_line().with_text(severity),
    }
}
