//! What no approval can override. These guards need no host; those that do are checked as a change is prepared.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use stair_api::{CapabilityCall, ErrorKind, Result};
use stair_config::Workspace;

use crate::manifest::arguments::{self, get_items, to_argument_text};
use crate::quoting::escape_unprintable;
use crate::request_rules::{self, RequestRule};
use crate::{
    CapabilityEffect, ConfirmedTarget, EvaluationProfile, Guard, Manifest, Parameter, ParameterKind,
    compute_key_fingerprint,
};
use stair_types::facts::survey::ManagementAccess;

pub(crate) const STATE_DIRECTORIES: [&str; 2] = ["/var/lib/stair", "/run/stair"];

const RESERVED_NETWORKS: [&str; 7] =
    ["0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/4", "::/127", "::ffff:0:0/96", "fe80::/10", "ff00::/8"];
const MIN_IPV4_PREFIX_LENGTH: u8 = 8;
const MIN_IPV6_PREFIX_LENGTH: u8 = 19;

/// Files without which a host cannot be logged in to. Lines can be removed from them, but they cannot be.
const CRITICAL_FILES: [&str; 12] = [
    "/etc/passwd",
    "/etc/shadow",
    "/etc/group",
    "/etc/gshadow",
    "/etc/sudoers",
    "/etc/fstab",
    "/etc/nsswitch.conf",
    "/etc/ssh/sshd_config",
    "/bin/sh",
    "/usr/bin/sh",
    "/usr/bin/sudo",
    "/usr/sbin/sshd",
];

/// They would leave Stair unable to log in as, or act through, the account.
const LOCKOUT_EFFECTS: [CapabilityEffect; 3] =
    [CapabilityEffect::LocksAccount, CapabilityEffect::RemovesAccount, CapabilityEffect::RevokesPrivileges];

/// Assumed of a filter that does not name its attacks.
const WEB_ATTACKS: [&str; 6] =
    ["sql_injection", "command_injection", "shell_command", "path_traversal", "code_injection", "cross_site_scripting"];

pub(crate) fn refuse_call<T>(cause: impl AsRef<str>) -> Result<T> {
    Err(ErrorKind::Forbidden.error(format!("refused: {}", escape_unprintable(cause.as_ref()))))
}

pub(crate) fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(crate) fn list_protected<'a>(
    workspace: &'a Workspace,
    profile: &'a EvaluationProfile,
) -> impl Iterator<Item = &'a String> {
    profile.protected.iter().chain(&workspace.config.policy.protected)
}

pub(crate) fn check_unprotected_path(workspace: &Workspace, profile: &EvaluationProfile, path: &str) -> Result<()> {
    let directory =
        list_protected(workspace, profile).find(|protected| protected.starts_with('/') && is_within(path, protected));
    directory.map_or(Ok(()), |protected| refuse_call(format!("{protected} is protected")))
}

pub(crate) fn is_protected(workspace: &Workspace, profile: &EvaluationProfile, name: &str) -> bool {
    list_protected(workspace, profile)
        .any(|protected| normalize_service_name(protected) == normalize_service_name(name))
}

/// One service goes by several names.
fn normalize_service_name(name: &str) -> &str {
    match name.trim_suffix(".service") {
        "ssh" => "sshd",
        "redis-server" => "redis",
        name => name,
    }
}

