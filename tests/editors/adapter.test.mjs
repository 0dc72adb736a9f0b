// `dbg dap` on this machine.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, values } from "./support/client.mjs";
import { CUDA, home, line } from "./support/places.mjs";

const MPI = (ranks) => `mpirun.openmpi -n ${ranks}`;

async function stoppedAt(t, source, compile, marker, configuration = {}) {
  const own = home(t, `${compile} -g -o program ${source}`);
  const [client, path] = [await Client.open(t, own), `${own.path}/${source}`];
  await client.begin(
    "launch",
    { program: "program", cwd: own.path, ...configuration },
    { [path]: [{ line: line(source, marker) }] },
  );
  return { own, client, path, stop: await client.stop() };
}

test("ranks at one place are one entry, and run, step, restart and end together", async (t) => {
  const { client, path, stop } = await stoppedAt(t, "ring.c", "mpicc.openmpi", "FIRST", { launcher: MPI(4) });
  assert.deepEqual(stop.names, [`ranks 0-3: exchange at ring.c:${line("ring.c", "FIRST")}`]);
  assert.deepEqual([stop.event.reason, stop.event.hitBreakpointIds, stop.frame.source.path], ["breakpoint", [1], path]);
  await client.take("progressUpdate", ({ message }) => message.endsWith("of 4 ranks ready"));
  await client.take("progressEnd");
  assert.deepEqual([stop.locals.size.value, stop.locals.seed.value], ["4", "[0] 7  [1] 17  [2] 27  [3] 37"]);
  assert.deepEqual(values(await client.open(stop.locals.seed)), { "[0]": "7", "[1]": "17", "[2]": "27", "[3]": "37" });

  assert.equal((await client.move("stepIn", stop)).frame.name, "mix");
  assert.equal((await client.move("stepOut", stop)).frame.name, "exchange");
  const next = await client.move("next", stop);
  assert.deepEqual([next.event.reason, next.frame.line], ["step", line("ring.c", "SECOND")]);

  await client.ask("restart", {});
  const again = await client.stop();
  assert.equal(again.frame.line, line("ring.c", "FIRST"));
  await client.send("continue", again);
  assert.equal((await client.take("exited")).exitCode, 0);
  assert.match(client.printed, /^\[2\] rank 2 got 507473$/m);
  await client.take("terminated");
  await client.leave();
});

test("a group opens to its ranks, and one of them steps alone", async (t) => {
  const { client, stop } = await stoppedAt(t, "ring.c", "mpicc.openmpi", "FIRST", { launcher: MPI(3) });
  await client.ask("dbg.open", stop);
  const opened = await client.stop();
  assert.deepEqual(opened.names.slice(1), ["↳ rank 0", "↳ rank 1", "↳ rank 2"]);
  const one = await client.move("next", { threadId: opened.threads[2].id });
  assert.deepEqual([one.locals.seed.value, one.frame.line], ["17", line("ring.c", "SECOND")]);
  await client.ask("dbg.close");
  const closed = await client.stop();
  assert.deepEqual(
    closed.names.map((name) => name.split(":")[0]),
    ["ranks 0,2", "rank 1"],
  );

  const all = await client.move("next", closed);
  assert.deepEqual(
    all.names.map((name) => Number(name.split(":")[2])),
    ["SECOND", "THIRD"].map((marker) => line("ring.c", marker)),
  );
  const met = await client.move("next", { threadId: all.threads[0].id }, { singleThread: true });
  assert.deepEqual(met.names, [`ranks 0-2: exchange at ring.c:${line("ring.c", "THIRD")}`]);

  // Any editor can pick a rank in the debug console. It then waits in MPI for the others.
  await client.type("focus 2");
  const picked = await client.stop();
  assert.equal(picked.locals.rank.value, "2");
  await client.type(`until ${line("ring.c", "BARRIER")}`);
  await client.stop();
  assert.equal((await client.ask("continue", picked)).allThreadsContinued, false);
  await client.ask("pause", picked);
  const paused = await client.stop();
  assert.deepEqual([paused.event.reason, paused.locals.rank.value], ["pause", "2"]);
  await client.leave();
});

