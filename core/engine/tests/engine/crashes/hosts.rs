//! Hosts that exist only in memory, and keep the promises that the real harness is tested for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stair_api::*;
use stair_harness::{ApprovedStep, CollectedFile, EvaluationProfile, ExecutionResult, Executor};
use stair_types::facts::survey::{Section, Survey};
use stair_types::schema::Intent;
use strum::VariantArray;

const JOB: &str = "* * * * * /tmp/.cache/agent";
const AGENT: &str = "/tmp/.cache/agent";
const PROCESS: &str = "4242:990";

/// Where in a transaction something can go wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Boundary {
    Reading,
    BeforeIntent,
    AfterIntent,
    HalfApplied,
    Applied,
    BeforeInspecting,
    Inspected,
    BeforeUndoing,
    Undone,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Crash,
    /// The host stays unreachable until Stair is started again.
    Cut,
}

/// What a crash unwinds with.
pub struct Crash;

#[derive(Default)]
pub struct SimulationState {
    /// Each change on the host, with whether it is whole.
    pub changes: BTreeMap<ActionId, (CapabilityCall, bool)>,
    /// How many boundaries pass before the next fault.
    pub fault: Option<(u32, Fault)>,
    pub cut: bool,
    pub struck: BTreeSet<Boundary>,
    pub repeated: Vec<String>,
}

#[derive(Clone, Default)]
pub struct SimulatedHosts(pub Arc<Mutex<SimulationState>>);

/// One for each target of a call.
pub fn list_effects(call: &CapabilityCall) -> Vec<String> {
    let lists = call.arguments.values().filter_map(Value::as_array).flatten();
    let effects: Vec<String> = lists.map(|target| format!("{} {target}", call.capability)).collect();
    if effects.is_empty() { vec![call.capability.clone()] } else { effects }
}

impl SimulationState {
    pub fn list_active_effects(&self) -> BTreeSet<String> {
        self.changes.values().flat_map(|(call, _)| list_effects(call)).collect()
    }

    fn build_survey(&self) -> Survey {
        let in_effect = self.list_active_effects();
        let unless = |capability: &str, facts: Value| {
            if in_effect.iter().any(|effect| effect.starts_with(capability)) { json!([]) } else { json!([facts]) }
        };
        let at = "2026-03-02T10:00:20Z";
        let file = |path: &str, mode: u32| json!({"path": path, "owner": "deploy", "mode": mode, "size": 30, "changed": at, "modified": at, "born": at, "packaged": "no"});
        let crontab = "/var/spool/cron/crontabs/deploy";
        let mut files = unless("quarantine_file", file(AGENT, 0o755));
        files.as_array_mut().unwrap().push(file(crontab, 0o600));
        let account = |name: &str, uid: u32| json!({"name": name, "uid": uid, "groups": [name], "home": format!("/home/{name}"), "shell": "/bin/sh", "password": "set", "in_backup": true});
        let survey = json!({
            "sections": Section::VARIANTS, "hostname": "web-1", "taken": "2026-03-02T11:00:00Z",
            "access": {"account": "root"},
            "accounts": [account("root", 0), account("ops", 1000), account("deploy", 1001)],
            "entries": unless("remove_job", json!({"kind": "job", "path": crontab, "line": 1, "text": JOB, "account": "deploy", "value": AGENT})),
            "files": files,
            "processes": unless("kill_process", json!({
                "pid": 4242, "identity": PROCESS, "parent": 1, "account": "deploy", "started": at, "program": AGENT,
                "program_deleted": false, "command": AGENT, "directory": "/tmp", "client": "203.0.113.9",
            })),
        });
        serde_json::from_value(survey).unwrap()
    }
}

fn build_disconnect_report(status: ActionStatus) -> ExecutionResult {
    ExecutionResult { unreachable: true, ..ExecutionResult::new(status, None, "lost web-1") }
}

