//! Splits feedback into sentences, and resolves their words to the incident's entities.

use std::net::SocketAddr;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use stair_api::{Disposition, NodeClass};

use crate::objectives::IncidentContext;
use stair_analysis::graph::{Graph, Node, NodeIndex};

/// Brute-force attacks try common words as account names, so these never resolve to an entity.
const STOP_WORDS: &str = "a an the that is are was were has have been our my me us ours mine it on and or not no yes do don't never too also to up of one \
                       account user host server address ip file script process job key service please must stay block keep";

pub struct EntityCandidate {
    pub id: String,
    pub class: NodeClass,
    pub name: String,
    pub label: String,
    is_suspected: bool,
}

/// A word, with every entity that it can refer to.
pub struct EntityMention {
    pub candidates: Vec<EntityCandidate>,
}

impl EntityMention {
    /// The only candidate, or the only suspected one.
    pub fn find_unique_candidate(&self) -> Option<&EntityCandidate> {
        self.candidates
            .iter()
            .exactly_one()
            .ok()
            .or_else(|| self.candidates.iter().filter(|candidate| candidate.is_suspected).exactly_one().ok())
    }

    pub fn get_name(&self) -> String {
        self.find_unique_candidate().unwrap_or(&self.candidates[0]).name.clone()
    }
}

pub struct Sentence {
    pub text: String,
    /// In lower case, with `§` for each entity.
    pub template: String,
    pub entities: Vec<EntityMention>,
}

pub fn format_node_label(graph: &Graph, node: NodeIndex) -> String {
    let node = &graph[node];
    node.host.map_or_else(|| node.name.clone(), |host| format!("{} on {}", node.name, graph[host].name))
}

pub fn find_label(case: IncidentContext, id: &str) -> Option<String> {
    let graph = &case.findings.graph;
    let without_node = || {
        let word = id.strip_prefix("address:").or_else(|| id.splitn(3, ':').nth(2))?;
        resolve_word(case, word).into_iter().find(|candidate| candidate.id == id).map(|candidate| candidate.label)
    };
    graph.find_node(id).map(|node| format_node_label(graph, node)).or_else(without_node)
}

pub fn parse_sentences(case: IncidentContext, text: &str) -> Vec<Sentence> {
    fn compile_pattern(text: &str) -> Regex {
        Regex::new(text).expect("the pattern is valid")
    }
    static WRAPPED_LINE: LazyLock<Regex> = LazyLock::new(|| {
        compile_pattern(r"(?i)\b(that|if|whether|unless|think|sure|not|but|and|or|is|are|the|our),?[ \t\r]*\n")
    });
    static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"[.!;]+(?:\s+|$)|\n"));
    static CONDITION: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r"(?i)\b(?:if|unless|when|until)\b"));
    static PROHIBITION: LazyLock<Regex> =
        LazyLock::new(|| compile_pattern(r"(?:,? (?:and |so |- |— )(?:please )?|, )((?i:don't|do not|never) )"));
    let text = text.replace('’', "'").replace("[.]", ".").replace('§', "");
    let text = WRAPPED_LINE.replace_all(&text, "$1 ");
    let clauses = |text| if CONDITION.is_match(text) { text.into() } else { PROHIBITION.replace_all(text, "\n$1") };
    let text = SENTENCE_END.split(&text).map(clauses).join("\n");
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| parse_sentence(case, line)).collect()
}

