//! End-to-end tests of the real binary. They make one test binary, since linking is slow.

mod alerts;
mod audit;
mod commands;
mod coverage_gap_views;
mod cross_frontend;
mod editors;
mod errors;
mod format_1;
mod hosts;
mod kills;
mod model;
mod packaging;
mod range;
mod reports;
mod secrets;
mod storage;
mod support;
mod team;
mod terminal;
