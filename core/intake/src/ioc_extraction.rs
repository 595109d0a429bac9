//! Extracts indicators of compromise from free text: a ticket, an abuse report, a list of addresses.

use std::net::IpAddr;
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use stair_api::Severity;

use crate::is_internal;
use crate::limits::MAX_FREE_TEXT_BYTES;
use crate::merge::Aggregator;
use crate::normalize::{self, is_hash, is_host_name, is_unicast, truncate_name, truncate_text};
use crate::parsed_event::ParsedEvent;
use crate::{Machine, MentionedEntity, Platform, Threat, gaps, threat};

const MAX_TITLE_LINES: u64 = 8;
/// A longer text is not assigned one overall threat.
const MAX_REPORT_LINES: usize = 40;
const MIN_SENTENCE_WORDS: usize = 4;
const REFANG_REPLACEMENTS: [(&str, &str); 12] = [
    ("[.]", "."),
    ("(.)", "."),
    ("{.}", "."),
    ("[dot]", "."),
    ("(dot)", "."),
    ("\\.", "."),
    ("[://]", "://"),
    ("[:]", ":"),
    ("[@]", "@"),
    ("[at]", "@"),
    ("hxxp", "http"),
    ("hXXp", "http"),
];
/// Suffixes that identify a bare word as a domain. Those that are also file extensions are excluded.
const TOP_LEVEL_DOMAINS: [&str; 20] = [
    "com", "net", "org", "io", "info", "biz", "ru", "cn", "xyz", "top", "tk", "co", "uk", "de", "su", "onion", "site",
    "online", "example", "test",
];
const FILE_EXTENSIONS: [&str; 14] =
    ["exe", "dll", "ps1", "bat", "vbs", "js", "php", "jsp", "aspx", "sh", "py", "zip", "docm", "lnk"];
const HOST_WORDS: [&str; 8] = ["host", "server", "machine", "workstation", "laptop", "hostname", "on", "instance"];
const ACCOUNT_WORDS: [&str; 3] = ["user", "account", "username"];
/// Words that follow "user" or "account" without being a name.
const ACCOUNT_STOP_WORDS: [&str; 28] = [
    "a",
    "account",
    "accounts",
    "agent",
    "and",
    "at",
    "but",
    "can",
    "compromise",
    "credentials",
    "for",
    "from",
    "had",
    "has",
    "in",
    "is",
    "name",
    "of",
    "on",
    "or",
    "reported",
    "reports",
    "that",
    "the",
    "to",
    "was",
    "who",
    "with",
];

fn compile_pattern(text: &str) -> Regex {
    RegexBuilder::new(text).case_insensitive(true).build().expect("the built-in pattern is valid")
}

static BENIGN_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?-u)\b((is|are) (our|ours|mine|my|fine|expected|safe|known good)|legitimate|benign|trusted|harmless|false positive|(allow|white)[ -]?list|(not|n't) (block|malicious|hostile))",
    )
});
static MALICIOUS_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"(?-u)\b(attack|malicious|suspicious|hostile|intru|compromis|unauthori[sz]ed|indicators?\b|iocs?\b|block|hack|breach)",
    )
});

/// Lines that no decoder recognised. They are classified as free text or unreadable at the end of the input.
#[derive(Default)]
pub struct UnparsedLines {
    lines: Vec<UnparsedLine>,
    bytes: usize,
}

struct UnparsedLine {
    line: u64,
    text: String,
    cause: &'static str,
}

#[derive(Default)]
struct Indicators {
    external_machines: Vec<Machine>,
    internal_machines: Vec<Machine>,
    accounts: Vec<String>,
    mentions: Vec<MentionedEntity>,
    defanged: bool,
}

impl UnparsedLines {
    /// Returns false if the buffer is full.
    pub fn try_push(&mut self, line: u64, text: &str, cause: &'static str) -> bool {
        self.bytes += text.len() + size_of::<UnparsedLine>();
        if self.bytes <= MAX_FREE_TEXT_BYTES {
            self.lines.push(UnparsedLine { line, text: text.to_owned(), cause });
        }
        self.bytes <= MAX_FREE_TEXT_BYTES
    }

    /// Discards the title lines above a table's header.
    pub fn drop_title(&mut self, header_line: u64) {
        if header_line <= MAX_TITLE_LINES {
            self.lines.retain(|unparsed| contains_indicator(&unparsed.text));
        }
    }