fn parse_sentence(case: IncidentContext, text: &str) -> Sentence {
    let (mut words, mut entities): (Vec<String>, Vec<EntityMention>) = (Vec::new(), Vec::new());
    for token in text.split_whitespace() {
        let word = token.trim_end_matches([',', '?', ':']).trim_matches(['"', '\'', '`', '*', '(', ')', '“', '”']);
        let punctuation = [",", "?"].into_iter().find(|mark| token.ends_with(mark)).unwrap_or_default();
        let lower = word.to_lowercase().replace("isn't", "is not").replace("aren't", "are not");
        // In "our backup server", "backup" describes, and names no account.
        let is_modifier = words.iter().any(|word| ["our", "my", "is", "are"].contains(&word.as_str()))
            && word.chars().all(char::is_alphabetic);
        let readings = if is_modifier || STOP_WORDS.split_whitespace().contains(&lower.as_str()) {
            Vec::new()
        } else {
            resolve_word(case, word)
        };
        let host = readings
            .iter()
            .find(|candidate| candidate.class == NodeClass::Host)
            .filter(|_| words.ends_with(&["§".into(), "on".into()]));
        let host_suffix = host.map(|host| format!(" on {}", host.name));
        match (host_suffix, entities.last_mut()) {
            (Some(host_suffix), Some(entity))
                if entity.candidates.iter().any(|candidate| candidate.label.ends_with(&host_suffix)) =>
            {
                entity.candidates.retain(|candidate| candidate.label.ends_with(&host_suffix));
                words.pop();
            }
            _ if readings.is_empty() => words.push(lower + punctuation),
            _ => {
                words.push(format!("§{punctuation}"));
                entities.push(EntityMention { candidates: readings });
            }
        }
    }
    Sentence { text: text.to_owned(), template: words.join(" "), entities }
}

fn resolve_word(case: IncidentContext, word: &str) -> Vec<EntityCandidate> {
    let graph = &case.findings.graph;
    let candidate = |index: NodeIndex| {
        let node = &graph[index];
        EntityCandidate {
            id: node.id.clone(),
            class: node.class,
            name: node.name.clone(),
            label: format_node_label(graph, index),
            is_suspected: node.disposition >= Disposition::Suspected,
        }
    };
    let without_node = |id, class, label| EntityCandidate { id, class, name: word.into(), label, is_suspected: false };
    if let Ok(address) = word.parse().or_else(|_| word.parse::<SocketAddr>().map(|socket| socket.ip())) {
        let address = address.to_canonical();
        let new = || EntityCandidate {
            name: address.to_string(),
            ..without_node(format!("address:{address}"), NodeClass::Address, address.to_string())
        };
        return vec![graph.find_address(address).map_or_else(new, candidate)];
    }
    if let Some(node) =
        graph.find_node(word).or_else(|| graph.find_host(word).filter(|host| graph[*host].is_internal_asset()))
    {
        return vec![candidate(node)];
    }
    let has_file_name =
        |node: &Node| node.class == NodeClass::File && word.contains('.') && node.name.rsplit('/').next() == Some(word);
    let mut readings = graph
        .iter_nodes()
        .filter(|(_, node)| node.name == word || has_file_name(node))
        .map(|(index, _)| candidate(index))
        .collect_vec();
    if readings.iter().any(|candidate| candidate.class == NodeClass::Service) {
        readings.retain(|candidate| candidate.class == NodeClass::Service || candidate.is_suspected);
    }
    if readings.is_empty() {
        for (host, class) in list_unmodeled_entities(case, word) {
            let label = format!("{word} on {}", graph[host].name);
            readings.push(without_node(graph.format_artifact_id(class, Some(host), word), class, label));
        }
    }
    readings
}

/// The hosts whose survey lists `word` as a file or account. On a suspected host with no survey, any file path is
/// accepted.
fn list_unmodeled_entities(case: IncidentContext, word: &str) -> Vec<(NodeIndex, NodeClass)> {
    let graph = &case.findings.graph;
    let surveys = case.state.list_full_surveys().rev().unique_by(|survey_record| &survey_record.host);
    let surveyed_entities = surveys.filter_map(|survey_record| {
        let file = survey_record.survey.files.iter().any(|file| file.path == word).then_some(NodeClass::File);
        let account =
            survey_record.survey.accounts.iter().any(|account| account.name == word).then_some(NodeClass::Account);
        graph.find_host(&survey_record.host).zip(file.or(account))
    });
    let unsurveyed_hosts = graph.iter_nodes().filter(|(_, node)| {
        node.is_internal_asset()
            && node.disposition >= Disposition::Suspected
            && case.state.get_last_survey(&node.name).is_none()
    });
    let assumed_files = unsurveyed_hosts.filter(|_| is_file_path(word)).map(|(host, _)| (host, NodeClass::File));
    surveyed_entities.chain(assumed_files).collect()
}

fn is_file_path(word: &str) -> bool {
    stair_harness::is_path(word) && word.matches('/').count() > 1
}
