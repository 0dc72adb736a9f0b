#!/usr/bin/env node
// Times each interactive action through the console, JSON, DAP and the page, and lists the slowest.
//
//   everything.mjs --at FUNCTION --number EXPR --record EXPR --array EXPR [--link MS] -- COMMAND…
//
// The function is called again and again, and has four lines or more. With --link, COMMAND runs on the test cluster,
// whose desktop has the profile `bench` and its own ./dbg; the page's calls then go the way of VS Code's panels.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { Client } from "../editors/support/client.mjs";
import { ROOT } from "../editors/support/places.mjs";

const text = { type: "string" };
const { values: given, positionals: command } = parseArgs({
  options: {
    at: text,
    number: text,
    record: text,
    array: text,
    link: text,
    flood: text,
    only: text,
    worst: { ...text, default: "10" },
  },
  allowPositionals: true,
});
const REPEATS = 3;
const CLUSTER = join(ROOT, "tests/cluster/cluster");
const results = [];

function start(words) {
  const options = { stdio: ["pipe", "pipe", "ignore"] };
  return given.link
    ? spawn(CLUSTER, ["on", "desk", "./dbg", ...words], options)
    : spawn(join(ROOT, "target/release/dbg"), words, options);
}
const session = (...words) =>
  start(given.link ? ["launch", "bench", ...words, "--", ...command] : [...words, ...command]);

/** `prepare` is not timed. */
async function time(way, name, action, prepare = () => {}) {
  const samples = [];
  for (let round = 0; round < REPEATS; round++) {
    await prepare();
    const before = performance.now();
    await action();
    samples.push(performance.now() - before);
  }
  results.push({ way, name, first: samples[0], median: samples.toSorted((a, b) => a - b)[REPEATS >> 1] });
}

/** Gives a function that sends a line, and waits for the line that ends its answer. */
function lines(child, suffix, isEnd) {
  const reader = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async (line) => {
    child.stdin.write(`${line}\n${suffix}`);
    for (let next; !(next = await reader.next()).done;) if (isEnd(next.value)) return next.value;
    throw new Error(`dbg has ended at ${line}`);
  };
}

function json(child) {
  const send = lines(child, "", (line) => line.startsWith('{"command"'));
  return async (line) => {
    const reply = await send(line);
    if (!/^\{"command":"(?:[^"\\]|\\.)*","ok":true/.test(reply)) throw new Error(reply.slice(0, 500));
    return reply;
  };
}

async function commands(way, ask) {
  const { at, number, record, array, flood } = given;
  const again = () => ask("continue");
  await ask(`break ${at}`);
  await again();
  for (const line of ["next", "step", "nexti", "stepi", "until", "finish"])
    await time(way, line, () => ask(line), again);
  await again();
  for (const line of ["up", "down"])
    await time(
      way,
      line,
      () => ask(line),
      () => ask("frame 1"),
    );
  await ask("frame 0");
  for (const line of [
    ...["ranks", "why", "bt", "bt all", "bt full 5", "frame", "info threads", "thread 1", "list", "disassemble"],
    ...[
      "info sharedlibrary",
      "info locals",
      "info args",
      "info globals",
      "info registers",
      "x/8xg $sp",
      "focus 0",
      "focus all",
    ],
    ...[
      `print ${number}`,
      `print/x ${number}`,
      `printf "%d",${number}`,
      `set var ${number} = ${number}`,
      `print ${record}`,
    ],
    ...[`print ${array}`, `stats ${array}`, `whatis ${record}`, `ptype ${record}`, `display ${number}`, "undisplay"],
    ...(command.some((word) => word.includes("openmpi") || word === "srun") ? ["comms", "odd"] : []),
    ...[
      `tbreak ${at}`,
      `break ${at} if ${number} < 0`,
      `dprintf ${at},"%d",${number}`,
      "info breakpoints",
      "disable",
      "enable",
    ],
    ...["handle SIGUSR1 nostop", "catch nan", "delete"],
  ])
    await time(way, line, () => ask(line));
  await time(
    way,
    "watch",
    () => ask("watch -l *(int *) $sp"),
    () => ask("delete"),
  );
  await ask("delete");
  for (let count = 0; count < 200; count++) await ask(`break ${at}`);
  await time(way, "the 200th break", () => ask(`break ${at}`));
  await time(way, "info breakpoints, of 200", () => ask("info breakpoints"));
  await time(way, "next, with 200 breakpoints", () => ask("next"), again);
  await ask("delete");
  if (flood) await ask(`set var ${flood} = 1`);
  const run = async () => (await ask("continue &"), new Promise((resolve) => setTimeout(resolve, 200)));
  await time(way, flood ? "pause, in a flood of output" : "pause", () => ask("pause"), run);
}

