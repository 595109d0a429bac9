use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use stair_api::*;
use stair_config::Workspace;
use stair_harness::{
    ApprovedStep, Catalog, ConfirmedTarget, EvaluationProfile, ExecutionResult, Executor, Harness, policy,
};
use stair_sandbox::{Host, InitSystem, Sandbox, Service};
use stair_types::facts::survey::Survey;
use stair_types::schema::Intent;

pub const HOST: &str = "10.0.0.10";
pub const ATTACKER: &str = "203.0.113.9";
pub const LEGITIMATE_CLIENT: &str = "198.51.100.7";

/// Everything that a change could leave behind, apart from Stair's own records.
const STATE_SCRIPT: &str = r"find /etc /home /root /srv /opt /tmp /var/www /var/spool/cron /usr/local \( -type f -exec md5sum {} + \) , \
        -printf '%p %y %m %U %G %l\n' | sort
    nft -s list tables | grep stair || :; iptables-save | grep stair || :; ip6tables-save | grep stair || :";

/// A harness and what core would hand it.
pub struct TestHarness {
    pub workspace: Workspace,
    pub catalogue: Arc<Catalog>,
    pub harness: Harness,
    pub profile: EvaluationProfile,
    actions: AtomicU32,
}

pub struct Execution {
    pub report: ExecutionResult,
    pub intent: Option<Intent>,
}

impl Execution {
    pub fn get_intent(&self) -> &Intent {
        self.intent.as_ref().expect("a change records its intent")
    }
}

pub fn build_call(capability: &str, arguments: Value) -> CapabilityCall {
    let arguments = serde_json::from_value(arguments).unwrap();
    CapabilityCall { capability: capability.into(), host: Some("web-1".into()), arguments }
}

/// An argument's value as every type of target that may be destroyed.
pub fn build_planted_targets(value: &Value) -> Vec<ConfirmedTarget> {
    match (value.as_str(), value["path"].as_str().zip(value["text"].as_str())) {
        (Some(name), _) => {
            let variants = [
                ConfirmedTarget::PlantedAccount,
                ConfirmedTarget::PlantedFile,
                ConfirmedTarget::Process,
                ConfirmedTarget::Other,
            ];
            variants
                .iter()
                .map(|variant| variant(name.into()))
                .chain(name.parse().map(ConfirmedTarget::Address))
                .collect()
        }
        (_, entry) => {
            Vec::from_iter(entry.map(|(path, text)| ConfirmedTarget::Entry { path: path.into(), text: text.into() }))
        }
    }
}

pub fn build_proposal(steps: Vec<Step>, approvers: &[(&str, Channel)]) -> Proposal {
    let now = Timestamp::now();
    let decisions =
        approvers.iter().map(|(name, via)| json!({"by": {"name": name, "via": via}, "approved": true, "at": now}));
    let proposal = json!({
        "id": "INC-1-P1", "title": "", "capability": steps[0].call.capability, "impact": steps[0].impact, "steps": steps,
        "grounds": [], "stage": "containment", "focus": "", "candidates": [], "consistency": 1.0, "threshold": 0.9,
        "calibrated": false, "reasoner": "", "experience": [], "status": "approved", "approvals_needed": 1,
        "decisions": decisions.collect::<Vec<_>>(), "created": now, "expires": now + SignedDuration::from_hours(1),
    });
    serde_json::from_value(proposal).unwrap()
}

impl TestHarness {
    pub fn new(directory: PathBuf) -> Self {
        let workspace = Workspace::discover(&directory).unwrap();
        let catalogue = Arc::new(Catalog::load(&workspace).unwrap());
        let harness = Harness::new(workspace.clone(), catalogue.clone());
        Self { workspace, catalogue, harness, profile: EvaluationProfile::default(), actions: AtomicU32::new(1) }
    }

    pub fn reconfigure(&mut self, edit: impl FnOnce(&mut toml::Table)) {
        let file = self.workspace.root.join("stair.toml");
        let mut config = std::fs::read_to_string(&file).unwrap().parse().unwrap();
        edit(&mut config);
        std::fs::write(file, config.to_string()).unwrap();
        *self = Self::new(self.workspace.root.clone());
    }

