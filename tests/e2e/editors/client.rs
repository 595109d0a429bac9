//! A scripted LSP client with one buffer. It handles messages only while a test waits, so races are deterministic.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::connection::Connection;
use crate::support::TestWorkspace;

pub const NOTEBOOK_PATH: &str = "incidents/INC-1.md";
const RECEIVE_TIMEOUT: Duration = Duration::from_mins(2);

pub struct TestEditor {
    pub connection: Connection,
    pub uri: String,
    pub text: String,
    version: u64,
    pub diagnostics: Vec<Value>,
    /// Every request and notification of the server.
    pub received: Vec<Value>,
    /// Prompts that the test has not answered yet.
    pending_prompts: Vec<Value>,
    /// Responds to prompts with `MethodNotFound`, as Helix does.
    pub rejects_prompts: bool,
    /// Typed at the top of the buffer just before each of the next edits arrives.
    pub concurrent_edits: Vec<&'static str>,
}

impl TestEditor {
    pub fn open(workspace: &TestWorkspace) -> Self {
        Self::open_document(workspace, NOTEBOOK_PATH, workspace.read_file(NOTEBOOK_PATH), false)
    }

    pub fn open_document(workspace: &TestWorkspace, name: &str, text: String, plugin: bool) -> Self {
        let capabilities = json!({
            "workspace": {"applyEdit": true, "workspaceEdit": {"documentChanges": true}},
            "window": {"workDoneProgress": true, "showDocument": {"support": true}},
            "textDocument": {
                "codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["", "quickfix"]}}},
                "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
                "hover": {"contentFormat": ["markdown"]},
            },
        });
        Self::open_with_capabilities(workspace, name, text, plugin, capabilities)
    }

    pub fn open_with_capabilities(
        workspace: &TestWorkspace,
        name: &str,
        text: String,
        plugin: bool,
        capabilities: Value,
    ) -> Self {
        let mut editor = Self {
            connection: Connection::start(&mut workspace.build_command(&["lsp"])),
            uri: format!("file://{}", workspace.path().join(name).display()),
            text,
            version: 1,
            diagnostics: Vec::new(),
            received: Vec::new(),
            pending_prompts: Vec::new(),
            rejects_prompts: false,
            concurrent_edits: Vec::new(),
        };
        editor.send_request(
            "initialize",
            json!({"capabilities": capabilities, "initializationOptions": {"plugin": plugin}}),
        );
        editor.connection.send_notification("initialized", json!({}));
        let document = json!({"uri": editor.uri, "languageId": "markdown", "version": 1, "text": editor.text});
        editor.connection.send_notification("textDocument/didOpen", json!({"textDocument": document}));
        editor.send_document_request("textDocument/codeLens", json!({}));
        editor
    }

    pub fn wait_until<T>(&mut self, description: &str, mut probe: impl FnMut(&mut Self) -> Option<T>) -> T {
        loop {
            if let Some(found) = probe(self) {
                return found;
            }
            let Some(message) = self.connection.receive(RECEIVE_TIMEOUT) else {
                panic!(
                    "timed out waiting for {description}; messages: {:#?}\n{:#?}\n{}",
                    self.list_messages(),
                    self.diagnostics,
                    self.text
                );
            };
            self.handle_message(message);
        }
    }

    fn handle_message(&mut self, message: Value) {
        self.received.push(message.clone());
        let (Some(method), id, params) = (message["method"].as_str(), &message["id"], &message["params"]) else {
            return;
        };
        let result = match method {
            "textDocument/publishDiagnostics" => {
                return self.diagnostics = params["diagnostics"].as_array().unwrap().clone();
            }
            "window/showMessageRequest" if self.rejects_prompts => {
                return self.connection.send(json!({"id": id, "error": {"code": -32601, "message": "not found"}}));
            }
            "window/showMessageRequest" | "stair/input" => return self.pending_prompts.push(message),
            "workspace/applyEdit" => {
                self.concurrent_edits.pop().inspect(|typed| self.replace_text(0..0, typed));
                json!({"applied": self.apply_edit(&params["edit"])})
            }
            "window/showDocument" => json!({"success": true}),
            _ => Value::Null,
        };
        if !id.is_null() {
            self.connection.send(json!({"id": id, "result": result}));
        }
    }

    pub fn send_request(&mut self, method: &str, params: Value) -> Value {
        let id = self.connection.send_request(method, params);
        let is_response = |message: &&Value| message["id"] == id && message["method"].is_null();
        let response = self.wait_until(method, |editor| editor.received.last().filter(is_response).cloned());
        assert!(response["error"].is_null(), "{method}: {response}");
        response["result"].clone()
    }

    /// Sends a request with `textDocument` set to the buffer.
    pub fn send_document_request(&mut self, method: &str, mut params: Value) -> Value {
        params["textDocument"] = json!({"uri": self.uri});
        self.send_request(method, params)
    }

    /// Sends a request positioned at the last occurrence of `needle`.
    pub fn send_position_request(&mut self, method: &str, needle: &str) -> Value {
        let position = self.find_position(needle);
        self.send_document_request(
            method,
            json!({"position": position, "context": {"includeDeclaration": true, "triggerKind": 1}}),
        )
    }

