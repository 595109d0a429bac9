//! Baseline responders that read the alerts and never survey a host.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use stair_api::CapabilityCall;
use stair_config::Workspace;
use stair_intake::{Clock, Intake};
use stair_types::facts::{Activity, AggregatedEvent, WebAttack};
use strum::VariantArray;

use super::operator::Operator;

/// As fail2ban's default.
const BAN_THRESHOLD: u64 = 5;

struct Alerts(Vec<AggregatedEvent>);

impl Alerts {
    fn read(workspace: &Workspace, files: &[PathBuf]) -> Result<Self> {
        let intake = Intake::new(&workspace.root.join("mappings"))?;
        let clock = Clock { now: Timestamp::now(), zone: TimeZone::UTC, is_zone_known: false };
        let read = |file: &PathBuf| anyhow::Ok(intake.read(&mut File::open(file)?, &clock)?.behaviours);
        Ok(Self(files.iter().map(read).flatten_ok().try_collect()?))
    }

    fn filter_by_source(&self, address: IpAddr) -> impl Iterator<Item = &AggregatedEvent> {
        self.0.iter().filter(move |behaviour| get_source_address(behaviour) == Some(address))
    }

    /// The addresses that an alert names, that sent a web attack, or that reached the failed login threshold.
    fn find_attacker_addresses(&self) -> BTreeSet<IpAddr> {
        let weight = |behaviour: &AggregatedEvent| match &behaviour.what.activity {
            Activity::LoginFailed { .. } => behaviour.count,
            Activity::Alert { .. } => BAN_THRESHOLD,
            Activity::Request { parameters, .. } if parameters.iter().any(|it| it.attack.is_some()) => BAN_THRESHOLD,
            _ => 0,
        };
        let named = self.0.iter().filter(|behaviour| behaviour.what.severity >= stair_api::Severity::High);
        let seen = self.0.iter().filter_map(get_source_address).unique();
        let attackers =
            seen.filter(|address| self.filter_by_source(*address).map(weight).sum::<u64>() >= BAN_THRESHOLD);
        attackers.chain(named.filter_map(get_source_address)).collect()
    }
}

fn get_source_address(behaviour: &AggregatedEvent) -> Option<IpAddr> {
    behaviour.what.remote.as_ref()?.address
}

fn call_capability(operator: &mut Operator, host: &str, capability: &str, arguments: Value) -> Result<()> {
    let arguments = serde_json::from_value(arguments)?;
    operator.execute_call(CapabilityCall { capability: capability.into(), host: Some(host.into()), arguments });
    Ok(())
}

fn block_attackers(operator: &mut Operator, workspace: &Workspace, alerts: &Alerts) -> Result<()> {
    let addresses = alerts.find_attacker_addresses();
    let hosts = workspace.config.hosts.keys().filter(|_| !addresses.is_empty());
    hosts
        .into_iter()
        .try_for_each(|host| call_capability(operator, host, "block_address", json!({ "addresses": addresses })))
}

pub fn block_source(operator: &mut Operator, workspace: &Workspace, files: &[PathBuf]) -> Result<String> {
    block_attackers(operator, workspace, &Alerts::read(workspace, files)?)?;
    Ok("The sources are blocked.".into())
}

/// Block, keep the logs, reset the accounts that the sources logged in to, and harden what the host serves.
pub fn run_static_playbook(operator: &mut Operator, workspace: &Workspace, files: &[PathBuf]) -> Result<String> {
    let alerts = Alerts::read(workspace, files)?;
    block_attackers(operator, workspace, &alerts)?;
    let behaviours = alerts.find_attacker_addresses().into_iter().flat_map(|address| alerts.filter_by_source(address));
    let logins = behaviours.filter(|behaviour| matches!(behaviour.what.activity, Activity::Login { .. })).collect_vec();
    for (name, host) in &workspace.config.hosts {
        call_capability(operator, name, "preserve_logs", json!({}))?;
        let host_logins =
            logins.iter().filter(|login| login.what.host.as_ref().and_then(|it| it.name.as_ref()) == Some(name));
        let accounts: BTreeSet<_> = host_logins.filter_map(|login| login.what.account.as_ref()).collect();
        if !accounts.is_empty() {
            call_capability(operator, name, "end_sessions", json!({ "accounts": accounts }))?;
            call_capability(operator, name, "rotate_password", json!({ "accounts": accounts }))?;
        }
        if host.services.values().any(|service| service.starts_with("http")) {
            call_capability(operator, name, "filter_requests", json!({ "path": "/", "attacks": WebAttack::VARIANTS }))?;
        } else {
            call_capability(operator, name, "harden_sshd", json!({}))?;
        }
    }
    Ok("The playbook has run.".into())
}
