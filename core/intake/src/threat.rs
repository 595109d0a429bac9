//! Classifies a sensor's alert by the keywords in its title and category.

use std::cell::RefCell;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use foldhash::HashMap;
use serde::Deserialize;
use stair_api::Severity;

use crate::Threat;
use crate::limits::MAX_NAME_BYTES;
use crate::normalize::truncate_bytes;

const MAX_CACHED_TITLES: usize = 2000;

/// The endpoint that an alert affects, if the addresses do not determine it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VictimRole {
    Server,
    Client,
    /// The sender of the packet.
    Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ThreatClassification {
    pub threat: Threat,
    pub victim: VictimRole,
    /// Only the category matched, and rule authors often leave it at a default.
    pub is_from_category: bool,
}

impl ThreatClassification {
    pub fn from_threat(threat: Threat) -> Self {
        Self {
            threat,
            victim: if threat.is_outbound() { VictimRole::Client } else { VictimRole::Server },
            is_from_category: false,
        }
    }

    /// Caps `severity`, since rule sets give policy violations and scans the priority of attacks.
    pub fn cap_severity(self, severity: Severity) -> Severity {
        match self.threat {
            Threat::Noise => Severity::Info,
            Threat::Scan => severity.min(Severity::Low),
            _ if self.is_from_category && self.victim == VictimRole::Client => severity.min(Severity::Medium),
            _ => severity,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeywordRule {
    threat: Threat,
    victim: Option<VictimRole>,
    words: Vec<String>,
}

#[derive(Deserialize)]
struct KeywordRuleFile {
    rule: Vec<KeywordRule>,
}

struct KeywordIndex {
    words: AhoCorasick,
    /// One for each keyword. The matching keyword with the lowest index wins.
    classifications: Vec<ThreatClassification>,
}

static KEYWORD_INDEX: LazyLock<KeywordIndex> = LazyLock::new(|| {
    let KeywordRuleFile { rule: rules } =
        toml::from_str(include_str!("../data/threats.toml")).expect("the built-in rules are valid");
    let verdict = |rule: &KeywordRule| {
        let default = ThreatClassification::from_threat(rule.threat);
        ThreatClassification { victim: rule.victim.unwrap_or(default.victim), ..default }
    };
    let verdicts = rules.iter().flat_map(|rule| rule.words.iter().map(|_| verdict(rule))).collect();
    let words =
        AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(rules.iter().flat_map(|rule| &rule.words));
    KeywordIndex { words: words.expect("the built-in keywords fit the automaton"), classifications: verdicts }
});

/// Lower case, with one space for each run of punctuation and at both ends.
fn normalize_text(text: &str) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len() + 2);
    plain.push(b' ');
    for byte in text.bytes().chain(*b" ") {
        if byte.is_ascii_alphanumeric() {
            plain.push(byte.to_ascii_lowercase());
        } else if plain.last() != Some(&b' ') {
            plain.push(b' ');
        }
    }
    plain
}

pub fn classify_text(text: &str) -> Option<ThreatClassification> {
    let plain = normalize_text(text);
    let earliest = KEYWORD_INDEX.words.find_overlapping_iter(&plain).map(|found| found.pattern()).min()?;
    Some(KEYWORD_INDEX.classifications[earliest.as_usize()])
}

pub fn classify_title(title: &str) -> Option<ThreatClassification> {
    thread_local! {
        /// Alert titles repeat heavily.
        static TITLE_CACHE: RefCell<HashMap<String, Option<ThreatClassification>>> = RefCell::default();
    }
    let title = truncate_bytes(title, MAX_NAME_BYTES);
    TITLE_CACHE.with_borrow_mut(|cache| {
        cache.get(title).copied().unwrap_or_else(|| {
            if cache.len() >= MAX_CACHED_TITLES {
                cache.clear();
            }
            *cache.entry(title.to_owned()).or_insert(classify_text(title))
        })
    })
}

pub fn classify_category(category: &str) -> Option<ThreatClassification> {
    classify_title(category).map(|verdict| ThreatClassification { is_from_category: true, ..verdict })
}

pub fn classify_alert(title: &str, category: &str) -> ThreatClassification {
    classify_title(title)
        .or_else(|| classify_category(category))
        .unwrap_or(ThreatClassification::from_threat(Threat::Other))
}
