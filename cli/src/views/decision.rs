//! Prints proposals, questions and parsed feedback.

use stair_api::format::{format_count, format_timestamp};
use stair_api::*;

use super::{action, print_omitted_count, start_bullet};
use crate::terminal::start_line;

/// The number of SHA-256 digits that identify evidence in output.
pub const HASH_PREFIX_LENGTH: usize = 8;
const MAX_RATIONALES: usize = 4;
const FEEDBACK_SYNTAX_HELP: &str = "Stair acts on “X is hostile”, “X is legitimate”, “X must stay up” and “don't restart X”. \
                                 X is an address, or a host, account or file that the evidence or stair.toml names.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DetailLevel {
    /// Without its steps, which are shown elsewhere.
    Outline,
    /// Every step, and the main rationales.
    Approval,
    Full,
}

pub fn print_proposal(proposal: &Proposal, detail: DetailLevel) {
    start_line().print();
    start_line().with_code(proposal.id).with_text(" ").with_hanging_indent().with_bold(&proposal.title).print();
    let impact = match proposal.impact {
        Impact::None => start_line().with_success("only reads"),
        Impact::Low => start_line().with_text("low impact"),
        Impact::Medium => start_line().with_warning("medium impact"),
        Impact::High => start_line().with_error("high impact"),
    };
    let status_text = match (proposal.status, proposal.approvals_needed) {
        (ProposalStatus::Waiting, 0) => "needs no approval".into(),
        (ProposalStatus::Waiting, needed) => format!("needs {}", format_count(needed, "approval")),
        (status, _) => status.to_string(),
    };
    // A user-proposed step has no candidates and no gate result.
    let gate_text = (!proposal.deliberation.candidates.is_empty())
        .then(|| format!(" · {}", format_gate_result(&proposal.deliberation)));
    start_line()
        .with_text("  ")
        .with_hanging_indent()
        .with_line(impact)
        .with_dim(format!(" · {status_text}{}", gate_text.unwrap_or_default()))
        .print();
    let limit = match detail {
        DetailLevel::Outline => 1,
        DetailLevel::Approval => MAX_RATIONALES,
        DetailLevel::Full => usize::MAX,
    };
    print_rationales(proposal.grounds.iter().take(limit));
    if detail != DetailLevel::Outline {
        print_omitted_count(proposal.grounds.len(), limit, &format!("stair show {}", proposal.id));
    }
    print_notices(&proposal.deliberation);
    if detail == DetailLevel::Outline {
        return;
    }
    for (step, number) in proposal.steps.iter().zip(1..) {
        let manual_suffix = if step.manual { " (by hand)" } else { "" };
        start_line()
            .with_text(format!("  {number}. "))
            .with_hanging_indent()
            .with_text(&step.title)
            .with_warning(manual_suffix)
            .print();
        if !step.reason.is_empty() && !proposal.grounds.iter().any(|rationale| step.reason.starts_with(&rationale.text))
        {
            start_line().with_text("     ").with_hanging_indent().with_dim(&step.reason).print();
        }
        action::print_change(step);
    }
    print_candidates(&proposal.deliberation.candidates);
    for decision in &proposal.decisions {
        let verb = if decision.approved { "Approved" } else { "Rejected" };
        let reason = decision.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        start_line()
            .with_text("  ")
            .with_hanging_indent()
            .with_text(format!("{verb} by {} at {}{reason}", decision.by.name, format_timestamp(decision.at)))
            .print();
    }
}

pub fn print_question(question: &Question) {
    start_line().print();
    start_line().with_code(question.id).with_text(" ").with_hanging_indent().with_bold(&question.text).print();
    start_line()
        .with_text("  ")
        .with_hanging_indent()
        .with_warning("Stair is not sure")
        .with_dim(format!(" · {}", format_gate_result(&question.deliberation)))
        .print();
    print_rationales(question.grounds.iter());
    print_notices(&question.deliberation);
    if let Some(check) = &question.check {
        start_line().with_dim("  To find out: ").with_hanging_indent().with_text(check).print();
    }
    if question.choices.is_empty() {
        print_candidates(&question.deliberation.candidates);
    }
    for (choice, number) in question.choices.iter().zip(1..) {
        start_line().with_code(format!("  {number}) ")).with_hanging_indent().with_text(&choice.label).print();
    }
}

pub fn print_note(incident: IncidentId, note: &Note) {
    for statement in &note.understood {
        start_line().with_success("Understood: ").with_hanging_indent().with_text(statement).print();
    }
    note.consequences.iter().for_each(|consequence| start_bullet().with_text(consequence).print());
    for text in &note.not_understood {
        start_line().with_warning("Not understood, and kept as a note: ").with_text(text).print();
    }
    if !note.choices.is_empty() {
        start_line().with_text("Did you mean one of these?").print();
    } else if !note.not_understood.is_empty() {
        start_line().with_hanging_indent().with_dim(FEEDBACK_SYNTAX_HELP).print();
    }
    for choice in &note.choices {
        // It may be pasted into a shell, and it quotes names from logs.
        let text = shlex::try_quote(&choice.say).unwrap_or_default();
        start_line().with_code(format!("  stair feedback {incident} {text}")).print();
    }
}

fn format_gate_result(deliberation: &PlanEvaluation) -> String {
    let PlanEvaluation { consistency, threshold, reasoner, .. } = deliberation;
    let calibration = if deliberation.calibrated { "" } else { ", uncalibrated" };
    format!("{reasoner} reasoner, consistency {consistency:.2} (threshold {threshold:.2}{calibration})")
}

fn print_rationales<'a>(rationales: impl Iterator<Item = &'a Rationale>) {
    for rationale in rationales {
        let cite = |pointer: &EvidenceRef| format!(" [{:.HASH_PREFIX_LENGTH$}:{}]", pointer.sha256, pointer.line);
        start_bullet()
            .with_text(&rationale.text)
            .with_dim(rationale.evidence.first().map(cite).unwrap_or_default())
            .print();
    }
}

fn print_notices(deliberation: &PlanEvaluation) {
    deliberation.experience.iter().for_each(|record| start_bullet().with_dim(record).print());
    deliberation.notice.iter().for_each(|notice| start_bullet().with_warning(notice).print());
}

fn print_candidates(candidates: &[Candidate]) {
    if candidates.len() < 2 {
        return;
    }
    start_line().with_dim("  Options:").print();
    for (candidate, number) in candidates.iter().zip(1..) {
        let mut remarks = vec![format_count(candidate.votes, "vote"), format!("lookahead {:.1}", candidate.lookahead)];
        remarks.extend(candidate.objections.iter().cloned());
        start_line()
            .with_dim(format!("    {number}) "))
            .with_hanging_indent()
            .with_dim(format!("{} ({})", candidate.title, remarks.join(", ")))
            .print();
    }
}
