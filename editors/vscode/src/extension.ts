import * as vscode from "vscode";
import { getActiveEditor, createPaletteCommands } from "./commands.ts";
import { showGraph } from "./graph.ts";
import { IncidentTreeProvider } from "./incidents.ts";
import { isNotebook, Server } from "./server.ts";

let activeServer: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const server = (activeServer = new Server());
  const commands = {
    ...createPaletteCommands(server),
    graph: () => showGraph(server, getActiveEditor().document.uri, context.extensionUri),
  };
  const markers = vscode.window.createTextEditorDecorationType({ opacity: "0.35" });
  const updateEditorState = (editor: vscode.TextEditor | undefined) => {
    const inNotebook = editor !== undefined && isNotebook(editor.document.uri);
    void vscode.commands.executeCommand("setContext", "stair.inNotebook", inNotebook);
    if (inNotebook) {
      editor.setDecorations(markers, findMarkerRanges(editor.document));
    }
  };
  const startIfNotebook = (editor: vscode.TextEditor | undefined) => {
    if (editor && !server.isStarted && editor.document.getText().includes("<!-- stair:begin ")) {
      void runAndReportErrors(() => server.start());
    }
  };
  context.subscriptions.push(
    markers,
    new IncidentTreeProvider(server),
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`stair.ui.${name}`, () => runAndReportErrors(run)),
    ),
    vscode.window.onDidChangeActiveTextEditor(updateEditorState),
    vscode.window.onDidChangeActiveTextEditor(startIfNotebook),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (document === vscode.window.activeTextEditor?.document) {
        updateEditorState(vscode.window.activeTextEditor);
      }
    }),
  );
  updateEditorState(vscode.window.activeTextEditor);
  startIfNotebook(vscode.window.activeTextEditor);
  if ((await vscode.workspace.findFiles("{stair.toml,incidents/INC-*.md}", null, 1)).length > 0) {
    await runAndReportErrors(() => server.start());
  }
}

export async function deactivate(): Promise<void> {
  await activeServer?.stop();
}

async function runAndReportErrors(operation: () => Promise<unknown>): Promise<void> {
  try {
    await operation();
  } catch (error) {
    void vscode.window.showErrorMessage(error instanceof Error ? error.message : String(error));
  }
}

function findMarkerRanges(document: vscode.TextDocument): vscode.Range[] {
  const markers = [...document.getText().matchAll(/^<!-- stair:(begin|end) /gm)];
  return markers.map(({ index }) => document.lineAt(document.positionAt(index)).range);
}
