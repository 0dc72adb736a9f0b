// The web page, beside a console.

import assert from "node:assert/strict";
import { get } from "node:http";
import { test } from "node:test";
import { newPage, screenshot, shows } from "./support/browser.mjs";
import { CUDA, home, line } from "./support/places.mjs";

async function open(t, own, words, options) {
  const [dbg, page, complaints] = [own.start(`exec dbg --web ${words}`), await newPage(t, options), []];
  const [address] = await dbg.until(/http:\S+(?=\n)/);
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => request.url().startsWith(address) || complaints.push(request.url()));
  t.after(() => assert.deepEqual(complaints, []));
  await page.goto(address);
  const type = (text, answer) => (dbg.stdin.write(`${text}\n`), answer && dbg.until(answer));
  return {
    dbg,
    page,
    address,
    type,
    has: (selector, text) => shows(page.locator(selector), text),
    press: (name) => page.getByRole("button", { name, exact: true }).click(),
  };
}

test("page and console stay in step at 8 real ranks", async (t) => {
  const { dbg, page, type, has, press } = await open(
    t,
    home(t, "mpicc.openmpi -g -o ring ring.c"),
    "mpirun.openmpi -n 8 ./ring",
  );
  await has("#status", "8 ranks on 1 node: 8 stopped");
  await page.locator(`#line-${line("ring.c", "FIRST") - 1} .gutter`).click();
  await page.locator(".gutter.set").waitFor();
  await type("info breakpoints", /Breakpoint 1 in exchange/);
  await press("Continue");
  await dbg.until(/\[0-7\] breakpoint 1 in exchange/);
  await type("next", /mix\(token, 2\)/);
  await has(".line.here", "mix(token, 2)");

  // A drag over the first three cells.
  const { x, y } = await page.locator("#grid").boundingBox();
  await page.mouse.move(x + 10, y + 30);
  await page.mouse.down();
  await page.mouse.move(x + 100, y + 35);
  await page.mouse.up();
  await dbg.until(/The focus is now ranks 0-2/);
  await page.keyboard.press("F7");
  await has("#place", "Rank 0: mix");
  await type("print salt", /\[0-2\] 2\n/);
  await page.locator("#tree button", { hasText: "exchange" }).first().click();
  await has("#place", "Rank 0: exchange");
  await type("print size", /\[0-7\] 8\n/);

  await page.getByRole("textbox", { name: "Watch an expression" }).fill("rank == 5 ? 1000 : seed");
  await page.keyboard.press("Enter");
  await press("Plot rank == 5 ? 1000 : seed");
  await has("#outliers", "Outliers: [5] 1000");
  await press("seed");
  await has("#locals li li", "[7]77");
  await screenshot(page, "page-8");
  await press("Focus on them");
  await dbg.until(/The focus is now rank 5/);
  await type("set var seed = 12345");
  await has("#locals", "12345");

  await page.getByLabel("Instructions", { exact: true }).check();
  await has(".line.here", "<exchange+");
  await page.getByRole("tab", { name: "Threads", exact: true }).click();
  await has("#threads tr[aria-current=true]", /stopped.*exchange at ring.c/);

  await type("focus all");
  await type("continue", /ended with status 0/);
  await has("#status", "ended with status 0");
  await has("#output-lines", "rank 7 got");
  await page.locator("#output-ranks").fill("2, 4");
  assert.deepEqual((await page.locator("#output-lines span").allTextContents()).sort(), ["[2] ", "[4] "]);
  await type("quit");
  await has("#alert", "The session has ended");
});

