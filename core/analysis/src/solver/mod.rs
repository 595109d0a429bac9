//! Runs the rules phase by phase and applies their signals, until the verdicts reach a fixed point.
//!
//! Verdicts propagate along causes: a source, its logins and requests, its access windows, what changed in them, and
//! what that connects to. A pass only adds to finite sets (see `measure_progress`), and `max_passes` bounds it besides.

mod claims;
mod scoring;

use std::sync::LazyLock;

use foldhash::HashSet;
use itertools::Itertools;
use stair_config::Config;
use stair_state::IncidentState;
use stair_types::schema::ModelEvent;

use crate::data::parameters;
use crate::facts::access_windows::list_access_windows;
use crate::facts::alerts::list_alerts;
use crate::facts::credentials::find_exposed_credentials;
use crate::facts::entries::list_established_keys;
use crate::facts::logins::SessionFacts;
use crate::facts::requests::list_undecided_requests;
use crate::facts::timing::{list_hostile_clocks, list_unsampled_windows};
use crate::facts::{Facts, InferencePass};
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::indexes::{AccessWindowIndex, SessionIndex};
use crate::findings::sessions::build_sessions;
use crate::graph::Graph;
use crate::rules::{EventRule, HostRule, IncidentRule, Rule, list_rules};

parameters!("solver", {
    max_passes: usize,
});

/// The id and function of each rule of one phase, in order.
macro_rules! select_rules {
    ($phase:ident) => {
        $crate::solver::RULES_IN_ORDER
            .iter()
            .filter_map(|rule| match rule.phase {
                $crate::rules::Phase::$phase(evaluate) => Some((rule.id, evaluate)),
                _ => None,
            })
            .collect::<Vec<_>>()
    };
}
use select_rules;

static RULES_IN_ORDER: LazyLock<Vec<&Rule>> =
    LazyLock::new(|| list_rules().iter().copied().sorted_by_key(|rule| rule.order).collect());

struct Solver<'a> {
    findings: Findings,
    facts: Facts<'a>,
}

pub fn investigate(ledger: &IncidentState, config: &Config) -> Findings {
    let findings = Findings { graph: Graph::build(ledger, config), ..Findings::default() };
    let hosts = HostEvidence::list_all(ledger, &findings.graph);
    let mut solver = Solver { findings, facts: Facts { hosts: &hosts, config, pass: InferencePass::Direct } };
    solver.run_initial_phases();
    solver.iterate_to_fixed_point();
    solver.run_final_phases(ledger);
    solver.findings.signal_log.finish();
    solver.findings
}

