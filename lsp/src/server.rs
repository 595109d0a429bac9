//! The protocol's methods. Handlers only convert: slow work and prompts run in tasks of their own.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantNames;
use tower_lsp_server::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp_server::ls_types::*;
use tower_lsp_server::{LanguageServer, LspService, Server};

use crate::client::{ClientFeatures, EditorClient};
use crate::features::{actions, completion, hints, hover, navigation, symbols, workspace};
use crate::notebook::escape::escape_plain_text;
use crate::notebook::graph::GraphDiagram;
use crate::server_state::{ServerState, run_blocking, to_file_path};
use crate::stdout::DirectStdout;
use crate::tasks::{self, CommandParams, Task};
use crate::{ServerOptions, sync};

/// High enough that requests blocked on the engine do not starve those served from memory.
const MAX_CONCURRENT_REQUESTS: usize = 64;
const REQUEST_FAILED: i64 = -32803;

/// Serves one client on stdin and stdout, until `exit` or end of input.
pub fn serve(setup: ServerOptions) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let entered = runtime.enter();
    let (service, socket) = LspService::build(|client| {
        StairLanguageServer(ServerState::new(setup, EditorClient { client, client_features: Default::default() }))
    })
    .custom_method("window/workDoneProgress/cancel", StairLanguageServer::cancel_progress)
    .custom_method("stair/commands", StairLanguageServer::list_commands)
    .custom_method("stair/incidents", StairLanguageServer::list_incidents)
    .custom_method("stair/graph", StairLanguageServer::get_graph)
    .finish();
    let state = service.inner().0.clone();
    let server = Server::new(tokio::io::stdin(), DirectStdout, socket).concurrency_level(MAX_CONCURRENT_REQUESTS);
    runtime.block_on(server.serve(service));
    state.shut_down();
    drop(entered);
    // A thread may still be reading stdin.
    runtime.shutdown_background();
    Ok(())
}

fn to_rpc_error(error: stair_api::Error) -> Error {
    Error {
        code: ErrorCode::ServerError(REQUEST_FAILED),
        message: escape_plain_text(&error.message).into(),
        data: None,
    }
}

struct StairLanguageServer(Arc<ServerState>);

#[derive(Deserialize)]
struct DocumentRangeParams {
    uri: Uri,
    #[serde(default)]
    range: Range,
}

impl StairLanguageServer {
    async fn cancel_progress(&self, params: WorkDoneProgressCancelParams) {
        if let (ProgressToken::String(token), state) = (params.token, self.0.clone()) {
            tokio::task::spawn_blocking(move || state.jobs.cancel(&token));
        }
    }

    async fn list_commands(&self, DocumentRangeParams { uri, range }: DocumentRangeParams) -> Result<Vec<Command>> {
        Ok(self
            .0
            .get_snapshot(&uri)
            .await
            .map(|snapshot| actions::list_commands(&snapshot, range, self.0.editor.get_features()))
            .unwrap_or_default())
    }

    async fn list_incidents(&self, _: Value) -> Result<Vec<workspace::IncidentListEntry>> {
        let state = self.0.clone();
        run_blocking(move || workspace::list_incidents(&state)).await.map_err(to_rpc_error)
    }

    async fn get_graph(&self, DocumentRangeParams { uri, .. }: DocumentRangeParams) -> Result<Option<GraphDiagram>> {
        Ok(self
            .0
            .get_snapshot(&uri)
            .await
            .and_then(|snapshot| Some(GraphDiagram::from_incident(&snapshot.view.as_ref()?.incident))))
    }

    async fn find_locations(
        &self,
        position_params: TextDocumentPositionParams,
        search: navigation::LocationSearch,
    ) -> Result<Option<Vec<Location>>> {
        let Some(snapshot) =
            self.0.get_snapshot(&position_params.text_document.uri).await.filter(|snapshot| snapshot.view.is_some())
        else {
            return Ok(None);
        };
        let project = self.0.get_or_start_project(&snapshot.root);
        run_blocking(move || search(&snapshot, position_params.position, &project))
            .await
            .map(Some)
            .map_err(to_rpc_error)
    }
}

