//! An index of an incident's entity names and ids, for finding their mentions in text.

use std::cmp::Reverse;
use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use stair_api::{Capability, EvidenceRef, Incident, NodeKind};

use crate::notebook::format::format_citation;
use crate::text::Span;

const NAME_LENGTHS: std::ops::RangeInclusive<usize> = 2..=300;

/// Each number is an index into the incident's list of that kind.
#[derive(Debug, Clone, PartialEq)]
pub enum MentionTarget {
    Node(usize),
    Technique(usize),
    Proposal(usize),
    Question(usize),
    Action(usize),
    Capability(usize),
    Citation(EvidenceRef),
}

pub struct Mention<'a> {
    pub span: Span,
    /// Never empty. One name can refer to several entities, such as `root` on two hosts.
    pub targets: &'a [MentionTarget],
}

pub struct EntityIndex {
    names: AhoCorasick,
    targets_by_pattern: Vec<Vec<MentionTarget>>,
}

impl EntityIndex {
    pub fn new(incident: &Incident, capabilities: &[Capability]) -> Self {
        let mut targets_by_name = HashMap::<String, Vec<MentionTarget>>::new();
        let mut add = |name: &dyn ToString, target| {
            let name = name.to_string();
            if NAME_LENGTHS.contains(&name.len()) && name.contains(char::is_alphanumeric) {
                targets_by_name.entry(name).or_default().push(target);
            }
        };
        incident
            .proposals
            .iter()
            .enumerate()
            .for_each(|(index, proposal)| add(&proposal.id, MentionTarget::Proposal(index)));
        incident
            .questions
            .iter()
            .enumerate()
            .for_each(|(index, question)| add(&question.id, MentionTarget::Question(index)));
        incident.actions.iter().enumerate().for_each(|(index, action)| add(&action.id, MentionTarget::Action(index)));
        incident
            .techniques
            .iter()
            .enumerate()
            .for_each(|(index, technique)| add(&technique.id, MentionTarget::Technique(index)));
        capabilities
            .iter()
            .enumerate()
            .for_each(|(index, capability)| add(&capability.name, MentionTarget::Capability(index)));
        let rationales = incident.proposals.iter().flat_map(|proposal| &proposal.grounds);
        let rationales = rationales.chain(incident.questions.iter().flat_map(|question| &question.grounds));
        for pointer in rationales.filter_map(|rationale| rationale.evidence.first()) {
            add(&format_citation(incident, pointer).unwrap_or_default(), MentionTarget::Citation(pointer.clone()));
        }
        for (index, node) in incident.nodes.iter().enumerate().filter(|(_, node)| node.kind != NodeKind::Defender) {
            add(&node.name, MentionTarget::Node(index));
            node.aliases
                .iter()
                .filter(|alias| **alias != node.name)
                .for_each(|alias| add(alias, MentionTarget::Node(index)));
        }
        let (names, meanings): (Vec<_>, _) = targets_by_name.into_iter().unzip();
        Self {
            names: AhoCorasick::new(names).expect("names are few and short enough for an automaton"),
            targets_by_pattern: meanings,
        }
    }

    /// Whole-word matches in `text[within]`, in order. Overlaps resolve to the leftmost longest match.
    pub fn find_mentions(&self, text: &str, within: Span) -> Vec<Mention<'_>> {
        let found = self.names.find_overlapping_iter(aho_corasick::Input::new(text).span(within));
        let mut mentions: Vec<_> = (found.filter(|found| has_word_boundaries(text, found.range())))
            .map(|found| Mention { span: found.range(), targets: &self.targets_by_pattern[found.pattern().as_usize()] })
            .collect();
        mentions.sort_by_key(|mention| (mention.span.start, Reverse(mention.span.end)));
        mentions.dedup_by(|later, earlier| later.span.start < earlier.span.end);
        mentions
    }
}

/// Only ASCII characters continue a word, since Chinese and Japanese have no spaces between words.
fn has_word_boundaries(text: &str, span: Span) -> bool {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let joins = |adjacent: Option<&u8>, following: Option<&u8>, separators: &[u8]| {
        adjacent.is_some_and(|adjacent| {
            is_word(adjacent) || separators.contains(adjacent) && following.is_some_and(is_word)
        })
    };
    let (mut before, mut after) = (text.as_bytes()[..span.start].iter().rev(), text.as_bytes()[span.end..].iter());
    let trailing_separators: &[u8] = if text[span].contains("::") { b".-:" } else { b".-" };
    !joins(before.next(), before.next(), b".-/") && !joins(after.next(), after.next(), trailing_separators)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::build_incident;

    fn find_names(text: &str) -> Vec<&str> {
        let entity_index = EntityIndex::new(&build_incident("fd00::1"), &[]);
        entity_index.find_mentions(text, 0..text.len()).into_iter().map(|mention| &text[mention.span]).collect()
    }

    #[test]
    fn names_are_found_in_prose_of_any_script() {
        let text = "🔥攻撃者203.0.113.9が `/tmp/a b.sh` as root. See INC-1-P1, T1110 and http://203.0.113.9:80/x";
        assert_eq!(find_names(text), ["203.0.113.9", "/tmp/a b.sh", "root", "INC-1-P1", "T1110", "203.0.113.9"]);
    }

    #[test]
    fn part_of_a_longer_name_is_not_a_mention() {
        assert_eq!(find_names("203.0.113.99 rootkit /var/root chroot INC-1-P12 T1110.001 fd00::1:2"), [""; 0]);
    }
}
