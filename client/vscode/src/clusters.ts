// The Clusters view: profiles, and the jobs that they offer.

import * as vscode from "vscode";
import { log, messageOf, profiles, run, type Profile } from "./dbg";
import { openForm, type Values } from "./form";
import { plain } from "./questions";

interface Offer {
  id: string;
  text: string;
  command: string;
  isNew: boolean;
}

/** A profile, or a job or a saved run under one. */
type Node = Profile | vscode.TreeItem;

export class Clusters implements vscode.TreeDataProvider<Node> {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly listening = new Map<string, { stop: AbortController; offers: Offer[]; hint?: string }>();

  constructor(private readonly context: vscode.ExtensionContext) {}

  refresh(): void {
    this.changed.fire();
  }

  dispose(): void {
    for (const { stop } of this.listening.values()) stop.abort();
  }

  async getChildren(parent?: Node): Promise<Node[]> {
    if (!parent) return profiles();
    if (parent instanceof vscode.TreeItem) return [];
    const item = (label: string, tooltip: string, icon: string, configuration?: vscode.DebugConfiguration) =>
      Object.assign(new vscode.TreeItem(label), {
        tooltip,
        iconPath: new vscode.ThemeIcon(icon),
        command: configuration && { title: "Debug", command: "dbg.start", arguments: [configuration] },
      });
    const { offers = [], hint } = this.listening.get(parent.name) ?? {};
    return [
      ...offers.map((offer) =>
        item(offer.command, offer.text, offer.isNew ? "bell" : "debug", joining(parent.name, offer)),
      ),
      ...(hint && offers.length === 0
        ? [item(`In a job: ${hint} COMMAND`, `In a job, run: ${hint} COMMAND`, "watch")]
        : []),
      ...parent.runs.map((name) =>
        item(name, "A saved run", "play", { type: "dbg", request: "launch", name, profile: parent.name, run: name }),
      ),
    ];
  }

  getTreeItem(node: Node): vscode.TreeItem {
    if (node instanceof vscode.TreeItem) return node;
    const listens = this.listening.has(node.name);
    const { Expanded, None } = vscode.TreeItemCollapsibleState;
    return Object.assign(new vscode.TreeItem(node.name, listens || node.runs.length > 0 ? Expanded : None), {
      // VS Code remembers by id whether an item is open.
      id: `${listens} ${node.runs.length} ${node.name}`,
      description: `${node.user ? `${node.user}@` : ""}${node.host}${listens ? ", listening" : ""}`,
      iconPath: new vscode.ThemeIcon(listens ? "radio-tower" : "server"),
      contextValue: listens ? "cluster.listening" : "cluster",
    });
  }

  edit(old?: Profile): void {
    const before: Values = {
      host: old?.host ?? "",
      user: old?.user ?? "",
      port: String(old?.port ?? ""),
      setup: old?.setup.join("\n") ?? "",
      "shared-dir": old?.sharedDir ?? "",
    };
    const fields = [
      ...(old ? [] : [{ key: "name", label: "Name", hint: "Your own name for the cluster" }]),
      { key: "host", label: "Login node", hint: "A host, or an alias from your ssh configuration" },
      { key: "user", label: "User", hint: "As ssh would" },
      { key: "port", label: "Port", hint: "As ssh would" },
      { key: "setup", label: "Set-up lines", hint: "module load gdb", lines: true },
      { key: "shared-dir", label: "Shared folder", hint: "One that all nodes see, if not your home" },
    ].map((field) => ({ ...field, value: before[field.key] }));
    const save = async (values: Values) => {
      if (!values.host || !(old ?? values).name) throw new Error("A name and a login node are needed.");
      const changed = Object.keys(before).filter((key) => values[key] !== before[key]);
      const words = changed.flatMap((key) =>
        values[key] ? values[key].split(/\r?\n/).map((line) => `--${key}=${line}`) : `--unset=${key}`,
      );
      if (words.length > 0) await run(["profile", old ? "edit" : "add", ...words, "--", (old ?? values).name]);
      this.refresh();
    };
    openForm(this.context, { title: old ? `Profile ${old.name}` : "Add a cluster", fields, actions: { Save: save } });
  }

  async remove({ name }: Profile): Promise<void> {
    const detail = "This also closes its login and forgets its password.";
    if (!(await vscode.window.showWarningMessage(`Remove the profile ${name}?`, { modal: true, detail }, "Remove")))
      return;
    this.stopListening(name);
    await run(["profile", "remove", "--", name]);
    this.refresh();
  }

  async test({ name }: Profile): Promise<void> {
    log.clear();
    log.show(true);
    await vscode.window.withProgress(
      { location: vscode.ProgressLocation.Notification, title: `Testing ${name}`, cancellable: true },
      (progress, cancel) => {
        const stop = new AbortController();
        cancel.onCancellationRequested(() => stop.abort());
        const onLine = (line: string) => {
          log.appendLine(line);
          progress.report({ message: plain(line) });
        };
        return run(["profile", "test", "--", name], { onLine, signal: stop.signal });
      },
    );
    this.listen(name);
    void vscode.window.showInformationMessage(`${name} has passed every check. dbg now listens for its jobs.`);
  }

  listen(name: string): void {
    if (this.listening.has(name)) return;
    const stop = new AbortController();
    this.listening.set(name, { stop, offers: [] });
    this.refresh();
    const onLine = (line: string) => {
      const now = JSON.parse(line) as { offers: Offer[]; hint: string };
      const known = this.listening.get(name)?.offers.map(({ id }) => id);
      if (!known) return;
      this.listening.set(name, { stop, ...now });
      this.refresh();
      for (const offer of now.offers.filter(({ id, isNew }) => isNew && !known.includes(id)))
        void announce(name, offer);
    };
    run(["offers", name], { onLine, signal: stop.signal }).catch(async (error: unknown) => {
      if (stop.signal.aborted) return;
      this.stopListening(name);
      const text = plain(`dbg no longer listens to ${name}: ${messageOf(error)}`);
      if (await vscode.window.showWarningMessage(text, "Listen Again")) this.listen(name);
    });
  }

  stopListening(name: string): void {
    this.listening.get(name)?.stop.abort();
    this.listening.delete(name);
    this.refresh();
  }
}

function joining(profile: string, { id, command }: Offer): vscode.DebugConfiguration {
  return {
    type: "dbg",
    request: "attach",
    name: `${profile}: ${command.replaceAll("${", "$\u200b{")}`,
    profile,
    listen: true,
    job: id,
  };
}

async function announce(profile: string, offer: Offer): Promise<void> {
  if (await vscode.window.showInformationMessage(plain(offer.text), "Details…")) {
    await vscode.commands.executeCommand("dbg.start", joining(profile, offer));
  }
}