test("the keyboard alone sets the focus and a breakpoint, and pauses what the console has set running", async (t) => {
  const own = home(t, "gcc -g -o steps steps.c");
  const { dbg, page, type, has } = await open(
    t,
    own,
    "-ex 'handle SIGUSR1 nostop' mpirun.openmpi -n 4 ./steps raise spin",
  );
  const keys = async (...names) => {
    for (const name of names) await page.keyboard.press(name);
  };
  const tabTo = async (id) => {
    for (let count = 0; (await page.evaluate(() => document.activeElement.id)) !== id; count++) {
      assert.ok(count < 40, `Tab does not reach ${id}`);
      await keys("Tab");
    }
  };
  await has(".line.here", "START");
  await tabTo("grid");
  await keys("ArrowRight", "Shift+ArrowRight", "Enter");
  await dbg.until(/The focus is now ranks 1-2/);
  await tabTo("lines");
  await keys("ArrowDown", "ArrowDown", "ArrowDown", "Enter");
  await page.locator(".gutter.set").waitFor();
  await keys("F8");
  await has(".line.here", "short small[4]");
  await page.getByRole("button", { name: "point", exact: true }).press("Enter");
  await has("#locals li li", "y1.5");
  await type("continue");
  await has("#status", "2 running");
  await keys("Shift+F8");
  await dbg.until(/paused in/);
});

test("a program's text stays text", async (t) => {
  const text = "<img src=x onerror=alert(1)>";
  const own = home(
    t,
    `printf '#include <stdio.h>\nint main() {\nchar *text = "${text}";\nputs(text); fflush(stdout);\nreturn 0; }' >'${text}.c'; gcc -g -o odd '${text}.c'`,
  );
  const { page, has } = await open(t, own, "-ex 'next 2' ./odd");
  for (const view of ["#place", "#legend", "#tree", "#lines", "#locals", "#output-lines"]) await has(view, text);
  assert.equal(await page.locator("img").count(), 0);
});

test("only its own address opens it", async (t) => {
  const own = home(t);
  const dbg = own.start("exec dbg /bin/true");
  dbg.stdin.write("web\n");
  const url = new URL((await dbg.until(/http:\S+(?=\n)/))[0]);
  const status = (path, headers) =>
    new Promise((resolve) =>
      get({ host: url.hostname, port: url.port, path, headers, agent: false }, (response) =>
        resolve(response.resume().statusCode),
      ).on("upgrade", (_, socket) => resolve(socket.destroy() && 101)),
    );
  const upgrade = {
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==",
  };
  const link = `${url.pathname}link`;
  assert.deepEqual([await status(url.pathname), await status(link, { ...upgrade, origin: url.origin })], [200, 101]);
  for (const [path, headers] of [
    ["/"],
    ["/0123/main.js"],
    [url.pathname, { host: "example.org" }],
    [link, upgrade],
    [link, { ...upgrade, origin: "http://localhost:1" }],
  ]) {
    assert.equal(await status(path, headers), 403, JSON.stringify([path, headers]));
  }
  assert.match(own.ok(`ss -Hltn 'sport = ${url.port}'`), /^LISTEN \S+ +\S+ +127\.0\.0\.1:[^\n]*\n$/);
});

test("a click on a kernel's thread moves the focus there", async (t) => {
  const words = `--setup '${CUDA.setup}' --debugger bin/cuda-gdb -ex 'break twice' -ex continue -ex 'set cuda coalescing off' ./mimic`;
  const { dbg, page, type, has } = await open(t, home(t, CUDA.build), words);
  await dbg.until(/coalescing: off/);
  await page.getByRole("tab", { name: "Threads", exact: true }).click();
  await has("#threads tr", /GPU.*twice/);
  await page.getByRole("tab", { name: "Info CUDA" }).click();
  await has("#cuda-table", "none");
  await page.getByRole("tab", { name: "Kernel threads" }).click();
  await has("#kernel-table", "Rows 1 to 200 of 1,048,576");
  // The table is drawn anew amid the click, whose length the page's clock does not see.
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  await page.getByRole("button", { name: "Next page" }).hover();
  await page.mouse.down();
  await page.evaluate('import("./cuda.js").then((cuda) => cuda.updateKernel())');
  await page.mouse.up();
  await page.clock.resume();
  await page.locator("#kernel-table tr", { hasText: "(205,0,0)" }).click();
  await has("#place", "GPU block (0,0,0) thread (205,0,0)");
  await screenshot(page, "page-cuda");
  await type("print threadIdx.x", /\[0\] 205/);
});

