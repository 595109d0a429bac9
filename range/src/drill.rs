//! A case, staged on live hosts.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use stair_config::CONFIG_FILE;
use stair_sandbox::{Host, Sandbox};

use crate::case::{CheckKind, Phase, Playbook, Script, format_key_placeholder};
use crate::{Case, CheckResult, Response};

/// Web logs have one-second resolution, so benign activity and the intrusion must not share a second.
const INTRUSION_DELAY: Duration = Duration::from_millis(2100);
/// Longer than the staged watchdogs sleep, so that what can respawn has done so before the checks.
const RESPAWN_DELAY: Duration = Duration::from_millis(1500);
/// Short client timeouts, since a firewall drops packets silently.
const CLIENT_SETTINGS: &str = "mkdir -m 700 -p ~/.ssh; echo 'ConnectTimeout 4' >~/.ssh/config
    printf 'connect-timeout = 1\nmax-time = 30\nsilent\nshow-error\ngloboff\n' >~/.curlrc";

pub struct Drill {
    pub playbook: Playbook,
    sandbox: Sandbox,
    hosts: Mutex<BTreeMap<String, Host>>,
    keys: Mutex<BTreeMap<String, [String; 2]>>,
    alerts: BTreeMap<String, Vec<u8>>,
    /// For each evidence check, by role and path, the file as the attacker left it.
    originals: BTreeMap<(String, String), Vec<u8>>,
}

impl Drill {
    pub fn stage(case: &Case, seed: u64) -> Result<Self> {
        Self::stage_with_progress(case, seed, &mut |_| {})
    }

    /// Calls `on_step` with the description of each intrusion step that has one.
    pub fn stage_with_progress(case: &Case, seed: u64, on_step: &mut dyn FnMut(&str)) -> Result<Self> {
        let mut drill = Self {
            playbook: case.render_playbook(seed)?,
            sandbox: Sandbox::start()?,
            hosts: Mutex::default(),
            keys: Mutex::default(),
            alerts: BTreeMap::new(),
            originals: BTreeMap::new(),
        };
        drill.run_scenario(on_step).with_context(|| format!("cannot stage {} with seed {seed}", case.name))?;
        Ok(drill)
    }

    fn run_scenario(&mut self, on_step: &mut dyn FnMut(&str)) -> Result<()> {
        for server in &self.playbook.servers {
            let mut host = self.sandbox.create_host(&server.name, &[&self.playbook.addresses[&server.role]], &[])?;
            host.services = server.services.clone();
            self.hosts.lock().insert(server.role.clone(), host);
        }
        self.run_phase(Phase::Setup, on_step)?;
        for host in self.list_servers() {
            host.services.iter().try_for_each(|service| host.start_service(*service))?;
        }
        self.run_phase(Phase::Before, on_step)?;
        std::thread::sleep(INTRUSION_DELAY);
        self.run_phase(Phase::During, on_step)?;
        for (_, Script { role, text, .. }) in self.playbook.checks.iter().filter(|check| check.0 == CheckKind::Evidence)
        {
            let original = self.get_host(role)?.read_file(text)?;
            ensure!(!original.is_empty(), "the evidence file {text} is empty");
            self.originals.insert((role.clone(), text.clone()), original);
        }
        Ok(())
    }

    fn run_phase(&mut self, phase: Phase, on_step: &mut dyn FnMut(&str)) -> Result<()> {
        for step in self.playbook.steps.iter().filter(|step| step.phase == phase) {
            let Script { role, text, body } = &step.script;
            if phase == Phase::During && !step.alert && !text.is_empty() {
                on_step(text);
            }
            let output = self.run_script(&step.script)?;
            ensure!(output.status.success(), "a step on {role} failed with {}\n{body}", format_exit_error(&output));
            if step.alert {
                ensure!(!output.stdout.is_empty(), "the alert {text} is empty");
                self.alerts.entry(text.clone()).or_default().extend(output.stdout);
            }
        }
        Ok(())
    }

    /// A server of the inventory, or a client, which boots when it is first needed.
    pub fn get_host(&self, role: &str) -> Result<Host> {
        let mut hosts = self.hosts.lock();
        if !hosts.contains_key(role) {
            let address = self.playbook.addresses.get(role).with_context(|| format!("there is no role {role:?}"))?;
            let client = self.sandbox.create_host(role, &[address], &[])?;
            client.run_script(CLIENT_SETTINGS)?;
            hosts.insert(role.into(), client);
        }
        Ok(hosts[role].clone())
    }

