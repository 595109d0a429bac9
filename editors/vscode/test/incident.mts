import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "playwright-core";
import { answerDialog, runPaletteCommand, requireEnv, Workbench } from "./workbench.mts";

interface Incident {
  status: string;
  proposals: { id: string; status: string; approvals_needed: number }[];
  questions: { open: boolean; choices: { say: string; statement: { says: string } }[] }[];
  actions: { id: string; capability: string; status: string; in_force: boolean }[];
}

const MAX_DECISIONS = 30;
const MAX_CLICKS = 3;
const stair = requireEnv("STAIR");
const tempDirectory = mkdtempSync(join(tmpdir(), "stair-vscode-"));
const workspace = join(tempDirectory, "shop");
const readNotebook = () => readFileSync(join(workspace, "incidents/INC-1.md"), "utf8");

function loadIncident(): Incident {
  return JSON.parse(execFileSync(stair, ["-C", workspace, "--json", "show", "INC-1"], { encoding: "utf8" })) as Incident;
}

async function waitUntil<Value>(description: string, probe: () => Value | false | undefined): Promise<Value> {
  const deadline = Date.now() + 120_000;
  while (Date.now() < deadline) {
    const result = probe();
    if (result) {
      return result;
    }
    await sleep(300);
  }
  throw new Error(`timed out waiting for ${description}`);
}

const locateLens = (page: Page, label: string) =>
  page.locator(".codelens-decoration a:visible", { hasText: label }).first();

async function takeScreenshot(page: Page, name: string): Promise<void> {
  await sleep(1500);
  await page.screenshot({ path: `dist/${name}.png` });
}

async function goToLine(page: Page, text: string): Promise<void> {
  const line = await waitUntil(text, () => readNotebook().split("\n").findIndex((it) => it.includes(text)) + 1 || false);
  await page.getByRole("tab", { name: "INC-1.md" }).click();
  await page.locator(".editor-instance .monaco-editor.focused").waitFor();
  await page.keyboard.press("Control+g");
  await page.locator(".quick-input-box input").fill(`:${line}`);
  await page.keyboard.press("Enter");
}

async function assertInactiveUntilTrusted(page: Page): Promise<void> {
  const stair = page.getByRole("tab", { name: "Stair" });
  await page.getByRole("treeitem", { name: "stair.toml" }).waitFor();
  await page.locator(".statusbar-item", { hasText: "Restricted Mode" }).click();
  const trust = page.getByRole("button", { name: /^Trust(,|$)/ });
  await trust.waitFor();
  assert.equal(await stair.count(), 0);
  assert.ok(!existsSync(join(workspace, ".stair")));
  await trust.click();
  await stair.waitFor();
  await page.locator(".monaco-modal-editor-block").click({ position: { x: 5, y: 400 } });
  await stair.click();
}

async function pasteAlert(page: Page): Promise<void> {
  const alert = readFileSync(join(workspace, "alerts", readdirSync(join(workspace, "alerts"))[0] ?? ""), "utf8");
  await runPaletteCommand(page, "File: New Untitled Text File");
  await page.getByRole("tab", { name: "Untitled-1" }).waitFor();
  await page.evaluate(`navigator.clipboard.writeText(${JSON.stringify(alert)})`);
  await page.keyboard.press("Control+v");
  await page.locator(".tab.dirty").waitFor();
  await page.getByRole("button", { name: "Open an Incident", exact: true }).click();
  await page.getByRole("treeitem", { name: "INC-1" }).waitFor();
  await page.getByRole("tab", { name: "INC-1.md" }).waitFor();
  await page.getByRole("tab", { name: "Untitled-1" }).click({ button: "middle" });
  await answerDialog(page, "Don't Save");
}

async function sendFeedback(page: Page, text: string): Promise<void> {
  await goToLine(page, "## Open questions");
  await locateLens(page, "Answer in words").waitFor();
  await takeScreenshot(page, "abstention");
  await locateLens(page, "Answer in words").click();
  await page.locator(".quick-input-message", { hasText: "Feedback on INC-1" }).waitFor();
  await page.keyboard.type(`${text}\n`);
  await waitUntil("the answer", () => loadIncident().questions.every((question) => !question.open));
}

async function checkGraphAndHover(page: Page, proposal: string): Promise<void> {
  await goToLine(page, `### ${proposal}`);
  await page.keyboard.press("Control+s");
  await runPaletteCommand(page, "Stair: Show Graph");
  await page.frameLocator("iframe.webview").frameLocator("iframe").locator("rect.confirmed").first().waitFor();
  await page.locator(".statusbar-item", { hasText: "INC-1 waiting" }).waitFor();
  await runPaletteCommand(page, "View: Toggle Primary Side Bar Visibility");
  await goToLine(page, "# INC-1");
  await runPaletteCommand(page, "Notifications: Clear All Notifications");
  await page.mouse.move(1100, 800);
  await takeScreenshot(page, "notebook");
  await page.locator(".view-line").getByText(/\d+\.\d+\.\d+\.\d+/).first().hover({ position: { x: 30, y: 8 } });
  await page.locator(".monaco-hover", { hasText: "Evidence:" }).waitFor();
  await takeScreenshot(page, "hover");
  await page.keyboard.press("Escape");
  assert.equal(await page.locator(".monaco-dialog-box").count(), 0, "saving must not ask for approval");
}

