// The extension in a real VS Code, on the test cluster's desktop.

import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { newPage, screenshot, shows } from "./support/browser.mjs";
import { BUILT, DESK_HOME, ROOT, WORK, cluster, line, tool } from "./support/places.mjs";

const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "debug.toolBarLocation": "commandCenter",
};

async function openEditor(t, { desk }, launchJson) {
  copyFileSync(join(ROOT, "target/dbg.vsix"), join(DESK_HOME, "dbg.vsix"));
  const server = `exec ${tool("code-server")}/bin/node ${tool("code-server")}/share/code-server/out/node/entry.js --user-data-dir ~/editor --extensions-dir ~/editor/extensions`;
  desk.ok(
    `rm -rf editor ocean; mkdir -p editor/User ocean/.vscode; echo '${JSON.stringify(SETTINGS)}' >editor/User/settings.json`,
  );
  desk.ok(`ssh login cat ${WORK}/ring.c >ocean/ring.c; (${server} --install-extension dbg.vsix)`);
  desk.ok(`mkdir -p editor/Machine; echo '{"dbg.path": "/home/desk/bin/dbg"}' >editor/Machine/settings.json`);
  if (launchJson)
    desk.ok(`echo '${JSON.stringify({ version: "0.2.0", configurations: launchJson })}' >ocean/.vscode/launch.json`);
  const options =
    "--auth none --socket ~/editor/socket --disable-telemetry --disable-update-check --disable-workspace-trust";
  await desk.start(`export EXTENSIONS_GALLERY='{}'; ${server} ${options}`).until(/HTTP server listening/);

  // The desktop has a network of its own, but its files can be reached.
  const bridge = createServer((outer) => {
    const inner = connect(join(DESK_HOME, "editor/socket"));
    for (const [one, other] of [
      [outer, inner],
      [inner, outer],
    ])
      one.on("error", () => other.destroy()).pipe(other);
  });
  await new Promise((resolve) => bridge.listen(0, "127.0.0.1", resolve).unref());
  const page = await newPage(t, { viewport: { width: 1440, height: 1000 } });
  await page.goto(`http://127.0.0.1:${bridge.address().port}/?folder=/home/desk/alice/ocean`);
  await page.getByRole("tab", { name: "Clusters" }).waitFor();

  const has = (selector, text) => shows(page.locator(selector), text);
  const pick = async (key, text, shown = text) => {
    await page.keyboard.press(key);
    await page.locator(".quick-input-widget input:focus").pressSequentially(text);
    await has(".quick-input-list .focused", shown);
    await page.keyboard.press("Enter");
  };
  const alone = async (frame) => {
    const view = await frame.locator("body").getAttribute("data-view");
    const shown = await frame.locator("section:visible").evaluateAll((all) => all.map(({ id }) => id));
    if (view) assert.deepEqual(shown, [view], "a panel shows its own part of the page, and no other");
    return frame;
  };
  /** The webview in which this is to be seen. */
  const webview = async (selector) => {
    for (const deadline = Date.now() + 60_000; Date.now() < deadline; await page.waitForTimeout(100)) {
      for (const frame of page.frames().slice(1))
        if (
          await frame
            .locator(selector)
            .first()
            .isVisible()
            .catch(() => false)
        )
          return alone(frame);
    }
    assert.fail(`no webview shows ${selector}`);
  };
  const answer = async (prompt, text) => {
    await has(".quick-input-message", prompt);
    await page.locator(".quick-input-widget input:focus").fill(text);
    await page.keyboard.press("Enter");
  };
  const press = (name) =>
    page
      .getByRole("button", { name, exact: typeof name === "string" })
      .last()
      .click();
  const run = (name) => page.locator(".command-center").getByRole("button", { name }).click();
  return { page, has, pick, webview, answer, press, run, command: (name) => pick("F1", name) };
}

async function widenSideBar(page) {
  const { x, width } = await page.locator(".part.sidebar").boundingBox();
  await page.mouse.move(x + width, 400);
  await page.mouse.down();
  await page.mouse.move(x + 470, 400, { steps: 4 });
  await page.mouse.up();
}

