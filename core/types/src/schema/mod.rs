//! The stored event schema. A field or variant here keeps its spelling in every release, and a new one needs a default.

mod actions;
mod findings;
mod incident;
mod model;
mod payload;
mod proposals;

pub use self::actions::*;
pub use self::findings::*;
pub use self::incident::*;
pub use self::model::*;
pub use self::payload::*;
pub use self::proposals::*;