async function approveProposal(page: Page, proposal: string): Promise<void> {
  await goToLine(page, `### ${proposal}`);
  // A click is lost if VS Code redraws its lenses at that moment.
  const dialog = page.locator(".monaco-dialog-box");
  for (let attempt = 0; attempt < MAX_CLICKS && !(await dialog.isVisible()); attempt++) {
    await locateLens(page, "Approve").click();
    await dialog.waitFor({ timeout: 15_000 }).catch(() => undefined);
  }
  await page.screenshot({ path: `dist/approve-${proposal}.png` });
  assert.match(await answerDialog(page, "Approve"), new RegExp(`${proposal}:.*Host:.*Impact:.*Command:.*Undo:.*Evidence:`, "s"));
  await waitUntil("the approval", () => loadIncident().proposals.find(({ id }) => id === proposal)?.status === "approved");
}

async function undoAction(page: Page, action: string): Promise<void> {
  await goToLine(page, `**${action}**`);
  await locateLens(page, "Undo").waitFor();
  await takeScreenshot(page, "changes");
  await runPaletteCommand(page, "Stair: Undo a Change");
  await page.locator(".quick-input-list .monaco-list-row", { hasText: `Undo ${action}:` }).click();
  assert.match(await answerDialog(page, "Undo"), new RegExp(action));
  await waitUntil("the undo", () => loadIncident().actions.find(({ id }) => id === action)?.status === "undone");
  const before = loadIncident().proposals.length;
  await runPaletteCommand(page, "Stair: Replan");
  await waitUntil("a new plan", () => loadIncident().proposals.length > before);
}

/** Waits until Stair needs a decision or has finished. */
async function waitUntilIdle(page: Page): Promise<Incident> {
  await page.locator(".statusbar-item", { hasText: /INC-1 (waiting|recovered)/ }).waitFor();
  return waitUntil("a decision to make", () => {
    const now = loadIncident();
    const proposal = now.proposals.find(({ status }) => status === "waiting");
    const needsDecision = proposal ? proposal.approvals_needed > 0 : now.questions.some(({ open }) => open);
    return (now.status === "recovered" || (now.status === "waiting" && needsDecision)) && now;
  });
}

async function respondToIncident(page: Page): Promise<void> {
  let [feedback, undone, approvals] = ["", false, 0];
  await locateLens(page, "Start the response").click();
  for (let decision = 0; decision < MAX_DECISIONS; decision++) {
    const { status, proposals, questions, actions } = await waitUntilIdle(page);
    const choices = questions.find(({ open }) => open)?.choices;
    const block = actions.find((action) => action.in_force && action.capability === "block_outbound");
    const proposal = proposals.find((it) => it.status === "waiting");
    // Lines move until the notebook has caught up.
    await waitUntil("the notebook", () => !proposal || readNotebook().includes(`### ${proposal.id}:`));
    if (status === "recovered") {
      break;
    } else if (choices) {
      // Stair asks about an address that a colleague shares with the intruder.
      feedback = choices.find(({ statement }) => statement.says === "must_stay_up")?.say ?? "";
      await sendFeedback(page, feedback);
    } else if (block && !undone) {
      await undoAction(page, block.id);
      undone = true;
    } else if (proposal) {
      if (approvals++ === 0) {
        await checkGraphAndHover(page, proposal.id);
      }
      await approveProposal(page, proposal.id);
    }
  }
  assert.ok(feedback && undone, "the incident had no abstention or no undo");
  await goToLine(page, "**Recovered**");
  await page.locator(".statusbar-item", { hasText: "INC-1 recovered" }).waitFor();
  await takeScreenshot(page, "recovered");
}

void test("VS Code takes a range incident from a pasted alert to recovery", async (context) => {
  const drill = spawn(stair, ["range", "up", "guessed-password-4", workspace], { stdio: ["pipe", "pipe", "inherit"] });
  const workbench = new Workbench();
  context.after(async () => {
    drill.kill();
    await workbench.close();
    rmSync(tempDirectory, { recursive: true, maxRetries: 10 });
  });
  const outputLines: string[] = [];
  createInterface(drill.stdout).on("line", (line) => outputLines.push(line));
  await waitUntil("the drill", () => outputLines.length > 0);
  const page = await workbench.open(join(tempDirectory, "home"), workspace);
  try {
    await assertInactiveUntilTrusted(page);
    await pasteAlert(page);
    await respondToIncident(page);

    drill.stdin.end("\n");
    await once(drill, "close");
    const failed = outputLines.filter((line) => line.includes("✗"));
    assert.deepEqual(failed, []);
    assert.match(outputLines.at(-1) ?? "", /^Overall defence score: 1/);
  } catch (error) {
    await takeScreenshot(page, "failure");
    throw error;
  }
});
