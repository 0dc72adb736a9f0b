// Joins the views and commands to VS Code. All debugging is in `dbg dap`.

import { mkdir } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import * as vscode from "vscode";
import { Clusters } from "./clusters";
import { executable, log, messageOf, profiles, run, type Profile, VARIABLES } from "./dbg";
import { dynamicConfigurations, openLaunchForm, start } from "./launch";
import { Panels } from "./panels";
import { ask, plain, type Question } from "./questions";

export function activate(context: vscode.ExtensionContext): void {
  const [clusters, panels] = [new Clusters(context), new Panels(context)];
  /** From the palette, a command has no profile yet. */
  const withProfile = (action: (profile: Profile) => unknown) => async (given?: Profile) => {
    const choices = given
      ? []
      : (await profiles()).map((profile) => ({ label: profile.name, description: profile.host, profile }));
    const profile = given ?? (await vscode.window.showQuickPick(choices, { title: "Which cluster?" }))?.profile;
    if (profile) await action(profile);
  };
  const commands: Record<string, (...given: never[]) => unknown> = {
    add: () => clusters.edit(),
    refresh: () => clusters.refresh(),
    edit: withProfile((profile) => clusters.edit(profile)),
    remove: withProfile((profile) => clusters.remove(profile)),
    test: withProfile((profile) => clusters.test(profile)),
    launch: withProfile((profile) => openLaunchForm(context, profile)),
    listen: withProfile(({ name }) => clusters.listen(name)),
    stopListening: withProfile(({ name }) => clusters.stopListening(name)),
    logout: withProfile(({ name }) => (clusters.stopListening(name), run(["logout", "--", name]))),
    start,
    log: () => showLog(context),
    open: (_: unknown, item?: { threadId?: string | number }) => {
      // A menu names the thread as `thread:SESSION:ID`.
      const threadId = Number(
        String(item?.threadId ?? vscode.debug.activeStackItem?.threadId)
          .split(":")
          .at(-1),
      );
      return vscode.debug.activeDebugSession?.customRequest("dbg.open", { threadId });
    },
    close: () => vscode.debug.activeDebugSession?.customRequest("dbg.close", {}),
    focus: async () => {
      const ranks = await vscode.window.showInputBox({
        title: "Focus on ranks",
        prompt: "As in 3, 0-3,7 or all",
        value: "all",
      });
      if (ranks) await type(`focus ${ranks}`);
    },
    web: async () => {
      const address = /http:\S+/.exec(await type("web"))?.[0];
      if (address) await vscode.env.openExternal(vscode.Uri.parse(address));
    },
    askForHostName: () => vscode.window.showInputBox({ prompt: "The host of the TPC simulator", value: "localhost" }),
    askForPortNum: () => vscode.window.showInputBox({ prompt: "The port of the TPC simulator", value: "4710" }),
  };
  const guarded =
    (action: (...given: never[]) => unknown) =>
    async (...given: never[]) => {
      try {
        return await action(...given);
      } catch (error) {
        if (!isTheUsersChoice(messageOf(error))) void vscode.window.showErrorMessage(plain(messageOf(error)));
      }
    };

  context.subscriptions.push(
    log,
    clusters,
    ...Object.entries(commands).map(([name, action]) =>
      vscode.commands.registerCommand(`dbg.${name}`, guarded(action)),
    ),
    ...["ranks", "stacks", "waits", "details"].map((part) =>
      vscode.window.registerWebviewViewProvider(`dbg.${part}`, panels),
    ),
    vscode.window.registerTreeDataProvider("dbg.clusters", clusters),
    vscode.debug.onDidChangeActiveDebugSession(() => panels.refresh()),
    vscode.debug.registerDebugConfigurationProvider(
      "dbg",
      dynamicConfigurations,
      vscode.DebugConfigurationProviderTriggerKind.Dynamic,
    ),
    vscode.debug.registerDebugConfigurationProvider("dbg", {
      resolveDebugConfiguration(_, configuration) {
        if (configuration.type) return { ...configuration, answersQuestions: true };
        // F5 without a launch.json: null opens a new one.
        return null;
      },
    }),
    vscode.debug.registerDebugAdapterDescriptorFactory("dbg", {
      createDebugAdapterDescriptor: (session) =>
        new vscode.DebugAdapterExecutable(executable(), ["dap"], {
          cwd: session.workspaceFolder?.uri.fsPath ?? homedir(),
          env: VARIABLES,
        }),
    }),
    vscode.debug.registerDebugAdapterTrackerFactory("dbg", {
      createDebugAdapterTracker: (session) => ({
        onDidSendMessage: (message: Event) => void onEvent(session, message, panels),
      }),
    }),
  );
}

interface Event {
  event?: string;
  body: Question & { cause: string };
}

async function onEvent(session: vscode.DebugSession, { event, body }: Event, panels: Panels): Promise<void> {
  if (event === "dbg.changed" || event === "initialized") panels.refresh();
  if (event === "initialized") await panels.introduce();
  if (event === "dbg.question") await session.customRequest("dbg.answer", { id: body.id, answer: await ask(body) });
  if (
    event === "dbg.failed" &&
    !isTheUsersChoice(body.cause) &&
    (await vscode.window.showErrorMessage(plain(body.cause), "Show Log"))
  ) {
    await vscode.commands.executeCommand("dbg.log");
  }
}

const isTheUsersChoice = (cause: string): boolean =>
  /(was cancelled|was declined|was aborted|^interrupted)$/.test(cause);

/** As in the debug console. */
async function type(expression: string): Promise<string> {
  const body = (await vscode.debug.activeDebugSession?.customRequest("evaluate", { expression, context: "repl" })) as
    { result: string } | undefined;
  return body?.result ?? "";
}

async function showLog({ globalStorageUri: { fsPath: folder } }: vscode.ExtensionContext): Promise<void> {
  await mkdir(folder, { recursive: true });
  await run(["logs", "-o", join(folder, "dbg.log")]);
  await vscode.window.showTextDocument(vscode.Uri.file(join(folder, "dbg.log")));
}
