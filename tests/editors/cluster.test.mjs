// `dbg dap` on the test cluster's desktop.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "./support/client.mjs";
import { WORK, cluster, line } from "./support/places.mjs";

const CONNECT = "exec dbg --connect mpirun -H n1:2,n2:2 -n 4 ./ring";
const FIRST = [{ line: line("ring.c", "FIRST") }];

function withProfile(t) {
  const own = cluster(t);
  own.desk.ok("dbg profile add c --host login; dbg profile test c");
  return own;
}

test("a step with the editor's questions is one round trip, and the job outlives the editor", async (t) => {
  const { desk, start, control } = withProfile(t);
  const job = start("n1", CONNECT);
  let client = await Client.open(t, desk, { prefix: "rm -f log; DBG_LOG=log" });
  await client.begin("attach", { profile: "c", listen: true }, { [`${WORK}/ring.c`]: FIRST });
  let stop = await client.stop();
  const { source } = stop.frame;
  assert.match(
    (await client.ask("source", { source, sourceReference: source.sourceReference })).content,
    /Passes a token/,
  );
  const watch = async () =>
    (await client.ask("evaluate", { expression: "token + 1", context: "watch", frameId: stop.frame.id })).result;
  await watch();
  await client.open(stop.scopes[2]);

  control("delay", "50");
  const received = () => desk.ok("cat log").match(/ received .*FromSession/g).length;
  const before = received();
  stop = await client.move("next", stop);
  assert.match(`${await watch()} ${(await client.open(stop.scopes[2])).rip.value}`, /^\[0\] 219 .*<exchange\+/);
  assert.deepEqual([stop.frame.line, received()], [line("ring.c", "SECOND"), before + 1]);

  client.process.stdin.end();
  await client.process.ended();
  client = await Client.open(t, desk);
  await client.begin("attach", { profile: "c", listen: true }, { [`${WORK}/ring.c`]: FIRST });
  assert.equal((await client.stop()).frame.line, line("ring.c", "SECOND"));
  assert.equal((await client.type("info breakpoints")).split("\n").length, 1);
  await client.leave({ terminateDebuggee: true });
  assert.equal(await job.ended(), 0);
});

test("a launch through a profile binds breakpoints in the workspace, and stopping frees the allocation", async (t) => {
  const { desk, ok } = withProfile(t);
  desk.ok(`rm -rf work; mkdir work; ssh login cat ${WORK}/ring.c >work/ring.c`);
  const [entry, path] = [
    { profile: "c", launchType: "slurm", ranks: 2, cwd: WORK, program: "./ring", setup: "module load openmpi" },
    "/home/desk/alice/work/ring.c",
  ];
  const isFreed = () => ok("login", "while squeue --me -h | grep -q .; do sleep 0.1; done");
  let client = await Client.open(t, desk, { prefix: "cd work;" });
  await client.begin("launch", entry, { [path]: FIRST });
  assert.deepEqual((await client.stop()).frame.source, { name: "ring.c", path });
  await client.leave();
  isFreed();

  client = await Client.open(t, desk);
  const queued = client.send("launch", { ...entry, submit: "--hold" });
  await client.take("progressUpdate", ({ message }) => message.includes("pending (JobHeldUser)"));
  await Promise.all([assert.rejects(queued, /cancelled/), client.leave()]);
  isFreed();
});

test("on a login node, as in a Remote-SSH window, listening needs no profile", async (t) => {
  const { start } = withProfile(t);
  const job = start("n1", CONNECT);
  const client = await Client.open(t, { start: (text) => start("login", text) });
  await client.begin("attach", { listen: true, stopOnEntry: true });
  const stop = await client.stop();
  assert.deepEqual(stop.frame.source, { name: "ring.c", path: `${WORK}/ring.c` });
  await client.send("continue", stop);
  await client.take("terminated");
  assert.equal(await job.ended(), 0);
  await client.leave();
});
