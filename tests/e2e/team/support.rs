//! A running `stair serve`, its fake Slack, and the test users.

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;

use serde_json::{Value, json};
use stair_api::*;
use stair_config::Workspace;
use stair_fake_slack::{APP_TOKEN, BOT_TOKEN, CHANNEL, FakeSlack, Message, SIGNING_SECRET};
use stair_server::{RemoteEngine, Role, TokenStore};

use crate::support::*;

pub const APPROVER: &str = "U0APPROVER";
pub const LEAD: &str = "U0LEAD";
pub const UNAUTHORIZED_USER: &str = "U0STRANGER";
pub const ROLE_SETTINGS: &str = "approvers = ['U0APPROVER']\nleads = ['U0LEAD']";

/// A Suricata alert of an exploit. `serial` makes it differ from the others.
pub fn build_alert(source: Ipv4Addr, target: Ipv4Addr, time: &str, serial: u32) -> String {
    let rule = json!({
        "action": "allowed", "signature_id": 9000001, "signature": "EXPLOIT Remote command execution attempt",
        "category": "Attempted Administrator Privilege Gain", "severity": 1,
    });
    let record = json!({
        "timestamp": format!("2025-03-{time}:00.000000+0000"), "flow_id": serial, "event_type": "alert", "proto": "TCP",
        "src_ip": source, "src_port": 1024 + serial % 60000, "dest_ip": target, "dest_port": 8080, "alert": rule,
    });
    format!("{record}\n")
}

/// Addresses that alerts name. Nothing contacts them.
pub fn get_external_address(number: u32) -> Ipv4Addr {
    (Ipv4Addr::new(198, 18, 0, 1).to_bits() + number).into()
}

pub fn get_internal_address(number: u32) -> Ipv4Addr {
    (Ipv4Addr::new(10, 20, 0, 1).to_bits() + number).into()
}

pub struct TestServer {
    process: Option<ChildGuard>,
    pub directory: TestWorkspace,
    pub url: String,
    pub http: reqwest::blocking::Client,
    pub source_token: String,
    environment: Vec<(&'static str, String)>,
}

impl TestServer {
    pub fn start(config: &str) -> Self {
        Self::start_in(TestWorkspace::with_config(config), Vec::new())
    }