test("host threads are listed, and one can be inspected and stepped", async (t) => {
  const { client, stop } = await stoppedAt(t, "team.c", "gcc -fopenmp", "MASTER", { threads: 3 });
  assert.equal(stop.names.length, 4);
  const third = await client.view(stop.threads.find(({ name }) => name.includes("thread 3")).id);
  assert.deepEqual([third.locals.id.value, third.frame.line], ["2", line("team.c", "WAIT")]);
  assert.equal(await client.type("print id", stop.frame.id), "[0] 0");
  assert.equal(await client.type("print id", third.frame.id), "[0] 2");
  const stepped = await client.move("next", third, { granularity: "instruction" });
  assert.equal(stepped.locals.id.value, "2");
  await client.leave();
});

test("every kind of breakpoint", async (t) => {
  const { client, path, stop } = await stoppedAt(t, "steps.c", "gcc", "START", { launcher: MPI(2) });
  const at = (marker, more) => ({ line: line("steps.c", marker), ...more });
  const results = await client.setLines(path, [
    at("EMPTY", { condition: "rank == 9" }),
    at("SUM", { condition: "i == 1" }),
    at("RETURN", { logMessage: 'n={n} "100%" {{{result * 2}}}' }),
    at("AFTER", { condition: "absent > 1" }),
    at("PRINT", { hitCondition: "soon" }),
  ]);
  assert.deepEqual(
    results.map(({ verified }) => verified),
    [true, true, true, false, false],
  );
  assert.equal(results[0].line, line("steps.c", "LOOP"));
  assert.match(results[3].message, /No symbol "absent"/);
  assert.match(results[4].message, /a hit count is a number/);
  let now = await client.move("continue", stop);
  assert.equal(now.locals.i.value, "1");

  await client.setLines(path, [at("RETURN", { logMessage: 'n={n} "100%" {{{result * 2}}}' })]);
  const { breakpoints } = await client.ask("setFunctionBreakpoints", {
    breakpoints: [{ name: "square", hitCondition: ">= 3" }, { name: "later" }],
  });
  assert.deepEqual(
    breakpoints.map(({ verified, reason }) => reason ?? verified),
    [true, "pending"],
  );
  now = await client.move("continue", now);
  assert.equal(now.locals.n.value, "3");
  assert.match(client.printed, /^\[1\] n=2 "100%" \{8\}$/m);
  await client.ask("setFunctionBreakpoints", { breakpoints: [] });

  await client.open(now.scopes[1]);
  const { dataId } = await client.ask("dataBreakpointInfo", {
    variablesReference: now.scopes[1].variablesReference,
    name: "total",
  });
  await client.ask("setDataBreakpoints", { breakpoints: [{ dataId, accessType: "write" }] });
  now = await client.move("continue", now);
  assert.deepEqual([now.event.reason, now.event.text], ["data breakpoint", "changed from 5 to 14"]);
  await client.ask("setDataBreakpoints", { breakpoints: [] });

  const memoryReference = now.frame.instructionPointerReference;
  const { instructions } = await client.ask("disassemble", {
    memoryReference,
    instructionOffset: -50,
    instructionCount: 100,
  });
  assert.deepEqual([instructions.length, instructions[50].address], [100, memoryReference]);
  assert.match(instructions[49].instruction, /^mov .*<total>/);
  await client.ask("setInstructionBreakpoints", { breakpoints: [{ instructionReference: instructions[51].address }] });
  now = await client.move("continue", now);
  assert.equal(now.frame.instructionPointerReference, instructions[51].address);
  const nowhere = await client.ask("disassemble", {
    memoryReference: "0x1000",
    instructionOffset: -2,
    instructionCount: 4,
  });
  assert.deepEqual(
    nowhere.instructions.map(({ address }) => address),
    ["0xffe", "0xfff", "0x1001", "0x1002"],
  );

  // Those of the debug console show in the editor, and the other way round.
  await client.type(`break ${line("steps.c", "PRINT")}`);
  const added = await client.take("breakpoint", ({ reason }) => reason === "new");
  assert.deepEqual([added.breakpoint.source.path, added.breakpoint.line], [path, line("steps.c", "PRINT")]);
  await client.type(`delete ${added.breakpoint.id}`);
  await client.take(
    "breakpoint",
    ({ reason, breakpoint }) => reason === "removed" && breakpoint.id === added.breakpoint.id,
  );
  assert.match(await client.type("info breakpoints"), /Log point/);
  await client.leave();
});

