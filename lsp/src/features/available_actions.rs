//! The available actions, shared by code actions, code lenses and plugin commands.

use stair_api::*;

use crate::blocks::{Block, BlockKind};
use crate::client::ClientFeatures;
use crate::notebook::Section;
use crate::notebook::format::{self, truncate_chars};
use crate::notebook::render::MAX_GAPS;
use crate::snapshot::{IncidentView, Snapshot};
use crate::tasks::{PastedInput, Task, call};
use crate::text::{Span, is_touching};

const MAX_FEEDBACK_BYTES: usize = 4000;

pub struct AvailableAction {
    pub task: Task,
    pub title: String,
    /// The short label of its lens, if it has one.
    pub lens: Option<String>,
    /// The line of its code lens.
    pub line: Span,
    /// Where the cursor must be for the menu to list it.
    pub scope: Span,
    /// It advances the response, so a manually invoked menu lists it at any cursor position.
    pub is_primary: bool,
}

struct ActionList {
    items: Vec<AvailableAction>,
    line: Span,
    scope: Span,
}

impl ActionList {
    fn new(line: Span) -> Self {
        Self { items: Vec::new(), scope: line.clone(), line }
    }

    fn set_anchor(&mut self, line: Span, scope: &Span) {
        (self.line, self.scope) = (line, scope.clone());
    }

    fn add(&mut self, task: Task, title: impl Into<String>) -> &mut AvailableAction {
        let (line, scope) = (self.line.clone(), self.scope.clone());
        self.items.push(AvailableAction { task, title: title.into(), lens: None, line, scope, is_primary: false });
        self.items.last_mut().expect("one was just added")
    }
}

impl AvailableAction {
    fn set_lens(&mut self, label: &str) -> &mut Self {
        self.lens = Some(label.into());
        self
    }

    fn set_primary(&mut self) {
        self.is_primary = true;
    }
}

/// Actions that depend only on the incident's state. Only a plugin can prompt for text.
pub fn list_incident_actions(snapshot: &Snapshot, features: ClientFeatures) -> Vec<AvailableAction> {
    let Some(IncidentView { incident, .. }) = snapshot.view.as_deref() else { return Vec::new() };
    let id = incident.summary.id;
    let mut action_list = ActionList::new(0..0);
    if let Some(pending) = snapshot.pending_confirmation.as_ref().filter(|pending| pending.is_valid(incident)) {
        action_list.set_anchor(
            snapshot.find_heading(pending.confirmation.section),
            &snapshot.get_section(pending.confirmation.section).span,
        );
        let title = format!("Confirm: {} {}", pending.confirmation.verb.to_lowercase(), pending.confirmation.subject);
        action_list.add(Task::Confirm { incident: id, token: pending.token.clone() }, title).set_primary();
    }
    add_next_step_actions(&mut action_list, snapshot, incident, features);
    for question in incident.list_open_questions() {
        action_list.set_anchor(
            snapshot.find_anchor(Section::Questions, question.id),
            &snapshot.get_section(Section::Questions).span,
        );
        for Choice { label, statement, say } in &question.choices {
            let task = Task::Answer { incident: id, statement: statement.clone() };
            action_list.add(task, format!("Answer {}: {say}", question.id)).set_lens(label).set_primary();
        }
        if features.has_plugin {
            action_list.add(Task::Feedback { incident: id, text: None }, "Send feedback…").set_lens("Answer in words…");
        }
    }
    for gap in incident.list_unaccepted_gaps().take(MAX_GAPS) {
        action_list
            .set_anchor(snapshot.find_anchor(Section::Summary, &gap.id), &snapshot.get_section(Section::Summary).span);
        let task = Task::Accept { incident: id, gap: gap.id.clone(), text: (!features.has_plugin).then(String::new) };
        action_list.add(task, format!("Accept coverage gap {}: {}…", gap.id, gap.text)).set_lens("Accept…");
    }
    add_change_actions(&mut action_list, snapshot, incident);
    action_list.set_anchor(snapshot.find_heading(Section::Summary), &snapshot.get_section(Section::Summary).span);
    if features.has_plugin {
        action_list
            .add(Task::Feedback { incident: id, text: None }, "Send feedback…")
            .set_lens("Feedback…")
            .set_primary();
    }
    if !matches!(incident.summary.status, Status::Closed | Status::FalseAlarm) {
        if incident.summary.status != Status::Paused {
            action_list.add(Task::Pause { incident: id }, "Pause the response");
        }
        action_list.add(Task::Close { incident: id }, format!("Close {id}…"));
        let text = (!features.has_plugin).then(String::new);
        action_list.add(Task::FalseAlarm { incident: id, text }, format!("Close {id} as a false alarm…"));
    }
    action_list.items
}