fn build_success_report() -> ExecutionResult {
    ExecutionResult::new(ActionStatus::Succeeded, Some(Effect::Effective), "verified")
}

impl SimulatedHosts {
    /// Whether the host can still be reached.
    fn cross_boundary(&self, boundary: Boundary) -> bool {
        let mut world = self.0.lock();
        match world.fault.take() {
            Some((0, fault)) => {
                world.struck.insert(boundary);
                world.cut = true;
                if fault == Fault::Crash {
                    std::panic::resume_unwind(Box::new(Crash));
                }
            }
            later => world.fault = later.map(|(left, fault)| (left - 1, fault)),
        }
        !world.cut
    }
}

impl Executor for SimulatedHosts {
    fn execute(
        &self,
        step: &ApprovedStep,
        action: ActionId,
        _: &EvaluationProfile,
        record: &mut dyn FnMut(Intent) -> Result<()>,
    ) -> ExecutionResult {
        let Step { call, impact, .. } = step.get_step();
        if !self.cross_boundary(if *impact == Impact::None { Boundary::Reading } else { Boundary::BeforeIntent }) {
            return build_disconnect_report(ActionStatus::Failed);
        }
        if call.capability.starts_with("preserve") {
            return ExecutionResult {
                preserved: vec![CollectedFile { name: AGENT.into(), bytes: b"agent".into() }],
                ..build_success_report()
            };
        } else if *impact == Impact::None {
            let mut survey = self.0.lock().build_survey();
            let paths =
                call.arguments.get("paths").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
            survey.absent_paths =
                paths.filter(|path| survey.files.iter().all(|file| file.path != *path)).map(Into::into).collect();
            return ExecutionResult { survey: Some(survey), ..build_success_report() };
        }
        if record(Intent { action, call: call.clone(), expires: None, undo: Value::Null }).is_err() {
            return ExecutionResult::from_interruption("");
        }
        if !self.cross_boundary(Boundary::AfterIntent) {
            return build_disconnect_report(ActionStatus::Unknown);
        }
        {
            let mut world = self.0.lock();
            let in_effect = world.list_active_effects();
            world.repeated.extend(list_effects(call).into_iter().filter(|effect| in_effect.contains(effect)));
            world.changes.insert(action, (call.clone(), false));
        }
        if !self.cross_boundary(Boundary::HalfApplied) {
            return build_disconnect_report(ActionStatus::Unknown);
        }
        self.0.lock().changes.insert(action, (call.clone(), true));
        if self.cross_boundary(Boundary::Applied) {
            build_success_report()
        } else {
            build_disconnect_report(ActionStatus::Unknown)
        }
    }

    fn inspect(&self, intent: &Intent) -> ExecutionResult {
        if !self.cross_boundary(Boundary::BeforeInspecting) {
            return build_disconnect_report(ActionStatus::Unknown);
        }
        let is_whole = {
            let changes = &mut self.0.lock().changes;
            changes.retain(|action, (_, whole)| *whole || *action != intent.action);
            changes.contains_key(&intent.action)
        };
        match self.cross_boundary(Boundary::Inspected) {
            false => build_disconnect_report(ActionStatus::Unknown),
            true if is_whole => build_success_report(),
            true => ExecutionResult::from_interruption(""),
        }
    }

    fn undo(&self, intent: &Intent) -> Result<String> {
        let pass = |boundary| self.cross_boundary(boundary).ok_or_else(|| ErrorKind::Unreachable.error("lost web-1"));
        pass(Boundary::BeforeUndoing)?;
        self.0.lock().changes.remove(&intent.action);
        pass(Boundary::Undone).map(|()| "gone".into())
    }

    fn extend(&self, _: &Intent, _: Timestamp) -> Result<()> {
        Err(ErrorKind::Invalid.error("nothing expires here"))
    }

    fn is_reachable(&self, _: &str) -> bool {
        !self.0.lock().cut
    }
}
