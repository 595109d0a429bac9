//! Each proposal, question and piece of feedback, with its reasons and results.

use itertools::Itertools;
use stair_api::format::{format_label, format_timestamp};
use stair_api::*;

use super::{ReportBuilder, format_actor};
use crate::document::{BadgeStyle, Block, RichText, Span, build_text};

/// Automatic read-only collection is not a decision.
pub fn is_routine(proposal: &Proposal) -> bool {
    proposal.impact == Impact::None && proposal.approvals_needed == 0 && proposal.status == ProposalStatus::Approved
}

/// Nor is a proposal that was superseded before any decision, which is frequent in an alert storm.
pub fn is_decision(proposal: &Proposal) -> bool {
    !is_routine(proposal) && (proposal.status != ProposalStatus::Withdrawn || !proposal.decisions.is_empty())
}

impl ReportBuilder<'_> {
    pub fn describe_decisions(&self) -> Vec<Block> {
        let proposals = self.incident.proposals.iter().filter(|proposal| is_decision(proposal));
        let proposals = proposals.map(|proposal| (proposal.created, self.describe_proposal(proposal)));
        let questions =
            self.incident.questions.iter().map(|question| (question.asked, self.describe_question(question)));
        let notes = self.incident.notes.iter().map(|note| (note.at, describe_feedback(note)));
        proposals
            .chain(questions)
            .chain(notes)
            .sorted_by_key(|(time, _)| *time)
            .flat_map(|(_, blocks)| blocks)
            .collect()
    }

    fn describe_proposal(&self, proposal: &Proposal) -> Vec<Block> {
        let tone = match proposal.status {
            ProposalStatus::Approved => BadgeStyle::Success,
            ProposalStatus::Waiting => BadgeStyle::Warning,
            ProposalStatus::Rejected => BadgeStyle::Danger,
            ProposalStatus::Withdrawn | ProposalStatus::Expired => BadgeStyle::Neutral,
        };
        let mut summary = RichText::default()
            .with_badge(tone, proposal.status)
            .with_text(" ")
            .with_text(&proposal.title)
            .with_text(".");
        for Decision { by, approved, reason, at } in
            proposal.decisions.iter().filter(|decision| decision.by.via != Channel::Stair)
        {
            let reason = reason.as_ref().map(|reason| format!(": “{reason}”")).unwrap_or_default();
            let verb = if *approved { " Approved by " } else { " Rejected by " };
            summary = summary
                .with_text(verb)
                .concat(format_actor(by))
                .with_text(format!(" at {}{reason}.", format_timestamp(*at)));
        }
        if proposal.approvals_needed == 0 {
            summary = summary.with_text(" It needed no approval.");
        }
        let heading = RichText::from(Span::Anchor(format_anchor(proposal)))
            .with_text(format!("{} {}", proposal.id, proposal.deliberation.stage));
        let mut blocks = vec![Block::Subheading(heading), Block::Paragraph(summary)];
        blocks.push(self.describe_rationale(&proposal.grounds, &proposal.deliberation));
        let actions = self.incident.actions.iter().filter(|action| action.proposal == proposal.id);
        let rows = actions
            .map(|action| vec![build_text(action.id), build_text(&action.step.title), describe_action_result(action)]);
        let results = Block::build_table(&["Action", "Step", "Result"], rows);
        // The title names only the first of several steps.
        if results.is_empty() && proposal.steps.len() > 1 {
            blocks.extend(Block::build_table(
                &["Steps proposed"],
                proposal.steps.iter().map(|step| vec![build_text(&step.title)]),
            ));
        }
        blocks.extend(results);
        blocks
    }

    fn describe_question(&self, question: &Question) -> Vec<Block> {
        let (tone, state) =
            if question.open { (BadgeStyle::Warning, "open") } else { (BadgeStyle::Success, "settled") };
        vec![
            Block::Subheading(build_text(format!("{} question", question.id))),
            Block::Paragraph(RichText::default().with_badge(tone, state).with_text(" ").with_text(&question.text)),
            self.describe_rationale(&question.grounds, &question.deliberation),
        ]
    }

    fn describe_rationale(&self, grounds: &[Rationale], deliberation: &PlanEvaluation) -> Block {
        let PlanEvaluation { reasoner, consistency, threshold, .. } = deliberation;
        let gate =
            format!("Consistency {consistency:.2} against a threshold of {threshold:.2}, by the {reasoner} reasoner");
        let cited = grounds
            .iter()
            .map(|rationale| build_text(&rationale.text).concat(self.citations.cite_evidence(&rationale.evidence)));
        let experience = deliberation.experience.iter().map(|record| build_text("From experience: ").with_text(record));
        Block::List(cited.chain(experience).chain([build_text(gate)]).collect())
    }
}

fn describe_feedback(note: &Note) -> Vec<Block> {
    let understood = note.understood.iter().map(|statement| build_text("Understood: ").with_text(statement));
    let unparsed = note.not_understood.iter().map(|words| build_text("Kept as a note: ").with_text(words));
    vec![
        Block::Subheading(build_text("Feedback")),
        Block::Paragraph(
            format_actor(&note.by)
                .with_text(format!(" at {}: “", format_timestamp(note.at)))
                .with_text(&note.text)
                .with_text("”"),
        ),
        Block::List(understood.chain(unparsed).chain(note.consequences.iter().map(build_text)).collect()),
    ]
}

fn describe_action_result(action: &Action) -> RichText {
    let (tone, word) = match action.status {
        ActionStatus::Succeeded if action.step.manual => (BadgeStyle::Success, "done by hand".into()),
        ActionStatus::Running if action.step.manual => (BadgeStyle::Warning, "to do by hand".into()),
        status @ ActionStatus::Succeeded => (BadgeStyle::Success, format_label(status)),
        status @ (ActionStatus::Running | ActionStatus::Undone) => (BadgeStyle::Neutral, format_label(status)),
        status => (BadgeStyle::Danger, format_label(status)),
    };
    RichText::default().with_badge(tone, word).with_text(" ").with_text(action.result.lines().join("; "))
}

/// As Markdown viewers derive it from the proposal's heading.
pub fn format_anchor(proposal: &Proposal) -> String {
    format!("{}-{}", proposal.id, proposal.deliberation.stage).to_lowercase()
}
