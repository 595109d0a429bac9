//! Parses analyst feedback without a model. A sentence that matches no pattern is stored as a note.

mod entities;
mod grammar;

use itertools::Itertools;
use stair_api::format::{format_label, format_list, truncate_chars};
use stair_api::{AnalystAssertion, Choice, ErrorKind, NodeClass, Result};
use stair_types::facts::{Activity, Threat};

use self::entities::{EntityMention, Sentence};
use self::grammar::Claim;
use crate::objectives::IncidentContext;
use stair_analysis::graph::{EventGroup, Graph, NodeIndex};
use stair_analysis::investigation::indicates_success;

pub const MAX_FEEDBACK_LENGTH: usize = 20_000;
const MAX_CHOICES: usize = 8;

#[derive(Debug, Default)]
pub struct ParsedFeedback {
    pub statements: Vec<AnalystAssertion>,
    pub not_understood: Vec<String>,
    pub choices: Vec<Choice>,
}

pub fn parse_feedback(case: IncidentContext, text: &str) -> ParsedFeedback {
    let mut parsed = ParsedFeedback::default();
    for sentence in entities::parse_sentences(case, text) {
        if let Some(statements) = parse_statements(case, &sentence) {
            parsed.statements.extend(statements);
            continue;
        }
        let named = sentence.entities.iter().flat_map(|entity| &entity.candidates);
        parsed
            .choices
            .extend(named.flat_map(|candidate| build_choices(&case.findings.graph, &candidate.id, &candidate.label)));
        parsed.not_understood.push(sentence.text);
    }
    if !parsed.not_understood.is_empty() && parsed.choices.is_empty() {
        parsed.choices.extend(case.state.list_open_questions().flat_map(|(question, _)| question.choices.clone()));
    }
    parsed.choices = parsed.choices.into_iter().unique_by(|choice| choice.say.clone()).take(MAX_CHOICES).collect();
    parsed
}

fn parse_statements(case: IncidentContext, sentence: &Sentence) -> Option<Vec<AnalystAssertion>> {
    let (claim, graph) = (grammar::parse_claim(&sentence.template)?, &case.findings.graph);
    let build_statements = |state: fn(String) -> AnalystAssertion| {
        sentence.entities.iter().map(|entity| Some(state(entity.find_unique_candidate()?.id.clone()))).collect()
    };
    let has_only_classes = |predicate: fn(NodeClass) -> bool| {
        sentence
            .entities
            .iter()
            .all(|entity| entity.find_unique_candidate().is_some_and(|candidate| predicate(candidate.class)))
    };
    let named = || sentence.entities.iter().flat_map(|entity| &entity.candidates);
    let allowances = || {
        named().map(|candidate| AnalystAssertion::Allow { node: candidate.id.clone(), name: candidate.name.clone() })
    };
    match claim {
        Claim::Hostile => build_statements(|node| AnalystAssertion::Hostile { node }),
        Claim::Block if has_only_classes(|class| class == NodeClass::Address) => {
            let lifts = |allowance: &AnalystAssertion| {
                case.state.assertions.iter().any(|(earlier, _)| allowance.revokes_assertion(earlier))
            };
            let hostile: Option<Vec<_>> = build_statements(|node| AnalystAssertion::Hostile { node });
            Some(allowances().filter(lifts).chain(hostile?).collect())
        }
        Claim::Allow => Some(allowances().collect()),
        Claim::Benign => build_statements(|node| AnalystAssertion::Benign { node }),
        Claim::InternalTool if !named().any(|candidate| has_confirmed_compromise(case, &candidate.id)) => {
            build_statements(|node| AnalystAssertion::Benign { node })
        }
        Claim::Shared
            if sentence
                .entities
                .iter()
                .any(|it| it.find_unique_candidate().is_some_and(|it| has_successful_attack(graph, &it.id))) =>
        {
            build_statements(|node| AnalystAssertion::MustStayUp { node })
        }
        Claim::Shared if has_only_classes(|class| class == NodeClass::Address) => {
            build_statements(|node| AnalystAssertion::Shared { node })
        }
        // Ownership of a server or an account does not imply that it is uncompromised.
        Claim::Internal | Claim::Shared
            if has_only_classes(|class| {
                !matches!(class, NodeClass::Host | NodeClass::Account | NodeClass::Endpoint | NodeClass::Service)
            }) =>
        {
            build_statements(|node| AnalystAssertion::Benign { node })
        }
        Claim::MustStayUp => {
            Some(named().map(|candidate| AnalystAssertion::MustStayUp { node: candidate.id.clone() }).collect())
        }
        // As a prohibition, this would also keep Stair from blocking others on that host.
        Claim::Forbid { verb, word: None }
            if verb == "block" && named().any(|candidate| candidate.class == NodeClass::Host) =>
        {
            build_statements(|node| AnalystAssertion::MustStayUp { node })
        }
        Claim::Forbid { verb, word } => {
            let matching =
                case.catalog.iter().filter(|manifest| manifest.verbs.contains(&verb) || manifest.name == verb);
            // Among targets without a node, only a service is identified by a bare word.
            let matching = matching.filter(|manifest| word.is_none() || manifest.find_parameter("service").is_some());
            let capabilities = matching.map(|manifest| manifest.name.clone()).collect_vec();
            let mut targets = sentence.entities.iter().map(EntityMention::get_name).chain(word).map(Some).collect_vec();
            if targets.is_empty() {
                targets.push(None);
            }
            (!capabilities.is_empty()).then(|| {
                targets
                    .into_iter()
                    .map(|target| AnalystAssertion::Forbid { capabilities: capabilities.clone(), target })
                    .collect()
            })
        }
        Claim::Block | Claim::Internal | Claim::InternalTool | Claim::Shared => None,
    }
}