impl LanguageServer for StairLanguageServer {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let _ = self.0.editor.client_features.set(ClientFeatures::from_params(&params));
        let directories =
            params.workspace_folders.iter().flatten().filter_map(|directory| to_file_path(&directory.uri));
        let declared: Vec<_> = directories.collect();
        // The working directory may be untrusted, so it is used only if the client declares no workspace directory.
        *self.0.workspace_directories.lock() =
            if declared.is_empty() { std::env::current_dir().into_iter().collect() } else { declared };
        let commands: Vec<_> = Task::VARIANTS.iter().map(|name| format!("{}{name}", tasks::COMMAND_PREFIX)).collect();
        let capabilities = json!({
            "textDocumentSync": {"openClose": true, "change": TextDocumentSyncKind::INCREMENTAL},
            "codeActionProvider": true,
            "codeLensProvider": {},
            "completionProvider": {},
            "definitionProvider": true,
            "documentHighlightProvider": true,
            "documentSymbolProvider": {"label": "Stair"},
            "executeCommandProvider": {"commands": commands},
            "foldingRangeProvider": true,
            "hoverProvider": true,
            "inlayHintProvider": true,
            "referencesProvider": true,
            "workspaceSymbolProvider": true,
        });
        let server = json!({"name": "stair", "version": env!("CARGO_PKG_VERSION")});
        serde_json::from_value(json!({"capabilities": capabilities, "serverInfo": server}))
            .map_err(|_| Error::internal_error())
    }

    async fn shutdown(&self) -> Result<()> {
        Ok(())
    }

    // These three must not await: handlers can be reordered at every await point.
    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        if let Some(changes) = self.0.open_document(params.text_document) {
            tokio::spawn(sync::publish_diagnostics(self.0.clone(), changes.clone()));
            tokio::spawn(sync::synchronize_buffer(self.0.clone(), changes));
        }
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        self.0.change_document(params);
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.0.close_document(&params.text_document.uri);
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let task_params = CommandParams::parse(&params.command, params.arguments).map_err(Error::invalid_params)?;
        tokio::spawn(tasks::run_task(self.0.clone(), task_params));
        Ok(None)
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let snapshot = self.0.get_snapshot(&params.text_document.uri).await;
        Ok(snapshot.map(|snapshot| {
            actions::list_code_actions(&snapshot, params.range, &params.context, self.0.editor.get_features())
        }))
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        Ok(self
            .0
            .get_snapshot(&params.text_document.uri)
            .await
            .map(|snapshot| actions::list_code_lenses(&snapshot, self.0.editor.get_features())))
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let position_params = params.text_document_position_params;
        let snapshot = self.0.get_snapshot(&position_params.text_document.uri).await;
        Ok(snapshot.and_then(|snapshot| {
            hover::build_hover(
                &snapshot,
                position_params.position,
                self.0.setup.technique,
                self.0.editor.get_features(),
            )
        }))
    }

    async fn inlay_hint(&self, params: InlayHintParams) -> Result<Option<Vec<InlayHint>>> {
        Ok(self
            .0
            .get_snapshot(&params.text_document.uri)
            .await
            .and_then(|snapshot| hints::list_inlay_hints(&snapshot, params.range)))
    }

    async fn completion(&self, params: CompletionParams) -> Result<Option<CompletionResponse>> {
        let position_params = params.text_document_position;
        Ok(self.0.get_snapshot(&position_params.text_document.uri).await.and_then(|snapshot| {
            completion::list_completions(&snapshot, position_params.position, self.0.editor.get_features())
        }))
    }

    async fn goto_definition(&self, params: GotoDefinitionParams) -> Result<Option<GotoDefinitionResponse>> {
        let found = self.find_locations(params.text_document_position_params, navigation::find_definition).await?;
        Ok(found.map(GotoDefinitionResponse::Array))
    }

    async fn references(&self, params: ReferenceParams) -> Result<Option<Vec<Location>>> {
        self.find_locations(params.text_document_position, navigation::find_references).await
    }

    async fn document_highlight(&self, params: DocumentHighlightParams) -> Result<Option<Vec<DocumentHighlight>>> {
        let position_params = params.text_document_position_params;
        let snapshot = self.0.get_snapshot(&position_params.text_document.uri).await;
        let highlight = |range| DocumentHighlight { range, kind: None };
        Ok(snapshot.map(|snapshot| {
            navigation::find_occurrences(&snapshot, position_params.position).into_iter().map(highlight).collect()
        }))
    }

    async fn document_symbol(&self, params: DocumentSymbolParams) -> Result<Option<DocumentSymbolResponse>> {
        let snapshot = self.0.get_snapshot(&params.text_document.uri).await;
        Ok(snapshot.and_then(|snapshot| {
            symbols::build_outline(&snapshot).map(|outline| match self.0.editor.get_features().hierarchical_symbols {
                true => DocumentSymbolResponse::Nested(outline),
                false => DocumentSymbolResponse::Flat(symbols::flatten_outline(&snapshot, &outline)),
            })
        }))
    }

    async fn folding_range(&self, params: FoldingRangeParams) -> Result<Option<Vec<FoldingRange>>> {
        Ok(self
            .0
            .get_snapshot(&params.text_document.uri)
            .await
            .and_then(|snapshot| symbols::list_folding_ranges(&snapshot)))
    }

    async fn symbol(&self, params: WorkspaceSymbolParams) -> Result<Option<WorkspaceSymbolResponse>> {
        let state = self.0.clone();
        let found =
            run_blocking(move || workspace::search_symbols(&state, &params.query)).await.map_err(to_rpc_error)?;
        Ok(Some(WorkspaceSymbolResponse::Nested(found)))
    }
}
