//! Usage: `lsp STAIR PREFIX`, where rumdl and marksman are installed under PREFIX.
//!
//! Gives each server the same 5,000-line notebook, and times it from the client's side of stdio. Then times each of
//! Stair's features on that notebook, on a tenth of it, and on ten times it.

#[path = "../e2e/editors/connection.rs"]
mod connection;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use connection::Connection;
use serde_json::{Value, json};

const NOTEBOOK_LINE_COUNT: usize = 5000;
const STARTUP_SAMPLE_COUNT: usize = 10;
const REQUEST_SAMPLE_COUNT: usize = 1000;
const EDIT_SAMPLE_COUNT: usize = 30;
/// A slow server gives fewer samples rather than a long run.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const RESPONSE_TIMEOUT: Duration = Duration::from_mins(1);

/// Opens an incident with two addresses for every five lines, plans it, and fills its notebook with notes and pasted lines.
fn create_notebook(stair: &str, directory: &Path, line_count: usize) -> PathBuf {
    let sources = line_count * 2 / 5;
    let address = |number: usize| format!("198.18.{}.{}", number % sources / 250, number % sources % 250 + 1);
    let entry = |number: usize, verb: &str| {
        let time = format!("2025-03-04T{:02}:{:02}:{:02}+00:00", number / 36000, number / 600 % 60, number / 10 % 60);
        format!("{time} web-1 sshd[{number}]: {verb} password for deploy from {} port 4100 ssh2\n", address(number))
    };
    let log: String = (0..12 * sources).map(|number| entry(number, "Failed")).collect();
    fs::write(directory.join("auth.log"), log + &entry(12 * sources, "Accepted")).unwrap();
    for args in [["open", "auth.log"], ["plan", "INC-1"]] {
        assert!(
            Command::new(stair).args(args).current_dir(directory).stdout(Stdio::null()).status().unwrap().success()
        );
    }
    // Marksman serves only a directory that is marked as a project.
    fs::write(directory.join(".marksman.toml"), "").unwrap();
    let notebook = directory.join("incidents/INC-1.md");
    let mut lines: Vec<_> = fs::read_to_string(&notebook).unwrap().lines().map(String::from).collect();
    for number in 0.. {
        let note = format!("Checked {} against the firewall of web-1. 確認済み ✅", address(number));
        let section = format!("\n### Check {number}\n\n{note}\n\n```text\n{}```", entry(number, "Failed"));
        if lines.len() + section.lines().count() > line_count {
            break;
        }
        lines.extend(section.lines().map(String::from));
    }
    lines.resize(line_count, "Nothing more.".into());
    fs::write(&notebook, lines.join("\n") + "\n").unwrap();
    notebook
}

struct Session {
    connection: Connection,
    workspace_directory: PathBuf,
    uri: String,
    text: String,
    line_count: usize,
    version: u64,
    incremental: bool,
    diagnostic_count: usize,
    planning: bool,
    /// The numbers of started and finished plans.
    started_plan_count: usize,
    finished_plan_count: usize,
}

