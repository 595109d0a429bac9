//! An incident's events, folded into its current state.

mod aggregates;
mod evidence;
mod incident_state;
mod model_events;
pub mod model_history;
mod records;
mod transition;
mod validation;

pub use self::aggregates::{CitedSighting, EventAggregate, EventAggregates};
pub use self::incident_state::IncidentState;
pub use self::records::{ActionRecord, InactiveReason, ProposalRecord, SurveyRecord};
pub use self::validation::check_waiting;