pub fn check_call(
    workspace: &Workspace,
    manifest: &Manifest,
    call: &CapabilityCall,
    profile: &EvaluationProfile,
    access: Option<&ManagementAccess>,
) -> Result<()> {
    let guards = Guards { workspace, manifest, effects: manifest.resolve_effects(), call, profile, access };
    let mut checks = BTreeSet::new();
    for effect in &guards.effects {
        let Some((kind, guard)) = effect.get_target_kind().zip(effect.get_implied_guard()) else { continue };
        for parameter in manifest.find_target_parameters(*effect) {
            let guards = std::iter::once(guard).chain(parameter.guard);
            checks.extend(guards.map(|guard| (&parameter.name, kind, guard)));
        }
    }
    for Parameter { name, kind, guard, .. } in &manifest.parameters {
        if checks.iter().all(|(checked, ..)| *checked != name) {
            checks.extend(guard.map(|guard| (name, *kind, guard)));
        }
    }
    checks.into_iter().try_for_each(|(name, kind, guard)| guards.check_parameter(name, kind, guard))?;
    guards.effects.iter().try_for_each(|effect| match effect {
        CapabilityEffect::RestrictsPort => guards.check_clients_allowed(),
        CapabilityEffect::DeniesRequests | CapabilityEffect::FiltersRequests => guards.check_requests(*effect),
        CapabilityEffect::IsolatesHost => guards.check_unprotected(call.host.as_deref().unwrap_or_default()),
        _ => Ok(()),
    })
}

struct Guards<'a> {
    workspace: &'a Workspace,
    manifest: &'a Manifest,
    effects: BTreeSet<CapabilityEffect>,
    call: &'a CapabilityCall,
    profile: &'a EvaluationProfile,
    access: Option<&'a ManagementAccess>,
}

