//! From findings to objectives: generates goals, drops those that history settles, and selects capabilities.

mod capability_selection;
mod context;
mod goals;
mod history;
mod playbooks;
pub mod presence;
mod profile;
mod remediation_goal;
mod response_plan;

pub use stair_types::goals::{Goal, ObjectiveKey, Phase};

pub use self::capability_selection::StepAlternatives;
pub use self::context::IncidentContext;
pub use self::goals::assessment::{MAX_HOSTS_FOR_FULL_SURVEY, has_suspect_system};
pub use self::history::{find_unparsed_rejection, list_argument_values};
pub use self::profile::build_profile;
pub use self::response_plan::{Objective, PendingVerdict, ResponsePlan, UrgentTarget, build_response_plan};
