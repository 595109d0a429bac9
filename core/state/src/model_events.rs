//! The model events of an incident, in order.

use jiff::Timestamp;
use stair_types::Event;
use stair_types::schema::{ModelEvent, ModelSample};

#[derive(Debug, Clone)]
pub struct ModelHistoryEntry {
    pub cursor: u64,
    pub at: Timestamp,
    pub event: ModelEvent,
}

#[derive(Debug, Clone, Default)]
pub struct ModelHistory {
    pub entries: Vec<ModelHistoryEntry>,
    /// The hashes of reports in prose that no model has read.
    pub unread_reports: Vec<String>,
    /// The cursor of the last note that only a model can make use of.
    pub last_note_cursor: u64,
}

impl ModelHistory {
    pub fn add_event(&mut self, event: &Event, what: ModelEvent) {
        if let ModelEvent::Read { sha256, .. } = &what {
            self.unread_reports.retain(|unread| unread != sha256);
        }
        self.entries.push(ModelHistoryEntry { cursor: event.cursor, at: event.at, event: what });
    }

    pub fn list_samples(&self) -> impl Iterator<Item = &ModelSample> {
        self.entries.iter().filter_map(|entry| match &entry.event {
            ModelEvent::Sampled(sample) => Some(sample),
            _ => None,
        })
    }
}