    pub fn to_position(&self, offset: usize) -> Value {
        let line = self.text[..offset].rsplit('\n').next().unwrap();
        json!({"line": self.text[..offset].matches('\n').count(), "character": line.encode_utf16().count()})
    }

    pub fn find_position(&self, needle: &str) -> Value {
        self.to_position(self.text.rfind(needle).unwrap_or_else(|| panic!("no {needle:?} in\n{}", self.text)))
    }

    pub fn to_offset(&self, position: &Value) -> usize {
        let [line, units] = ["line", "character"].map(|key| position[key].as_u64().unwrap() as usize);
        let start: usize = self.text.split_inclusive('\n').take(line).map(str::len).sum();
        start + String::from_utf16(&self.text[start..].encode_utf16().take(units).collect::<Vec<_>>()).unwrap().len()
    }

    pub fn replace_text(&mut self, span: std::ops::Range<usize>, text: &str) {
        let range = json!({"start": self.to_position(span.start), "end": self.to_position(span.end)});
        self.text.replace_range(span, text);
        self.version += 1;
        let (document, change) =
            (json!({"uri": self.uri, "version": self.version}), json!({"range": range, "text": text}));
        self.connection
            .send_notification("textDocument/didChange", json!({"textDocument": document, "contentChanges": [change]}));
    }

    pub fn append_text(&mut self, text: &str) {
        self.replace_text(self.text.len()..self.text.len(), text);
    }

    pub fn apply_edit(&mut self, edit: &Value) -> bool {
        let change = &edit["documentChanges"][0];
        let unversioned_edits = edit["changes"].get(&self.uri);
        let is_current = unversioned_edits.is_some() || change["textDocument"]["version"] == self.version;
        for edit in
            unversioned_edits.unwrap_or(&change["edits"]).as_array().unwrap().iter().rev().filter(|_| is_current)
        {
            let span = self.to_offset(&edit["range"]["start"])..self.to_offset(&edit["range"]["end"]);
            self.replace_text(span, edit["newText"].as_str().unwrap());
        }
        is_current
    }

    pub fn list_code_actions(&mut self, needle: &str, context: Value) -> Vec<Value> {
        let position = self.find_position(needle);
        let actions = self.send_document_request(
            "textDocument/codeAction",
            json!({"range": {"start": position, "end": position}, "context": context}),
        );
        actions.as_array().cloned().unwrap_or_default()
    }

    pub fn find_code_action(&mut self, needle: &str, title: &str) -> Value {
        let menu = self.list_code_actions(needle, json!({"diagnostics": [], "triggerKind": 1}));
        let found = menu.iter().find(|action| action["title"].as_str().unwrap().starts_with(title));
        found.unwrap_or_else(|| panic!("no {title:?} in {menu:#?}")).clone()
    }

    pub fn execute_action(&mut self, action: &Value) {
        self.send_request("workspace/executeCommand", action["command"].clone());
    }

    /// Runs the code action with that title, at the last occurrence of `needle`.
    pub fn run_code_action(&mut self, needle: &str, title: &str) {
        let action = self.find_code_action(needle, title);
        self.execute_action(&action);
    }

    pub fn wait_for_prompt(&mut self) -> Value {
        self.wait_until("question", |editor| editor.pending_prompts.pop())
    }

    pub fn answer_prompt(&mut self, question: &Value, result: Value) {
        self.connection.send(json!({"id": question["id"], "result": result}));
    }

    pub fn confirm_prompt(&mut self) -> String {
        let question = self.wait_for_prompt();
        self.answer_prompt(&question, question["params"]["actions"][0].clone());
        question["params"]["message"].as_str().unwrap().to_owned()
    }

    pub fn list_received_params(&self, method: &str) -> Vec<Value> {
        self.received
            .iter()
            .filter(|message| message["method"] == method)
            .map(|message| message["params"].clone())
            .collect()
    }

    fn list_messages(&self) -> Vec<String> {
        self.list_received_params("window/showMessage")
            .iter()
            .map(|params| params["message"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Waits for a task's outcome message, and removes it from `received`.
    pub fn wait_for_outcome(&mut self) -> String {
        let message = self.wait_until("message", |editor| editor.list_messages().pop());
        self.received.retain(|message| message["method"] != "window/showMessage");
        message
    }

    pub fn wait_for_text(&mut self, text: &str) {
        self.wait_until(text, |editor| editor.text.contains(text).then_some(()));
    }

    pub fn wait_for_diagnostic(&mut self, code: &str) -> Value {
        self.wait_until(code, |editor| editor.diagnostics.iter().find(|diagnostic| diagnostic["code"] == code).cloned())
    }
}

/// The line of a file that a location points at.
pub fn read_line_at(location: &Value) -> String {
    let file = Path::new(location["uri"].as_str().unwrap().strip_prefix("file://").unwrap());
    let number = location["range"]["start"]["line"].as_u64().unwrap() as usize;
    std::fs::read_to_string(file).unwrap().lines().nth(number).unwrap().to_owned()
}