    pub fn start_in(directory: TestWorkspace, environment: Vec<(&'static str, String)>) -> Self {
        stair_server::tls::install_crypto_provider();
        let http = reqwest::blocking::Client::builder().no_proxy().timeout(None).build().unwrap();
        let mut server = Self {
            process: None,
            directory,
            url: "http://127.0.0.1:0".into(),
            http,
            source_token: String::new(),
            environment,
        };
        server.source_token = server.create_token("sensor", Role::Source);
        server.restart();
        server
    }

    /// On the same port as before.
    pub fn restart(&mut self) {
        self.kill();
        let mut command =
            self.directory.build_command(&["serve", "--json", "--listen", self.url.split_once("://").unwrap().1]);
        let log =
            std::fs::File::options().create(true).append(true).open(self.directory.path().join("serve.log")).unwrap();
        let mut child = command.envs(self.environment.clone()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut messages = serde_json::Deserializer::from_reader(child.stdout.as_mut().unwrap()).into_iter::<Value>();
        let message_json = messages.next().and_then(|message_json| message_json.ok()).unwrap_or_default();
        self.process = Some(ChildGuard(child));
        self.url = message_json["url"].as_str().unwrap_or_else(|| panic!("{}", self.read_log())).into();
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn get_process(&mut self) -> &mut std::process::Child {
        &mut self.process.as_mut().unwrap().0
    }

    pub fn read_log(&self) -> String {
        self.directory.read_file("serve.log")
    }

    pub fn load_workspace(&self) -> Workspace {
        Workspace::discover(self.directory.path()).unwrap()
    }

    pub fn create_token(&self, name: &str, role: Role) -> String {
        TokenStore::from_workspace(&self.load_workspace()).create(name, role).unwrap()
    }

    /// A client workspace that points at this server and holds a token for `name` with `role`.
    pub fn create_client_workspace(&self, name: &str, role: Role) -> TestWorkspace {
        let directory = TestWorkspace::with_config(&format!("[remote]\nurl = '{}'", self.url));
        directory.write_file(".stair/token", self.create_token(name, role));
        directory
    }

    /// The returned workspace holds the engine's offline cache.
    pub fn connect_remote_engine(&self, name: &str, role: Role) -> (RemoteEngine, TestWorkspace) {
        let directory = self.create_client_workspace(name, role);
        let workspace = Workspace::discover(directory.path()).unwrap();
        let engine = RemoteEngine::new(
            &workspace,
            workspace.config.remote.as_ref().unwrap(),
            &directory.read_file(".stair/token"),
        );
        (engine.unwrap(), directory)
    }

    /// A local engine on the server's database.
    pub fn open_local_engine(&self) -> Arc<dyn Engine> {
        stair_server::connect_engine(&self.load_workspace()).unwrap()
    }

    pub fn send_get(&self, path: &str, token: &str) -> reqwest::blocking::Response {
        self.http.get(format!("{}{path}", self.url)).bearer_auth(token).send().unwrap()
    }

    pub fn try_post_alerts(&self, alerts: impl Into<Vec<u8>>) -> reqwest::Result<reqwest::blocking::Response> {
        self.http.post(format!("{}/v1/alerts", self.url)).bearer_auth(&self.source_token).body(alerts.into()).send()
    }

    /// The incidents that the alerts went to.
    pub fn post_alerts(&self, alerts: impl Into<Vec<u8>>) -> Vec<IncidentId> {
        let response = self.try_post_alerts(alerts).unwrap();
        let (status, receipt) = (response.status(), response.json::<Value>().unwrap());
        assert_eq!(status, 200, "{receipt}");
        receipt["incidents"]
            .as_array()
            .unwrap()
            .iter()
            .map(|assignment| assignment["id"].as_str().unwrap().parse().unwrap())
            .collect()
    }

    pub fn get_incident(&self, id: IncidentId) -> Arc<Incident> {
        self.open_local_engine().get_incident(id).unwrap()
    }

    pub fn wait_for_incident<T>(&self, description: &str, id: IncidentId, probe: impl Fn(&Incident) -> Option<T>) -> T {
        let engine = self.open_local_engine();
        wait_until(description, || probe(&engine.get_incident(id).unwrap()))
    }

    pub fn wait_for_proposal(&self, id: IncidentId) -> Proposal {
        self.wait_for_incident("a proposal", id, |incident| {
            incident.get_waiting_proposal().filter(|it| it.approvals_needed > 0).cloned()
        })
    }

    /// Opens an incident in which a legitimate user logged in from [`ATTACKER`] the day before, and works up to the
    /// question.
    pub fn open_question(&self) -> QuestionId {
        let earlier = format!(
            "2025-03-03T09:00:00+00:00 web-1 sshd[100]: Accepted password for backup from {ATTACKER} port 40000 ssh2\n"
        );
        self.wait_for_incident("a question", self.post_alerts(earlier + &build_brute_force_log())[0], |view| {
            if let Some(waiting) = view.get_waiting_proposal() {
                self.directory.run_ok(&["approve", &waiting.id.to_string(), "--yes"]);
            }
            view.list_open_questions().next().map(|question| question.id)
        })
    }

    /// Counts the events of `kind` whose subject is `proposal`.
    pub fn count_events(&self, kind: EventKind, proposal: ProposalId) -> usize {
        let (view, subject) = (self.get_incident(proposal.incident), Some(proposal.to_string()));
        view.timeline.iter().filter(|event| event.kind == kind && event.subject == subject).count()
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.read_log());
        }
    }
}

pub enum Transport {
    Socket,
    SocketUnderTls,
    Http,
}

/// Dropping it fails the test if the bot broke one of Slack's rules.
pub struct SlackFixture {
    pub server: TestServer,
    pub slack: FakeSlack,
}

impl SlackFixture {
    /// `settings` go into the `[slack]` table.
    pub fn start(settings: &str) -> Self {
        Self::start_in(TestWorkspace::with_config(""), Transport::Socket, settings)
    }

    pub fn start_in(directory: TestWorkspace, transport: Transport, settings: &str) -> Self {
        Self::start_with(directory, transport, settings, vec![("NO_PROXY", "127.0.0.1".into())])
    }

