//! The coverage gaps of an input. A gap's id derives from its text, so no clause holds a count or a line number.

pub const UNREADABLE_RECORDS: &str = "some records could not be read";
pub const OVERSIZED_RECORDS: &str = "records longer than 1 MiB were not read";
pub const TRUNCATED_INPUT: &str = "the data ends early, and the rest was not read";
pub const UNKNOWN_FORMAT: &str = "the format is unknown, so only indicators were read";
pub const SKIPPED_LISTS: &str = "only the first list of records in a JSON response was read";
pub const TRUNCATED_RECORDS: &str = "a record's entities or arguments exceed the limit, and the rest were not analysed";
pub const EVICTED_CONTEXT: &str =
    "distinct sources exceed the limit, so some failed logins, requests or routine events were not analysed";
pub const EVICTED_ESSENTIAL: &str = "distinct alerts, logins and commands exceed the limit, so some were not analysed";
pub const SAMPLED_HISTORY: &str = "repeated logins, commands or attacks exceed the limit, so some were only counted";
pub const OVERFLOW_FAILED: &str =
    "a temporary file could not be used, so the failed logins before a successful one may be missing";
