//! Shows an incident's events while a command runs.

use std::time::Duration;

use stair_api::*;

use super::Responder;
use crate::terminal::{Spinner, start_line};
use crate::views;

pub struct ProgressReporter<'a> {
    responder: &'a Responder<'a>,
    incident: IncidentId,
    /// False for feedback, whose outcome already lists the withdrawn proposals.
    prints_withdrawals: bool,
    cursor: u64,
    spinner: Spinner,
}

impl<'a> ProgressReporter<'a> {
    pub fn new(responder: &'a Responder<'a>, command: &Command) -> Result<Self> {
        Ok(Self {
            responder,
            incident: command.get_incident_id(),
            prints_withdrawals: !matches!(command, Command::Feedback { .. } | Command::State { .. }),
            cursor: responder.engine.get_cursor()?,
            spinner: Spinner::new("Working"),
        })
    }

    /// A failure here only delays the display: the command itself reports what is wrong with the engine.
    pub fn show_pending_events(&mut self) {
        if !self.responder.session.json {
            while self.show_next_events() == Ok(true) {}
        }
    }

    fn show_next_events(&mut self) -> Result<bool> {
        let engine = &self.responder.engine;
        let events = engine.list_events(self.cursor, Duration::ZERO)?;
        let Some(last) = events.last() else { return Ok(false) };
        for event in events.iter().filter(|event| event.incident == self.incident) {
            match event.kind {
                EventKind::ActionStarted | EventKind::ActionFinished | EventKind::Undone => {
                    let incident = engine.get_incident(self.incident)?;
                    let action = event.subject.as_ref().and_then(|subject| subject.parse::<ActionId>().ok());
                    if let Some(action) = action.and_then(|id| incident.get_action(id).ok()) {
                        self.show_action(event, action);
                    }
                }
                EventKind::Withdrawn if self.prints_withdrawals => {
                    start_line().with_hanging_indent().with_dim(&event.text).print()
                }
                _ => {}
            }
            self.cursor = event.cursor;
        }
        self.cursor = last.cursor;
        Ok(true)
    }

    fn show_action(&self, event: &Event, action: &Action) {
        let is_manual = action.is_pending_manual_step();
        if event.kind == EventKind::ActionStarted && !is_manual {
            return self.spinner.set_message(&action.step.title);
        }
        match event.kind {
            // The action that reverts a temporary change prints its own result.
            EventKind::Undone if action.status != ActionStatus::Undone => return,
            EventKind::Undone => {}
            _ => self.responder.enter_stage(action.stage),
        }
        views::action::print_result(action);
        self.spinner.set_message("Working");
    }
}
