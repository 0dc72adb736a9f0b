// Runs dbg outside a debug session.

import { spawn } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { homedir, machine } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import * as vscode from "vscode";
import { ask, type Question } from "./questions";

export interface Profile {
  name: string;
  host: string;
  user: string | null;
  port: number | null;
  setup: string[];
  sharedDir: string | null;
  runs: string[];
}

export const log = vscode.window.createOutputChannel("dbg");

/** The portable builds that come with the extension. */
const BUILDS = join(__dirname, "../builds");

/** Lets any dbg put those on a cluster. */
export const VARIABLES = { DBG_BUILDS: process.env.DBG_BUILDS ?? BUILDS };

export function executable(): string {
  const chosen = vscode.workspace.getConfiguration("dbg").get<string>("path")?.replace(/^~/, homedir());
  const folders = [
    ...(process.env.PATH ?? "").split(delimiter),
    join(homedir(), ".cargo/bin"),
    join(homedir(), ".local/bin"),
  ];
  const name = process.platform === "win32" ? "dbg.exe" : "dbg";
  const own = existsSync(BUILDS)
    ? readdirSync(BUILDS).filter((file) => file.endsWith(`-${process.platform}-${machine()}`))
    : [];
  const usual = [...folders.map((folder) => join(folder, name)), ...own.map((file) => join(BUILDS, file))];
  const found = (chosen ? [chosen] : usual).find(existsSync);
  if (!found) throw new Error(`${chosen || "dbg"} was not found. Install dbg, or name it in the setting dbg.path.`);
  return found;
}

/** Returns what it has printed, unless `onLine` takes that. Its questions are put to the user. */
export function run(
  words: string[],
  options: { onLine?: (line: string) => void; signal?: AbortSignal } = {},
): Promise<string> {
  const child = spawn(executable(), ["__editor", ...words], {
    env: { ...process.env, ...VARIABLES },
    signal: options.signal,
    killSignal: "SIGINT",
  });
  const printed: string[] = [];
  const errors: string[] = [];
  child.stdin.on("error", () => {});
  createInterface(child.stdout).on("line", options.onLine ?? ((line) => printed.push(line)));
  createInterface(child.stderr).on("line", (line) => {
    if (!line.startsWith('{"')) return void errors.push(line);
    const { note, question } = JSON.parse(line) as { note?: string; question?: Question };
    if (note) log.appendLine(note);
    if (question) void ask(question).then((answer) => child.stdin.write(`${JSON.stringify([question.id, answer])}\n`));
  });
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (status) => {
      if (status === 0) resolve(printed.join("\n"));
      else reject(new Error(errors.join("\n").replace(/^(dbg|error): /, "")));
    });
  });
}

/** In a Remote-SSH window, the extension may be on a login node already. */
export async function profiles(): Promise<Profile[]> {
  const all = JSON.parse(await run(["profiles"])) as Profile[];
  const here = { name: "here", host: "this machine", user: null, port: null, setup: [], sharedDir: null, runs: [] };
  return vscode.env.remoteName && !all.some(({ name }) => name === here.name) ? [...all, here] : all;
}

export async function complete(profile: string, folder: string, start: string): Promise<string[]> {
  return JSON.parse(await run(["complete", profile, folder, start])) as string[];
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
