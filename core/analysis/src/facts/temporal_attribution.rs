//! Whether the attacker, and whether anyone else, was in a position to make a change.

use jiff::{SignedDuration, Timestamp};
use stair_types::facts::Activity;
use stair_types::facts::survey::File;

use super::files::is_world_writable;
use super::score::EvidenceScore;
use crate::data::{SCALE, parameters};
use crate::findings::Findings;
use crate::findings::access_window::{AccessLevel, AccessWindow, CLOCK_TOLERANCE, get_latest_instant};
use crate::findings::sessions::Session;
use crate::graph::NodeIndex;

parameters!("temporal-attribution", {
    max_command_duration: SignedDuration,
    session_weight: f64,
    command_weight: f64,
    attack_weight: f64,
    post_compromise_weight: f64,
    other_account_weight: f64,
    max_own_account_weight: f64,
    max_concurrent_weight: f64,
    unsampled_weight: f64,
    legitimate_session_weight: f64,
    compromised_account_weight: f64,
    after_entry_weight: f64,
});

/// Something that happened on a host, such as a file changing.
#[derive(Clone, Copy)]
pub struct HostChange<'a> {
    /// The path or account that a command would name.
    pub subject: &'a str,
    /// "was written", "started", "was created".
    pub verb: &'a str,
    pub time: Timestamp,
    /// The account whose rights it took.
    pub owner: &'a str,
    pub open_to_all: bool,
}

impl<'a> HostChange<'a> {
    /// The file's last change.
    pub fn from_file(file: &'a File, verb: &'a str) -> Self {
        let open_to_all = is_world_writable(file);
        Self { subject: &file.path, verb, time: file.changed, owner: &file.owner, open_to_all }
    }

    fn is_permitted_by(&self, window: &AccessWindow) -> bool {
        self.open_to_all || window.acts_as(self.owner)
    }

    fn is_by_own_account(&self, window: &AccessWindow) -> bool {
        window.account.as_deref() == Some(self.owner)
    }

    fn get_window_weight(&self, window: &AccessWindow) -> f64 {
        let able = self.is_permitted_by(window);
        match window.level {
            AccessLevel::Session if able => PARAMETERS.session_weight,
            AccessLevel::OpenSession if self.is_by_own_account(window) => PARAMETERS.session_weight,
            AccessLevel::OpenSession | AccessLevel::Unlogged | AccessLevel::Command | AccessLevel::Doubtful if able => {
                PARAMETERS.command_weight
            }
            AccessLevel::Attack if able => PARAMETERS.attack_weight,
            AccessLevel::PostCompromise if able => PARAMETERS.post_compromise_weight,
            // Privileges can be gained without a line in any log.
            AccessLevel::Session => PARAMETERS.other_account_weight,
            _ => 0.0,
        }
    }
}

