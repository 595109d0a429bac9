import * as vscode from "vscode";
import type { Command } from "vscode-languageclient";
import { formatStatus, escapeIcons } from "./incidents.ts";
import { type Incident, isNotebook, type Server } from "./server.ts";

/** The palette's commands. The server lists the available actions; these only select one. */
export function createPaletteCommands(server: Server): Record<string, () => Promise<void>> {
  const bindAction = (name: string) => [name, () => runAvailableAction(server, name)] as const;
  return {
    ...Object.fromEntries(["start", "approve", "reject", "undo", "replan"].map(bindAction)),
    all: () => runAvailableAction(server),
    // The first action is the one that prompts for its text.
    feedback: () => runAvailableAction(server, "feedback", 1),
    list: () => runOnIncident(server, "stair.show", {}),
    add: () => runOnIncident(server, "stair.add", { pasted: getInputText() }),
    async new() {
      const documentFolder = vscode.workspace.getWorkspaceFolder(getActiveEditor().document.uri);
      const folder = documentFolder ?? vscode.workspace.workspaceFolders?.[0];
      if (!folder) {
        throw new Error("Open a folder first: Stair keeps its incidents there.");
      }
      await server.execute("stair.new", { workspace: folder.uri.fsPath, pasted: getInputText() });
    },
    async restart() {
      await server.stop();
      await server.start();
    },
  };
}

export function getActiveEditor(): vscode.TextEditor {
  const editor = vscode.window.activeTextEditor;
  if (!editor) {
    throw new Error("Open a log, or paste an alert into an editor, first.");
  }
  return editor;
}

function getInputText(): string {
  const { document, selection } = getActiveEditor();
  if (selection.isEmpty && isNotebook(document.uri)) {
    throw new Error("Select the alert or the log lines first.");
  }
  return document.getText(selection.isEmpty ? undefined : selection);
}

async function selectItem<Item>(items: Item[], emptyMessage: string, formatItem: (item: Item) => vscode.QuickPickItem) {
  if (items.length === 0) {
    void vscode.window.showInformationMessage(emptyMessage);
  }
  if (items.length <= 1) {
    return items[0];
  }
  return (await vscode.window.showQuickPick(items.map((item) => ({ ...formatItem(item), item }))))?.item;
}

async function runAvailableAction(server: Server, name?: string, limit?: number): Promise<void> {
  const { document, selection } = getActiveEditor();
  const range = (await server.start()).code2ProtocolConverter.asRange(selection);
  const actions = await server.request<Command[]>("stair/commands", { uri: document.uri.toString(), range });
  const matching = actions.filter((action) => name === undefined || action.command === `stair.${name}`).slice(0, limit);
  const action = await selectItem(matching, "That is not possible now.", ({ title }) => ({ label: escapeIcons(title) }));
  if (action) {
    await server.execute(action.command, action.arguments?.[0]);
  }
}

async function runOnIncident(server: Server, command: string, argument: object): Promise<void> {
  const formatItem = (incident: Incident) => ({
    label: escapeIcons(`${incident.id}: ${incident.title}`),
    description: formatStatus(incident),
  });
  const incident = await selectItem(await server.listIncidents(), "There is no incident yet.", formatItem);
  if (incident) {
    await server.execute(command, { ...argument, workspace: incident.workspace, incident: incident.id });
  }
}
