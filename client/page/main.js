// Keeps every view in step with the job, and serves the buttons and tabs.

import * as array from "./array.js";
import * as code from "./code.js";
import * as comms from "./comms.js";
import * as cuda from "./cuda.js";
import { element } from "./dom.js";
import * as grid from "./grid.js";
import { call, coalesced, command, connect, messageOf } from "./link.js";
import * as output from "./output.js";
import * as plot from "./plot.js";
import { counted, each, meets } from "./ranks.js";
import * as stacks from "./stacks.js";
import * as threads from "./threads.js";
import * as timeline from "./timeline.js";
import * as variables from "./variables.js";
import * as verdict from "./verdict.js";

const buttons = [.../** @type {NodeListOf<HTMLButtonElement>} */ (document.querySelectorAll("[data-command]"))];
const tabs = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[role=tab]"))];
const CUT = "The link to the job is cut. dbg rejoins it by itself.";
/** The one part that a panel of VS Code shows. */
const part = document.body.dataset.view;
/** @type {Picture} */
let picture;

/** By the element that each fills. One that is out of sight asks nothing, and a slow one holds up no other. */
const views = Object.entries({
  ranks: () => grid.update(picture),
  stacks: () => stacks.update(picture),
  code: () => code.update(picture),
  variables: () => variables.update(picture),
  array: array.update,
  threads: threads.update,
  kernel: cuda.updateKernel,
  cuda: cuda.updateInfo,
  why: () => verdict.update(picture),
  timeline: timeline.update,
  comms: () => comms.update(picture),
  plot: plot.update,
}).map(([id, update]) => ({ id, update: coalesced(update) }));

function show() {
  if (!picture) return;
  // If a call fails, so does the next for the picture, which says why.
  for (const { id, update } of views) if (element(id).checkVisibility()) update().catch(() => {});
}

const refresh = coalesced(async () => {
  try {
    picture = await call("picture", {});
  } catch (error) {
    return end(messageOf(error));
  }
  if (picture.isCut) return end(CUT);
  if (part || element("alert").textContent === CUT) element("alert").hidden = true;
  document.querySelector("main")?.classList.remove("stale");
  const focus = new Set(each(picture.focus));
  const kinds = new Set(picture.groups.filter((group) => meets(group.ranks, focus)).map((group) => group.kind));
  const isStopped = kinds.has("stopped") || kinds.has("fault");
  /** @type {Record<string, boolean>} */
  const has = {
    stopped: isStopped,
    running: kinds.has("running"),
    launched: !picture.attached,
    alive: picture.groups.some((group) => group.kind !== "ended"),
  };
  // A button that is disabled would lose the keyboard at every step.
  for (const button of buttons) button.ariaDisabled = String(has[button.dataset.needs ?? ""] === false);
  const counts = ["fault", "stopped", "running", "ended"].flatMap((kind) => {
    const count = picture.groups.filter((group) => group.kind === kind).reduce((sum, group) => sum + group.count, 0);
    return count > 0 ? `${count.toLocaleString("en")} ${kind === "fault" ? "at a fault" : kind}` : [];
  });
  const nodes = `${picture.hosts.length} node${picture.hosts.length === 1 ? "" : "s"}`;
  element("status").textContent =
    typeof picture.status === "number"
      ? `The job has ended with status ${picture.status}.`
      : `${counted(picture.size)} on ${nodes}: ${counts.join(", ")}`;
  const deadlock = picture.verdict?.isDeadlock && has.alive ? picture.verdict.headline : "";
  if (deadlock && deadlock !== element("deadlock").textContent) openTab(tabOf("why"));
  element("deadlock").textContent = deadlock;
  element("deadlock").hidden = !deadlock || Boolean(part);
  show();
});

/** @param {string} cause */
function end(cause) {
  element("status").textContent = element("alert").textContent = cause;
  element("alert").hidden = false;
  document.querySelector("main")?.classList.add("stale");
  for (const button of buttons) button.ariaDisabled = "true";
}

/** @param {HTMLElement} tab */
const beside = (tab) => tabs.filter((own) => own.parentElement === tab.parentElement);
/** @param {string} id */
const tabOf = (id) => tabs.find((tab) => tab.getAttribute("aria-controls") === id) ?? tabs[0];

/** @param {HTMLElement} chosen */
function openTab(chosen) {
  for (const tab of beside(chosen)) {
    [tab.ariaSelected, tab.tabIndex] = [String(tab === chosen), tab === chosen ? 0 : -1];
    element(tab.getAttribute("aria-controls") ?? "").hidden = tab !== chosen;
  }
  show();
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    const { command: line = "", confirm: question } = button.dataset;
    if (button.ariaDisabled === "true" || (question && !confirm(question))) return;
    command(code.showsInstructions() && ["next", "step"].includes(line) ? `${line}i` : line);
  });
}
addEventListener("keydown", (event) => {
  const button = buttons.find((own) => own.ariaKeyShortcuts === `${event.shiftKey ? "Shift+" : ""}${event.key}`);
  if (!button || part) return;
  event.preventDefault();
  button.click();
});
for (const tab of tabs) {
  tab.addEventListener("click", () => openTab(tab));
  tab.addEventListener("keydown", (event) => {
    const shown = beside(tab).filter((own) => own.checkVisibility());
    const next =
      shown.at((shown.indexOf(tab) + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0)) % shown.length) ?? tab;
    next.focus();
    if (next !== tab) openTab(next);
  });
}
const dark = matchMedia("(prefers-color-scheme: dark)");
element("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  dataset.theme = (dataset.theme ? dataset.theme === "dark" : dark.matches) ? "light" : "dark";
  show();
});
dark.addEventListener("change", show);
addEventListener("resize", show);
element("by-instruction").addEventListener("change", show);

if (part) element(part).classList.add("shown");
openTab(tabOf(part ? "kernel" : "variables"));
openTab(tabOf("report" in document.body.dataset ? "about" : "why"));
connect({ changed: refresh, output: output.add, closed: () => end("The session has ended, or dbg has left it.") });
