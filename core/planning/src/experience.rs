//! Experience records: the outcomes of earlier actions, and their retrieval by similarity.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use itertools::Itertools;
use petgraph::Direction::Incoming;
use serde::{Deserialize, Serialize};
use stair_api::{Effect, Error, ErrorKind, Result, Stage, Step};
use stair_harness::to_argument_text;

use crate::objectives::IncidentContext;

/// The minimum similarity at which a record is retrieved.
pub const MIN_RETRIEVAL_SIMILARITY: f64 = 0.5;
/// The minimum similarity at which two records are merged.
pub const MIN_MERGE_SIMILARITY: f64 = 0.85;
const MAX_FEATURE_TARGETS: usize = 20;
const MAX_LINE_BYTES: usize = 64 << 10;

/// The records from the range's training cases, which every workspace starts with.
pub static STARTING_EXPERIENCE: LazyLock<Vec<StoredExperience>> = LazyLock::new(|| {
    let records = parse_records(include_str!("../experience.jsonl")).expect("the starting experience is valid");
    (1..).zip(records).map(|(number, lesson)| StoredExperience { id: ExperienceId::Starting(number), lesson }).collect()
});

/// The features of the state around an action. They hold no name or address, so they generalize to other hosts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StateFeatures(pub BTreeSet<String>);

impl StateFeatures {
    /// Extracts the classes of `step`'s targets, the techniques used against them, and the host's service ports.
    pub fn from_step(case: IncidentContext, step: &Step) -> Self {
        let graph = &case.findings.graph;
        let host = step.call.host.as_ref().and_then(|name| graph.find_host(name));
        let mut features: BTreeSet<_> =
            host.iter().flat_map(|host| &graph[*host].service_ports).map(|port| format!("serves:{port}")).collect();
        for target in step.targets.iter().take(MAX_FEATURE_TARGETS).filter_map(|id| graph.find_node(id)) {
            features.insert(format!("target:{}", graph[target].class));
            let links = graph.inner.edges_directed(target, Incoming).take(MAX_FEATURE_TARGETS);
            features.extend(links.filter_map(|link| Some(format!("technique:{}", link.weight().technique.as_ref()?))));
        }
        let settings = ["port", "service", "option", "remove"]
            .into_iter()
            .filter_map(|name| Some((name, step.call.arguments.get(name)?)));
        features.extend(settings.map(|(name, value)| format!("{name}:{}", to_argument_text(value))));
        features.insert(format!("impact:{}", step.impact));
        Self(features)
    }

    /// The features' FNV-1a hashes in order, which the store compares without parsing anything.
    pub fn compute_signature(&self) -> Vec<u8> {
        let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hashes = self.0.iter().map(|feature| feature.bytes().fold(0x811c_9dc5, step));
        hashes.sorted().dedup().flat_map(u32::to_be_bytes).collect()
    }
}

/// The Jaccard index of the features behind two signatures.
pub fn compute_similarity(a: &[u8], b: &[u8]) -> f64 {
    let (a, b) = (a.as_chunks::<4>().0, b.as_chunks::<4>().0);
    let (mut index_a, mut index_b, mut shared_count) = (0, 0, 0);
    while index_a < a.len() && index_b < b.len() {
        let (hash_a, hash_b) = (u32::from_be_bytes(a[index_a]), u32::from_be_bytes(b[index_b]));
        shared_count += usize::from(hash_a == hash_b);
        index_a += usize::from(hash_a <= hash_b);
        index_b += usize::from(hash_b <= hash_a);
    }
    shared_count as f64 / (a.len() + b.len() - shared_count).max(1) as f64
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExperienceRecord {
    pub situation: StateFeatures,
    pub stage: Stage,
    pub capability: String,
    pub effect: Effect,
    pub feedback: String,
    /// The source of the record, such as an incident id.
    pub origin: String,
    pub count: u32,
}

/// `E12` is a learned or imported record, and `S3` is a built-in one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "String")]
pub enum ExperienceId {
    Learned(i64),
    Starting(usize),
}

impl fmt::Display for ExperienceId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Learned(number) => write!(formatter, "E{number}"),
            Self::Starting(number) => write!(formatter, "S{number}"),
        }
    }
}

impl From<ExperienceId> for String {
    fn from(id: ExperienceId) -> Self {
        id.to_string()
    }
}

impl FromStr for ExperienceId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let id = match text.trim().split_at_checked(1) {
            Some(("E" | "e", number)) => number.parse().ok().map(Self::Learned),
            Some(("S" | "s", number)) => number.parse().ok().map(Self::Starting),
            _ => None,
        };
        id.ok_or_else(|| ErrorKind::Invalid.error(format!("{text:?} is not a record's id such as E12 or S3")))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct StoredExperience {
    pub id: ExperienceId,
    #[serde(flatten)]
    pub lesson: ExperienceRecord,
}

/// The records that are relevant to one planning step.
#[derive(Debug, Clone, Default)]
pub struct Experience(pub Vec<StoredExperience>);

impl Experience {
    /// The records of `stage` whose features are similar to the given ones, most similar first.
    pub fn find_similar(
        &self,
        stage: Stage,
        capability: Option<&str>,
        situation: &StateFeatures,
    ) -> Vec<(&StoredExperience, f64)> {
        let signature = situation.compute_signature();
        let relevant = self.0.iter().filter(|StoredExperience { lesson, .. }| {
            lesson.stage == stage && capability.is_none_or(|capability| lesson.capability == capability)
        });
        let scored = relevant
            .map(|stored| (stored, compute_similarity(&stored.lesson.situation.compute_signature(), &signature)));
        scored
            .filter(|(_, similarity)| *similarity >= MIN_RETRIEVAL_SIMILARITY)
            .sorted_by(|a, b| b.1.total_cmp(&a.1))
            .collect()
    }
}

/// Parses `text` as JSON Lines, or as the array that `--json` prints. The error names the first invalid line.
pub fn parse_records(text: &str) -> Result<Vec<ExperienceRecord>> {
    if text.trim_start().starts_with('[') {
        return serde_json::from_str(text).map_err(|error| ErrorKind::Invalid.error(error));
    }
    let parse = |line: &str| match line.len() {
        ..=MAX_LINE_BYTES => serde_json::from_str::<ExperienceRecord>(line).map_err(|error| error.to_string()),
        _ => Err(format!("it is longer than {MAX_LINE_BYTES} bytes")),
    };
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let records = lines.map(|(number, line)| {
        let invalid = |cause: String| {
            let cause = cause.split(" at line ").next().unwrap_or_default();
            ErrorKind::Invalid.error(format!("line {number} is not a record as `experience export` writes it: {cause}"))
        };
        parse(line).map_err(invalid)
    });
    records.collect()
}
