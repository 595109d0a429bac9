//! What is already known when the candidates on a host are scored.

use std::net::IpAddr;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use stair_types::NodeClass;
use stair_types::facts::Activity;
use stair_types::facts::survey::{File, PackageStatus, PersistenceKind};

use crate::data::{SCALE, parameters};
use crate::facts::InferencePass;
use crate::facts::files::{is_drop_in, is_program};
use crate::facts::score::EvidenceScore;
use crate::facts::signatures::{classify_suspicious_path, extract_paths};
use crate::findings::Findings;
use crate::findings::access_window::AccessLevel;
use crate::findings::artifacts::ArtifactKind;
use crate::findings::host_evidence::HostEvidence;
use crate::graph::NodeIndex;

parameters!("scoring-context", {
    max_write_duration: SignedDuration,
    edited_log_lookback_days: i64,
    named_file_weight: f64,
    executed_file_weight: f64,
    edited_log_weight: f64,
});

/// One host under investigation, with all that is confirmed so far indexed.
pub struct ScoringContext<'a> {
    pub findings: &'a Findings,
    pub host_evidence: &'a HostEvidence<'a>,
    pub pass: InferencePass,
    /// The attacker's first known entry.
    pub entry_time: Option<Timestamp>,
    /// The attacker's files on this host.
    pub planted: HashMap<&'a str, NodeIndex>,
    /// Paths that the attacker's artifacts and commands name, with the weight of that, and how.
    pub named: HashMap<String, (f64, &'static str)>,
    /// Hashes, keys and commands that are the attacker's, on any host.
    pub indicators: HashMap<&'a str, NodeIndex>,
    /// What the attacker ran on this host, through sudo or a web page.
    pub commands: Vec<String>,
    /// The attacker could act as root on this host, and so could erase an earlier login.
    could_edit_logs: bool,
}

/// How long before the first known entry a change is suspected, on a host whose log was edited.
pub fn get_edited_log_lookback_days() -> i64 {
    PARAMETERS.edited_log_lookback_days
}

impl<'a> ScoringContext<'a> {
    pub fn new(findings: &'a Findings, host_evidence: &'a HostEvidence<'a>, pass: InferencePass) -> Self {
        let entry_time = findings.get_entry_time(host_evidence.host);
        let (planted, named, indicators, commands) = Default::default();
        let could_edit_logs = findings
            .list_host_windows(host_evidence.host)
            .any(|window| window.level > AccessLevel::Doubtful && window.account.as_deref() == Some("root"));
        let mut context =
            Self { findings, host_evidence, pass, entry_time, planted, named, indicators, commands, could_edit_logs };
        for event in findings.list_malicious_events(host_evidence.host) {
            let directory = match &event.observation.activity {
                Activity::Elevated { directory, .. } => directory.as_deref(),
                _ => None,
            };
            let paths = event.list_commands().flat_map(|command| extract_paths(&command, None, directory)).collect();
            context.add_named_paths(paths, PARAMETERS.named_file_weight, "is named in a command of the attacker's");
            context.commands.extend(event.list_commands());
        }
        for (node, trace) in findings.list_confirmed_artifacts() {
            let here = trace.host == host_evidence.host;
            match &trace.kind {
                ArtifactKind::File { path, sha256 } => {
                    context.indicators.extend(sha256.as_deref().map(|hash| (hash, node)));
                    context.planted.extend(here.then_some((path.as_str(), node)));
                }
                ArtifactKind::Entry(entry) if entry.kind != PersistenceKind::SudoRule => {
                    // The first stays, so that a line which was confirmed as its twin remains one.
                    context.indicators.entry(&entry.value).or_insert(node);
                }
                _ => {}
            }
            match &trace.kind {
                _ if !here => {}
                ArtifactKind::Process { .. } => context.add_named_paths(
                    trace.paths.clone(),
                    PARAMETERS.executed_file_weight,
                    "is run by a process of the attacker's",
                ),
                ArtifactKind::Entry(_) => context.add_named_paths(
                    trace.paths.clone(),
                    PARAMETERS.executed_file_weight,
                    "is run by an entry that the attacker added",
                ),
                _ => context.add_named_paths(
                    trace.paths.clone(),
                    PARAMETERS.named_file_weight,
                    "is named in the attacker's code",
                ),
            }
        }
        context
    }