fn add_next_step_actions(
    action_list: &mut ActionList,
    snapshot: &Snapshot,
    incident: &Incident,
    features: ClientFeatures,
) {
    let (id, scope) = (incident.summary.id, &snapshot.get_section(Section::Next).span);
    for action in incident.list_pending_manual_steps() {
        action_list.set_anchor(snapshot.find_anchor(Section::Next, action.id), scope);
        let title = format!("Mark {} done: {}", action.id, action.step.title);
        action_list.add(Task::Done { action: action.id }, title).set_lens("✓ Mark done").set_primary();
    }
    action_list.set_anchor(snapshot.find_heading(Section::Next), scope);
    let start = Task::Start { incident: id };
    match (incident.summary.status, incident.get_waiting_proposal()) {
        (Status::Paused | Status::Closed | Status::FalseAlarm, _) => {
            return action_list
                .add(Task::Resume { incident: id }, "Resume the response")
                .set_lens("Resume")
                .set_primary();
        }
        (_, Some(proposal)) => {
            action_list.set_anchor(snapshot.find_anchor(Section::Next, proposal.id), scope);
            if proposal.approvals_needed == 0 {
                action_list
                    .add(start, format!("Continue the response: {}", proposal.title))
                    .set_lens("▶ Continue the response")
                    .set_primary();
            }
            add_decision_actions(action_list, proposal, features);
            if features.has_plugin {
                add_amend_actions(action_list, snapshot, proposal);
            }
        }
        // The status is also `Running` after a crash, and continuing triggers crash recovery.
        (Status::Running, _) => {
            action_list.add(start, "Continue the response");
            return;
        }
        (Status::Open, _) if incident.proposals.is_empty() => {
            return action_list.add(start, "Start the response").set_lens("▶ Start the response").set_primary();
        }
        (Status::Open, _) => {
            action_list.add(start, "Continue the response").set_lens("▶ Continue the response").set_primary()
        }
        (Status::Waiting, _) => {
            action_list.add(start, "Continue with what needs no answer").set_lens("Continue");
        }
        (Status::Recovered | Status::Quiet, _) => {}
    }
    action_list.add(Task::Replan { incident: id }, "Replan").set_lens("Replan");
}

fn add_decision_actions(action_list: &mut ActionList, proposal: &Proposal, features: ClientFeatures) {
    let id = proposal.id;
    let approve = action_list.add(Task::Approve { proposal: id }, format!("Approve {id}: {}…", proposal.title));
    approve.set_primary();
    if proposal.approvals_needed > 0 {
        approve.set_lens("▶ Approve…");
    }
    for (candidate, other) in format::list_alternatives(proposal) {
        let label = format!("Instead: {}", truncate_chars(&other.title, 32));
        action_list
            .add(Task::Choose { proposal: id, candidate }, format!("Choose instead: {}", other.title))
            .set_lens(&label);
    }
    let (text, ellipsis) = if features.has_plugin { (None, "…") } else { (Some(String::new()), "") };
    action_list
        .add(Task::Reject { proposal: id, text }, format!("Reject {id}{ellipsis}"))
        .set_lens(&format!("Reject{ellipsis}"))
        .set_primary();
    if proposal.impact != Impact::None {
        action_list.add(Task::ByHand { proposal: id }, format!("Record {id} as done by hand…"));
    }
}

/// Each lens is placed on its step's list item below the proposal's heading.
fn add_amend_actions(action_list: &mut ActionList, snapshot: &Snapshot, proposal: &Proposal) {
    let heading = action_list.line.clone();
    let below = &snapshot.text.content[heading.end.min(action_list.scope.end)..action_list.scope.end];
    let mut items = below.match_indices("\n- ").map(|(index, _)| snapshot.text.get_line_at(heading.end + index + 1));
    for (index, step) in proposal.steps.iter().enumerate() {
        let line = items.next().unwrap_or(heading.clone());
        if !step.call.arguments.is_empty() {
            let task = Task::Amend { proposal: proposal.id, step: index, text: None };
            action_list
                .add(task, format!("Change the arguments of: {}…", step.title))
                .set_lens("Change arguments…")
                .line = line;
        }
    }
}

fn add_change_actions(action_list: &mut ActionList, snapshot: &Snapshot, incident: &Incident) {
    let mut undoable_count = 0;
    for action in incident.list_active_changes() {
        let line = snapshot.find_anchor(Section::Changes, action.id);
        action_list.set_anchor(line.clone(), &line);
        if action.step.undo.is_some() {
            let title = format!("Undo {}: {}…", action.id, action.step.title);
            action_list.add(Task::Undo { changes: ChangeScope::Action(action.id) }, title).set_lens("Undo…");
            undoable_count += 1;
        }
        if action.expires.is_some() {
            action_list
                .add(Task::Extend { action: action.id }, format!("Extend {} by an hour", action.id))
                .set_lens("Extend by an hour");
        }
    }
    if undoable_count > 1 {
        action_list.set_anchor(snapshot.find_heading(Section::Changes), &snapshot.get_section(Section::Changes).span);
        action_list.add(Task::Undo { changes: ChangeScope::All(incident.summary.id) }, "Undo every change…");
    }
}