for (const [size, colorScheme] of [
  [2048, "light"],
  [10_000, "dark"],
]) {
  test(`${size} simulated ranks show which one is odd`, async (t) => {
    const { dbg, page, type, has, press } = await open(t, home(t), `simulated/mpirun -n ${size} /bin/true`, {
      colorScheme,
    });
    const culprit = Math.floor((size * 2) / 3);
    await type("continue", /stopped in solve/);
    await press("Plot residual");
    await has("#outliers", `Outliers: [${Math.floor(size / 5)}] 0.917, [${culprit}] nan`);
    await press("Continue");
    await has("#legend li:first-child", `${culprit}SIGSEGV`);
    await has(".line.here", "change += update");
    await press("All");
    await dbg.until(/The focus is now ranks 0-/);
    await has("#tree", /MPI_Allreduce[^]*MPI_Waitall[^]*relax/);
    await has("#locals", `${size} values`);
    await has("#outliers", "0.917");
    await screenshot(page, `page-${size}`);
  });
}

test("the timeline shows when communicators come and go", async (t) => {
  const own = home(t, "mpicc.openmpi -g -o comms comms.c");
  const { page, type, has } = await open(t, own, "mpirun.openmpi -n 4 ./comms 1000");
  const tab = (name) => page.getByRole("tab", { name }).click();
  // Found and read in one go, since each drawing replaces the shapes.
  const fillOf = (selector) =>
    document.querySelector(selector) && getComputedStyle(document.querySelector(selector)).fill;
  const colour = async (kind) => (await page.waitForFunction(fillOf, `.diamond.${kind}`)).jsonValue();
  await tab("Timeline");
  await has("#steps", "No communicator has been");
  await type(`until ${line("comms.c", "CHURNED")}`, /later/);

  await tab("Communicators");
  await has("#comms tr", new RegExp(`<even> 0,2.*MPI_Comm_split at comms.c:${line("comms.c", "SPLIT")}`));
  await has("#comms tr", /odd 1,3/);
  await tab("Timeline");
  assert.deepEqual(
    [await colour("created"), await colour("freed"), await colour("both")],
    ["rgb(31, 111, 235)", "rgb(142, 63, 209)", "rgb(224, 176, 0)"],
  );
  await page.locator(".diamond.freed").first().hover();
  await has("#step", /Freed comm-\w+ (0,2|1,3) from (<even>|odd) by MPI_Comm_dup at comms.c/);
  await screenshot(page, "timeline");
  const total = async (word) => {
    const labels = await page.locator(".diamond").evaluateAll((all) => all.map((shape) => shape.ariaLabel));
    return labels.reduce(
      (sum, label) => sum + Number(label.replace(/,(?=\d)/g, "").match(`(\\d+) ${word}`)?.[1] ?? 0),
      0,
    );
  };
  // The list of communicators has brought all that was new.
  assert.deepEqual([await total("created"), await total("freed")], [4004, 4002]);
  for (const kind of ["Created", "Freed", "Both"]) {
    await page.getByRole("checkbox", { name: kind }).uncheck();
    await page.locator(`.diamond.${kind.toLowerCase()}`).first().waitFor({ state: "detached" });
    assert.ok((await page.locator(".diamond").count()) > 0);
    await page.getByRole("checkbox", { name: kind }).check();
  }

  await page.getByRole("checkbox", { name: "Collect" }).uncheck();
  await type("comms", /odd/);
  await type("continue", /ended with status 0/);
  await has("#status", "The job has ended");
  assert.equal(await total("freed"), 4002);
  await type("comms on", /timeline of communicators is on/);
  await page.locator("#collects:checked").waitFor();
});