impl Session {
    fn start(command: &mut Command, notebook: &Path) -> Self {
        let directory = notebook.ancestors().nth(2).unwrap().to_owned();
        let text = fs::read_to_string(notebook).unwrap();
        let mut session = Self {
            connection: Connection::start(command.current_dir(&directory).stderr(Stdio::null())),
            uri: format!("file://{}", notebook.display()),
            line_count: text.lines().count(),
            text,
            version: 1,
            incremental: false,
            diagnostic_count: 0,
            planning: false,
            started_plan_count: 0,
            finished_plan_count: 0,
            workspace_directory: directory,
        };
        let root = format!("file://{}", session.workspace_directory.display());
        let capabilities = json!({
            "window": {"workDoneProgress": true},
            "workspace": {"applyEdit": true, "workspaceEdit": {"documentChanges": true}},
            "textDocument": {"codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": [""]}}}},
        });
        let params =
            json!({"rootUri": root, "workspaceFolders": [{"uri": root, "name": "w"}], "capabilities": capabilities});
        let sync = session.send_request("initialize", params)["result"]["capabilities"]["textDocumentSync"].clone();
        session.incremental = sync == 2 || sync["change"] == 2;
        session
    }

    fn open_notebook(&mut self) {
        self.connection.send_notification("initialized", json!({}));
        let document = json!({"uri": self.uri, "languageId": "markdown", "version": 1, "text": self.text});
        self.connection.send_notification("textDocument/didOpen", json!({"textDocument": document}));
    }

    fn receive_message(&mut self, timeout: Duration) -> Option<Value> {
        let message = self.connection.receive(timeout)?;
        match message["method"].as_str() {
            Some("textDocument/publishDiagnostics") => {
                self.diagnostic_count = message["params"]["diagnostics"].as_array()?.len()
            }
            Some("$/progress") => self.planning = message["params"]["value"]["kind"] != "end",
            Some("window/showMessage") => self.finished_plan_count += 1,
            // Refusing Stair's edits keeps the notebook the same for every server.
            Some(_) if !message["id"].is_null() => self.connection.send(json!({"id": message["id"], "result": null})),
            _ => {}
        }
        Some(message)
    }

    fn wait_until(&mut self, done: impl Fn(&Self) -> bool) {
        while !done(self) {
            self.receive_message(RESPONSE_TIMEOUT).expect("timed out waiting for a server message");
        }
    }

    fn wait_until_idle(&mut self, idle_timeout: Duration) {
        while self.receive_message(idle_timeout).is_some() {}
    }

    fn send_request(&mut self, method: &str, params: Value) -> Value {
        let id = self.connection.send_request(method, params);
        let mut messages = std::iter::from_fn(|| self.receive_message(RESPONSE_TIMEOUT));
        messages.find(|message| message["id"] == id && message["method"].is_null()).expect("no response")
    }

    /// Times a request at lines all through the notebook. In the notes, the column is that of an address.
    fn time_request(&mut self, method: &str, round: usize) -> Option<Duration> {
        let position = json!({"line": round * 617 % self.line_count, "character": 10});
        // Inlay hints are requested for 50 lines.
        let end = json!({"line": round * 617 % self.line_count + 50, "character": 0});
        let range = json!({"start": position, "end": if method.ends_with("inlayHint") { &end } else { &position }});
        let params = json!({
            "textDocument": {"uri": self.uri}, "position": position, "range": range, "query": "198.18.0.1",
            "context": {"diagnostics": [], "triggerKind": 1, "includeDeclaration": true},
        });
        let start = Instant::now();
        let response = self.send_request(method, params);
        response["error"].is_null().then(|| start.elapsed())
    }

    fn start_plan(&mut self) {
        let arguments = json!({"workspace": self.workspace_directory, "incident": "INC-1"});
        self.send_request("workspace/executeCommand", json!({"command": "stair.replan", "arguments": [arguments]}));
        self.started_plan_count += 1;
    }

    fn time_plan(&mut self) -> Duration {
        let start = Instant::now();
        self.start_plan();
        self.wait_until(|session| session.finished_plan_count == session.started_plan_count);
        start.elapsed()
    }

    /// Counts only requests that both begin and end while the engine plans.
    fn time_request_while_planning(&mut self, method: &str, round: usize) -> Option<Duration> {
        self.wait_until(|session| session.planning || session.finished_plan_count == session.started_plan_count);
        if !self.planning {
            self.start_plan();
            self.wait_until(|session| session.planning);
        }
        self.time_request(method, round).filter(|_| self.planning)
    }

    /// Adds or removes a line that every server diagnoses, and waits for the diagnostic count to change.
    fn time_edit(&mut self, round: usize) -> Option<Duration> {
        const INVALID_LINE: &str = "[[no such page]] and [a link](#nowhere)   \n";
        self.wait_until_idle(Duration::from_millis(50));
        let (adds, before) = (round.is_multiple_of(2), self.diagnostic_count);
        let offset: usize = self.text.split_inclusive('\n').take(3).map(str::len).sum();
        let (removed, text) = if adds { (0, INVALID_LINE) } else { (INVALID_LINE.len(), "") };
        self.text.replace_range(offset..offset + removed, text);
        self.version += 1;
        let range =
            json!({"start": {"line": 3, "character": 0}, "end": {"line": if adds { 3 } else { 4 }, "character": 0}});
        let change = if self.incremental { json!({"range": range, "text": text}) } else { json!({"text": self.text}) };
        let params = json!({"textDocument": {"uri": self.uri, "version": self.version}, "contentChanges": [change]});
        let start = Instant::now();
        self.connection.send_notification("textDocument/didChange", params);
        self.wait_until(|session| session.diagnostic_count != before);
        Some(start.elapsed())
    }

    fn read_peak_megabytes(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.connection.server.id())).unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        kilobytes.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

/// "median / p99 (samples)", in milliseconds.
fn measure_latency(count: usize, sample: impl FnMut(usize) -> Option<Duration>) -> String {
    let start = Instant::now();
    let mut times: Vec<_> = (0..).take_while(|_| start.elapsed() < TIME_LIMIT).filter_map(sample).take(count).collect();
    times.sort();
    let percentile =
        |quantile: f64| times[((times.len() as f64 * quantile).ceil() as usize).max(1) - 1].as_secs_f64() * 1000.0;
    if times.is_empty() {
        "not offered".into()
    } else {
        format!("{:.2} / {:.2} ({})", percentile(0.5), percentile(0.99), times.len())
    }
}

