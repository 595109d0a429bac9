//! One incident, handled from Slack, an editor and the terminal.

mod drills;
mod undo;