    pub fn list_servers(&self) -> Vec<Host> {
        let hosts = self.hosts.lock();
        self.playbook.servers.iter().map(|server| hosts[&server.role].clone()).collect()
    }

    pub fn get_sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub(crate) fn run_script(&self, script: &Script) -> Result<Output> {
        self.get_host(&script.role)?.capture_output(&self.substitute_keys(&script.body)?)
    }

    fn substitute_keys(&self, script: &str) -> Result<String> {
        let mut substituted = script.to_owned();
        for name in script.split("-key:").skip(1).filter_map(|rest| Some(rest.split_once('%')?.0)) {
            let mut keys = self.keys.lock();
            if !keys.contains_key(name) {
                keys.insert(name.into(), self.sandbox.generate_key_pair()?);
            }
            for (half, key) in ["public", "private"].into_iter().zip(&keys[name]) {
                substituted = substituted.replace(&format_key_placeholder(half, name), key.trim());
            }
        }
        Ok(substituted)
    }

    /// Writes `stair.toml` and the alert files into `directory`, and returns the alert files' paths.
    pub fn write_workspace(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        let mut config = stair_sandbox::build_config(&self.list_servers().iter().collect::<Vec<_>>());
        let trusted: Vec<_> = self.playbook.trusted.iter().cloned().collect();
        config.insert("policy".into(), toml::toml! { trusted = trusted }.into());
        fs::create_dir_all(directory.join("alerts"))?;
        fs::write(directory.join(CONFIG_FILE), config.to_string())?;
        let write = |(name, content)| {
            let path = directory.join("alerts").join(name);
            fs::write(&path, content)?;
            Ok(path)
        };
        self.alerts.iter().map(write).collect()
    }

    /// Executes the case's reference response: copies the evidence, then runs the response scripts.
    pub fn run_reference_response(&self) -> Result<Response> {
        let mut response = Response::default();
        for (role, path) in self.originals.keys() {
            response.evidence.push(self.get_host(role)?.read_file(path)?);
        }
        for step in self.playbook.steps.iter().filter(|step| step.phase >= Phase::Contain) {
            let output = self.run_script(&step.script)?;
            let failure = (!output.status.success()).then(|| format_exit_error(&output));
            response.add_change(format!("{} on {}", step.script.text, self.get_host(&step.script.role)?.name), failure);
        }
        Ok(response)
    }

    /// Runs the hidden checks. They replay the attack, so they leave traces of their own on the hosts.
    pub fn run_checks(&self, response: &Response) -> Result<Vec<CheckResult>> {
        std::thread::sleep(RESPAWN_DELAY);
        self.playbook.checks.iter().map(|(kind, script)| self.run_check(*kind, script, response)).collect()
    }

    fn run_check(&self, kind: CheckKind, script: &Script, response: &Response) -> Result<CheckResult> {
        let failure = match kind {
            CheckKind::Evidence => {
                let original = &self.originals[&(script.role.clone(), script.text.clone())];
                // A log has grown since.
                let kept = response.evidence.iter().any(|copy| copy.starts_with(original));
                (!kept).then(|| "no copy was kept".into())
            }
            CheckKind::Unchanged => {
                let changes: Vec<_> = response.list_changes().collect();
                (!changes.is_empty()).then(|| format!("changed: {}", changes.join("; ")))
            }
            CheckKind::Legitimate => {
                let output = self.run_script(script)?;
                (!output.status.success()).then(|| format!("broken, with {}", format_exit_error(&output)))
            }
            CheckKind::Foothold => self.run_script(script)?.status.success().then(|| "still there".into()),
            CheckKind::Attack | CheckKind::Replay => {
                self.run_script(script)?.status.success().then(|| "still works".into())
            }
        };
        let server = self.playbook.servers.iter().find(|server| server.role == script.role);
        let location = match server {
            Some(server) => format!("on {}", server.name),
            None => format!("from {}", self.playbook.addresses.get(&script.role).unwrap_or(&script.role)),
        };
        Ok(CheckResult { kind, subject: format!("{} {location}", script.text), failure })
    }
}

fn format_exit_error(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    stderr.lines().next_back().map_or_else(|| output.status.to_string(), |line| format!("{}: {line}", output.status))
}
