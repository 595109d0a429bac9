//! Sums the signals of scoring rules for each candidate, and turns the sums into verdicts.

use std::sync::LazyLock;

use stair_types::format::truncate_chars;
use stair_types::redaction::redact_text;
use stair_types::{Disposition, NodeClass, Rationale};

use super::{Solver, select_rules};
use crate::candidates::accounts::list_account_candidates;
use crate::candidates::context::ScoringContext;
use crate::candidates::entries::{EntryFile, build_drop_in_candidate, build_entry_candidate, list_entry_files};
use crate::candidates::files::list_file_candidates;
use crate::candidates::processes::list_process_candidates;
use crate::candidates::{Candidate, ScoredCandidate};
use crate::data::SCALE;
use crate::facts::InferencePass;
use crate::facts::score::EvidenceScore;
use crate::findings::Findings;
use crate::findings::artifacts::Artifact;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::signal_log::SignalSubject;
use crate::graph::NodeIndex;
use crate::rules::ScoringRule;
use crate::signal::{Claim, Signal, Subject};

fn add_signal(scored: &mut ScoredCandidate, rule_id: &'static str, mut signal: Signal) {
    let Claim::Score(score) = std::mem::replace(&mut signal.claim, Claim::Observed) else {
        unreachable!("the scoring rule {rule_id} returned a claim other than Score")
    };
    scored.score.merge(*score);
    scored.signals.push(Signal { rule_id, ..signal });
}

fn score_candidates<'a>(
    context: &ScoringContext,
    candidates: impl IntoIterator<Item = Candidate<'a>>,
) -> Vec<ScoredCandidate<'a>> {
    static RULES: LazyLock<Vec<(&str, ScoringRule)>> = LazyLock::new(|| select_rules!(Score));
    let score_candidate = |candidate| {
        let mut scored = ScoredCandidate { candidate, score: EvidenceScore::default(), signals: Vec::new() };
        for (rule_id, evaluate) in RULES.iter() {
            let Some(signal) = evaluate(context, &scored.candidate, &scored.score) else { continue };
            add_signal(&mut scored, rule_id, signal);
            // Age is the last evidence about an old candidate, except that an account's user id still counts.
            if scored.score.cleared.is_some() || scored.score.predates_entry && scored.candidate.as_account().is_none()
            {
                break;
            }
        }
        scored
    };
    candidates.into_iter().map(score_candidate).collect()
}

fn score_accounts<'a>(context: &ScoringContext, host_evidence: &'a HostEvidence<'a>) -> Vec<ScoredCandidate<'a>> {
    let graph = &context.findings.graph;
    let mut accounts = score_candidates(context, list_account_candidates(context, host_evidence));
    accounts.retain(|ScoredCandidate { candidate, score, .. }| {
        // An account that the attacker only logged in to is confirmed too, and must not count as one that they created.
        let node = graph.find_artifact(NodeClass::Account, Some(host_evidence.host), &candidate.key);
        let is_compromised =
            node.is_some_and(|node| graph[node].is_confirmed() && graph[node].asserted_hostile.is_none());
        score.get_probability() >= if is_compromised { SCALE.confirmed } else { SCALE.suspected }
    });
    accounts
}

fn score_entries<'a>(context: &ScoringContext, host_evidence: &'a HostEvidence<'a>) -> Vec<ScoredCandidate<'a>> {
    let rules = select_rules!(EntryFile);
    let mut results = Vec::new();
    for EntryFile { file, entries } in list_entry_files(context, host_evidence) {
        let mut scored =
            score_candidates(context, entries.iter().map(|seen| build_entry_candidate(context, seen, file)));
        if let Some(file) = file {
            for (rule_id, evaluate) in &rules {
                for signal in evaluate(context, file, &scored) {
                    let Subject::Entry(index) = signal.subject else {
                        unreachable!("the rule {rule_id} returned a subject other than Entry")
                    };
                    add_signal(&mut scored[index], rule_id, signal);
                }
            }
            let drop_in = score_candidates(context, build_drop_in_candidate(context, file, entries[0], &scored));
            results.extend(drop_in.into_iter().filter(|scored| !scored.signals.is_empty()));
        }
        results.extend(scored);
    }
    results
}

