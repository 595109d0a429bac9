//! Input limits. `docs/formats.md` documents each of them.

/// One line, JSON value or CSV row.
pub const MAX_RECORD_BYTES: usize = 1 << 20;
/// Levels of JSON objects and arrays in one record.
pub const MAX_NESTING_DEPTH: usize = 64;
/// Levels of records that wrap another record as text.
pub const MAX_WRAPPER_DEPTH: usize = 3;
/// The maximum ratio of decompressed to compressed size.
pub const MAX_COMPRESSION_RATIO: u64 = 500;
/// The decompressed size up to which the ratio is not checked.
pub const RATIO_CHECK_THRESHOLD_BYTES: u64 = 64 << 20;
pub const MAX_DECOMPRESSED_BYTES: u64 = 32 << 30;
/// Entities that one record names besides its parties.
pub const MAX_MENTIONS: usize = 1000;
/// Unreadable records that are listed. All are counted.
pub const MAX_PROBLEMS: usize = 20;
/// Bytes kept of a path: Linux's `PATH_MAX`. Commands are examined whole.
pub const MAX_TEXT_BYTES: usize = 4096;
/// Bytes kept of a sample that holds no attack.
pub const MAX_SAMPLE_BYTES: usize = 1000;
/// Bytes kept of a name or title.
pub const MAX_NAME_BYTES: usize = 200;
/// Bytes of unparsed text that are buffered for IOC extraction.
pub const MAX_FREE_TEXT_BYTES: usize = 1 << 20;
/// Unreadable records after which an input with no readable one is refused.
pub const MAX_LEADING_UNREADABLE_RECORDS: u64 = 100_000;

/// Memory limits for one input.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Behaviours after which new ones lose the detail that no verdict depends on.
    pub detailed_behaviours: usize,
    /// Failed logins, ordinary or refused requests, and routine events.
    pub context_behaviours: usize,
    /// Logins, commands, account changes, alerts and answered attacks.
    pub essential_behaviours: usize,
    /// Sightings of logins, commands, account changes and answered attacks.
    pub complete_sightings: usize,
    /// Sightings of ordinary requests with a body.
    pub preferred_sightings: usize,
    /// The distinct request targets of answered attacks.
    pub attack_sample_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            detailed_behaviours: 5000,
            context_behaviours: 30_000,
            essential_behaviours: 250_000,
            complete_sightings: 2_000_000,
            preferred_sightings: 50_000,
            attack_sample_bytes: 16 << 20,
        }
    }
}