    pub fn finish(self, merger: &mut Aggregator) {
        let has_no_records = merger.get_record_counts().read == 0;
        let is_prose = |unparsed: &UnparsedLine| {
            let indicators = Indicators::from_text(&unparsed.text);
            let has_threat = || {
                threat::classify_text(&unparsed.text)
                    .is_some_and(|classification| classification.threat != Threat::Noise)
            };
            if has_no_records {
                indicators.has_strong_indicator() || is_sentence(&unparsed.text) && has_threat()
            } else {
                let has_address = indicators
                    .external_machines
                    .iter()
                    .chain(&indicators.internal_machines)
                    .any(|machine| machine.address.is_some());
                let reports = is_sentence(&unparsed.text)
                    && (has_address || has_threat() || MALICIOUS_PATTERN.is_match(&unparsed.text));
                indicators.has_strong_indicator() && (indicators.defanged || reports)
            }
        };
        let all = has_no_records && self.lines.iter().any(is_prose);
        let (prose, unreadable_lines): (Vec<_>, Vec<_>) =
            self.lines.into_iter().partition(|unparsed| all || is_prose(unparsed));
        unreadable_lines.iter().for_each(|unparsed| merger.count_unreadable(unparsed.line, unparsed.cause));
        if unreadable_lines.iter().any(|unparsed| contains_indicator(&unparsed.text)) {
            merger.record_gap(gaps::UNREADABLE_RECORDS);
        }
        if !prose.is_empty() {
            extract_events(&prose, merger);
        }
    }
}

/// An unreadable line that names no address, domain or hash, such as one of a stack trace, is no coverage gap.
pub fn contains_indicator(text: &str) -> bool {
    Indicators::from_text(text).has_strong_indicator()
}

fn is_sentence(text: &str) -> bool {
    let is_word = |word: &&str| {
        word.trim_matches(|character: char| character.is_ascii_punctuation()).chars().all(char::is_alphabetic)
    };
    let words = text.split_whitespace().filter(|word| word.chars().any(char::is_alphabetic)).filter(is_word).count();
    words >= MIN_SENTENCE_WORDS && 2 * words >= text.split_whitespace().count()
}

/// Each sentence inherits the threat and host of the full text, unless it names its own.
fn extract_events(prose: &[UnparsedLine], merger: &mut Aggregator) {
    let full_text = prose.iter().map(|unparsed| unparsed.text.as_str()).collect::<Vec<_>>().join("\n");
    let named_threat = |text: &str| {
        threat::classify_text(text)
            .map(|classification| classification.threat)
            .filter(|threat| *threat != Threat::Noise)
    };
    let all_indicators = Indicators::from_text(&full_text);
    // Rows of an unmapped table also lack spaces, but contain cells that are not indicators.
    let is_item = |text: &str| {
        let mut cells = text.split([',', ';', '|']).filter(|cell| !cell.is_empty());
        !text.contains(char::is_whitespace)
            && (cells.clone().count() == 1 || cells.all(|it| !Indicators::from_text(it).is_empty()))
    };
    let is_list = prose.iter().all(|unparsed| is_item(&unparsed.text));
    let is_threat_report = is_list || all_indicators.defanged || MALICIOUS_PATTERN.is_match(&full_text);
    let overall_threat = named_threat(&full_text)
        .filter(|_| prose.len() <= MAX_REPORT_LINES)
        .or(is_threat_report.then_some(Threat::Other));
    let sentences = prose.iter().filter(|unparsed| is_sentence(&unparsed.text)).count();
    if !is_threat_report && 2 * sentences < prose.len() {
        merger.add_warning(
            prose[0].line,
            "this is in no known format, so only its indicators were read and it may hold more",
        );
        merger.record_gap(gaps::UNKNOWN_FORMAT);
    }
    let platform = detect_platform(&full_text);
    let mut has_emitted = false;
    for unparsed in prose {
        merger.count_record("prose");
        for sentence in unparsed.text.split_inclusive("; ").flat_map(|part| part.split_inclusive(". ")) {
            let indicators = Indicators::from_text(sentence);
            let own_threat = named_threat(sentence);
            if indicators.is_empty() && (own_threat.is_none() || has_emitted || all_indicators.has_strong_indicator()) {
                continue;
            }
            has_emitted = true;
            // A plain URL is usually a reference; malicious ones are defanged or listed.
            let is_marked = is_list || indicators.defanged || !indicators.external_machines.is_empty();
            let is_incidental = !is_marked && (sentence.contains("://") || prose.len() > MAX_REPORT_LINES);
            let threat = own_threat.or(overall_threat).filter(|_| !is_incidental && !BENIGN_PATTERN.is_match(sentence));
            let hosts = if indicators.internal_machines.is_empty() {
                &all_indicators.internal_machines[..all_indicators.internal_machines.len().min(1)]
            } else {
                &indicators.internal_machines
            };
            let pairs = (0..hosts.len().max(indicators.external_machines.len()).max(1)).map(|index| {
                (hosts.get(index).or(hosts.first()).cloned(), indicators.external_machines.get(index).cloned())
            });
            for (host, remote) in pairs {
                let title = if is_sentence(sentence) { sentence.trim() } else { "Reported indicator" };
                let mut event = threat.map_or_else(
                    || ParsedEvent::new_routine(title),
                    |threat| ParsedEvent::new_alert(title, threat, false),
                );
                if let Some(threat) = threat {
                    event.what.severity =
                        threat::ThreatClassification::from_threat(threat).cap_severity(Severity::High);
                }
                (event.what.host, event.what.remote, event.what.platform) = (host, remote, platform);
                event.what.account = indicators.accounts.first().cloned();
                let others = indicators.accounts.iter().skip(1).cloned().map(MentionedEntity::Account);
                others.chain(indicators.mentions.iter().cloned()).for_each(|mention| event.add_mention(mention));
                merger.add_event(event, unparsed.line);
            }
        }
    }
}