test("from no profile to 8 ranks of a connect-back at a breakpoint, and then a launch", async (t) => {
  const own = cluster(t);
  const { page, has, pick, webview, answer, press, run, command } = await openEditor(t, own);
  await page.getByRole("tab", { name: "Clusters" }).click();
  // code-server is a remote window, as one of Remote-SSH is.
  await has(".monaco-list-row", "this machine");
  await press("Add a Cluster");
  let form = await webview("#host");
  await form.getByLabel("Name").fill("c");
  await form.getByLabel("Login node").fill("login otp");
  await form.getByRole("button", { name: "Save" }).click();
  await shows(form.getByRole("alert"), "is not a host or user name");
  await form.getByLabel("Login node").fill("login-otp");
  await form.getByLabel("Set-up lines").fill("module load openmpi");
  await form.getByRole("button", { name: "Save" }).click();

  await page.getByRole("treeitem", { name: /^c/ }).hover();
  const code = own.control("otp", "--fresh").trim();
  await press("Test Remote Launch");
  await answer("Password", "alice-password");
  await answer("One-time password", code);
  await has(".monaco-dialog-box", "Remember");
  await press("Yes");
  await has(".notification-toast", "c has passed every check");
  assert.equal(own.desk.ok("secret-tool lookup service dbg"), "alice-password");
  await has(".monaco-list-row", "dbg --connect COMMAND");

  await page.getByRole("tab", { name: /^Explorer/ }).click();
  await page.getByRole("treeitem", { name: "ring.c" }).dblclick();
  await has(".view-lines", "include");
  await pick("Control+g", `${line("ring.c", "SECOND")}`);
  await has(".statusbar-item", `Ln ${line("ring.c", "SECOND")},`);
  await page.keyboard.press("F9");
  const job = own.start("n1", "exec dbg --connect mpirun -H n1:4,n2:4 -n 6 ./ring");
  await has(".notification-toast", 'alice@n1 offers "mpirun');
  await press("Details…");
  await has(".monaco-dialog-box", "Ranks: 6");
  await screenshot(page, "vscode-offer");
  await press("Change…");
  await answer("Command", "mpirun -H n1:4,n2:4 -n 6 ./ring");
  for (const [prompt, text] of [
    ["Ranks", "8"],
    ["OpenMP", ""],
    ["Engine", ""],
    ["GPU", ""],
  ])
    await answer(prompt, text);
  await has(".monaco-dialog-box", "Ranks: 8");
  await press("Run");

  const variable = (name) =>
    page.locator(".debug-variables .monaco-list-row", { hasText: new RegExp(`^\\s*${name} =`) });
  await shows(variable("seed"), "[0] 7");
  await widenSideBar(page);
  await shows(variable("size"), "8");
  await variable("token").click();
  await has(".debug-variables .monaco-list-row", /\[1\] =\s*528/);
  await variable("token").click();
  await shows((await webview("#legend button")).locator("#legend"), "0-7breakpoint 1 in exchange");
  await page.keyboard.press("F10");
  await shows(variable("token"), "[0] 6760");

  await command("dbg: Open into Ranks or Threads");
  const entry = (hasText) => page.locator(".debug-call-stack .monaco-list-row", { hasText });
  // VS Code opens, closes and redraws these rows at times of its own, so a click may have to be repeated.
  const selectFrame = async (thread, seed) => {
    for (let tries = 1; ; tries++) {
      try {
        if ((await thread.getAttribute("aria-expanded")) !== "true") await thread.locator(".monaco-tl-twistie").click();
        const index = Number(await thread.getAttribute("data-index")) + 1;
        await entry("exchange")
          .and(page.locator(`[data-index="${index}"]`))
          .click({ timeout: 3000 });
        return await variable("seed").filter({ hasText: seed }).waitFor({ timeout: 3000 });
      } catch (error) {
        if (tries === 10) throw error;
      }
    }
  };
  const row = entry("↳ rank 1");
  await row.hover();
  await row.getByRole("button", { name: "Open into Ranks or Threads" }).click();
  await has(".debug-call-stack", "thread 2");
  await selectFrame(row, /=\s*17$/);
  await screenshot(page, "vscode-opened");
  await command("dbg: Close Opened Ranks");
  await shows(variable("seed"), "[0] 7");
  const grid = await webview("#legend button");
  // Without the keyboard, which VS Code takes back at some time after each stop.
  await grid.getByLabel("Focus", { exact: true }).evaluate((field) => {
    field.value = "5";
    field.form.requestSubmit();
  });
  await shows(variable("seed"), /=\s*57$/);
  await run(/^Step Into/);
  await has(".debug-call-stack", "rank 5: mix");
  await grid.getByRole("button", { name: "All", exact: true }).click();
  await selectFrame(entry("ranks 0-4,6-7"), "[0] 7");
  await command("Notifications: Clear All Notifications");
  await screenshot(page, "vscode-8");
  await shows((await webview("#tree li")).locator("#tree"), /exchange[^]*mix/);
  await page.getByRole("button", { name: "CUDA Section" }).click();
  await shows((await webview("#kernel-table p")).locator("#kernel-table"), "no CUDA debugger");
  await run(/^Continue/);
  await job.until(/rank 7 got/);
  assert.equal(await job.ended(), 0);

  const launch = async (program) => {
    await command("dbg: Launch a Job");
    await has(".quick-input-list .focused", "login-otp");
    await page.keyboard.press("Enter");
    form = await webview("#program");
    await form.getByLabel("Working folder").fill(WORK);
    await form.getByLabel("Program").fill("./rin");
    await form.locator('#program-list option[value="./ring.c"]').waitFor({ state: "attached" });
    await form.getByLabel("Program").fill(program);
    await form.getByLabel("Ranks").fill("2");
    await screenshot(page, "vscode-form");
    await form.getByRole("button", { name: "Start" }).click();
  };
  await launch("./absent");
  await has(".notification-toast", "the job cannot start");
  await press("Show Log");
  await has(".editor-instance .view-lines", "dbg");
  await launch("./ring");
  await has(".debug-variables", "argc");
  await run(/^Stop \(/);
  await own.start("login", "while squeue --me -h | grep -q .; do sleep 0.1; done").ended();

  await command("dbg: Edit Profile");
  await has(".quick-input-list .focused", "login-otp");
  await page.keyboard.press("Enter");
  form = await webview("#host");
  await form.getByLabel("Set-up lines").fill("");
  await form.getByLabel("User").fill("alice");
  await form.getByRole("button", { name: "Save" }).click();
  await page.getByRole("tab", { name: "Clusters" }).click();
  await has(".monaco-list-row", "alice@login-otp");
  assert.doesNotMatch(own.desk.ok("dbg profile show c"), /setup/);
  await command("dbg: Remove Profile");
  await has(".quick-input-list .focused", "login-otp");
  await page.keyboard.press("Enter");
  await press("Remove");
  await page.getByRole("treeitem", { name: /^c/ }).waitFor({ state: "detached" });
});

test("2,048 simulated ranks, the GPU picker and Habana's prompts, from launch.json", async (t) => {
  const own = cluster(t);
  const entry = (name, rest) => ({ type: "dbg", request: "launch", name, ...rest });
  const cuda = `${tool("cuda")}/bin`;
  const { page, has, pick, webview, answer, run } = await openEditor(t, own, [
    entry("ocean", { launcher: "./mpirun -n 2048", program: "/bin/true" }),
    entry("devices", { program: "/bin/true", engine: "cuda", setup: `PATH=$PWD:${cuda}:$PATH`, stopOnEntry: true }),
    entry("simulator", { remote_host: "${command:AskForHostName}", remote_port: "${command:AskForPortNum}" }),
  ]);
  copyFileSync(join(BUILT, "examples/simulated-job"), join(DESK_HOME, "ocean/mpirun"));
  const debug = (name) => pick("Control+p", `debug ${name}`, name);
  await page.getByRole("tab", { name: /^Run and Debug/ }).click();
  await has(".start-debug-action-item", "ocean");
  await debug("ocean");
  await has(".debug-variables", "2048 values");
  await widenSideBar(page);
  await page.keyboard.press("F5");
  await has(".exception-widget", "SIGSEGV (Segmentation fault) on rank 1365");
  await shows((await webview("#legend button")).locator("#legend"), "inside MPI_Waitall");
  await screenshot(page, "vscode-2048");
  await run(/^Stop \(/);
  await page.locator(".exception-widget").waitFor({ state: "detached" });

  own.desk.ok(
    "printf '#!/bin/sh\necho GPU 0: First\necho GPU 1: Second\n' >ocean/nvidia-smi; chmod +x ocean/nvidia-smi",
  );
  await debug("devices");
  await page.locator(".quick-input-list .monaco-list-row", { hasText: "Second" }).click();
  await has(".debug-call-stack .stack-frame", "0x");
  await run(/^Stop \(/);

  await debug("simulator");
  await answer("The host of the TPC simulator", "localhost");
  await answer("The port of the TPC simulator", "4799");
  await has(".notification-toast", "no TPC simulator answers at localhost:4799");
});

test("a deadlock's message, graph and timeline", async (t) => {
  const own = cluster(t);
  const entry = { type: "dbg", request: "launch", name: "hang", program: "stuck", args: ["split"], deadlockTimeout: 1 };
  const { page, has, pick, webview, command } = await openEditor(t, own, [{ ...entry, launcher: "mpirun.mpich -n 4" }]);
  own.desk.ok(`cd ocean; ssh login cat ${WORK}/stuck.c >stuck.c; mpicc.mpich -w -g -fopenmp -o stuck stuck.c`);
  await page.getByRole("tab", { name: /^Run and Debug/ }).click();
  await has(".start-debug-action-item", "hang");
  await pick("Control+p", "debug hang", "hang");
  await has(".notification-toast", "Deadlock: ranks 1 and 3 wait for each other.");
  await command("Focus on Waits and Communicators View");
  const panel = await webview("#graph");
  await shows(panel.locator("#evidence"), "MPI_Recv from 3, tag 1, on column");
  await screenshot(page, "vscode-deadlock");
  await panel.getByRole("tab", { name: "Timeline" }).click();
  await panel.locator(".diamond.created").first().hover();
  await shows(panel.locator("#step"), "by MPI_Comm_split at stuck.c");
});
