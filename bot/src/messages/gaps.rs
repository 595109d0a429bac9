//! Coverage gaps: a summary in the thread's parent message, and a reply in which a lead accepts each.

use stair_api::format::format_count;
use stair_api::{CoverageGap, Incident, IncidentId};

use super::blocks::{BlockBuilder, build_button};
use super::{Message, MessageRenderer, format_actor, format_bullet, format_mentions};
use crate::action_payload::{ActionPayload, derive_gap_key};

pub const MESSAGE_KEY: &str = "coverage-gaps";
const MAX_GAPS_ON_ROOT: usize = 3;
/// More would exceed Slack's message size limit.
const MAX_GAPS_WITH_BUTTONS: usize = 8;
const MAX_ACCEPTED_GAPS: usize = 5;
const MAX_LINE_LENGTH: usize = 330;

fn format_gap(gap: &CoverageGap) -> String {
    let acceptance =
        gap.accepted_by.as_ref().map_or("not accepted".into(), |by| format!("accepted by {}", format_actor(by)));
    format_bullet(format!("{} ({acceptance}): {}", gap.id, gap.text))
}

fn iterate_accepted_gaps(incident: &Incident) -> impl Iterator<Item = &CoverageGap> {
    incident.coverage_gaps.iter().filter(|gap| gap.accepted_by.is_some())
}

pub fn add_summary(blocks: &mut BlockBuilder, incident: &Incident) {
    let lines = incident.list_unaccepted_gaps().chain(iterate_accepted_gaps(incident)).map(format_gap);
    blocks.add_lines("⚠️ Coverage gaps: what Stair did not see", lines, MAX_GAPS_ON_ROOT, MAX_LINE_LENGTH);
}

pub fn add_acceptance(blocks: &mut BlockBuilder, incident: IncidentId, gap: &CoverageGap) {
    let consequence = format!("The incident can end although this was not seen: {}", gap.text);
    let accept = build_button(&format!("Accept {}", gap.id), ActionPayload::AcceptGap(incident, derive_gap_key(gap)));
    blocks.add_text(&format!("{}: {}", gap.id, gap.text), 600);
    blocks.add_buttons([accept.with_confirmation("Accept this coverage gap?", &consequence)]);
}

impl MessageRenderer<'_> {
    pub(super) fn build_gap_message(self, incident: &Incident) -> Message {
        let (id, open_count) = (incident.summary.id, incident.list_unaccepted_gaps().count());
        let heading = match open_count {
            0 => format!("No coverage gap of {id} waits for a lead."),
            _ => {
                let (leads, gaps) = (format_mentions(self.get_leads()), format_count(open_count, "coverage gap"));
                format!("{leads}{id} gets no all-clear until a lead accepts {gaps}.")
            }
        };
        let mut blocks = self.create_block_builder();
        blocks.add_trusted_text(&heading);
        incident
            .list_unaccepted_gaps()
            .take(MAX_GAPS_WITH_BUTTONS)
            .for_each(|gap| add_acceptance(&mut blocks, id, gap));
        if open_count > MAX_GAPS_WITH_BUTTONS {
            let hidden_count = open_count - MAX_GAPS_WITH_BUTTONS;
            blocks
                .add_context(&format!("{hidden_count} more appear as these are accepted. The report lists all."), 200);
        }
        blocks.add_lines(
            "Accepted",
            iterate_accepted_gaps(incident).map(format_gap),
            MAX_ACCEPTED_GAPS,
            MAX_LINE_LENGTH,
        );
        Message::new(heading, blocks)
    }
}