    fn add_named_paths(&mut self, paths: Vec<String>, weight: f64, how: &'static str) {
        for path in paths {
            let known = self.named.entry(path).or_insert((weight, how));
            if known.0 < weight {
                *known = (weight, how);
            }
        }
    }

    pub fn predates(&self, time: Timestamp) -> bool {
        self.entry_time.is_some_and(|entry_time| time < entry_time)
    }

    /// Whether `time` is shortly before the first known entry, on a host whose log was edited.
    pub fn is_in_erased_period(&self, time: Timestamp) -> bool {
        let lookback = SignedDuration::from_hours(24 * get_edited_log_lookback_days());
        self.findings.edited_logs.contains(&self.host_evidence.host)
            && self
                .entry_time
                .is_some_and(|entry_time| time < entry_time && entry_time.duration_since(time) <= lookback)
    }

    /// Clears with `proof` what dates from `time`, unless an entry before the first known one may explain it.
    /// `grants_access` is for a key, job or rule, which grants access without matching a signature.
    pub fn score_age(&self, weight: f64, time: Timestamp, grants_access: bool, proof: &str) -> EvidenceScore {
        let mut score = EvidenceScore::default();
        if self.is_in_erased_period(time) && (grants_access || weight >= SCALE.weak) {
            score.add_inconclusive(
                PARAMETERS.edited_log_weight,
                "dates from before the attacker's first known login, but the log was edited",
            );
        } else if weight >= if self.could_edit_logs { SCALE.fair } else { SCALE.strong } {
            score.add(0.0, "dates from before the attacker's first known entry, which may not be their first");
        } else {
            return EvidenceScore::from_clearance(proof);
        }
        EvidenceScore { predates_entry: true, ..score }
    }

    /// The first of `calls` that is a confirmed attacker's address.
    pub fn find_attacker_address(&self, calls: &[IpAddr]) -> Option<NodeIndex> {
        calls
            .iter()
            .filter_map(|address| self.findings.graph.find_address(*address))
            .find(|node| self.findings.is_attacker(Some(*node)))
    }

    /// The name of the first planted file among `paths`.
    pub fn find_planted_name<'p>(&self, paths: impl IntoIterator<Item = &'p String>) -> Option<&'a str> {
        let node = paths.into_iter().find_map(|path| self.planted.get(path.as_str()))?;
        Some(&self.findings.graph[*node].name)
    }

    /// Whether `file` is known and last changed before the attacker's first entry.
    pub fn is_unchanged(&self, file: Option<&File>) -> bool {
        file.is_some_and(|file| self.predates(file.changed))
    }

    /// The weight of an alert that names this file or process.
    pub fn get_alert_weight(&self, class: NodeClass, key: &str) -> Option<f64> {
        let graph = &self.findings.graph;
        let on = |host| self.findings.alert_weights.get(&graph.find_artifact(class, host, key)?).copied();
        let run_by_a_flagged_process = || {
            let processes = self.findings.alert_weights.iter().map(|(node, weight)| (&graph[*node], *weight));
            let here = processes.filter(|(node, _)| {
                node.class == NodeClass::Process && node.host.is_none_or(|host| host == self.host_evidence.host)
            });
            // The program, or the script that an interpreter was given. Later words are what it worked on.
            let running = here.filter(|(node, _)| {
                classify_suspicious_path(key).is_some() && node.name.split_whitespace().take(2).any(|word| word == key)
            });
            running.map(|(_, weight)| weight).reduce(f64::max)
        };
        on(Some(self.host_evidence.host)).or_else(|| on(None)).or_else(run_by_a_flagged_process)
    }
}

pub fn existed_before(context: &ScoringContext, file: &File) -> bool {
    file.born.is_some_and(|born| context.predates(born) && born + PARAMETERS.max_write_duration < file.changed)
}

/// A new script in a directory such as `/etc/cron.daily` is one thing, not a list of entries.
pub fn is_whole_program(context: &ScoringContext, file: &File) -> bool {
    is_program(file) && file.packaged == PackageStatus::No && is_drop_in(&file.path) && !existed_before(context, file)
}
