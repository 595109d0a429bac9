//! Citations from a claim to its evidence.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use stair_api::{Evidence, EvidenceRef, Incident};

use crate::document::{RichText, Span};

const MAX_CITATIONS_PER_CLAIM: usize = 2;

/// The text of each cited line.
pub type ExcerptMap = BTreeMap<EvidenceRef, String>;

/// Numbers an incident's evidence E1, E2 and so on, and records which lines were cited.
pub struct Citations<'a> {
    numbers: HashMap<&'a str, usize>,
    excerpts: &'a ExcerptMap,
    cited: RefCell<BTreeSet<EvidenceRef>>,
}

impl<'a> Citations<'a> {
    pub fn new(incident: &'a Incident, excerpts: &'a ExcerptMap) -> Self {
        let hashes = incident.evidence.iter().map(|evidence| evidence.sha256.as_str()).unique();
        Self { numbers: hashes.zip(1..).collect(), excerpts, cited: RefCell::default() }
    }

    pub fn cite_evidence(&self, pointers: &[EvidenceRef]) -> RichText {
        let known = pointers.iter().unique().filter_map(|pointer| Some((pointer, self.numbers.get(&*pointer.sha256)?)));
        known.take(MAX_CITATIONS_PER_CLAIM).fold(RichText::default(), |all, (pointer, number)| {
            self.cited.borrow_mut().insert(pointer.clone());
            let quoted = self.excerpts.contains_key(pointer);
            let anchor = if quoted { format!("e{number}-{}", pointer.line) } else { format!("e{number}") };
            all.with_text(" ").with_span(Span::Citation { text: format!("E{number}:{}", pointer.line), anchor })
        })
    }

    pub fn get_number(&self, evidence: &Evidence) -> usize {
        self.numbers[evidence.sha256.as_str()]
    }

    /// The evidence number, line number and text of each quoted line, sorted.
    pub fn list_quoted_lines(&self) -> impl Iterator<Item = (usize, u64, &'a str)> {
        let lines = self.excerpts.iter();
        lines.filter_map(|(at, text)| Some((*self.numbers.get(&*at.sha256)?, at.line, text.as_str()))).sorted()
    }

    pub fn into_cited(self) -> BTreeSet<EvidenceRef> {
        self.cited.into_inner()
    }
}