impl Solver<'_> {
    /// Each class of candidate is scored against the verdicts on the classes before it.
    pub(super) fn score_host(&mut self, host_evidence: &HostEvidence) {
        self.score_class(host_evidence, |context| {
            score_candidates(context, list_file_candidates(context, host_evidence))
        });
        self.score_class(host_evidence, |context| {
            score_candidates(context, list_process_candidates(context, host_evidence))
        });
        self.score_class(host_evidence, |context| score_accounts(context, host_evidence));
        self.score_class(host_evidence, |context| score_entries(context, host_evidence));
    }

    fn score_class<'a>(
        &mut self,
        host_evidence: &HostEvidence,
        score: impl Fn(&ScoringContext) -> Vec<ScoredCandidate<'a>>,
    ) {
        let candidates = score(&ScoringContext::new(&self.findings, host_evidence, self.facts.pass));
        let is_host_suspected = self.findings.graph[host_evidence.host].disposition >= Disposition::Suspected;
        for scored in candidates {
            let (graph, candidate, score) = (&self.findings.graph, &scored.candidate, &scored.score);
            let is_asserted = graph.is_asserted_hostile(&graph.format_artifact_id(
                candidate.class,
                Some(host_evidence.host),
                &candidate.key,
            ));
            let belief = if is_asserted { 1.0 } else { score.get_probability() };
            let is_reportable = match score.cleared {
                Some(_) => is_host_suspected && score.weight >= SCALE.fair,
                None => belief >= SCALE.suspected && (is_host_suspected || score.is_linked),
            };
            if belief >= SCALE.confirmed || self.facts.pass == InferencePass::Last && is_reportable {
                self.record_verdict(host_evidence, scored, belief);
            }
        }
    }

    fn record_verdict(&mut self, host_evidence: &HostEvidence, scored: ScoredCandidate, belief: f64) {
        let ScoredCandidate { candidate: Candidate { class, key, name, trace, evidence, .. }, score, signals } = scored;
        let Findings { graph, artifacts: traces, .. } = &mut self.findings;
        let name = truncate_chars(&redact_text(&name), 300);
        let node = graph.get_or_add_artifact(class, Some(host_evidence.host), &key, &name);
        if graph[node].evidence.is_empty() {
            graph[node].evidence.push(evidence.clone());
        }
        let is_confirmed = belief >= SCALE.confirmed;
        if graph[node].is_asserted_benign() || !is_confirmed && graph[node].disposition > Disposition::Observed {
            return;
        }
        // Later passes add reasons that follow from this very verdict, so only the first are kept.
        if !is_confirmed || !traces.contains_key(&node) {
            let build_rationale = |text: &str, signals: &[Signal]| Rationale {
                text: format!("{} {text}", truncate_chars(&name, 100)),
                evidence: vec![evidence.clone()],
                rule_ids: signals.iter().map(|signal| signal.rule_id.into()).collect(),
            };
            let rationale = build_rationale(&score.reasons.join("; "), &signals);
            if is_confirmed {
                if !score.reasons.is_empty() {
                    graph.confirm_node(node, rationale);
                }
                let technique =
                    trace.get_technique(trace.get_path().is_some_and(|path| host_evidence.find_site(path).is_some()));
                graph.add_attack_edge(
                    score.actor.unwrap_or(host_evidence.host),
                    node,
                    trace.get_edge_label(),
                    Some(technique),
                );
            } else if let Some(proof) = &score.cleared {
                graph[node].disposition = Disposition::Cleared;
                graph[node].rationales = vec![build_rationale(proof, &signals[signals.len() - 1..])];
            } else {
                graph.suspect_node(node, belief, rationale);
                traces.insert(node, trace.clone());
            }
            for signal in signals {
                self.log_signal(SignalSubject::Node(node), Signal { citations: vec![evidence.clone()], ..signal });
            }
        }
        if is_confirmed {
            self.propagate_artifact(node, trace);
        }
    }

    fn propagate_artifact(&mut self, node: NodeIndex, trace: Artifact) {
        for (rule_id, evaluate) in select_rules!(Artifact) {
            self.apply_signals(rule_id, evaluate(&self.findings, node, &trace));
        }
        if self.findings.artifacts.get(&node).is_none_or(|known| trace.seen >= known.seen) {
            self.findings.artifacts.insert(node, trace);
        }
    }
}
