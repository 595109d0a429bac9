//! The public interface of the investigation: [`investigate`] and the [`Findings`] that it returns.

pub use crate::facts::alerts::indicates_success;
pub use crate::findings::Findings;
pub use crate::findings::artifacts::{Artifact, ArtifactKind};
pub use crate::findings::host_evidence::format_transcript;
pub use crate::findings::misconfiguration::{Endpoint, Misconfiguration, Remediation, UploadDirectory};
pub use crate::findings::sessions::Session;
pub use crate::findings::signal_log::{AppliedSignal, SignalSubject};
pub use crate::solver::investigate;
