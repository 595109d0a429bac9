//! One host in memory, whose survey and failures a test scripts.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stair_api::*;
use stair_harness::{ApprovedStep, EvaluationProfile, ExecutionResult, Executor};
use stair_types::facts::survey::{Section, Survey};
use stair_types::schema::FailureCause;
use stair_types::schema::Intent;
use strum::VariantArray;

use crate::support::TestEngine;

pub const INVENTORY: &str = "[hosts.web-1]\nvia = 'command'\ntarget = 'false'\n";
/// Inside the attacker's session of `AuthLog::break_in`.
const CHANGE_TIME: &str = "2026-03-02T10:00:20Z";
pub const IMPLANT: &str = "/tmp/.cache/agent";

#[derive(Default)]
pub struct HostState {
    /// Fields of the survey, in its JSON form.
    pub facts: serde_json::Map<String, Value>,
    /// Each capability that was executed, undone or extended, in order.
    pub operations: Vec<String>,
    /// Capabilities whose next execution fails, with the cause.
    pub failures: Vec<(&'static str, Option<FailureCause>)>,
    /// Capabilities whose next change expires at once.
    pub expiring: Vec<&'static str>,
    /// The survey does not look for the paths that it is given.
    pub ignores_paths: bool,
}

#[derive(Clone, Default)]
pub struct ScriptedHost(pub Arc<Mutex<HostState>>);

pub fn build_file(path: &str, owner: &str, packaged: &str) -> Value {
    json!({"path": path, "owner": owner, "mode": 0o755, "size": 30, "packaged": packaged,
        "changed": CHANGE_TIME, "modified": CHANGE_TIME, "born": CHANGE_TIME})
}

impl ScriptedHost {
    /// An engine on `source` that acts on this host. `settings` precede the inventory.
    pub fn open_engine(&self, settings: &str, source: EvidenceSource) -> TestEngine {
        let fixture = TestEngine::with_source(&format!("{settings}\n{INVENTORY}"), source);
        TestEngine { engine: fixture.engine.with_executor(Arc::new(self.clone())), ..fixture }
    }

    /// The engine of `fixture` again, after `stair.toml` was given these `settings`.
    pub fn reopen_engine(&self, fixture: TestEngine, settings: &str) -> TestEngine {
        std::fs::write(fixture.directory.path().join("stair.toml"), format!("{settings}\n{INVENTORY}")).unwrap();
        TestEngine { engine: fixture.open_second_engine().with_executor(Arc::new(self.clone())), ..fixture }
    }

    pub fn set_fact(&self, field: &str, value: Value) {
        self.0.lock().facts.insert(field.into(), value);
    }

    /// The attacker of `AuthLog::break_in` runs [`IMPLANT`].
    pub fn with_implant() -> Self {
        let host = Self::default();
        host.set_fact("files", json!([build_file(IMPLANT, "deploy", "no")]));
        let process = json!({"pid": 4242, "identity": "4242:990", "parent": 1, "account": "deploy", "started": CHANGE_TIME,
            "program": IMPLANT, "program_deleted": false, "command": IMPLANT, "directory": "/tmp", "client": "203.0.113.9"});
        host.set_fact("processes", json!([process]));
        host
    }

    pub fn count_operations(&self, operation: &str) -> usize {
        self.0.lock().operations.iter().filter(|done| *done == operation).count()
    }
}

impl HostState {
    fn take_survey(&self, call: &CapabilityCall) -> Survey {
        let build_account = |name: &str, uid: u32| {
            json!({"name": name, "uid": uid, "groups": [name], "home": format!("/home/{name}"), "shell": "/bin/sh",
                "password": "set", "in_backup": true})
        };
        let mut fields = json!({
            "sections": Section::VARIANTS, "hostname": "web-1", "taken": "2026-03-02T11:00:00Z", "access": {"account": "root"},
            "accounts": [build_account("root", 0), build_account("ops", 1000), build_account("deploy", 1001)],
        });
        fields.as_object_mut().unwrap().extend(self.facts.clone());
        let mut survey: Survey = serde_json::from_value(fields).unwrap();
        // The transcripts of two surveys differ, as they do on a real host.
        survey.taken += SignedDuration::from_secs(self.operations.len() as i64);
        let paths = call.arguments.get("paths").and_then(Value::as_array).filter(|_| !self.ignores_paths);
        let paths = paths.into_iter().flatten().filter_map(Value::as_str);
        survey.absent_paths =
            paths.filter(|path| survey.files.iter().all(|it| it.path != *path)).map(Into::into).collect();
        survey
    }
}

impl Executor for ScriptedHost {
    fn execute(
        &self,
        step: &ApprovedStep,
        action: ActionId,
        _: &EvaluationProfile,
        record: &mut dyn FnMut(Intent) -> Result<()>,
    ) -> ExecutionResult {
        let (Step { call, impact, lasts_minutes, .. }, mut state) = (step.get_step(), self.0.lock());
        let capability = call.capability.as_str();
        state.operations.push(capability.into());
        if let Some(index) = state.failures.iter().position(|(name, _)| *name == capability) {
            let cause = state.failures.remove(index).1;
            return ExecutionResult { cause, ..ExecutionResult::new(ActionStatus::Failed, None, "find: not found") };
        }
        let verified = ExecutionResult::new(ActionStatus::Succeeded, Some(Effect::Effective), "verified");
        if *impact == Impact::None {
            return ExecutionResult {
                survey: (!capability.starts_with("preserve")).then(|| state.take_survey(call)),
                ..verified
            };
        }
        let expiring =
            state.expiring.iter().position(|name| *name == capability).map(|index| state.expiring.remove(index));
        let minutes = lasts_minutes.map(|minutes| if expiring.is_some() { 0 } else { minutes.into() });
        let expires = minutes.map(|minutes| Timestamp::now() + SignedDuration::from_mins(minutes));
        record(Intent { action, call: call.clone(), expires, undo: Value::Null }).unwrap();
        match capability {
            "kill_process" => state.facts.remove("processes"),
            "quarantine_file" => state.facts.remove("files"),
            _ => None,
        };
        verified
    }

    fn undo(&self, intent: &Intent) -> Result<String> {
        self.0.lock().operations.push(format!("undo {}", intent.call.capability));
        Ok("the change is gone".into())
    }

    fn inspect(&self, _: &Intent) -> ExecutionResult {
        unreachable!("no scripted change is interrupted")
    }

    fn extend(&self, intent: &Intent, _: Timestamp) -> Result<()> {
        self.0.lock().operations.push(format!("extend {}", intent.call.capability));
        Ok(())
    }

    fn is_reachable(&self, _: &str) -> bool {
        true
    }
}