    pub fn start_with(
        directory: TestWorkspace,
        transport: Transport,
        settings: &str,
        mut environment: Vec<(&'static str, String)>,
    ) -> Self {
        let slack = if matches!(transport, Transport::SocketUnderTls) {
            FakeSlack::start_with_tls()
        } else {
            FakeSlack::start()
        };
        let table = format!("\n[slack]\nchannel = '{CHANNEL}'\napi_url = '{}'\n{settings}", slack.get_api_url());
        directory.write_file("stair.toml", directory.read_file("stair.toml") + &table);
        environment.push(("SLACK_BOT_TOKEN", BOT_TOKEN.into()));
        environment.push(match transport {
            Transport::Http => ("SLACK_SIGNING_SECRET", SIGNING_SECRET.into()),
            _ => ("SLACK_APP_TOKEN", APP_TOKEN.into()),
        });
        let authority = slack.certificate.as_ref().map(|pem| directory.write_file("slack.pem", pem));
        environment.extend(authority.map(|file| ("SSL_CERT_FILE", file.display().to_string())));
        Self { server: TestServer::start_in(directory, environment), slack }
    }

    /// Opens an incident that has no host to reach, and waits for its first proposal's reply.
    pub fn open_incident(&self) -> (ProposalId, Message) {
        let proposal = self.server.wait_for_proposal(self.server.post_alerts(build_brute_force_log())[0]).id;
        (proposal, self.wait_for_proposal_message(proposal))
    }

    /// The first message whose notification contains `summary` and whose whole text contains `text`.
    pub fn wait_for_message(&self, summary: &str, text: &str) -> Message {
        let is_match = |message: &Message| {
            message.get_notification_text().contains(summary) && message.get_full_text().contains(text)
        };
        wait_until(&format!("a message with {summary:?} and {text:?}"), || {
            self.slack.list_messages().into_iter().find(is_match)
        })
    }

    pub fn wait_for_proposal_message(&self, proposal: ProposalId) -> Message {
        self.wait_for_message(&format!("{proposal} needs a decision"), "")
    }

    pub fn wait_for_thread_parent(&self, id: IncidentId, text: &str) -> Message {
        self.wait_for_message(&format!("{id} ("), text)
    }

    /// Returns the acknowledgement's payload.
    pub fn send_payload(&self, payload: &Value) -> Value {
        wait_until("a socket", || (self.slack.count_open_sockets() > 0).then_some(()));
        self.slack.deliver_over_socket(payload).expect("an acknowledgement within 3 s")
    }

    pub fn click_button(&self, user: &str, message: &Message, label: &str) {
        self.send_payload(&self.slack.build_click_payload(user, message, label));
    }

    /// Clicks `label`, and waits for a modal that contains `text`.
    pub fn open_modal(&self, user: &str, message: &Message, label: &str, text: &str) -> Value {
        let earlier = self.slack.list_views().len();
        self.click_button(user, message, label);
        wait_until(text, || {
            self.slack.list_views().into_iter().skip(earlier).find(|view| view.to_string().contains(text))
        })
    }

    pub fn run_slash_command(&self, user: &str, text: &str) -> Message {
        Message(self.send_payload(&self.slack.build_command_payload(user, text)))
    }

    /// Waits until `user` has received `times` ephemeral messages that contain `text`.
    pub fn wait_for_ephemeral(&self, user: &str, text: &str, times: usize) {
        let count = || {
            self.slack
                .list_ephemeral_messages(user)
                .iter()
                .filter(|message| message.get_full_text().contains(text))
                .count()
        };
        wait_until(&format!("{user} to receive {text:?}"), || (count() >= times).then_some(()));
    }

    pub fn wait_for_report(&self) -> String {
        let content = |message: &Message| message.0["files"][0]["plain_text"].as_str().map(String::from);
        wait_until("the report", || self.slack.list_messages().iter().find_map(content))
    }

    /// A message's first block id names it, up to the hash of its version.
    pub fn assert_nothing_posted_twice(&self) {
        let name =
            |message: &Message| Some(message.0["blocks"][0]["block_id"].as_str()?.rsplitn(3, '.').last()?.to_owned());
        let mut names: Vec<_> =
            self.slack.list_messages().iter().map(|message| name(message).unwrap_or("a file".into())).collect();
        names.sort();
        assert!(names.array_windows().all(|[one, next]| one != next), "{names:?}");
    }
}

impl Drop for SlackFixture {
    fn drop(&mut self) {
        self.server.kill();
        let violations = self.slack.take_violations();
        if std::thread::panicking() {
            self.slack
                .list_messages()
                .iter()
                .for_each(|message| eprintln!("---- {}\n{}", message.get_ts(), message.get_full_text()));
            eprintln!("violations: {violations:?}");
        } else {
            assert_eq!(violations, [""; 0]);
        }
    }
}
