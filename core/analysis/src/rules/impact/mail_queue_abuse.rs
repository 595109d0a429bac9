//! The mail queue holds many messages from a sender that is linked to the attacker.
//!
//! The messages must be purged before they are delivered.
//!
//! ATT&CK: T1496.

use stair_types::format::format_count;
use stair_types::{NodeClass, Rationale};

use crate::data::parameters;
use crate::facts::Facts;
use crate::facts::files::get_file_text;
use crate::facts::postfix::{list_postfix_values, partition_relay_networks};
use crate::facts::services::find_mail_attack;
use crate::findings::Findings;
use crate::findings::access_window::AccessWindow;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::misconfiguration::Remediation;
use crate::rules::{Phase, Rule};
use crate::signal::{Signal, Subject};

const RULE: Rule = Rule {
    id: "mail-queue-abuse",
    tactic: "impact",
    technique: Some("T1496"),
    summary: "The mail queue holds many messages from a sender that is linked to the attacker",
    phase: Phase::Hardening(evaluate),
    order: 2,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    min_queued_messages: u64,
    own_domain_options: Vec<String>,
});

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let mut signals = Vec::new();
    let relayed =
        !partition_relay_networks(host_evidence).0.is_empty() && find_mail_attack(findings, host_evidence).is_some();
    for (sender, count) in host_evidence
        .get_first_survey()
        .survey
        .mail_queue
        .iter()
        .filter(|(_, count)| **count >= PARAMETERS.min_queued_messages)
    {
        let Some((why, is_conclusive)) = attribute_sender(findings, host_evidence, sender, relayed) else { continue };
        let text = format!("The queue holds {} from {sender}, {why}", format_count(*count, "message"));
        if !is_conclusive {
            signals.push(Signal::recommend(format!(
                "{text}. The site sends its own mail so too: read some before you purge it."
            )));
            continue;
        }
        let (rationale, remedy) = (Rationale::new(text, Vec::new()), Remediation::PurgeMail { sender: sender.clone() });
        let account = Subject::from_name(NodeClass::Account, Some(host_evidence.host), sender);
        signals.push(Signal::report_misconfiguration(host_evidence.host, account, rationale, remedy));
    }

    signals
}

/// A flood is the attacker's if their code names its sender, their account sent it, or an open relay took it.
/// Also says whether that is sure.
fn attribute_sender(
    findings: &Findings,
    host_evidence: &HostEvidence,
    sender: &str,
    relayed: bool,
) -> Option<(String, bool)> {
    let (user, domain) = sender.split_once('@').unwrap_or((sender, ""));
    let mut code = findings.list_planted_files(host_evidence).into_iter().map(|(_, file)| file);
    let ran_as_user = |window: &AccessWindow| window.ran_commands() && window.account.as_deref() == Some(user);
    if let Some(file) = code.find(|file| !sender.is_empty() && get_file_text(file).contains(sender)) {
        Some((format!("which the attacker's {} names", file.path), true))
    } else if user != "root" && findings.list_host_windows(host_evidence.host).any(ran_as_user) {
        Some(("an account that the attacker used".into(), !host_evidence.is_web_account(user)))
    } else {
        let mut ours =
            PARAMETERS.own_domain_options.iter().flat_map(|option| list_postfix_values(host_evidence, option));
        let is_external = !domain.is_empty() && !ours.any(|own| is_subdomain(domain, own));
        (relayed && is_external).then(|| ("a stranger who used the open relay".into(), true))
    }
}

/// A host called `example.com` has the `mydomain` "com", which is nobody's.
fn is_subdomain(domain: &str, parent: &str) -> bool {
    if !parent.trim_start_matches('.').contains('.') {
        return domain.eq_ignore_ascii_case(parent);
    }
    format!(".{domain}").to_lowercase().ends_with(&format!(".{}", parent.trim_start_matches('.')).to_lowercase())
}
