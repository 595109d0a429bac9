//! Commands and ingestion: everything that appends events or changes a host.

mod approval;
mod authorization;
mod calibration;
mod conclusion;
mod crash_recovery;
mod dispatch;
mod execute;
mod experience;
mod feedback;
mod ingest;
mod model_feedback;
mod plan;
mod proposal;
mod request_handler;
mod status;
mod twin_test;
mod unattended;
mod undo;

pub use self::request_handler::RequestHandler;
