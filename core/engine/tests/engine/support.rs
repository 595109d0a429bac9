use std::sync::Arc;

use stair_api::*;
use stair_config::Workspace;
use stair_engine::LocalEngine;
use tempfile::TempDir;

/// An sshd log, a second a line.
#[derive(Default)]
pub struct AuthLog(Vec<String>);

impl AuthLog {
    fn with_line(mut self, text: String) -> Self {
        let second = self.0.len();
        self.0.push(format!(
            "2026-03-02T10:{:02}:{:02}+00:00 web-1 sshd[{}]: {text}\n",
            second / 60,
            second % 60,
            100 + second
        ));
        self
    }

    pub fn with_failures(self, count: usize, account: &str, source: &str) -> Self {
        (0..count)
            .fold(self, |log, _| log.with_line(format!("Failed password for {account} from {source} port 4000 ssh2")))
    }

    pub fn with_login(self, account: &str, source: &str) -> Self {
        self.with_line(format!("Accepted password for {account} from {source} port 4000 ssh2"))
    }

    pub fn into_source(self) -> EvidenceSource {
        EvidenceSource::from_bytes("auth.log", self.0.concat())
    }

    pub fn new_compromise() -> Self {
        Self::default()
            .with_login("ops", "192.0.2.1")
            .with_failures(8, "deploy", "203.0.113.9")
            .with_login("deploy", "203.0.113.9")
    }

    /// The brute-force source's address is one that a legitimate user has used.
    pub fn from_shared_address() -> Self {
        Self::default()
            .with_login("ops", "203.0.113.9")
            .with_failures(12, "deploy", "203.0.113.9")
            .with_login("deploy", "203.0.113.9")
    }
}

pub struct TestEngine {
    pub engine: LocalEngine,
    pub id: IncidentId,
    pub directory: TempDir,
}

pub fn build_actor(name: &str) -> Actor {
    Actor { name: name.into(), via: Channel::Cli }
}

impl TestEngine {
    pub fn new(log: AuthLog) -> Self {
        Self::with_config("", log)
    }

    pub fn with_config(config: &str, log: AuthLog) -> Self {
        Self::with_source(config, log.into_source())
    }

    pub fn with_source(config: &str, source: EvidenceSource) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("stair.toml"), config).unwrap();
        let engine = LocalEngine::open(Workspace::discover(directory.path()).unwrap()).unwrap();
        let id = engine.ingest_sources(&build_actor("first"), IngestDestination::New, vec![source]).unwrap()[0].id;
        Self { engine, id, directory }
    }

    /// As another process would see the workspace.
    pub fn open_second_engine(&self) -> LocalEngine {
        LocalEngine::open(Workspace::discover(self.directory.path()).unwrap()).unwrap()
    }

    pub fn submit_as(&self, name: &str, command: Command) -> Result<Outcome> {
        self.engine.submit_request(Request::new(build_actor(name), command))
    }

    pub fn submit(&self, command: Command) -> Outcome {
        self.submit_as("first", command).unwrap()
    }

    pub fn advance_response(&self) -> Plan {
        let Outcome::Planned(plan) = self.submit(Command::Advance { incident: self.id }) else { panic!("not a plan") };
        *plan
    }

    pub fn get_proposal(&self) -> Proposal {
        self.advance_response().proposal.expect("a proposal")
    }

    pub fn submit_feedback(&self, text: &str) -> Note {
        let Outcome::Heard(note) = self.submit(Command::Feedback { incident: self.id, text: text.into() }) else {
            panic!("not a note")
        };
        note
    }

    /// Approves everything and marks it done, and returns the last plan.
    pub fn complete_response(&self) -> Plan {
        loop {
            let plan = self.advance_response();
            let Some(proposal) = &plan.proposal else { return plan };
            self.submit(Command::Approve { proposal: proposal.id });
            for action in self.get_view().list_pending_manual_steps() {
                self.submit(Command::MarkDone { action: action.id });
            }
        }
    }

    pub fn add_source(&self, source: EvidenceSource) {
        self.engine.ingest_sources(&build_actor("first"), IngestDestination::Incident(self.id), vec![source]).unwrap();
    }

    pub fn get_view(&self) -> Arc<Incident> {
        self.engine.get_incident(self.id).unwrap()
    }

    pub fn get_disposition(&self, name: &str) -> Disposition {
        self.get_view().nodes.iter().find(|node| node.name == name).unwrap_or_else(|| panic!("no node {name}")).state
    }
}

pub fn list_blocked_addresses(steps: &[Step]) -> Vec<String> {
    let blocks = steps.iter().filter(|step| step.call.capability == "block_address");
    blocks
        .flat_map(|step| step.call.arguments["addresses"].as_array().unwrap())
        .map(|address| address.as_str().unwrap().into())
        .collect()
}