/// Actions for the selection, or for the paragraph and the entity at `cursor`.
pub fn list_cursor_actions(snapshot: &Snapshot, cursor: &Span) -> Vec<AvailableAction> {
    let mut action_list = ActionList::new(cursor.clone());
    if !snapshot.is_in_generated_section(cursor) {
        let selected = snapshot.text.content[cursor.clone()].trim();
        let block = snapshot.get_blocks().iter().find(|block| is_touching(&block.span, cursor));
        let is_whole = |block: &&Block| selected == snapshot.text.content[block.span.clone()].trim();
        // Helix always selects at least one character.
        if selected.contains(char::is_whitespace) && block.filter(is_whole).is_none() {
            add_text_actions(&mut action_list, snapshot, selected, "the selection");
            add_evidence_actions(&mut action_list, snapshot, PastedInput::Text(selected.into()), "the selection");
        } else if let Some(block) = block {
            action_list.items.extend(list_block_actions(snapshot, block));
        }
    }
    if let Some((view, mention)) = snapshot.view.as_deref().zip(snapshot.find_mention(cursor)) {
        view.resolve_nodes(&mention, &snapshot.text)
            .first()
            .inspect(|node| add_entity_actions(&mut action_list, view.incident.summary.id, node));
    }
    action_list.items
}

pub fn list_block_actions(snapshot: &Snapshot, block: &Block) -> Vec<AvailableAction> {
    let mut action_list = ActionList::new(snapshot.text.get_line_at(block.span.start));
    let text = &snapshot.text.content[block.content.clone()];
    if block.is_log() {
        let pasted = PastedInput::Block {
            uri: snapshot.uri.clone(),
            fingerprint: block.compute_fingerprint(&snapshot.text.content),
        };
        add_evidence_actions(&mut action_list, snapshot, pasted, "this block");
    }
    if matches!(block.kind, BlockKind::Paragraph | BlockKind::UnfencedLog) {
        let evidence_action_count = action_list.items.len();
        add_text_actions(&mut action_list, snapshot, text, "this paragraph");
        // Log text is untrusted, so it gets no lens that would submit it as feedback in one click.
        action_list.items[evidence_action_count..]
            .iter_mut()
            .filter(|_| block.is_log())
            .for_each(|item| item.lens = None);
    }
    action_list.items
}

fn add_evidence_actions(action_list: &mut ActionList, snapshot: &Snapshot, pasted: PastedInput, description: &str) {
    if let Some(incident) = snapshot.id {
        let title = format!("Add {description} to {incident} as evidence");
        action_list.add(Task::Add { incident, pasted: pasted.clone() }, title).set_lens("Add as evidence");
    }
    action_list
        .add(Task::New { pasted }, format!("Open a new incident from {description}"))
        .set_lens("Open a new incident");
}

fn add_text_actions(action_list: &mut ActionList, snapshot: &Snapshot, text: &str, description: &str) {
    let Some(IncidentView { incident, capabilities, .. }) =
        snapshot.view.as_deref().filter(|_| text.len() <= MAX_FEEDBACK_BYTES)
    else {
        return;
    };
    let (id, input) = (incident.summary.id, Some(text.to_owned()));
    if let Some(call) = call::parse_call(text, capabilities) {
        let title = format!("Propose {}", call.capability);
        action_list.add(Task::Propose { incident: id, call }, &title).set_lens(&title);
        return;
    }
    let proposal = incident.get_waiting_proposal();
    if let Some((proposal, arguments)) = proposal.zip(call::parse_arguments(text)) {
        let has_argument = |step: &Step| arguments.keys().any(|name| step.call.arguments.contains_key(name));
        for (index, step) in proposal.steps.iter().enumerate().filter(|(_, step)| has_argument(step)) {
            let task = Task::Amend { proposal: proposal.id, step: index, text: input.clone() };
            action_list.add(task, format!("Use these arguments for: {}…", step.title)).set_lens("Use these arguments…");
        }
    }
    let item = action_list
        .add(Task::Feedback { incident: id, text: input.clone() }, format!("Send {description} as feedback"));
    if !is_sent_as_feedback(incident, text) {
        item.set_lens("Send as feedback");
    }
    if let Some(Proposal { id, .. }) = proposal {
        action_list
            .add(Task::Reject { proposal: *id, text: input }, format!("Reject {id} with {description} as the reason"));
    }
}

pub fn is_sent_as_feedback(incident: &Incident, text: &str) -> bool {
    let redacted = redaction::redact_text(text);
    incident.notes.iter().any(|note| note.text.trim() == redacted)
}

fn add_entity_actions(action_list: &mut ActionList, incident: IncidentId, node: &Node) {
    let mut mark = |statement, description: &str| {
        action_list.add(
            Task::Mark { incident, statement },
            format!("Mark {} as {description}", format::format_qualified_name(node)),
        );
    };
    if node.state != Disposition::Confirmed {
        mark(AnalystAssertion::Hostile { node: node.id.clone() }, "hostile");
    }
    if node.state != Disposition::Cleared {
        mark(AnalystAssertion::Benign { node: node.id.clone() }, "benign");
    }
    if !node.must_stay_up {
        mark(AnalystAssertion::MustStayUp { node: node.id.clone() }, "must-stay-up");
    }
}