    pub fn write_file(&self, name: &str, content: &str) {
        let file = self.workspace.root.join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, content).unwrap();
    }

    /// Adds the operator's own capabilities.
    pub fn define_capabilities(&mut self, manifests: &str) {
        self.write_file("capabilities/own.toml", manifests);
        self.reconfigure(|_| ());
    }

    pub fn set_host(&mut self, key: &str, value: impl Into<toml::Value>) {
        self.reconfigure(|config| {
            drop(config["hosts"]["web-1"].as_table_mut().unwrap().insert(key.into(), value.into()))
        });
    }

    pub fn approve_call(&self, call: &CapabilityCall) -> Result<ApprovedStep> {
        let step = self.catalogue.build_step(&self.workspace, call, false)?;
        let proposal = build_proposal(vec![step], &[("ana", Channel::Cli)]);
        Ok(policy::approve_proposal(&self.workspace.config, &proposal, Timestamp::now())?.remove(0))
    }

    pub fn allocate_action_id(&self) -> ActionId {
        ActionId { incident: IncidentId(1), number: self.actions.fetch_add(1, Ordering::Relaxed) }
    }

    /// With every target confirmed as the attacker's. `before_apply` runs between preparing and applying.
    pub fn execute_with_hook(
        &self,
        capability: &str,
        arguments: Value,
        mut before_apply: impl FnMut() -> Result<()>,
    ) -> Execution {
        let call = build_call(capability, arguments);
        let mut profile = self.profile.clone();
        let targets = call.arguments.values().filter_map(Value::as_array).flatten();
        profile.confirmed.extend(targets.flat_map(build_planted_targets));
        let mut intent = None;
        let report = self.harness.execute(
            &self.approve_call(&call).unwrap(),
            self.allocate_action_id(),
            &profile,
            &mut |recorded| {
                // As the event log gives it back.
                intent = Some(serde_json::from_str(&serde_json::to_string(&recorded).unwrap()).unwrap());
                before_apply()
            },
        );
        Execution { report, intent }
    }

    pub fn execute_call(&self, capability: &str, arguments: Value) -> Execution {
        self.execute_with_hook(capability, arguments, || Ok(()))
    }

    #[track_caller]
    pub fn assert_succeeds(&self, capability: &str, arguments: Value) -> Execution {
        let execution = self.execute_call(capability, arguments);
        let ExecutionResult { status, effect, result, .. } = &execution.report;
        assert_eq!((*status, *effect), (ActionStatus::Succeeded, Some(Effect::Effective)), "{capability}: {result}");
        execution
    }

    #[track_caller]
    pub fn assert_fails(&self, capability: &str, arguments: Value, status: ActionStatus, cause: &str) -> Execution {
        let execution = self.execute_call(capability, arguments);
        let ExecutionResult { status: actual, result, .. } = &execution.report;
        assert!(*actual == status && result.contains(cause), "{capability}: {actual}: {result}");
        execution
    }

    #[track_caller]
    pub fn assert_refused(&self, capability: &str, arguments: Value, cause: &str) {
        self.assert_fails(capability, arguments, ActionStatus::Failed, cause);
    }

    #[track_caller]
    pub fn undo_change(&self, execution: &Execution) -> String {
        self.harness.undo(execution.get_intent()).unwrap()
    }

    pub fn run_survey(&self) -> Survey {
        self.assert_succeeds("survey_host", json!({})).report.survey.unwrap()
    }
}

/// One host, web-1, and a responder for it.
pub struct TestHost {
    pub responder: TestHarness,
    pub host: Host,
    pub sandbox: Sandbox,
}

impl std::ops::Deref for TestHost {
    type Target = TestHarness;

    fn deref(&self) -> &TestHarness {
        &self.responder
    }
}

impl TestHost {
    pub fn new(services: &[Service]) -> Self {
        Self::boot(InitSystem::Plain, services)
    }

    pub fn boot(init: InitSystem, services: &[Service]) -> Self {
        let sandbox = Sandbox::start().unwrap();
        let host =
            sandbox.boot_host(init, "web-1", &[HOST, "fd00::10"], &[&[Service::Ssh], services].concat()).unwrap();
        Self { responder: TestHarness::new(sandbox.create_workspace(&[&host]).unwrap()), host, sandbox }
    }

