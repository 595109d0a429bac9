use anyhow::Result;
use itertools::Itertools;
use stair_api::{Command, IncidentId};

use crate::responder::Responder;
use crate::session::Session;
use crate::terminal::{print_table, start_line};
use crate::views;

/// Close an incident, and list what is still open or in force
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// Close it as a false alarm, for this reason
    #[arg(long, value_name = "REASON")]
    false_alarm: Option<String>,
}

pub fn run(Args { incident: id, false_alarm }: Args, session: &Session) -> Result<()> {
    let responder = Responder::connect(session)?;
    // Closing withdraws open proposals and questions, so read them first.
    let before = responder.engine.get_incident(id)?;
    responder.submit_command(match false_alarm {
        Some(reason) => Command::FalseAlarm { incident: id, reason },
        None => Command::Close { incident: id },
    })?;
    let after = responder.engine.get_incident(id)?;
    let json = serde_json::json!({
        "id": id,
        "status": after.summary.status,
        "proposal": before.get_waiting_proposal(),
        "questions": before.list_open_questions().collect_vec(),
        "manual_steps": before.list_pending_manual_steps().collect_vec(),
        "changes_in_force": after.list_active_changes().collect_vec(),
        "coverage_gaps": after.coverage_gaps,
        "follow_ups": after.follow_ups,
    });
    session.print_result(&json, || {
        start_line().with_code(id).with_text(": ").with_line(views::format_status(after.summary.status)).print();
        let open_items = itertools::chain!(
            before.get_waiting_proposal().map(|proposal| (proposal.id.to_string(), "not decided", &proposal.title)),
            before.list_open_questions().map(|question| (question.id.to_string(), "not answered", &question.text)),
            before.list_pending_manual_steps().map(|action| (
                action.id.to_string(),
                "not marked done",
                &action.step.title
            )),
        );
        let rows = open_items
            .map(|(id, state, text)| {
                [start_line().with_code(id), start_line().with_warning(state), start_line().with_text(text)]
            })
            .collect_vec();
        if !rows.is_empty() {
            views::print_heading("Left open");
            print_table([""; 3], rows);
        }
        views::incident::print_changes_in_force(&after);
        views::incident::print_coverage_gaps(&after);
        views::incident::print_follow_ups(&after);
        views::incident::print_next_commands(&after);
    })
}
