// The form that launches a job, and the configurations that need no launch.json.

import * as vscode from "vscode";
import { complete, profiles, type Profile } from "./dbg";
import { openForm, type Field, type Values } from "./form";

const FIELDS: Field[] = [
  { key: "cwd", label: "Working folder", hint: "On the cluster; by default your home", completes: true },
  { key: "program", label: "Program", hint: "./a.out", completes: true },
  { key: "args", label: "Arguments" },
  { key: "launchType", label: "Launch type", choices: ["slurm", "pbs", "donau", "mpirun", "plain"] },
  { key: "submit", label: "Scheduler's options", hint: "-p debug -t 30" },
  { key: "launcher", label: "Launcher", hint: "Your own command, or options for the usual one" },
  { key: "ranks", label: "Ranks" },
  { key: "threads", label: "OpenMP threads" },
  { key: "engine", label: "Engine", choices: ["auto", "native", "gdb", "cuda", "oneapi", "tpc"] },
  { key: "setup", label: "Set-up lines", hint: "module load mpich", lines: true },
  { key: "source", label: "Source folder", hint: "On this machine" },
  { key: "sync", label: "Copy the sources", choices: ["as in the profile", "off", "push", "pull"] },
];

export function start(configuration: vscode.DebugConfiguration): Thenable<boolean> {
  return vscode.debug.startDebugging(vscode.workspace.workspaceFolders?.[0], configuration);
}

export function openLaunchForm(context: vscode.ExtensionContext, { name: profile }: Profile): void {
  const last = context.workspaceState.get<Values>(`launch ${profile}`, {});
  const configuration = async (values: Values) => {
    if (!values.program) throw new Error("Name the program.");
    await context.workspaceState.update(`launch ${profile}`, values);
    const given = FIELDS.filter(({ key }) => !["", "auto", "as in the profile"].includes(values[key])).map(
      ({ key, lines }) => {
        const isCount = ["ranks", "threads"].includes(key) && /^\d+$/.test(values[key]);
        return [key, lines ? values[key].split(/\r?\n/) : isCount ? Number(values[key]) : values[key]] as const;
      },
    );
    return {
      type: "dbg",
      request: "launch",
      name: `${values.program} on ${profile}`,
      profile,
      stopOnEntry: true,
      ...Object.fromEntries(given),
    };
  };
  const save = async (values: Values) => {
    const file = vscode.workspace.getConfiguration("launch", vscode.workspace.workspaceFolders?.[0]);
    await file.update("configurations", [...file.get<unknown[]>("configurations", []), await configuration(values)]);
  };
  openForm(context, {
    title: `Launch on ${profile}`,
    fields: FIELDS.map((field) => ({ ...field, value: last[field.key] })),
    actions: { Start: async (values) => void start(await configuration(values)), "Save to launch.json": save },
    complete: (key, values) => complete(profile, key === "cwd" ? "" : values.cwd, values[key]),
  });
}

export const dynamicConfigurations: vscode.DebugConfigurationProvider = {
  async provideDebugConfigurations() {
    return (await profiles()).flatMap(({ name: profile, runs }) => [
      { type: "dbg", request: "attach", name: `Wait for a job on ${profile}`, profile, listen: true },
      ...runs.map((run) => ({ type: "dbg", request: "launch", name: `${run} on ${profile}`, profile, run })),
    ]);
  },
};
