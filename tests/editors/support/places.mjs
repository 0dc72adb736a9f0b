// Where tests run dbg: in a home of their own on this machine, or in the test cluster.

import { execFileSync, spawn } from "node:child_process";
import { copyFileSync, cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = join(dirname(fileURLToPath(import.meta.url)), "../../..");
export const BUILT = join(ROOT, "target", process.env.DBG_BUILD ?? "debug");
export const tool = (name) => join(process.env.TOOLS_DIR ?? "/opt/dbg-test", name);

export function line(program, marker) {
  const lines = readFileSync(join(ROOT, "tests/programs", program), "utf8").split("\n");
  const index = lines.findIndex((text) => text.replace(/ \*\/$/, "").endsWith(` ${marker}`));
  if (index < 0) throw new Error(`${program} has no ${marker}`);
  return index + 1;
}

/** Reached only when a test fails. */
export const TIMEOUT = Number(process.env.TEST_TIMEOUT_MS ?? 90_000);

export function inTime(promise, complaint) {
  let timer;
  const late = new Promise((_, reject) => (timer = setTimeout(() => reject(new Error(complaint())), TIMEOUT)));
  return Promise.race([promise, late]).finally(() => clearTimeout(timer));
}

function copyFixtures(to) {
  for (const folder of ["programs", "stand-ins"]) cpSync(join(ROOT, "tests", folder), to, { recursive: true });
}

/** A process that ends with the test. `until` waits for a pattern in what it has printed since the last. */
function started(t, command, words, options) {
  const child = spawn(command, words, options);
  const exit = new Promise((resolve) => child.on("exit", resolve));
  child.ended = () => inTime(exit, () => `${words.at(-1)} does not end`);
  let [seen, wake] = ["", () => {}];
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => wake((seen += data)));
  child.on("close", () => wake((child.isClosed = true)));
  child.stdin.on("error", () => {});
  child.until = async (pattern) => {
    for (let match; ; await inTime(new Promise((resolve) => (wake = resolve)), () => `no ${pattern} in:\n${seen}`)) {
      if ((match = pattern.exec(seen))) return ((seen = seen.slice(match.index + match[0].length)), match);
      if (child.isClosed) throw new Error(`no ${pattern} in:\n${seen}`);
    }
  };
  t.after(() => (child.kill(), child.ended().finally(() => child.kill("SIGKILL"))));
  return child;
}

const HOMES = mkdtempSync(join(tmpdir(), "dbg-"));
process.on("exit", () => rmSync(HOMES, { recursive: true, force: true }));

export function home(t, build = "true") {
  const path = mkdtempSync(join(HOMES, "home-"));
  copyFixtures(path);
  mkdirSync(join(path, "simulated"));
  symlinkSync(join(BUILT, "examples/simulated-job"), join(path, "simulated/mpirun"));
  const env = {
    ...{ HOME: path, TMPDIR: path, XDG_RUNTIME_DIR: path, LANG: "C.UTF-8", PATH: `${BUILT}:${process.env.PATH}` },
    ...{ OMPI_ALLOW_RUN_AS_ROOT: "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1", OMPI_MCA_rmaps_base_oversubscribe: "1" },
    ...{ OMPI_MCA_mpi_yield_when_idle: "1", OMPI_MCA_btl: "self,vader" },
  };
  const own = {
    path,
    ok: (text) => execFileSync("bash", ["-ec", text], { cwd: path, env, encoding: "utf8" }),
    start: (text) => started(t, "bash", ["-ec", text], { cwd: path, env }),
  };
  own.ok(build);
  return own;
}

export const WORK = "/srv/scratch/editors";
const LIVE = join(process.env.CLUSTER_DIR ?? "/var/lib/dbg-cluster", "live");
const CLUSTER = join(ROOT, "tests/cluster/cluster");
/** alice's home on the desktop, as seen from outside. */
export const DESK_HOME = join(LIVE, "desk/home/desk/alice");
let isPrepared = false;

/** With no profile on the desktop. Tests take turns on it. */
export function cluster(t) {
  const on = (host, text) => {
    const prelude = host === "desk" ? "PATH=/home/desk/bin:$PATH" : `PATH=~/.local/bin:$PATH; cd ${WORK} 2>/dev/null`;
    return ["on", host, "bash", "-lc", `${prelude}; set -e; ${text}`];
  };
  const control = (...words) => execFileSync(CLUSTER, words, { encoding: "utf8" });
  const ok = (host, text) => control(...on(host, text));
  if (!isPrepared) {
    const bin = join(LIVE, "desk/home/desk/bin");
    mkdirSync(bin, { recursive: true });
    rmSync(join(bin, "dbg"), { force: true });
    copyFileSync(join(BUILT, "dbg"), join(bin, "dbg"));
    ok("login", `rm -rf ${WORK}; install -d -m 777 ${WORK}`);
    copyFixtures(join(LIVE, WORK));
    ok("login", "mpicc.openmpi -g -o ring ring.c");
    isPrepared = true;
  }
  t.after(() => {
    control("delay", "0");
    ok("desk", "dbg logout c; rm -rf ~/.config/dbg; secret-tool clear service dbg || true");
    ok("login", "scancel --me");
  });
  const start = (host, text) => started(t, CLUSTER, on(host, text));
  return { ok, control, start, desk: { ok: (text) => ok("desk", text), start: (text) => start("desk", text) } };
}

/** Debugs mimic.c with the stand-in for cuda-gdb's side of a GPU. */
export const CUDA = {
  build: `gcc -g -o mimic mimic.c; mkdir bin; ln -s ../gpu-gdb.py bin/cuda-gdb; ln -s ${tool("cuda")}/bin/cuda-gdbserver bin`,
  setup: `export REAL_CUDA_GDB=${tool("cuda")}/bin/cuda-gdb`,
};
