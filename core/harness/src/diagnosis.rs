//! The result of one check of `stair doctor`.

use serde::Serialize;
use stair_api::string_enum;

use crate::quoting::escape_unprintable;

string_enum!(Verdict { Good, Limited, Failed });

#[derive(Debug, Clone, Serialize)]
pub struct Check {
    pub subject: String,
    pub verdict: Verdict,
    pub finding: String,
    /// For any verdict but `Good`.
    pub remedy: Option<String>,
}

impl Check {
    pub fn new_passed(subject: &str, finding: impl AsRef<str>) -> Self {
        Self {
            subject: subject.into(),
            verdict: Verdict::Good,
            finding: escape_unprintable(finding.as_ref()),
            remedy: None,
        }
    }

    pub fn new_limited(subject: &str, finding: impl AsRef<str>, remedy: impl Into<String>) -> Self {
        Self { verdict: Verdict::Limited, remedy: Some(remedy.into()), ..Self::new_passed(subject, finding) }
    }

    pub fn new_failed(subject: &str, finding: impl AsRef<str>, remedy: impl Into<String>) -> Self {
        Self { verdict: Verdict::Failed, ..Self::new_limited(subject, finding, remedy) }
    }
}