impl Solver<'_> {
    fn run_initial_phases(&mut self) {
        self.run_incident_rules(&select_rules!(Correlation));
        self.findings.sessions = build_sessions(&self.findings.graph, self.facts.hosts);
        self.findings.session_index = SessionIndex::new(&self.findings.sessions, &self.findings.graph);
        self.run_incident_rules(&select_rules!(Authentication));
        let rules = select_rules!(Alert);
        for alert in list_alerts(&self.findings, self.facts.hosts) {
            for (rule_id, evaluate) in &rules {
                self.apply_signals(rule_id, evaluate(&self.findings, &alert));
            }
        }
        self.run_incident_rules(&select_rules!(LogOnly));
    }

    fn iterate_to_fixed_point(&mut self) {
        let max_passes = PARAMETERS.max_passes;
        if (0..max_passes).all(|_| self.run_pass(InferencePass::Direct) || self.run_pass(InferencePass::ByElimination))
        {
            let text = format!("The investigation stopped after {max_passes} rounds, with evidence still to follow.");
            self.findings.coverage_gaps.insert((None, text));
        }
        self.run_pass(InferencePass::Last);
    }

    /// Returns whether the pass confirmed anything new.
    fn run_pass(&mut self, pass: InferencePass) -> bool {
        let (progress_before, hosts) = (self.measure_progress(), self.facts.hosts);
        self.facts.pass = pass;
        self.run_request_rules();
        self.findings.exposed = find_exposed_credentials(&self.findings, hosts);
        self.findings.hostile_clocks = list_hostile_clocks(&self.findings);
        self.run_session_rules();
        self.run_incident_rules(&select_rules!(Credential));
        self.findings.windows = AccessWindowIndex::new(list_access_windows(&self.findings, hosts));
        self.run_event_rules(&select_rules!(Elevation));
        self.run_host_rules(&select_rules!(Escalation));
        self.findings.unsampled_windows = list_unsampled_windows(&self.findings, hosts);
        self.findings.established_keys = list_established_keys(&self.findings, hosts);
        self.run_event_rules(&select_rules!(AccountChange));
        for host_evidence in hosts {
            self.score_host(host_evidence);
        }
        self.measure_progress() != progress_before
    }

    fn run_final_phases(&mut self, ledger: &IncidentState) {
        self.run_incident_rules(&select_rules!(Conclusion));
        self.run_host_rules(&select_rules!(Hardening));
        self.run_host_rules(&select_rules!(Audit));
        let rules = select_rules!(Report);
        for entry in &ledger.model_history.entries {
            let ModelEvent::Read { sha256, entities } = &entry.event else { continue };
            for (rule_id, evaluate) in &rules {
                self.apply_signals(rule_id, evaluate(&self.findings, sha256, entities));
            }
        }
        self.run_incident_rules(&select_rules!(Assertion));
    }

    /// No count ever falls, and the events, sessions and surveyed items bound each.
    fn measure_progress(&self) -> [usize; 5] {
        [
            self.findings.graph.iter_nodes().filter(|(_, node)| node.is_confirmed()).count(),
            self.findings.sessions.iter().filter(|session| session.hostile).count(),
            self.findings.graph.events.iter().filter(|event| event.hostile).count(),
            self.findings.sessions.iter().filter(|session| !session.is_legitimate()).count(),
            self.findings.artifacts.len(),
        ]
    }

    fn run_incident_rules(&mut self, rules: &[(&'static str, IncidentRule)]) {
        for (rule_id, evaluate) in rules {
            self.apply_signals(rule_id, evaluate(&self.findings, &self.facts));
        }
    }

    fn run_host_rules(&mut self, rules: &[(&'static str, HostRule)]) {
        for host_evidence in self.facts.hosts {
            for (rule_id, evaluate) in rules {
                self.apply_signals(rule_id, evaluate(&self.findings, &self.facts, host_evidence));
            }
        }
    }

    fn run_event_rules(&mut self, rules: &[(&'static str, EventRule)]) {
        for index in 0..self.findings.graph.events.len() {
            for (rule_id, evaluate) in rules {
                self.apply_signals(rule_id, evaluate(&self.findings, &self.facts, index));
            }
        }
    }

    /// Every request is evaluated against the same verdicts.
    fn run_request_rules(&mut self) {
        let rules = select_rules!(Request);
        let matches = list_undecided_requests(&self.findings, self.facts.hosts).filter_map(|request| {
            let mut results = rules.iter().map(|(rule_id, evaluate)| (*rule_id, evaluate(&self.findings, &request)));
            results.find(|(_, signals)| !signals.is_empty())
        });
        for (rule_id, signals) in matches.collect_vec() {
            self.apply_signals(rule_id, signals);
        }
    }

    /// In order of time, so that each session is evaluated against the verdicts on earlier ones.
    fn run_session_rules(&mut self) {
        let rules = select_rules!(Session);
        let planted_keys = self.findings.list_confirmed_artifacts().filter_map(|(_, trace)| trace.get_planted_key());
        let planted_keys: HashSet<String> = planted_keys.map(Into::into).collect();
        let mut earlier_logins = HashSet::default();
        for index in 0..self.findings.sessions.len() {
            let session = &self.findings.sessions[index];
            if session.hostile {
                continue;
            }
            let is_habitual = !earlier_logins.insert((session.source, session.account));
            let facts = SessionFacts { index, is_habitual, planted_keys: &planted_keys };
            let first_match =
                rules.iter().find_map(|(rule_id, evaluate)| Some((*rule_id, evaluate(&self.findings, &facts)?)));
            if let Some((rule_id, signal)) = first_match {
                self.apply_signals(rule_id, [signal]);
            }
        }
    }
}
