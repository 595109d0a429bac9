import * as vscode from "vscode";
import { LanguageClient, ShowMessageRequest, type ShowMessageRequestParams } from "vscode-languageclient/node";

export interface Incident {
  id: string;
  title: string;
  status: string;
  stage: string;
  severity: string;
  workspace: string;
  notebook: string;
}

/** The connection to `stair lsp`. It starts when something first needs it. */
export class Server {
  private starting: Promise<LanguageClient> | undefined;
  private readonly output = vscode.window.createOutputChannel("Stair", { log: true });
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;

  get isStarted(): boolean {
    return this.starting !== undefined;
  }

  start(): Promise<LanguageClient> {
    return (this.starting ??= this.connect());
  }

  async stop(): Promise<void> {
    const client = await this.starting?.catch(() => undefined);
    this.starting = undefined;
    await client?.dispose();
  }

  async request<Result>(method: string, params: object): Promise<Result> {
    return (await this.start()).sendRequest<Result>(method, params);
  }

  async execute(command: string, argument: unknown): Promise<void> {
    await this.request("workspace/executeCommand", { command, arguments: [argument] });
  }

  listIncidents(): Promise<Incident[]> {
    return this.request("stair/incidents", {});
  }

  private async connect(): Promise<LanguageClient> {
    const command = vscode.workspace.getConfiguration("stair").get("path", "stair");
    const client = new LanguageClient(
      "stair",
      "Stair",
      { command, args: ["lsp"] },
      {
        documentSelector: [{ scheme: "file", language: "markdown", pattern: "**/incidents/*.md" }],
        initializationOptions: { plugin: true },
        outputChannel: this.output,
        middleware: {
          workspace: { handleApplyEdit: (params, apply) => editAndSave(async () => apply(params, UNCANCELLED_TOKEN)) },
        },
      },
    );
    client.onNotification("stair/changed", () => {
      this.changed.fire();
    });
    client.onRequest("stair/input", async ({ prompt, value }: { prompt: string; value: string }) => {
      return (await vscode.window.showInputBox({ prompt, value, ignoreFocusOut: true })) ?? null;
    });
    try {
      await client.start();
    } catch (cause) {
      this.starting = undefined;
      throw new Error(`Cannot run "${command} lsp". Install Stair, or set stair.path.`, { cause });
    }
    // Registered after start, or the client's own handler would replace it.
    client.onRequest(ShowMessageRequest.type, showConfirmation);
    this.changed.fire();
    return client;
  }
}

const UNCANCELLED_TOKEN = new vscode.CancellationTokenSource().token;

/** A dialog, because a notification truncates the command to one line. */
async function showConfirmation({ message, actions = [] }: ShowMessageRequestParams) {
  const [question = "", ...details] = message.split("\n");
  const answers = actions.filter((action) => action.title !== "Cancel");
  const options = { modal: true, detail: details.join("\n").trim() };
  return (await vscode.window.showWarningMessage(question, options, ...answers)) ?? null;
}

/** The version that Stair's last update made. The next update can arrive while that one is still being saved. */
const lastUpdatedVersions = new WeakMap<vscode.TextDocument, number>();

/** Runs `edit`, then saves each notebook that had no unsaved changes before it. */
async function editAndSave<Result>(edit: () => Promise<Result>): Promise<Result> {
  const saved = vscode.workspace.textDocuments.filter(
    (document) => isNotebook(document.uri) && (!document.isDirty || lastUpdatedVersions.get(document) === document.version),
  );
  const versions = saved.map((document) => document.version);
  const result = await edit();
  for (const [index, document] of saved.entries()) {
    if (document.version - 1 === versions[index]) {
      lastUpdatedVersions.set(document, document.version);
      void document.save();
    }
  }
  return result;
}

export function isNotebook(uri: vscode.Uri): boolean {
  return uri.scheme === "file" && /\/incidents\/INC-\d+\.md$/.test(uri.path);
}
