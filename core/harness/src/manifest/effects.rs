//! What a capability does to its targets. The guards depend on this, and never on the capability's name.

use std::collections::BTreeSet;

use stair_api::{Impact, string_enum};

use super::{Guard, Manifest, Parameter, ParameterKind};

string_enum!(CapabilityEffect {
    BlocksNetwork,
    BlocksDomain,
    IsolatesHost,
    RestrictsPort,
    /// Refuses every request to a URL path.
    DeniesRequests,
    /// Refuses the requests to a URL path that have an unexpected value or match an attack.
    FiltersRequests,
    LocksAccount,
    RemovesAccount,
    RevokesPrivileges,
    /// Leaves the account usable, as a new password or the end of a session does.
    ModifiesAccount,
    DestroysFile,
    ReplacesFile,
    ChangesPermissions,
    RemovesEntry,
    KillsProcess,
    SuspendsProcess,
    DeletesMail,
});

use CapabilityEffect::*;

impl CapabilityEffect {
    /// The effect of any capability that achieves `goal`.
    fn from_goal(goal: &str) -> Option<Self> {
        Some(match goal {
            "source_blocked" | "callback_blocked" | "sign_ins_blocked" => BlocksNetwork,
            "domain_blocked" => BlocksDomain,
            "host_isolated" => IsolatesHost,
            "port_restricted" => RestrictsPort,
            "endpoint_closed" => DeniesRequests,
            "endpoint_guarded" | "requests_filtered" => FiltersRequests,
            "account_locked" => LocksAccount,
            "account_gone" => RemovesAccount,
            "sudo_revoked" => RevokesPrivileges,
            "password_rotated" | "sessions_ended" => ModifiesAccount,
            "file_gone" => DestroysFile,
            "file_restored" => ReplacesFile,
            "permissions_fixed" => ChangesPermissions,
            "job_gone" | "key_gone" | "startup_gone" | "code_gone" => RemovesEntry,
            "process_gone" => KillsProcess,
            "process_stopped" => SuspendsProcess,
            "mail_purged" => DeletesMail,
            _ => return None,
        })
    }

    /// The most harmful effect that a parameter's kind and guard allow.
    fn from_parameter(parameter: &Parameter) -> Option<Self> {
        Some(match (parameter.kind, parameter.guard) {
            (ParameterKind::Account, Some(Guard::Destroys)) => RemovesAccount,
            (ParameterKind::Account, _) => LocksAccount,
            (ParameterKind::Path, Some(Guard::Destroys)) => DestroysFile,
            (ParameterKind::Path, Some(Guard::Alters)) => ReplacesFile,
            (ParameterKind::UrlPath, Some(_)) => DeniesRequests,
            _ => return None,
        })
    }

    /// The kind of parameter that holds its targets, and the names under which the planner passes them.
    fn get_target_parameter(self) -> Option<(ParameterKind, &'static [&'static str])> {
        Some(match self {
            IsolatesHost => return None,
            BlocksNetwork => (ParameterKind::Network, &["addresses"]),
            BlocksDomain => (ParameterKind::Domain, &["domains"]),
            RestrictsPort => (ParameterKind::Port, &["port"]),
            DeniesRequests | FiltersRequests => (ParameterKind::UrlPath, &["path", "paths"]),
            LocksAccount | RemovesAccount | RevokesPrivileges | ModifiesAccount => {
                (ParameterKind::Account, &["accounts"])
            }
            DestroysFile | ReplacesFile | ChangesPermissions => (ParameterKind::Path, &["paths"]),
            RemovesEntry => (ParameterKind::Entry, &["entries"]),
            KillsProcess | SuspendsProcess => (ParameterKind::Process, &["processes"]),
            DeletesMail => (ParameterKind::Line, &["senders"]),
        })
    }

    pub(crate) fn get_target_kind(self) -> Option<ParameterKind> {
        self.get_target_parameter().map(|(kind, _)| kind)
    }

    /// The guard that its targets pass, even if their parameter declares none.
    pub(crate) fn get_implied_guard(self) -> Option<Guard> {
        match self {
            IsolatesHost | RestrictsPort | DeniesRequests | FiltersRequests => None,
            BlocksNetwork => Some(Guard::Blocks),
            RemovesAccount | RevokesPrivileges | DestroysFile | RemovesEntry | KillsProcess | DeletesMail => {
                Some(Guard::Destroys)
            }
            BlocksDomain | LocksAccount | ModifiesAccount | ReplacesFile | ChangesPermissions | SuspendsProcess => {
                Some(Guard::Alters)
            }
        }
    }
}

impl Manifest {
    /// The declared effects and those of its goals. Without an `effects` key, a parameter that no goal accounts for
    /// adds the most harmful effect that it allows.
    pub fn resolve_effects(&self) -> BTreeSet<CapabilityEffect> {
        let from_goals = self.achieves.iter().filter_map(|goal| CapabilityEffect::from_goal(goal));
        let mut effects: BTreeSet<_> = self.effects.iter().flatten().copied().chain(from_goals).collect();
        if self.effects.is_none() && self.impact != Impact::None {
            let is_unexplained =
                |parameter: &&Parameter| effects.iter().all(|effect| effect.get_target_kind() != Some(parameter.kind));
            let unexplained = self.parameters.iter().filter(is_unexplained);
            let assumed: Vec<_> = unexplained.filter_map(CapabilityEffect::from_parameter).collect();
            effects.extend(assumed);
        }
        effects
    }

    /// The parameters that hold the targets of `effect`: those of its kind or name, or else every untyped one.
    pub(crate) fn find_target_parameters(&self, effect: CapabilityEffect) -> Vec<&Parameter> {
        let Some((kind, names)) = effect.get_target_parameter() else { return Vec::new() };
        let is_target = |parameter: &&Parameter| parameter.kind == kind || names.contains(&parameter.name.as_str());
        let mut targets: Vec<&Parameter> = self.parameters.iter().filter(is_target).collect();
        // Beside a guarded one, an unguarded path or network is an input, such as a backup or an allow list.
        if matches!(kind, ParameterKind::Path | ParameterKind::Network | ParameterKind::Line)
            && targets.iter().any(|parameter| parameter.guard.is_some())
        {
            targets.retain(|parameter| parameter.guard.is_some());
        }
        if targets.is_empty() {
            targets.extend(self.parameters.iter().filter(|parameter| parameter.kind.is_untyped()));
        }
        targets
    }
}
