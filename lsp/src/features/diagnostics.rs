//! Diagnostics for open items, failed or expiring changes, and damaged sections.

use jiff::{SignedDuration, Timestamp};
use stair_api::{ActionStatus, Incident};
use tower_lsp_server::ls_types::{Diagnostic, DiagnosticSeverity as Severity, NumberOrString};

use crate::notebook::Section;
use crate::notebook::escape::escape_plain_text;
use crate::notebook::format;
use crate::notebook::outline::{self, ParsedSection, SectionState};
use crate::notebook::render::MAX_GAPS;
use crate::snapshot::Snapshot;
use crate::text::Span;

const EXPIRY_WARNING_PERIOD: SignedDuration = SignedDuration::from_mins(15);

fn build_diagnostic(snapshot: &Snapshot, span: Span, severity: Severity, code: &str, message: &str) -> Diagnostic {
    Diagnostic {
        range: snapshot.text.to_range(&span),
        severity: Some(severity),
        code: Some(NumberOrString::String(code.into())),
        source: Some("stair".into()),
        message: escape_plain_text(message),
        ..Diagnostic::default()
    }
}

pub fn list_diagnostics(snapshot: &Snapshot, now: Timestamp) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    // A file without section markers gets no error, even if it is named like a notebook.
    if let Some(problem) = snapshot.load_error.as_ref().filter(|_| outline::has_markers(&snapshot.text.content)) {
        diagnostics.push(build_diagnostic(
            snapshot,
            snapshot.text.get_line_at(0),
            Severity::ERROR,
            "unavailable",
            problem,
        ));
    }
    let Some(view) = &snapshot.view else { return diagnostics };
    if let Some(pending) = snapshot.pending_confirmation.as_ref().filter(|pending| pending.is_valid(&view.incident)) {
        let confirm = build_diagnostic(
            snapshot,
            snapshot.find_heading(pending.confirmation.section),
            Severity::WARNING,
            "confirm",
            "",
        );
        diagnostics.push(Diagnostic { message: pending.confirmation.text.clone(), ..confirm });
    }
    diagnostics.extend(diagnose_open_items(snapshot, &view.incident));
    diagnostics.extend(diagnose_changes(snapshot, &view.incident, now));
    diagnostics.extend(snapshot.sections.iter().filter_map(|part| diagnose_damage(snapshot, part)));
    diagnostics
}

fn diagnose_open_items(snapshot: &Snapshot, incident: &Incident) -> Vec<Diagnostic> {
    let warning = |line, code, message: String| build_diagnostic(snapshot, line, Severity::WARNING, code, &message);
    let proposal = incident.get_waiting_proposal().map(|proposal| {
        let (severity, state) = match proposal.approvals_needed {
            0 => (Severity::INFORMATION, "is next, and needs no approval"),
            _ => (Severity::WARNING, "waits for approval"),
        };
        let message = format!("{} {state}: {}", proposal.id, proposal.title);
        build_diagnostic(snapshot, snapshot.find_anchor(Section::Next, proposal.id), severity, "proposal", &message)
    });
    let questions = incident.list_open_questions().map(|question| {
        warning(
            snapshot.find_anchor(Section::Questions, question.id),
            "abstention",
            format!("Stair abstains: {}", question.text),
        )
    });
    let manual = incident.list_pending_manual_steps().map(|action| {
        warning(
            snapshot.find_anchor(Section::Next, action.id),
            "manual",
            format!("To do by hand: {}", action.step.title),
        )
    });
    let gaps = incident.list_unaccepted_gaps().take(MAX_GAPS).map(|gap| {
        let message = format!("Coverage gap {} prevents an all-clear: {}", gap.id, gap.text);
        warning(snapshot.find_anchor(Section::Summary, &gap.id), "coverage-gap", message)
    });
    let notices = incident.notices.iter().filter(|notice| snapshot.load_error.as_ref() != Some(notice));
    let notices = notices.map(|notice| {
        build_diagnostic(snapshot, snapshot.find_heading(Section::Summary), Severity::INFORMATION, "notice", notice)
    });
    proposal.into_iter().chain(questions).chain(manual).chain(gaps).chain(notices).collect()
}

fn diagnose_changes(snapshot: &Snapshot, incident: &Incident, now: Timestamp) -> Vec<Diagnostic> {
    let failures = format::list_failed_actions(incident).map(|action| {
        let (severity, description) = match action.status {
            ActionStatus::Unknown => (Severity::ERROR, "may or may not have taken effect, so check the host"),
            ActionStatus::Reverted => (Severity::WARNING, "was reverted"),
            _ => (Severity::ERROR, "failed"),
        };
        let message = format!("\"{}\" {description}: {}", action.step.title, action.result);
        build_diagnostic(
            snapshot,
            snapshot.find_anchor(Section::Changes, action.id),
            severity,
            action.status.into(),
            &message,
        )
    });
    let expiring = incident.list_active_changes().filter_map(|action| {
        let remaining =
            Some(action.expires?.duration_since(now)).filter(|remaining| *remaining <= EXPIRY_WARNING_PERIOD)?;
        let message = format!("\"{}\" expires within {} min", action.step.title, remaining.as_mins().max(0) + 1);
        Some(build_diagnostic(
            snapshot,
            snapshot.find_anchor(Section::Changes, action.id),
            Severity::WARNING,
            "expiring",
            &message,
        ))
    });
    failures.chain(expiring).collect()
}

pub fn diagnose_damage(snapshot: &Snapshot, part: &ParsedSection) -> Option<Diagnostic> {
    let description = match part.state {
        SectionState::Intact(_) => return None,
        SectionState::Edited => "was edited by hand",
        SectionState::Unpaired => "has lost a marker",
        SectionState::Missing => "is missing",
    };
    let title = part.section.get_title();
    let message =
        format!("The section \"{title}\" {description}, so Stair does not update it. Its repair keeps your text.");
    Some(build_diagnostic(snapshot, snapshot.find_heading(part.section), Severity::WARNING, "damaged", &message))
}
