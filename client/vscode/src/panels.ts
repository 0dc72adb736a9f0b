// Views of the web page as panels. Their calls go through the debug session, so they need no port.

import * as vscode from "vscode";
import { messageOf } from "./dbg";
import { head } from "./form";

export class Panels implements vscode.WebviewViewProvider {
  private readonly open = new Set<vscode.Webview>();

  constructor(private readonly context: vscode.ExtensionContext) {}

  refresh(): void {
    for (const webview of this.open) void webview.postMessage({ changed: true });
  }

  /** Shows that the panels exist. After this once, the layout is the user's. */
  async introduce(): Promise<void> {
    if (this.context.workspaceState.get("introduced")) return;
    await this.context.workspaceState.update("introduced", true);
    await vscode.commands.executeCommand("dbg.ranks.focus", { preserveFocus: true });
  }

  async resolveWebviewView(view: vscode.WebviewView): Promise<void> {
    const [{ webview }, page] = [view, vscode.Uri.joinPath(this.context.extensionUri, "page")];
    this.open.add(webview);
    view.onDidDispose(() => this.open.delete(webview));
    webview.options = { enableScripts: true, enableForms: true, localResourceRoots: [page] };
    webview.onDidReceiveMessage(async (call: { id: number }) => {
      try {
        const session = vscode.debug.activeDebugSession;
        if (session?.type !== "dbg") throw new Error("No job is being debugged.");
        const answer = (await session.customRequest("dbg.page", call)) as object;
        await webview.postMessage({ id: call.id, ...answer });
      } catch (error) {
        await webview.postMessage({ id: call.id, error: messageOf(error) });
      }
    });
    const html = String(await vscode.workspace.fs.readFile(vscode.Uri.joinPath(page, "index.html")));
    webview.html = html
      .replace("<head>", `<head>${head(webview, page)}`)
      .replace("<body>", `<body data-view="${view.viewType.slice("dbg.".length)}">`);
  }
}
