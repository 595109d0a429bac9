//! Eviction goals: which artifacts and sessions to remove, and in which order.

use std::collections::BTreeSet;

use itertools::Itertools;
use stair_analysis::investigation::{ArtifactKind, Remediation};
use stair_api::Disposition;
use stair_types::facts::survey::PersistenceKind;
use stair_types::goals::{Goal, Phase};

use super::common::{
    build_account_goal, build_entry_argument, get_last_survey_cursor, is_present, list_compromised_accounts,
};
use crate::objectives::context::IncidentContext;
use crate::objectives::remediation_goal::RemediationGoal;

/// Operators edit the files in these directories, so restoring the packaged version would lose their changes.
const CONFIGURATION_DIRECTORIES: [&str; 2] = ["/etc/", "/usr/local/etc/"];

pub fn add_eviction_goals(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let present = findings
        .artifacts
        .iter()
        .filter(|(node, artifact)| graph[**node].disposition >= Disposition::Suspected && is_present(case, artifact));
    let whole_files: BTreeSet<_> = present
        .clone()
        .filter(|(node, artifact)| matches!(artifact.kind, ArtifactKind::File { .. }) && graph[**node].is_confirmed())
        .map(|(_, artifact)| (artifact.host, artifact.get_path()))
        .collect();
    // Processes go first, since one may recreate other artifacts. Accounts go after the entries in their files.
    let mut ranked = Vec::new();
    for (node, artifact) in present {
        let build_remediation = |goal| {
            RemediationGoal::new(Phase::Evict, goal, Some(artifact.host)).with_node(*node).with_cursor(artifact.seen)
        };
        match &artifact.kind {
            ArtifactKind::Process { identity, .. } => {
                ranked.push((0, build_remediation(Goal::ProcessGone).with_subject("processes", identity.as_str())))
            }
            ArtifactKind::Entry(line) | ArtifactKind::ExposedKey(line) => {
                let goal = match line.kind {
                    _ if whole_files.contains(&(artifact.host, artifact.get_path()))
                        && !line.path.contains("/systemd/") =>
                    {
                        continue;
                    }
                    PersistenceKind::Job => Goal::JobGone,
                    PersistenceKind::SshKey => Goal::KeyGone,
                    PersistenceKind::Startup => Goal::StartupGone,
                    PersistenceKind::SudoRule => Goal::SudoRevoked,
                };
                ranked.push((
                    2,
                    build_remediation(goal).with_subject("entries", build_entry_argument(&line.path, &line.text)),
                ));
            }
            ArtifactKind::Tampered { path, lines, .. } if !lines.is_empty() => {
                ranked.extend(lines.iter().map(|line| {
                    (3, build_remediation(Goal::CodeGone).with_subject("entries", build_entry_argument(path, line)))
                }));
            }
            ArtifactKind::Tampered { path, .. } | ArtifactKind::Replaced { path }
                if CONFIGURATION_DIRECTORIES.iter().any(|directory| path.starts_with(directory)) =>
            {
                // A survey cannot distinguish a repaired file from a tampered one, so the completed manual step is
                // final.
                ranked.push((
                    3,
                    build_remediation(Goal::ConfigurationRepaired).with_subject("paths", path.as_str()).with_cursor(0),
                ))
            }
            ArtifactKind::Tampered { path, .. } | ArtifactKind::Replaced { path } => {
                ranked.push((3, build_remediation(Goal::FileRestored).with_subject("paths", path.as_str())))
            }
            ArtifactKind::File { path, .. } => {
                ranked.push((4, build_remediation(Goal::FileGone).with_subject("paths", path.as_str())))
            }
            ArtifactKind::Privilege => {
                ranked.push((2, build_account_goal(case, Phase::Evict, Goal::SudoRevoked, *node)))
            }
            ArtifactKind::Account => ranked
                .push((5, build_account_goal(case, Phase::Evict, Goal::AccountGone, *node).with_cursor(artifact.seen))),
        }
    }
    for account in list_compromised_accounts(case) {
        let mut sessions =
            findings.sessions.iter().filter(|session| !session.is_legitimate() && session.account == account);
        let is_unsurveyed = graph[account].host.is_none_or(|host| get_last_survey_cursor(case, host).is_none());
        if is_unsurveyed || sessions.any(|session| session.open_at.is_some()) {
            ranked.push((1, build_account_goal(case, Phase::Evict, Goal::SessionsEnded, account)));
        }
    }
    for weakness in &findings.misconfigurations {
        if let Remediation::PurgeMail { sender } = &weakness.remediation {
            let remediation =
                RemediationGoal::new(Phase::Evict, Goal::MailPurged, Some(weakness.host)).with_node(weakness.node);
            ranked.push((6, remediation.with_subject("senders", sender.as_str())));
        }
    }
    remediations.extend(ranked.into_iter().sorted_by_key(|(rank, _)| *rank).map(|(_, remediation)| remediation));
}