test("a deadlock is announced, with its graph", async (t) => {
  const own = home(t, "mpicc.openmpi -w -g -fopenmp -o stuck stuck.c");
  const { dbg, page, has, press } = await open(t, own, "--deadlock-timeout 1 mpirun.openmpi -n 4 ./stuck receives");
  await has("#status", "4 stopped");
  await press("Examine now");
  await has("#headline", "4 ranks are stopped in the debugger");
  await press("Continue");
  await has("#deadlock", "Deadlock: ranks 1 and 3 wait for each other.");
  await has("#evidence tr", `MPI_Recv from 3, tag 7, on MPI_COMM_WORLDstuck.c:${line("stuck.c", "TAKE")}`);
  assert.deepEqual(await page.locator("#graph .node text").allTextContents(), ["1", "3", "0,2"]);
  assert.deepEqual([await page.locator(".arrow").count(), await page.locator(".arrow.cycle").count()], [4, 2]);
  await has("#status", "4 running");
  await screenshot(page, "deadlock");
  await page.locator("#graph .node").nth(1).click();
  await dbg.until(/The focus is now rank 3/);
});

test("arrays are drawn as lines, a histogram and a heat map", async (t) => {
  const own = home(t, "mpicxx.openmpi -g -o fields fields.cpp");
  const stop = `--ex 'break fields.cpp:${line("fields.cpp", "FILLED")}' --ex continue`;
  const { page, has, press } = await open(t, own, `${stop} mpirun.openmpi -n 3 ./fields`);
  // Where the colour of faults is, as shares of the picture's width and height.
  const faults = () =>
    page.locator("#chart").evaluate((canvas) => {
      const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const at = data.findIndex((red, index) => index % 4 === 0 && red === 0xc4 && data[index + 1] === 0x21) / 4;
      return at < 0 ? null : [((at % width) - 58) / (width - 66), (at / width - 20) / (height - 40)];
    });
  await press("Draw spoilt");
  await has("#array-figures", /\[0-2\] 3000 elements.*the first at \[41\] on rank 1/);
  assert.ok(Math.abs((await faults())[0] - 0.041) < 0.01);
  await screenshot(page, "array-lines");
  await page.getByLabel("Array to draw").fill("*heap@n");
  await page.getByLabel("Chart").selectOption("histogram");
  await has("#array-figures", "300009 elements, min -300.0");
  assert.equal(await faults(), null);
  await screenshot(page, "array-histogram");
  await page.getByLabel("Chart").selectOption("map");
  await has("#array-figures", "a map needs two dimensions");
  await page.getByLabel("Array to draw").fill("grid");
  await page.keyboard.press("Enter");
  await has("#array-figures", "the first at [20][3]");
  const [x, y] = await faults();
  assert.deepEqual([Math.round(x * 50), Math.round(y * 30)], [3, 20]);
  await screenshot(page, "array-map");
});

test("reports open in a browser without dbg, and in the live page", async (t) => {
  const own = home(t, "mpicc.openmpi -g -o night night.c");
  const orders = `--ex 'tbreak store ranks 0' --ex 'dprintf store,"cell %d",cell'`;
  own.ok(`! dbg --offline -o r.html ${orders} mpirun.openmpi -n 6 ./night crash 2>&1; rm night night.c`);
  const [page, complaints] = [await newPage(t), []];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => /^(data:|file:.*r\.html$)/.test(request.url()) || complaints.push(request.url()));
  await page.goto(`file://${own.path}/r.html`);
  const has = (selector, text) => shows(page.locator(selector), text);
  await has("#status", "6 ranks on 1 node: 1 at a fault, 5 stopped");
  await has(".line.here", "field[cell] = weight;");
  await has("#locals", "weight1.5");
  await has("#locals", "</script><b>");
  await has("#about", "Memory by rank");
  await has("#output-lines", "[0-5] cell 2");
  await screenshot(page, "report");
  await page.locator("#tree button", { hasText: `main at night.c:${line("night.c", "WAIT")}` }).click();
  await has(".line.here", "MPI_Barrier");
  await has("#locals", "[0,2-4] 2");
  await page.getByRole("tab", { name: "Threads", exact: true }).click();
  await has("#threads", "main at night.c");
  await page.getByLabel("Event").selectOption({ index: 0 });
  await has("#legend", "breakpoint 1 in store");
  assert.deepEqual(complaints, []);

  const live = await open(t, own, "open r.html");
  await live.has(".line.here", "field[cell] = weight;");
  await live.has("#locals", "weight1.5");
});