    /// The same host with BusyBox for every tool that it has one for, and no curl, bash or nft.
    pub fn with_busybox(services: &[Service]) -> Self {
        let fixture = Self::new(services);
        fixture.run_shell(r"usermod -s /bin/sh root
            for tool in $(busybox --list); do
                case $tool in ip | init | su | login | passwd | nc | start-stop-daemon | dpkg* | run-parts | setpriv | timeout) ;; *) ln -s /bin/busybox /usr/local/sbin/$tool ;; esac
            done
            printf '#!/bin/sh\n[ $1 != --signal=KILL ] || shift\nexec busybox timeout \042$@\042' >/usr/local/sbin/timeout
            chmod +x /usr/local/sbin/timeout; ln -sf busybox /usr/bin/sh; rm /usr/bin/bash /usr/bin/curl /usr/sbin/nft");
        fixture
    }

    #[track_caller]
    pub fn run_shell(&self, script: &str) -> String {
        self.host.run_script(script).unwrap()
    }

    pub fn is_successful(&self, script: &str) -> bool {
        self.host.is_script_successful(script).unwrap()
    }

    pub fn create_client(&self, addresses: &[&str]) -> Host {
        self.sandbox.create_host("client", addresses, &[]).unwrap()
    }

    pub fn capture_state(&self) -> String {
        String::from_utf8_lossy(
            &self.host.capture_output(&format!("PATH=/usr/sbin:/usr/bin; /usr/bin/{STATE_SCRIPT}")).unwrap().stdout,
        )
        .into()
    }

    #[track_caller]
    pub fn assert_state(&self, before: &str) {
        let after = self.capture_state();
        let differing = |a: &str, b: &str| {
            a.lines().filter(|line| !b.contains(&format!("{line}\n"))).collect::<Vec<_>>().join("\n")
        };
        assert!(after == before, "gone:\n{}\nnew:\n{}", differing(before, &after), differing(&after, before));
    }

    /// Applies, verifies, applies again and undoes, and the host is as before. Every step is also repeated or inspected.
    #[track_caller]
    pub fn assert_round_trip(&self, capability: &str, arguments: Value, in_effect: impl Fn() -> bool) {
        let before = self.capture_state();
        assert!(!in_effect(), "{capability} is in effect before it is applied");
        let first = self.assert_succeeds(capability, arguments.clone());
        assert!(in_effect(), "{capability} has no effect");
        let inspected = self.harness.inspect(first.get_intent());
        assert_eq!(inspected.status, ActionStatus::Succeeded, "{}", inspected.result);
        let second = self.assert_succeeds(capability, arguments);
        self.undo_change(&second);
        assert!(in_effect(), "undoing a second {capability} undid the first");
        self.undo_change(&first);
        self.undo_change(&first);
        assert!(!in_effect(), "{capability} is still in effect");
        self.assert_state(&before);
    }

    /// The `PID:START` of the process whose command line has this in it.
    pub fn find_process_identity(&self, command: &str) -> String {
        self.host
            .wait_for_script(&format!(
                "grep -qa '[{}]{}' /proc/[0-9]*/cmdline",
                &command[..1],
                command[1..].replace(' ', ".")
            ))
            .unwrap();
        let processes = self.assert_succeeds("list_processes", json!({})).report.survey.unwrap().processes;
        let matching = processes.into_iter().filter(|process| process.command.contains(command));
        matching.min_by_key(|process| process.command.len()).unwrap().identity
    }
}

pub fn can_connect(from: &Host, address: &str, port: u16) -> bool {
    from.is_script_successful(&format!("nc -z -w 1 {address} {port}")).unwrap()
}

pub fn can_log_in(from: &Host, account: &str, password: &str) -> bool {
    from.is_script_successful(&format!(
        "sshpass -p '{password}' ssh -o PubkeyAuthentication=no -o NumberOfPasswordPrompts=1 {account}@{HOST} true"
    ))
    .unwrap()
}

pub fn build_entry_arguments(path: &str, text: &str) -> Value {
    json!({"entries": [{"path": path, "text": text}]})
}

/// A workspace with no range behind it.
pub struct TestWorkspace(TestHarness, #[expect(dead_code, reason = "it removes the directory")] tempfile::TempDir);

impl std::ops::Deref for TestWorkspace {
    type Target = TestHarness;

    fn deref(&self) -> &TestHarness {
        &self.0
    }
}

impl TestWorkspace {
    pub fn new(config: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("stair.toml"), config).unwrap();
        Self(TestHarness::new(directory.path().into()), directory)
    }
}