test("values open, page, and can be set on all ranks or on some", async (t) => {
  const { client, stop } = await stoppedAt(t, "steps.c", "gcc", "AFTER", { launcher: MPI(2) });
  const [frameId, set] = [
    stop.frame.id,
    ({ variablesReference }, name, value) => client.ask("setVariable", { variablesReference, name, value }),
  ];
  const evaluate = (expression, context = "watch") => client.ask("evaluate", { expression, context, frameId });
  const point = await client.open(stop.locals.point);
  assert.deepEqual(values(point), { x: "[0] 0  [1] 1", y: "1.5" });
  assert.deepEqual([point.y.evaluateName, point.y.type], ["point.y", "double"]);
  assert.equal((await set(stop.locals.point, "y", "point.x + 0.5")).value, "[0] 0.5  [1] 1.5");
  await client.take("invalidated");
  assert.equal((await set(point.x, "[1]", "0")).value, "0");
  assert.equal((await evaluate("point.x", "hover")).result, "0");
  await assert.rejects(set(stop.locals.point, "y", "absent"), /No symbol "absent"/);
  await assert.rejects(evaluate("total++", "hover"), /might change/);
  assert.equal((await client.ask("setExpression", { expression: "total", value: "total + 1", frameId })).value, "31");

  const big = await evaluate("big");
  assert.equal(big.indexedVariables, 100000);
  assert.deepEqual(values(await client.open(big, { filter: "indexed", start: 99998, count: 100 })), {
    "[99998]": "99998",
    "[99999]": "99999",
  });
  assert.deepEqual(await client.open(big, { filter: "named" }), {});
  const unpaged = await client.open(big);
  assert.equal((await client.open(unpaged["…"]))["[200]"].value, "200");
  const row = (await client.open((await client.open(stop.scopes[1])).grid, { start: 1, count: 1 }))["[1]"];
  assert.deepEqual(values(await client.open(row, { start: 0, count: 1 })), { "[0]": "2.5" });

  const memory = await client.ask("readMemory", {
    memoryReference: stop.locals.small.memoryReference,
    offset: 2,
    count: 4,
  });
  assert.deepEqual([...Buffer.from(memory.data, "base64")], [0xfe, 0xff, 3, 0]);
  assert.equal((await client.ask("readMemory", { memoryReference: "0x0", count: 16 })).unreadableBytes, 16);
  assert.match((await client.open(stop.scopes[2])).rip.value, /<main\+\d+>/);
  assert.equal((await set(stop.scopes[2], "rax", "0x2a")).value, "42");
  assert.match((await client.open(stop.scopes[2])).rax.value, /^0x2a/);

  assert.equal(await client.type("print/x 255"), "[0-1] 0xff");
  assert.equal(await client.type("total * 2", frameId), "62");
  await assert.rejects(client.type("frobnicate"), /No symbol "frobnicate"[^]*As a command/);
  assert.deepEqual(
    (await client.ask("completions", { text: "info reg", column: 9 })).targets.map(({ label }) => label),
    ["registers"],
  );
  await assert.rejects(client.ask("goto", {}), /does not know the request/);
  await assert.rejects(client.ask("stackTrace", { threadId: "one" }), /threadId/);
  await client.leave();
});

test("the containers of C++", async (t) => {
  const { client, stop } = await stoppedAt(t, "containers.cpp", "g++", "FILLED");
  assert.equal(stop.locals.many.indexedVariables, 1000);
  assert.deepEqual(values(await client.open(stop.locals.many, { start: 999, count: 5 })), { "[999]": "999" });
  assert.deepEqual(values(await client.open((await client.open(stop.locals.nested))["[1]"])), { "[0]": '"é"' });
  assert.deepEqual(values(await client.open(stop.locals.named)), { '["pi"]': "3.25" });
  await client.ask("setVariable", {
    variablesReference: stop.locals.named.variablesReference,
    name: '["pi"]',
    value: "3",
  });
  await client.open(stop.locals.few);
  await client.ask("setVariable", { variablesReference: stop.locals.few.variablesReference, name: "[2]", value: "9" });
  assert.match(await client.type("info locals"), /\{1, 2, 9\}[^]*\["pi"\] = 3\}/);
  await client.leave();
});