pub fn list_node_choices(graph: &Graph, node: NodeIndex) -> Vec<Choice> {
    build_choices(graph, &graph[node].id, &entities::format_node_label(graph, node))
}

/// Whether `id` is a host with a malicious session or a confirmed artifact.
fn has_confirmed_compromise(case: IncidentContext, id: &str) -> bool {
    let (findings, Some(host)) = (case.findings, case.findings.graph.find_node(id)) else { return false };
    findings.list_confirmed_artifacts().any(|(_, artifact)| artifact.host == host)
        || findings.sessions.iter().any(|session| session.hostile && session.host == Some(host))
}

/// Whether the address `id` did more than scan or fail to log in. Marking it benign would also clear its later
/// activity.
fn has_successful_attack(graph: &Graph, id: &str) -> bool {
    let Some(address) = graph.find_node(id).filter(|node| graph[*node].class == NodeClass::Address) else {
        return false;
    };
    let reports_success = |group: &EventGroup| matches!(&group.observation.activity, Activity::Alert { title, .. } if indicates_success(title));
    let mut groups = graph.events.iter().filter(|group| group.remote == Some(address));
    groups.any(|group| match group.get_threat() {
        // A sensor classifies a successful brute force as password guessing, and may be the only record of the login.
        Some(Threat::PasswordGuessing) if reports_success(group) => true,
        _ if !group.hostile => false,
        Some(Threat::Noise | Threat::Misconfiguration | Threat::Scan | Threat::PasswordGuessing) => false,
        Some(_) => true,
        None => !group.is_probe(),
    })
}

fn build_choices(graph: &Graph, id: &str, label: &str) -> Vec<Choice> {
    // A command line cannot be typed back as a name.
    let is_typeable = label.split(" on ").all(|part| !part.contains(char::is_whitespace))
        && !id.starts_with("process:")
        && !id.contains('#');
    let choice = |word: &str, statement| Choice {
        label: format!("{} is {word}", truncate_chars(label, 50)),
        statement,
        say: format!("{} is {word}", if is_typeable { label } else { id }),
    };
    let shared =
        has_successful_attack(graph, id).then(|| choice("shared", AnalystAssertion::MustStayUp { node: id.into() }));
    let hostile = choice("hostile", AnalystAssertion::Hostile { node: id.into() });
    [hostile]
        .into_iter()
        .chain(shared)
        .chain([choice("legitimate", AnalystAssertion::Benign { node: id.into() })])
        .collect()
}

/// Formats `statement` for confirmation. Fails if its node is not in the incident.
pub fn format_statement(case: IncidentContext, statement: &AnalystAssertion) -> Result<String> {
    let label = |id: &String| {
        entities::find_label(case, id)
            .ok_or_else(|| ErrorKind::NotFound.error(format!("{} holds no {id}", case.state.id)))
    };
    Ok(match statement {
        AnalystAssertion::Hostile { node }
            if case
                .findings
                .graph
                .find_node(node)
                .is_some_and(|node| case.findings.graph[node].is_internal_asset()) =>
        {
            format!("{} is compromised", label(node)?)
        }
        AnalystAssertion::Hostile { node } => format!("{} is hostile", label(node)?),
        AnalystAssertion::Benign { node } => format!("{} is legitimate, and will be left alone", label(node)?),
        AnalystAssertion::Shared { node } => format!("{} is shared, and will not be blocked", label(node)?),
        AnalystAssertion::MustStayUp { node } => format!("{} must stay up", label(node)?),
        AnalystAssertion::Allow { node, .. } => format!("{} may be acted on again", label(node)?),
        AnalystAssertion::Forbid { capabilities, target } => {
            let target_suffix = target.as_ref().map(|target| format!(" for {target}")).unwrap_or_default();
            let steps = format_list(capabilities.iter().map(|name| format!("“{}”", format_label(name))));
            format!("{steps} will not be proposed{target_suffix}")
        }
    })
}
