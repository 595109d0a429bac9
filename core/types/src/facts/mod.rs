//! What logs, alerts and surveys say. Facts are stored in the event log, and never change.

mod events;
pub mod survey;

pub use self::events::*;