fn detect_platform(text: &str) -> Platform {
    let patterns = [
        (Platform::Windows, r"(?-u)\b(windows|powershell|rdp|active directory|domain controller|[a-z]:\\)|\.exe\b"),
        (Platform::Identity, r"(?-u)\b(okta|entra|azure ad|office 365|microsoft 365|mailbox|sign-in|mfa)\b"),
        (Platform::Cloud, r"(?-u)\b(aws|ec2|s3|iam|gcp|azure|access key)\b"),
    ];
    patterns
        .iter()
        .find(|(_, source)| compile_pattern(source).is_match(text))
        .map_or(Platform::Unknown, |(platform, _)| *platform)
}

impl Indicators {
    fn from_text(text: &str) -> Self {
        let mut found = Self::default();
        let mut previous_word = String::new();
        for token in text
            .split(|character: char| character.is_whitespace() || ",;\"<>`|=".contains(character))
            .filter(|word| !word.is_empty())
        {
            let refanged = REFANG_REPLACEMENTS.iter().fold(token.to_owned(), |word, (fang, plain)| {
                if word.contains(fang) { word.replace(fang, plain) } else { word }
            });
            let defanged = refanged != token;
            found.defanged |= defanged;
            let word = refanged
                .trim_start_matches(['(', '[', '\'', '*'])
                .trim_end_matches(['.', ')', ']', '\'', ':', '!', '?', '*']);
            found.add_token(word, &previous_word, defanged);
            previous_word = word.to_lowercase();
        }
        found
    }

    fn add_token(&mut self, word: &str, previous_word: &str, defanged: bool) {
        let (scheme, rest) = word.split_once("://").unwrap_or(("", word));
        let authority = rest.split('/').next().unwrap_or_default();
        let name = authority.split(':').next().unwrap_or_default();
        let suffix = name.rsplit_once('.').map(|(_, suffix)| suffix.to_ascii_lowercase()).unwrap_or_default();
        let is_plain_name = is_host_name(word) && word.starts_with(|first: char| first.is_ascii_alphabetic());
        let is_windows_path = word.get(1..3) == Some(":\\") || word.starts_with("\\\\");
        if let Some((address, _)) = normalize::parse_endpoint(authority) {
            self.add_address(address, previous_word);
        } else if is_hash(word) {
            self.mentions.push(MentionedEntity::Hash(word.to_ascii_lowercase()));
        } else if is_windows_path || word.starts_with('/') && word[1..].contains('/') {
            self.mentions.push(MentionedEntity::File(truncate_text(word)));
        } else if word.len() == 20 && (word.starts_with("AKIA") || word.starts_with("ASIA"))
            || word.starts_with("arn:aws")
        {
            self.mentions.push(MentionedEntity::CloudResource(truncate_name(word)));
        } else if ACCOUNT_WORDS.contains(&previous_word) && !ACCOUNT_STOP_WORDS.contains(&word.to_lowercase().as_str())
        {
            self.accounts.extend(normalize::parse_directory_account(word).map(truncate_name));
        } else if is_plain_name
            && !defanged
            && HOST_WORDS.contains(&previous_word)
            && word.contains(|character: char| character.is_ascii_digit() || character == '-')
        {
            self.internal_machines.push(Machine { name: Some(word.to_owned()), address: None });
        } else if is_host_name(name)
            && !suffix.is_empty()
            && (!scheme.is_empty() || defanged || TOP_LEVEL_DOMAINS.contains(&suffix.as_str()))
        {
            self.mentions.push(MentionedEntity::Domain(name.to_ascii_lowercase()));
        } else if is_plain_name && FILE_EXTENSIONS.contains(&suffix.as_str()) {
            self.mentions.push(MentionedEntity::File(truncate_text(word)));
        }
    }

    fn add_address(&mut self, address: IpAddr, previous_word: &str) {
        if !is_unicast(address) {
            return;
        }
        match self.internal_machines.last_mut() {
            // As in "web-1 (10.0.0.5)".
            Some(Machine { name: Some(name), address: unknown @ None }) if name.eq_ignore_ascii_case(previous_word) => {
                *unknown = Some(address)
            }
            _ if previous_word == "from"
                || !is_internal(address) && !HOST_WORDS.contains(&previous_word) && previous_word != "our" =>
            {
                self.external_machines.push(Machine::from_address(address));
            }
            _ => self.internal_machines.push(Machine::from_address(address)),
        }
    }

    /// Paths and account names are too common in any text to count.
    fn has_strong_indicator(&self) -> bool {
        let has_address = self.internal_machines.iter().any(|machine| machine.address.is_some());
        has_address
            || !self.external_machines.is_empty()
            || self.mentions.iter().any(|mention| !matches!(mention, MentionedEntity::File(_)))
    }

    fn is_empty(&self) -> bool {
        self.external_machines.is_empty()
            && self.internal_machines.is_empty()
            && self.accounts.is_empty()
            && self.mentions.is_empty()
    }
}
