// A form in a tab of its own. media/form.js is its other half.

import * as vscode from "vscode";
import { messageOf } from "./dbg";

export interface Field {
  key: string;
  label: string;
  value?: string;
  hint?: string;
  choices?: string[];
  lines?: boolean;
  completes?: boolean;
}

export type Values = Record<string, string>;

export interface Form {
  title: string;
  fields: Field[];
  /** The form closes when an action has succeeded. */
  actions: Record<string, (values: Values) => Promise<unknown>>;
  complete?: (key: string, values: Values) => Promise<string[]>;
}

/** The head of a webview, which may load nothing but the extension's own files. */
export function head(webview: vscode.Webview, folder: vscode.Uri): string {
  const policy = `default-src 'none'; script-src ${webview.cspSource}; style-src ${webview.cspSource}; img-src ${webview.cspSource}`;
  return `<meta http-equiv="Content-Security-Policy" content="${policy}"><base href="${webview.asWebviewUri(folder).toString()}/">`;
}

export function openForm(context: vscode.ExtensionContext, { title, fields, actions, complete }: Form): void {
  const media = vscode.Uri.joinPath(context.extensionUri, "media");
  const panel = vscode.window.createWebviewPanel("dbg.form", title, vscode.ViewColumn.Active, {
    enableScripts: true,
    enableForms: true,
    retainContextWhenHidden: true,
    localResourceRoots: [media],
  });
  const { webview } = panel;
  webview.html = `<!doctype html><html lang="en"><head>${head(webview, media)}<link rel="stylesheet" href="form.css"><script type="module" src="form.js"></script></head><body></body></html>`;
  webview.onDidReceiveMessage(async ({ action, key, values }: { action?: string; key?: string; values?: Values }) => {
    try {
      if (!values) await webview.postMessage({ title, fields, actions: Object.keys(actions) });
      else if (key) await webview.postMessage({ key, typed: values[key], completions: await complete?.(key, values) });
      else if (action) await actions[action](values).then(() => void panel.dispose());
    } catch (error) {
      await webview.postMessage({ error: messageOf(error) });
    }
  });
}
