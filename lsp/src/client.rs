//! The LSP client: its capabilities, and the requests that the server sends to it.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower_lsp_server::ls_types::*;
use tower_lsp_server::{Client, jsonrpc};

use crate::notebook::escape::escape_plain_text;

#[derive(Debug, Default, Clone, Copy)]
pub struct ClientFeatures {
    pub applies_edits: bool,
    /// It takes `documentChanges`, whose edits name the version that they apply to.
    pub versioned_edits: bool,
    pub code_action_literals: bool,
    pub hierarchical_symbols: bool,
    pub markdown_hovers: bool,
    pub markdown_completions: bool,
    pub progress: bool,
    pub shows_documents: bool,
    pub refreshes_lenses: bool,
    pub refreshes_hints: bool,
    /// It runs one of Stair's plugins, which answer `stair/input` and listen to `stair/changed`.
    pub has_plugin: bool,
    /// Neovim applies an edit that names version 0 even after the buffer has changed.
    pub ignores_version_zero: bool,
}

impl ClientFeatures {
    pub fn from_params(params: &InitializeParams) -> Self {
        let capabilities = json!(params.capabilities);
        let has = |path| capabilities.pointer(path) == Some(&Value::Bool(true));
        let lists_markdown = |path| {
            capabilities.pointer(path).and_then(Value::as_array).is_some_and(|it| it.contains(&json!("markdown")))
        };
        let is = |name| params.client_info.as_ref().is_some_and(|client| client.name == name);
        Self {
            applies_edits: has("/workspace/applyEdit"),
            versioned_edits: has("/workspace/workspaceEdit/documentChanges"),
            code_action_literals: capabilities
                .pointer("/textDocument/codeAction/codeActionLiteralSupport")
                .is_some_and(Value::is_object),
            hierarchical_symbols: has("/textDocument/documentSymbol/hierarchicalDocumentSymbolSupport"),
            markdown_hovers: lists_markdown("/textDocument/hover/contentFormat"),
            markdown_completions: lists_markdown("/textDocument/completion/completionItem/documentationFormat"),
            progress: has("/window/workDoneProgress"),
            // Helix supports it without declaring the capability.
            shows_documents: has("/window/showDocument/support") || is("helix"),
            refreshes_lenses: has("/workspace/codeLens/refreshSupport"),
            refreshes_hints: has("/workspace/inlayHint/refreshSupport"),
            has_plugin: params.initialization_options.as_ref().is_some_and(|options| options["plugin"] == true),
            ignores_version_zero: is("Neovim"),
        }
    }
}

/// Markdown reads well as plain text, so only its declared kind depends on the client.
pub fn build_markup(value: String, supports_markdown: bool) -> MarkupContent {
    MarkupContent { kind: if supports_markdown { MarkupKind::Markdown } else { MarkupKind::PlainText }, value }
}

/// Asks for a line of text, which LSP itself cannot do.
enum InputRequest {}

#[derive(Serialize, Deserialize)]
struct InputParams {
    prompt: String,
    value: String,
}

impl request::Request for InputRequest {
    type Params = InputParams;
    type Result = Option<String>;
    const METHOD: &'static str = "stair/input";
}

/// Some incident has changed.
pub enum ChangedNotification {}

impl notification::Notification for ChangedNotification {
    type Params = Value;
    const METHOD: &'static str = "stair/changed";
}

pub enum PromptReply {
    Selected(usize),
    Dismissed,
    /// The client does not implement `window/showMessageRequest`.
    Unsupported,
}

pub struct EditorClient {
    pub client: Client,
    pub client_features: OnceLock<ClientFeatures>,
}

impl EditorClient {
    pub fn get_features(&self) -> ClientFeatures {
        self.client_features.get().copied().unwrap_or_default()
    }

    pub async fn show_message(&self, level: MessageType, message: &str) {
        self.client.show_message(level, escape_plain_text(message)).await;
    }

    /// `message` must be escaped already, line by line.
    pub async fn prompt_for_choice(&self, message: &str, answers: &[String]) -> PromptReply {
        let item = |title: &String| MessageActionItem { title: title.clone(), properties: Default::default() };
        let items = answers.iter().map(item).collect();
        match self.client.show_message_request(MessageType::WARNING, message, Some(items)).await {
            Ok(Some(item)) => answers
                .iter()
                .position(|title| *title == item.title)
                .map_or(PromptReply::Dismissed, PromptReply::Selected),
            Err(error) if error.code == jsonrpc::ErrorCode::MethodNotFound => PromptReply::Unsupported,
            _ => PromptReply::Dismissed,
        }
    }

    pub async fn prompt_for_text(&self, prompt: &str, value: String) -> Option<String> {
        self.client
            .send_request::<InputRequest>(InputParams { prompt: escape_plain_text(prompt), value })
            .await
            .ok()
            .flatten()
    }

    pub async fn show_document(&self, uri: Uri, selection: Option<Range>) -> bool {
        let params = ShowDocumentParams { uri, external: None, take_focus: Some(true), selection };
        self.get_features().shows_documents && self.client.show_document(params).await.unwrap_or(false)
    }

    pub async fn report_progress(&self, token: &str, progress: WorkDoneProgress) {
        let token = ProgressToken::String(token.into());
        let params = ProgressParams { token, value: ProgressParamsValue::WorkDone(progress) };
        self.client.send_notification::<notification::Progress>(params).await;
    }

    /// Asks the client to refresh code lenses and inlay hints.
    pub fn request_refresh(&self) {
        let (features, for_lenses, for_hints) = (self.get_features(), self.client.clone(), self.client.clone());
        if features.refreshes_lenses {
            tokio::spawn(async move { for_lenses.code_lens_refresh().await });
        }
        if features.refreshes_hints {
            tokio::spawn(async move { for_hints.inlay_hint_refresh().await });
        }
    }
}