impl Guards<'_> {
    /// Checks the values of the parameter `name` as targets of `kind`.
    fn check_parameter(&self, name: &str, kind: ParameterKind, guard: Guard) -> Result<()> {
        if guard == Guard::Blocks {
            return self.check_block_targets(&arguments::get_texts(self.call, name));
        }
        for item in get_items(self.call, name) {
            let (value, path) = (to_argument_text(item.get("text").unwrap_or(item)), to_argument_text(&item["path"]));
            match kind {
                ParameterKind::Entry => self.check_entry(&path, &value)?,
                ParameterKind::Path => self.check_path(&value, guard)?,
                ParameterKind::Account => self.check_account(&value)?,
                ParameterKind::Process if value.starts_with("1:") || value == "1" => {
                    return refuse_call("process 1 keeps the host running");
                }
                _ => self.check_unprotected(&value)?,
            }
            if guard == Guard::Destroys {
                self.check_confirmed(kind, &value, &path)?;
            }
        }
        Ok(())
    }

    /// `path` is the file of an entry.
    fn check_confirmed(&self, kind: ParameterKind, value: &str, path: &str) -> Result<()> {
        let confirmed = &self.profile.confirmed;
        let is = |variant: fn(String) -> ConfirmedTarget| confirmed.contains(&variant(value.into()));
        let has_effect = |effect| self.effects.contains(&effect);
        let is_allowed = match kind {
            ParameterKind::Account if is(ConfirmedTarget::PlantedAccount) => true,
            ParameterKind::Account
                if is(ConfirmedTarget::CompromisedAccount) && has_effect(CapabilityEffect::RemovesAccount) =>
            {
                return refuse_call(format!(
                    "{value} is compromised, but the attacker did not create it; lock it instead"
                ));
            }
            ParameterKind::Account => is(ConfirmedTarget::CompromisedAccount),
            ParameterKind::Path if is(ConfirmedTarget::PlantedFile) => true,
            ParameterKind::Path if is(ConfirmedTarget::TamperedFile) && has_effect(CapabilityEffect::DestroysFile) => {
                return refuse_call(format!(
                    "{value} is compromised, but the attacker did not create it; repair it instead"
                ));
            }
            ParameterKind::Path => is(ConfirmedTarget::TamperedFile),
            ParameterKind::Entry => {
                confirmed.contains(&ConfirmedTarget::Entry { path: path.into(), text: value.into() })
            }
            ParameterKind::Process => is(ConfirmedTarget::Process),
            _ => {
                value.parse().is_ok_and(|address| confirmed.contains(&ConfirmedTarget::Address(address)))
                    || is(ConfirmedTarget::Other)
                    || kind.is_untyped()
                        && (is(ConfirmedTarget::PlantedAccount)
                            || is(ConfirmedTarget::PlantedFile)
                            || is(ConfirmedTarget::Process))
                    || has_effect(CapabilityEffect::DeletesMail) && is(ConfirmedTarget::CompromisedAccount)
            }
        };
        if is_allowed {
            Ok(())
        } else {
            refuse_call(format!("{value} is not confirmed as the attacker's; say so as feedback if it is"))
        }
    }

    fn collect_targets(&self, effect: CapabilityEffect) -> Vec<String> {
        let parameters = self.manifest.find_target_parameters(effect);
        parameters.iter().flat_map(|parameter| arguments::get_texts(self.call, &parameter.name)).collect()
    }

    fn find_parameter_names(&self, kind: ParameterKind) -> impl Iterator<Item = &str> {
        let parameters = self.manifest.parameters.iter().filter(move |parameter| parameter.kind == kind);
        parameters.map(|parameter| parameter.name.as_str())
    }

    fn check_requests(&self, effect: CapabilityEffect) -> Result<()> {
        let shaped = self.find_parameter_names(ParameterKind::ShapedParameter);
        let shapes: Vec<_> = shaped.flat_map(|name| arguments::get_pairs(self.call, name, ["name", "shape"])).collect();
        let mut attacks = arguments::get_texts(self.call, "attacks");
        if attacks.is_empty() && shapes.is_empty() {
            attacks = WEB_ATTACKS.map(String::from).into();
        }
        self.collect_targets(effect).iter().try_for_each(|path| {
            let rules = match effect {
                CapabilityEffect::DeniesRequests => vec![request_rules::build_denial_rule(path)],
                _ => {
                    [request_rules::build_shape_rules(path, &shapes), request_rules::build_attack_rules(path, &attacks)]
                        .concat()
                }
            };
            check_legitimate_requests(&rules, self.profile)
        })
    }

    fn check_unprotected(&self, name: &str) -> Result<()> {
        if is_protected(self.workspace, self.profile, name) {
            refuse_call(format!("{name} is protected"))
        } else {
            Ok(())
        }
    }

    fn check_block_targets(&self, targets: &[String]) -> Result<()> {
        let single = |address: &IpAddr| IpNet::from(address.to_canonical());
        let config = &self.workspace.config;
        let mut owned: Vec<(IpNet, String)> = Vec::new();
        let reserved = RESERVED_NETWORKS.iter().filter_map(|range| range.parse().ok());
        owned.extend(reserved.map(|range| (range, "local to every host".into())));
        owned.extend(config.policy.trusted.iter().map(|network| (network.0, "trusted".into())));
        let own = self.access.and_then(|access| access.address);
        owned.extend(own.iter().map(|address| (single(address), "Stair's own address".into())));
        let spared = "a relay, or an address that someone has vouched for";
        owned.extend(self.profile.never_block.iter().map(|address| (single(address), spared.into())));
        // Sorted, since a busy site has many clients and a block can have many targets.
        let clients: BTreeSet<IpAddr> = self.profile.clients.iter().map(|(client, _)| client.to_canonical()).collect();
        for (name, host) in &config.hosts {
            // Another inventory host can be blocked once it is confirmed as compromised.
            let is_compromised = |address: &IpAddr| {
                self.call.host.as_ref() != Some(name)
                    && self.profile.confirmed.contains(&ConfirmedTarget::Address(*address))
            };
            let addresses = host.addresses.iter().filter(|address| !is_compromised(address));
            owned.extend(addresses.map(|address| (single(address), format!("our host {name}"))));
        }
        for target in targets {
            let Some(network) = arguments::parse_network(target) else {
                return refuse_call(format!("{target} is not an address"));
            };
            if network.prefix_len()
                < if network.addr().is_ipv4() { MIN_IPV4_PREFIX_LENGTH } else { MIN_IPV6_PREFIX_LENGTH }
            {
                return refuse_call(format!("{target} is too wide a range to block"));
            }
            let client = clients.range(network.network()..=network.broadcast()).next();
            let client = client.map(|client| (single(client), "a legitimate client".to_owned()));
            let overlaps = |(own, _): &&(IpNet, String)| own.contains(&network) || network.contains(own);
            if let Some((own, what)) = owned.iter().find(overlaps).or(client.as_ref()) {
                return refuse_call(if own.contains(&network) {
                    format!("{target} is {what}")
                } else {
                    format!("{target} includes {own}, which is {what}")
                });
            }
        }
        Ok(())
    }

    fn check_account(&self, name: &str) -> Result<()> {
        if LOCKOUT_EFFECTS.iter().any(|effect| self.effects.contains(effect)) {
            // An operator's script may split a value into words.
            for word in name.split_whitespace().chain([name]) {
                if word == "root" {
                    return refuse_call(
                        "the host cannot run without root; rotate its password and remove keys instead",
                    );
                }
                if self.access.is_some_and(|access| access.account == word) {
                    return refuse_call(format!("Stair logs in as {word}"));
                }
            }
        }
        self.check_unprotected(name)
    }

    fn check_path(&self, path: &str, guard: Guard) -> Result<()> {
        if self.manifest.run.is_some() && !arguments::is_path(path) {
            return refuse_call(format!("{path} is not an absolute path without . or .., so it cannot be checked"));
        }
        if ["/proc", "/sys"].iter().chain(&STATE_DIRECTORIES).any(|directory| is_within(path, directory)) {
            return refuse_call(format!("{path} belongs to the kernel or to Stair"));
        }
        if guard == Guard::Destroys && CRITICAL_FILES.contains(&path) {
            return refuse_call(format!("the host cannot run without {path}"));
        }
        if self.would_break_login(path) {
            return refuse_call(format!("that could leave nobody able to log in, since the host depends on {path}"));
        }
        check_unprotected_path(self.workspace, self.profile, path)
    }

    fn would_break_login(&self, path: &str) -> bool {
        let may_remove_read = self.effects.contains(&CapabilityEffect::ChangesPermissions)
            && !["setuid", "world_write"].contains(&arguments::get_text(self.call, "remove").as_str());
        self.effects.contains(&CapabilityEffect::ReplacesFile)
            && ["/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow"].contains(&path)
            || may_remove_read && ["/etc/passwd", "/etc/group", "/etc/nsswitch.conf"].contains(&path)
    }

    fn check_entry(&self, path: &str, line: &str) -> Result<()> {
        self.check_path(path, Guard::Alters)?;
        let own_key = self.access.and_then(|access| access.key.as_ref());
        if own_key.is_some() && own_key == compute_key_fingerprint(line).as_ref() {
            return refuse_call("that is the key that Stair logs in with");
        }
        Ok(())
    }

    fn check_clients_allowed(&self) -> Result<()> {
        let targets = self.collect_targets(CapabilityEffect::RestrictsPort);
        let ports: Vec<u16> = targets.iter().filter_map(|port| port.parse().ok()).collect();
        let lists = self.find_parameter_names(ParameterKind::Network).chain(["clients"]);
        let allowed: Vec<IpNet> = lists.flat_map(|name| arguments::get_networks(self.call, name)).collect();
        // A capability that names no port may restrict any.
        for (client, port) in self.profile.clients.iter().filter(|(_, port)| ports.is_empty() || ports.contains(port)) {
            let client = client.to_canonical();
            let stays = client.is_loopback()
                || self.workspace.config.policy.is_trusted(client)
                || self.access.is_some_and(|access| access.address == Some(client))
                || allowed.iter().any(|network| network.contains(&client));
            if !stays {
                return refuse_call(format!("{client} is a legitimate client of port {port}, and would be shut out"));
            }
        }
        Ok(())
    }
}

pub(crate) fn check_legitimate_requests(rules: &[RequestRule], profile: &EvaluationProfile) -> Result<()> {
    let requests = &profile.legitimate_requests;
    match rules.iter().filter(|_| !requests.is_empty()).find_map(|rule| rule.find_denied_request(requests)) {
        Some(request) => refuse_call(format!("the rule would also refuse the legitimate request {request}")),
        None => Ok(()),
    }
}
