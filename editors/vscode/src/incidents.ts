import * as vscode from "vscode";
import type { Incident, Server } from "./server.ts";

const ICONS: Record<string, [icon: string, color?: string]> = {
  open: ["circle-large-outline"],
  running: ["sync~spin"],
  waiting: ["bell-dot", "list.warningForeground"],
  paused: ["debug-pause"],
  recovered: ["pass", "testing.iconPassed"],
};
const ACTIVE_STATUSES = ["waiting", "running", "open", "paused"];

export function formatStatus({ status, stage }: Incident): string {
  return ACTIVE_STATUSES.includes(status) ? `${status} · ${stage}` : status.replace("_", " ");
}

/** VS Code draws `$(name)` in a label as an icon. */
export function escapeIcons(text: string): string {
  return text.replaceAll("$(", "\\$(");
}

/** The incident list and the status bar item. */
export class IncidentTreeProvider implements vscode.TreeDataProvider<Incident>, vscode.Disposable {
  private incidents: Incident[] = [];
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly view = vscode.window.createTreeView("stair.incidents", { treeDataProvider: this });
  private readonly status = vscode.window.createStatusBarItem("stair", vscode.StatusBarAlignment.Left);
  private readonly subscriptions: vscode.Disposable[];
  private refreshCount = 0;

  constructor(private readonly server: Server) {
    this.status.name = "Stair";
    this.subscriptions = [
      server.onDidChange(() => this.refresh()),
      this.view.onDidChangeVisibility(({ visible }) => visible && this.refresh()),
      vscode.window.onDidChangeActiveTextEditor(() => {
        this.showStatus();
      }),
    ];
  }

  getChildren(): Incident[] {
    return this.incidents;
  }

  getTreeItem(incident: Incident): vscode.TreeItem {
    const [icon, color] = ICONS[incident.status] ?? ["archive"];
    return Object.assign(new vscode.TreeItem(incident.id), {
      id: incident.notebook,
      description: incident.title,
      tooltip: `${incident.id}: ${incident.title}\n${formatStatus(incident)} · ${incident.severity} severity`,
      iconPath: new vscode.ThemeIcon(icon, color === undefined ? undefined : new vscode.ThemeColor(color)),
      command: buildShowCommand(incident),
    });
  }

  dispose(): void {
    vscode.Disposable.from(this.view, this.status, ...this.subscriptions).dispose();
  }

  private async refresh(): Promise<void> {
    const refreshId = ++this.refreshCount;
    try {
      const incidents = await this.server.listIncidents();
      if (refreshId !== this.refreshCount) {
        return;
      }
      this.incidents = incidents;
      this.view.message = undefined;
    } catch (error) {
      this.view.message = error instanceof Error ? error.message : String(error);
    }
    const waiting = this.incidents.filter((incident) => incident.status === "waiting").length;
    this.view.badge = { value: waiting, tooltip: `${waiting} waiting for a person` };
    this.changed.fire();
    this.showStatus();
  }

  /** The incident in the editor, or else the first by status priority. */
  private showStatus(): void {
    const file = vscode.window.activeTextEditor?.document.uri.fsPath;
    const urgent = ACTIVE_STATUSES.flatMap((status) => this.incidents.filter((incident) => incident.status === status));
    const incident = this.incidents.find((incident) => incident.notebook === file) ?? urgent[0];
    if (!incident) {
      this.status.hide();
      return;
    }
    const warning = new vscode.ThemeColor("statusBarItem.warningBackground");
    this.status.text = `$(${ICONS[incident.status]?.[0] ?? "archive"}) ${incident.id} ${formatStatus(incident)}`;
    this.status.tooltip = incident.title;
    this.status.backgroundColor = incident.status === "waiting" ? warning : undefined;
    this.status.command = incident.notebook === file ? "stair.ui.all" : buildShowCommand(incident);
    this.status.show();
  }
}

function buildShowCommand({ workspace, id }: Incident): vscode.Command {
  return { title: "Open the notebook", command: "stair.show", arguments: [{ workspace, incident: id }] };
}
