import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { type Browser, chromium, type Page } from "playwright-core";

const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  "extensions.autoCheckUpdates": false,
  "files.autoSave": "off",
  "security.workspace.trust.startupPrompt": "never",
  // Saving must approve nothing even so.
  "editor.codeActionsOnSave": { "source.fixAll": "always", source: "always", quickfix: "always" },
};

export function requireEnv(variable: string): string {
  const value = process.env[variable];
  if (!value) {
    throw new Error(`${variable} is not set. Run this test with "make test-vscode".`);
  }
  return value;
}

/** Real VS Code, served by code-server on a port of its own choice, with the packaged extension installed. */
export class Workbench {
  private server: ChildProcess | undefined;
  private browser: Browser | undefined;

  async open(home: string, workspaceDirectory: string): Promise<Page> {
    for (const [scope, settings] of Object.entries({ User: SETTINGS, Machine: { "stair.path": requireEnv("STAIR") } })) {
      mkdirSync(join(home, scope), { recursive: true });
      writeFileSync(join(home, scope, "settings.json"), JSON.stringify(settings));
    }
    // It runs on the Node.js that VS Code comes with, in the same directory.
    const PATH = `${requireEnv("CODE_SERVER_BIN")}:${requireEnv("PATH")}`;
    const env = { ...process.env, PATH, XDG_CONFIG_HOME: home, XDG_DATA_HOME: home, EXTENSIONS_GALLERY: "{}" };
    const directoryFlags = ["--user-data-dir", home, "--extensions-dir", join(home, "extensions")];
    execFileSync("code-server", [...directoryFlags, "--install-extension", "dist/stair.vsix"], { env });
    const quiet = ["--disable-telemetry", "--disable-update-check", "--disable-proxy"];
    const server = spawn("code-server", [...directoryFlags, ...quiet, "--bind-addr", "127.0.0.1:0", "--auth", "none"], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    this.server = server;
    let address: string | undefined;
    for await (const line of createInterface(server.stdout)) {
      if ((address = /listening on (http:\S+)/.exec(line)?.[1])) {
        break;
      }
    }
    server.stdout.resume();

    const offline = ["--disable-quic", "--disable-background-networking", "--disable-component-update"];
    this.browser = await chromium.launch({ executablePath: requireEnv("CHROMIUM"), args: ["--disable-gpu", ...offline] });
    const context = await this.browser.newContext({
      viewport: { width: 1700, height: 960 },
      permissions: ["clipboard-read", "clipboard-write"],
    });
    context.setDefaultTimeout(90_000);
    await context.route(
      (url) => url.hostname !== "127.0.0.1",
      (route) => route.abort(),
    );
    const page = await context.newPage();
    await page.goto(`${address ?? "code-server did not start"}?folder=${workspaceDirectory}`);
    return page;
  }

  async close(): Promise<void> {
    await this.browser?.close();
    // The extension host and the language server outlive the browser, so the whole process group is killed.
    if (this.server?.pid) {
      process.kill(-this.server.pid);
    }
  }
}

export async function runPaletteCommand(page: Page, command: string): Promise<void> {
  await page.keyboard.press("F1");
  await page.locator(".quick-input-box input").fill(`>${command}`);
  await page.locator(".quick-input-list .monaco-list-row", { hasText: command }).first().click();
}

/** Clicks a button of the open dialog, and returns the dialog's text. */
export async function answerDialog(page: Page, button: string): Promise<string> {
  const dialog = page.locator(".monaco-dialog-box");
  const text = await dialog.innerText();
  await dialog.getByRole("button", { name: button, exact: true }).click();
  return text;
}