/** Addresses differ from run to run. */
async function localsAt(...where) {
  const { client, stop } = await stoppedAt(...where);
  await client.leave();
  const looks = ({ value, indexedVariables, variablesReference }) =>
    `${value.replaceAll(/0x\w+/g, "0x")}; ${indexedVariables} ${variablesReference > 0}`;
  return Object.entries(stop.locals).map(([name, variable]) => `${name} = ${looks(variable)}`);
}

test("a record's preview needs no gdb for a container that lies beyond it", async (t) => {
  const byGdb = await localsAt(t, "containers.cpp", "g++", "MATRIX", { engine: "gdb" });
  assert.match(byGdb[0], /^matrix = \{total_rows = 1000000, .*…;/);
  const natively = { engine: "native", debugger: "/bin/false" };
  assert.deepEqual(await localsAt(t, "containers.cpp", "g++", "MATRIX", natively), byGdb);
});

test("locals look the same whichever of them gdb has read", async (t) => {
  for (const where of [
    ["containers.cpp", "g++ -ftrivial-auto-var-init=zero", "FILLED"],
    ["plain.c", "gcc -w -ftrivial-auto-var-init=zero", "OTHERS"],
    ["plain.f90", "gfortran", "PLAIN"],
    ["fields.f90", "mpifort.openmpi", "FILLED"],
  ])
    assert.deepEqual(await localsAt(t, ...where, { engine: "native" }), await localsAt(t, ...where, { engine: "gdb" }));
});

test("the arrays and types of Fortran", async (t) => {
  const { client, path, stop } = await stoppedAt(t, "fields.f90", "mpifort.openmpi", "FILLED", { launcher: MPI(2) });
  assert.deepEqual(values(await client.open(stop.locals.line)), { "(-1)": "1", "(0)": "2", "(1)": "3", "(2)": "4" });
  assert.deepEqual(values(await client.open(stop.locals.wide, { start: 150, count: 1 })), { "(0,2)": "151" });
  assert.deepEqual(values(await client.open(stop.locals.one)), { id: "[0] 0  [1] 1", mass: "2.5" });
  assert.deepEqual([stop.locals.never.value, stop.locals.never.variablesReference], ["<not allocated>", 0]);
  assert.equal(
    (await client.ask("evaluate", { expression: "rank", context: "hover", frameId: stop.frame.id })).result,
    "[0] 0  [1] 1",
  );
  await client.setLines(path, [{ line: line("fields.f90", "BOUNDS"), logMessage: "{rank} has {one}" }]);
  await client.send("continue", stop);
  await client.take("exited");
  assert.match(client.printed, /^\[1\] 1 has \( id = 1, mass = 2.5 \)$/m);
  await client.leave();
});

test("a fault and a thrown exception are told in detail", async (t) => {
  const own = home(t, "mpicxx.openmpi -g -o faults faults.cpp");
  const client = await Client.open(t, own);
  await client.send("launch", { program: "./faults", args: ["throw"], launcher: MPI(3) });
  await client.take("initialized");
  await client.ask("setExceptionBreakpoints", { filters: ["throw"] });
  await client.configurationDoneRequest();
  const thrown = await client.stop(({ reason }) => reason === "exception");
  assert.equal((await client.ask("exceptionInfo", thrown)).exceptionId, "throw");
  assert.deepEqual(
    [thrown.frame.line, thrown.names],
    [line("faults.cpp", "THROW"), ["ranks 0,2", `rank 1: fail at faults.cpp:${thrown.frame.line}`]],
  );
  await client.send("continue", thrown);
  const fault = await client.stop(({ reason }) => reason === "exception");
  const { description, breakMode } = await client.ask("exceptionInfo", fault);
  assert.match(`${breakMode} ${description}`, /^unhandled .*uncaught.* on rank 1/);
  assert.deepEqual(
    [fault.frame.name, fault.frames[0].presentationHint, fault.locals.how.value],
    ["fail", "subtle", '"throw"'],
  );
  await client.leave();
  own.ok("! ls .dbg-cards-*/* 2>/dev/null");
});

test("an attached job is let go, and ends only when that is asked for", async (t) => {
  const own = home(t, "mpicc.openmpi -g -o ring ring.c");
  const job = own.start(`exec ${MPI(2)} ./ring gate`);
  await job.until(/waits[^]*waits/);
  for (const [target, terminateDebuggee] of [
    [{ pid: job.pid }],
    [{ name: "ring" }],
    [{ target: String(job.pid), name: "Attach" }, true],
  ]) {
    assert.equal(job.exitCode, null);
    const client = await Client.open(t, own);
    await client.begin("attach", target);
    assert.equal((await client.stop()).locals.rank.value, "[0] 0  [1] 1");
    await assert.rejects(client.ask("restart", {}), /did not start this job/);
    await client.leave({ terminateDebuggee });
  }
  assert.notEqual(await job.ended(), 0);
});

test("Native Debug's entries work, and a bad entry names its fault", async (t) => {
  const own = home(t, "gcc -g -o steps steps.c");
  const client = await Client.open(t, own);
  const entry = {
    target: "./steps",
    arguments: "'a b' $c",
    cwd: own.path,
    valuesFormatting: "parseText",
    env: { WORD: "$(x) é" },
    stopAtEntry: true,
  };
  await client.begin("launch", { ...entry, autorun: ["print argc"] });
  assert.equal((await client.stop()).event.reason, "entry");
  assert.equal(await client.type('printf "%s|%s|%s", argv[1], argv[2], (char *) getenv("WORD")'), "[0] a b|$c|$(x) é");
  assert.match(client.printed, /^\[0\] 3$/m);
  await client.leave();

  for (const [configuration, cause] of [
    [{ program: "./absent" }, /absent was not found/],
    [{ program: "./steps", cwd: "/absent" }, /cannot enter \/absent/],
    [{ program: "./steps", threads: 0 }, /from 1 to 1024/],
    [{ program: "./steps", stopOnEntry: "yes" }, /stopOnEntry/],
    [{ program: "./steps", Profile: "big" }, /has `Profile`; write `profile`/],
    [{ program: "./steps", "gpu-ranks": "0" }, /write `gpuRanks`/],
    [{ program: "./steps", args: "'open" }, /quote is not closed/],
    [{ program: "./steps", profile: "absent" }, /there is no profile absent/],
  ]) {
    const failing = await Client.open(t, own);
    await assert.rejects(failing.send("launch", configuration), cause);
    await failing.leave();
  }
});

test("Habana's entries reach the simulator's own adapter", async (t) => {
  const own = home(
    t,
    "gcc -shared -o libtpcsim.so -x c /dev/null; gcc -o simulator simulator.c -L. -Wl,--no-as-needed,-rpath,$PWD -ltpcsim",
  );
  const kernel = {
    code: "import os\nos.getpid()",
    python: "/usr/bin/python3",
    console: "internalConsole",
    stopOnEntry: true,
  };
  const debug = async (client, launched) => {
    assert.equal((await client.take("capabilities")).capabilities.supportsDisassembleRequest, false);
    await client.take("initialized");
    await client.configurationDoneRequest();
    await launched;
    const { threadId } = await client.take("stopped");
    assert.equal((await client.ask("stackTrace", { threadId })).stackFrames[0].name, "<module>");
    await client.disconnectRequest({ terminateDebuggee: true });
    client.process.stdin.end();
  };
  const open = () => Client.open(t, own, { checked: false });
  await assert.rejects((await open()).send("launch", {}), /no TPC simulator answers at 127.0.0.1:4710/);
  for (const [port, entry] of [
    ["1", {}],
    ["4719", { remote_host: "localhost", remote_port: "4719" }],
  ]) {
    own.start(`TPC_VSCODE_DEBUG=${port} exec ./simulator .`);
    own.ok("until ss -Hltn | grep -q ':471[09] '; do :; done");
    const client = await open();
    await debug(client, client.send("launch", { ...entry, ...kernel }));
  }

  // The stand-in's adapter runs `program` as Python, which this file is too.
  own.ok(`printf '#!/bin/sh\\n""":"\\nexec ./simulator "$@"\\n"""\\n' >test; chmod +x test`);
  for (const entry of [{ program: "./test", engine: "tpc" }, { program: "./simulator" }]) {
    const client = await open();
    const launched = client.send("launch", { ...entry, ...kernel, code: undefined, args: ["."] });
    const request = await client.take("runInTerminal");
    assert.deepEqual(request.arguments.args, [entry.program, "."]);
    client.reply(request);
    if (entry.engine) {
      own.start(`TPC_VSCODE_DEBUG=${request.arguments.env.TPC_VSCODE_DEBUG} exec ./test .`);
      await debug(client, launched);
    } else {
      await client.take("output", ({ output }) => output.includes("first TPC kernel"));
      await Promise.all([assert.rejects(launched, /cancelled/), client.leave()]);
    }
  }

  // Under a launcher, each rank's simulator becomes a session of its own.
  const client = await open();
  await client.begin("launch", { program: "./simulator", args: ["."], launcher: MPI(1) });
  const child = await open();
  await debug(
    child,
    child.send("launch", { ...(await client.take("startDebugging")).arguments.configuration, ...kernel }),
  );
  await client.take("exited");
});

test("a GPU's thread is an entry of its own", async (t) => {
  const own = home(t, CUDA.build);
  const client = await Client.open(t, own);
  const entry = { program: "./mimic", launcher: MPI(2), setup: CUDA.setup, debugger: "bin/cuda-gdb" };
  await client.begin("launch", entry, { [`${own.path}/mimic.c`]: [{ line: line("mimic.c", "TWICE") }] });
  const stop = await client.stop();
  assert.match(stop.names[0], /^ranks 0-1: GPU block \(0,0,0\) thread \(0,0,0\): twice/);
  const { scopes } = await client.ask("scopes", { frameId: stop.frames[1].id });
  assert.deepEqual([stop.locals.n.value, (await client.open(scopes[0])).first.value], ["20", "20"]);
  await client.type("cuda block 2 thread (9,0,0)");
  assert.match((await client.stop()).names[0], /GPU block \(2,0,0\) thread \(9,0,0\)/);
  await client.type("focus 1");
  const host = await client.view(
    (await client.stop()).threads.find(({ name }) => name.includes('thread 1 "mimic"')).id,
  );
  assert.equal(host.locals.on_host.value, "7");
  assert.equal(await client.type("print threadIdx.x"), "[1] 9");
  await client.leave();
});

test("2,048 simulated ranks stay readable", async (t) => {
  const client = await Client.open(t, home(t));
  await client.begin("launch", { program: "/bin/true", launcher: "simulated/mpirun -n 2048" });
  const stop = await client.stop();
  assert.equal(stop.names.length, 1);
  assert.match(stop.locals.rank.value, /^2048 values: \[0\] 0 {2}.{0,30}$/);
  assert.deepEqual(values(await client.open(stop.locals.rank, { filter: "indexed", start: 2047, count: 1 })), {
    "[2047]": "2047",
  });
  const fault = await client.move("continue", stop);
  assert.equal(fault.names[0], "rank 1365: relax at ocean.c:18");
  assert.ok(fault.names.length === 3 && fault.names.every((name) => name.length < 70), fault.names);
  await client.leave();
});

test("a deadlock is told in the console and as a message, and the job runs on", async (t) => {
  const own = home(t, "mpicc.openmpi -w -g -fopenmp -o stuck stuck.c");
  const client = await Client.open(t, own);
  await client.begin("launch", {
    program: "stuck",
    args: ["ring"],
    cwd: own.path,
    launcher: MPI(4),
    deadlockTimeout: 1,
  });
  const { output } = await client.take("output", ({ category }) => category === "important");
  assert.equal(output.trim(), "Deadlock: ranks 0-3 wait for each other.");
  assert.match(client.printed, /\[1\] MPI_Recv from 0, tag 0, on MPI_COMM_WORLD +stuck.c/);
  assert.match(await client.type("why"), /^Deadlock:/);
  assert.match(await client.type("ranks"), /running/);
  await client.leave();
});