impl Findings {
    pub(crate) fn score_timing(&self, host: NodeIndex, what: HostChange) -> EvidenceScore {
        let HostChange { verb, time, owner, .. } = what;
        let covering = self.windows.find_overlapping(host, time..=time);
        let present = covering.into_iter().filter(|window| what.get_window_weight(window) > 0.0);
        let attacker = present.max_by(|a, b| what.get_window_weight(a).total_cmp(&what.get_window_weight(b)));
        let able = self.list_capable_sessions(host, time, owner).into_iter().map(|index| &self.sessions[index]);
        let legitimate_user = able
            .filter(|session| session.is_legitimate())
            .max_by_key(|session| self.graph[session.account].name == owner);

        let mut score = EvidenceScore { actor: attacker.map(|window| window.through), ..EvidenceScore::default() };
        match (attacker, legitimate_user) {
            (Some(window), None) => {
                score.add_linked(what.get_window_weight(window), format!("{verb} {}", window.describe()))
            }
            (Some(window), Some(session)) if !self.is_named_by_command(session, what) => {
                let name = &self.graph[session.account].name;
                let limit = match window.level {
                    level if level < AccessLevel::Command => 0.0,
                    _ if what.is_by_own_account(window) && ![name, "root"].contains(&owner) => {
                        PARAMETERS.max_own_account_weight
                    }
                    _ => PARAMETERS.max_concurrent_weight,
                };
                score.add_linked(
                    what.get_window_weight(window).min(limit),
                    format!("{verb} {}, though {name} was logged in too", window.describe()),
                );
            }
            (_, Some(session)) => self.score_legitimate_session(host, session, what, &mut score),
            (None, None) => self.score_post_compromise_change(host, what, &mut score),
        }
        let is_in_reach = |it: &AccessWindow| it.host == host && it.covers(time) && what.is_permitted_by(it);
        if score.weight > SCALE.slight
            && let Some(name) = self.find_unsampled_user(host, time, owner)
        {
            score.make_inconclusive(format!(
                "may be the work of {name}, whose activity was not stored with all its times"
            ));
        } else if legitimate_user.is_none()
            && score.weight < SCALE.fair
            && self.unsampled_windows.iter().any(is_in_reach)
        {
            let reason = format!("{verb} between repeats of the attacker's activity, whose times were not all stored");
            score.add_inconclusive(PARAMETERS.unsampled_weight - score.weight, reason);
        }
        score
    }

    /// Whether the session's own sudo command, just before, names the subject.
    fn is_named_by_command(&self, session: &Session, what: HostChange) -> bool {
        let commands =
            self.graph.events.iter().filter(|event| event.account == Some(session.account) && !event.hostile);
        let mut naming = commands.filter(|event| {
            matches!(&event.observation.activity, Activity::Elevated { command, .. } if !what.subject.is_empty() && command.contains(what.subject))
        });
        naming.any(|event| {
            event.iter_times().any(|at| {
                at - CLOCK_TOLERANCE <= what.time
                    && what.time <= get_latest_instant(at) + PARAMETERS.max_command_duration
            })
        })
    }

    fn score_legitimate_session(
        &self,
        host: NodeIndex,
        session: &Session,
        what: HostChange,
        score: &mut EvidenceScore,
    ) {
        let (source, name) = (self.graph.get_source_name(session.source), &self.graph[session.account].name);
        let has_history =
            |other: &Session| other.is_legitimate() && other.precedes(session) && self.is_before_entry(host, other);
        let is_trusted = session.source.is_some_and(|source| self.graph[source].trusted)
            || self.get_sessions_from(session.source).any(has_history);
        score.add(
            if is_trusted { PARAMETERS.legitimate_session_weight } else { 0.0 },
            format!("{} while {name} was logged in from {source}", what.verb),
        );
        // A new source who logs in once the attacker is about may be the attacker, with a credential that they stole.
        score.is_linked =
            !is_trusted && self.windows.first_attack_time.is_some_and(|time| Some(time) <= session.sighted.time);
    }

    fn score_post_compromise_change(&self, host: NodeIndex, what: HostChange, score: &mut EvidenceScore) {
        let HostChange { verb, owner, .. } = what;
        let earlier = || {
            self.list_host_windows(host)
                .filter(|window| window.level != AccessLevel::Doubtful && window.from <= what.time)
        };
        // Once a person's account is taken, little else writes as that account without a login.
        let own = earlier().find(|window| {
            window.level >= AccessLevel::OpenSession && owner != "root" && what.is_by_own_account(window)
        });
        if let Some(window) = own {
            score.add_linked(
                PARAMETERS.compromised_account_weight,
                format!("{verb} as {owner} after the attacker took that account, with nobody else logged in"),
            );
            score.actor = Some(window.through);
        } else if earlier().any(|window| what.is_permitted_by(window)) {
            score.add_linked(PARAMETERS.after_entry_weight, format!("{verb} after the attacker got in"));
        }
    }
}
