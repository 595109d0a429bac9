import { basename } from "node:path";
import * as vscode from "vscode";
import { renderSvg, type GraphDiagram } from "./diagram.ts";
import type { Server } from "./server.ts";

/** Opens a live graph beside a notebook. Its labels are untrusted, so the page runs no script. */
export async function showGraph(server: Server, notebook: vscode.Uri, extension: vscode.Uri): Promise<void> {
  const media = vscode.Uri.joinPath(extension, "media");
  const panel = vscode.window.createWebviewPanel(
    "stair.graph",
    `${basename(notebook.path, ".md")} graph`,
    { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true },
    { localResourceRoots: [media] },
  );
  const { webview } = panel;
  const style = webview.asWebviewUri(vscode.Uri.joinPath(media, "graph.css")).toString();
  const refresh = async () => {
    const diagram = await server.request<GraphDiagram | null>("stair/graph", { uri: notebook.toString() });
    webview.html = `<!DOCTYPE html>
      <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${webview.cspSource}">
      <link rel="stylesheet" href="${style}">${renderBody(diagram)}`;
  };
  const subscription = server.onDidChange(refresh);
  panel.onDidDispose(() => void subscription.dispose());
  await refresh();
}

function renderBody(diagram: GraphDiagram | null): string {
  if (!diagram?.shapes.length) {
    return diagram ? "<p>Nothing suspicious to draw.</p>" : "<p>Open the incident's notebook to see its graph.</p>";
  }
  const omitted = diagram.omitted > 0 ? ` Entities not drawn: ${diagram.omitted}.` : "";
  return `${renderSvg(diagram)}<p>Red is confirmed, yellow suspected, green dealt with.${omitted}</p>`;
}
