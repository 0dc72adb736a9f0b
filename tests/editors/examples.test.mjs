// The examples in configs/editors, as they stand.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "./support/client.mjs";
import { ROOT, cluster, home } from "./support/places.mjs";

const EXAMPLES = join(ROOT, "configs/editors");
const [local, waiting, submitted] = JSON.parse(readFileSync(join(EXAMPLES, "launch.json"), "utf8")).configurations;

async function stopsFourRanks(t, place, entry) {
  const client = await Client.open(t, place);
  const program = entry.program?.replace("${workspaceFolder}", place.path);
  await client.begin(entry.request, { ...entry, program, stopOnEntry: true });
  assert.match((await client.stop()).names[0], /^ranks 0-3: main/);
  await client.leave({ terminateDebuggee: true });
}

test("the local entry starts a job, and Neovim's entries are those of VS Code", async (t) => {
  const own = home(t, "mpicc.openmpi -g ring.c");
  await stopsFourRanks(t, own, local);
  const dap = "dap = {adapters = {}, configurations = {}}; package.loaded.dap = dap";
  const show = "io.write(vim.fn.json_encode(dap.configurations.fortran))";
  const shown = own.ok(`nvim --clean --headless +'lua ${dap}' +'luafile ${EXAMPLES}/neovim.lua' +'lua ${show}' +q`);
  assert.deepEqual(JSON.parse(shown), [local, waiting]);
});

test("the entries for a cluster start a job", async (t) => {
  const { desk, ok, start } = cluster(t);
  desk.ok("dbg profile add c --host login; dbg profile test c");
  ok("login", "cp ring ~/a.out");
  start("n1", "exec dbg --connect mpirun -H n1:4 -n 4 ./ring");
  for (const entry of [waiting, submitted]) await stopsFourRanks(t, desk, { ...entry, profile: "c" });
});