async function pageCalls(call) {
  const { at, number, record, array } = given;
  const order = (line) => call({ call: "command", line });
  const { leader } = await call({ call: "picture" });
  // Each is timed at a fresh stop, since answers are kept for as long as they hold.
  for (const own of [
    ...["picture", "stacks", "instructions", "threads", "variables", "communicators", "timeline"].map((name) => ({
      call: name,
    })),
    { call: "source", path: leader.path },
    { call: "watch", expression: record },
    { call: "plot", expression: number },
    { call: "frame", ranks: "0", depth: 0 },
    ...["lines", "histogram"].map((chart) => ({ call: "array", expression: array, chart })),
  ])
    await time(
      "page",
      [own.call, own.chart].join(" "),
      () => call(own),
      async () => (await order("focus all"), order("continue")),
    );
  await time(
    "page",
    `next in ${at}, with all those views open`,
    () => order("next"),
    () => order("continue"),
  );
}

async function adapter() {
  const [client, child, { at, number, record }] = [new Client("", "", "dbg"), start(["dap"]), given];
  client.connect(child.stdout, child.stdin);
  await client.initializeRequest({ adapterID: "dbg", supportsVariablePaging: true });
  const index = command.findIndex((word) => word.startsWith("/") || word.startsWith("./"));
  const [launcher, [program, ...args]] = [command.slice(0, index).join(" ") || undefined, command.slice(index)];
  await client.send("launch", { program, args, launcher, profile: given.link && "bench" });
  await client.take("initialized");
  const setFunctions = () => client.ask("setFunctionBreakpoints", { breakpoints: [{ name: at }] });
  await setFunctions();
  await client.configurationDoneRequest();
  let stop = await client.stop();
  const again = async () => (stop = await client.move("continue", stop));
  for (const name of ["next", "stepIn", "stepOut"])
    await time(
      "DAP",
      `${name}, with its stack and variables`,
      async () => (stop = await client.move(name, stop)),
      again,
    );
  await again();
  const evaluate = (expression) => client.ask("evaluate", { expression, context: "watch", frameId: stop.frame.id });
  const memoryReference = stop.frame.instructionPointerReference;
  for (const [name, action] of Object.entries({
    "evaluate a number": () => evaluate(number),
    "open a record": async () => client.open(await evaluate(record)),
    "the other scopes": () => Promise.all(stop.scopes.slice(1).map((scope) => client.open(scope))),
    setExpression: () => client.ask("setExpression", { expression: number, value: number, frameId: stop.frame.id }),
    disassemble: () => client.ask("disassemble", { memoryReference, instructionOffset: -50, instructionCount: 200 }),
    readMemory: () => client.ask("readMemory", { memoryReference, count: 4096 }),
    setBreakpoints: () => client.setLines(stop.frame.source.path, [{ line: stop.frame.line }]),
  }))
    await time("DAP", name, action);
  await client.setLines(stop.frame.source.path, []);
  if (given.link) await pageCalls(async (call) => unwrapped(await client.ask("dbg.page", call)));
  await client.disconnectRequest({ terminateDebuggee: true });
}

function unwrapped({ result, error }) {
  if (error) throw new Error(error);
  return result;
}

async function page(child) {
  const ask = json(child);
  const [address] = /http:[^"]+/.exec(await ask("web"));
  await ask(`break ${given.at}`);
  await ask("continue");
  const socket = new WebSocket(`${address.replace("http", "ws")}link`, {
    headers: { Origin: new URL(address).origin },
  });
  await once(socket, "open");
  let [lastId, settle] = [0];
  socket.onmessage = ({ data }) => JSON.parse(data).id === lastId && settle(JSON.parse(data));
  await pageCalls(async (call) => {
    socket.send(JSON.stringify({ id: ++lastId, ...call }));
    return unwrapped(await new Promise((resolve) => (settle = resolve)));
  });
  socket.close();
}

async function using(child, work) {
  try {
    await work(child);
  } finally {
    child.stdin.end();
    child.stdout.removeAllListeners("data").resume();
    await once(child, "exit");
  }
}

const ways = {
  json: () => using(session("--json"), (child) => commands("JSON", json(child))),
  console: () =>
    using(session(), (child) =>
      commands(
        "console",
        lines(child, "help quit\n", (line) => line.startsWith("Also: q")),
      ),
    ),
  dap: adapter,
  page: () => given.link || using(session("--json"), page),
};
for (const [name, way] of Object.entries(ways)) if ((given.only ?? name) === name) await way();
const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
const [medians, limit] = [results.map(({ median }) => median).sort((a, b) => a - b), 100 + Number(given.link ?? 0)];
console.log(
  `${results.length} actions; median ${medians[medians.length >> 1].toFixed(1)} ms; ${medians.filter((own) => own > limit).length} above ${limit} ms`,
);
row("Action", "Interface", "ms", "At first, ms");
row("---", "---", "---", "---");
for (const { way, name, first, median } of results.sort((a, b) => b.median - a.median).slice(0, Number(given.worst)))
  row(name, way, median.toFixed(0), first.toFixed(0));
process.exit();