fn measure_startup(command: &mut Command, notebook: &Path, opens: bool) -> String {
    measure_latency(STARTUP_SAMPLE_COUNT, |_| {
        let start = Instant::now();
        let mut session = Session::start(command, notebook);
        if opens {
            session.open_notebook();
            session.send_request("textDocument/documentSymbol", json!({"textDocument": {"uri": session.uri}}));
        }
        Some(start.elapsed())
    })
}

fn measure_features(stair: &str, line_count: usize) -> Vec<(String, String)> {
    const SAMPLE_COUNT: usize = 100;
    let directory = tempfile::Builder::new().prefix("stair-bench-").tempdir().unwrap();
    let (notebook, mut command) = (create_notebook(stair, directory.path(), line_count), Command::new(stair));
    let mut rows = vec![("Start-up, to the outline".into(), measure_startup(command.arg("lsp"), &notebook, true))];
    let mut session = Session::start(&mut command, &notebook);
    session.open_notebook();
    session.wait_until_idle(Duration::from_secs(3));
    let of_documents = "codeAction codeLens completion definition documentHighlight documentSymbol foldingRange hover \
                        inlayHint references";
    let methods = of_documents.split(' ').map(|method| format!("textDocument/{method}"));
    for method in methods.chain(["workspace/symbol".into()]) {
        rows.push((format!("`{method}`"), measure_latency(SAMPLE_COUNT, |round| session.time_request(&method, round))));
    }
    rows.push(("Edit to diagnostics".into(), measure_latency(EDIT_SAMPLE_COUNT, |round| session.time_edit(round))));
    rows.push(("Peak memory, MB".into(), format!("{:.0}", session.read_peak_megabytes())));
    rows.push(("Planning again".into(), measure_latency(STARTUP_SAMPLE_COUNT, |_| Some(session.time_plan()))));
    rows
}

fn measure_server(command: &mut Command, notebook: &Path, plans: bool) -> Vec<String> {
    let mut cells = vec![measure_startup(command, notebook, false), measure_startup(command, notebook, true)];
    let mut session = Session::start(command, notebook);
    session.open_notebook();
    session.wait_until_idle(Duration::from_secs(3));
    let methods = ["textDocument/codeAction", "textDocument/hover"];
    cells.extend(
        methods.map(|method| measure_latency(REQUEST_SAMPLE_COUNT, |round| session.time_request(method, round))),
    );
    cells.push(measure_latency(EDIT_SAMPLE_COUNT, |round| session.time_edit(round)));
    cells.push(format!("{:.0}", session.read_peak_megabytes()));
    let mut while_planning =
        |method| measure_latency(REQUEST_SAMPLE_COUNT, |round| session.time_request_while_planning(method, round));
    cells.extend(methods.map(|method| if plans { while_planning(method) } else { "-".into() }));
    cells.push(if plans {
        format!("{:.0} ({} plans)", session.read_peak_megabytes(), session.started_plan_count)
    } else {
        "-".into()
    });
    cells
}

fn main() {
    let args: Vec<_> = std::env::args().collect();
    let (stair, peers) = (&args[1], Path::new(&args[2]));
    let directory = tempfile::Builder::new().prefix("stair-bench-").tempdir().unwrap();
    let notebook = create_notebook(stair, directory.path(), NOTEBOOK_LINE_COUNT);
    let mut marksman = Command::new(peers.join("bin/marksman"));
    marksman.arg("server").env("CONDA_PREFIX", peers).env("DOTNET_ROOT", peers.join("lib/dotnet"));
    let rumdl = measure_server(Command::new(peers.join("bin/rumdl")).arg("server"), &notebook, false);
    let marksman = measure_server(&mut marksman, &notebook, false);
    let stair_column = measure_server(Command::new(stair).arg("lsp"), &notebook, true);

    println!("| ms: median / p99 (samples) | Stair | rumdl | marksman |\n|---|---|---|---|");
    let rows = [
        "Start-up, to the `initialize` reply",
        "Start-up, to the notebook's outline",
        "Code actions",
        "Hover",
        "Edit to diagnostics",
        "Peak memory, MB",
        "Code actions while planning",
        "Hover while planning",
        "Peak memory after planning, MB",
    ];
    for (index, row) in rows.iter().enumerate() {
        println!("| {row} | {} | {} | {} |", stair_column[index], rumdl[index], marksman[index]);
    }

    let [small, medium, large] = [NOTEBOOK_LINE_COUNT / 10, NOTEBOOK_LINE_COUNT, NOTEBOOK_LINE_COUNT * 10]
        .map(|line_count| measure_features(stair, line_count));
    println!("\n| Stair, ms: median / p99 (samples) | 500 lines | 5,000 | 50,000 |\n|---|---|---|---|");
    for (((row, small), (_, medium)), (_, large)) in small.iter().zip(&medium).zip(&large) {
        println!("| {row} | {small} | {medium} | {large} |");
    }
}
