//! One module per language feature.

pub mod actions;
mod available_actions;
pub mod completion;
pub mod diagnostics;
pub mod hints;
pub mod hover;
pub mod navigation;
pub mod symbols;
pub mod workspace;
