// dbg's questions: passwords, codes, host keys, offers and GPUs.

import * as vscode from "vscode";

export interface Question {
  id: number;
  kind: "text" | "secret" | "buttons" | "list";
  prompt: string;
  detail: string;
  items: string[];
}

/** VS Code would turn `[words](command:…)` into a link that runs that command. */
export const plain = (text: string): string => text.replaceAll("](", "]\u200b(");

/** Null if the user closes it. */
export async function ask({ kind, prompt, detail, items }: Question): Promise<string | null> {
  if (kind === "text" || kind === "secret") {
    const options = {
      title: "dbg",
      prompt: plain(prompt),
      value: detail,
      password: kind === "secret",
      ignoreFocusOut: true,
    };
    return (await vscode.window.showInputBox(options)) ?? null;
  }
  const choices = items.map((label, index) => ({ label, title: label, index, isCloseAffordance: label === "No" }));
  const chosen =
    kind === "buttons"
      ? await vscode.window.showInformationMessage(prompt, { modal: true, detail }, ...choices)
      : await vscode.window.showQuickPick(choices, { title: prompt, ignoreFocusOut: true });
  return chosen ? String(chosen.index) : null;
}
