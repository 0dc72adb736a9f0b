// Source or instructions, with breakpoints and the ranks at each line. Only the lines in sight exist.

import { element, fill, hint, input, make } from "./dom.js";
import { act, call, messageOf } from "./link.js";
import { looks } from "./ranks.js";

const HEIGHT = 19;
const KEYWORDS =
  "auto|bool|break|call|case|char|class|const|continue|do|double|else|end|enum|float|for|function|if|int|integer|long|module|" +
  "program|real|return|short|static|struct|subroutine|switch|template|then|typedef|unsigned|use|void|while";
const TOKEN = `("(?:\\\\.|[^"])*"|'[^']*'|\\b\\d[\\w.]*)|\\b(${KEYWORDS})\\b`;
const C_TOKENS = new RegExp(`(//.*|/\\*.*?(?:\\*/|$)|^\\s+\\*(?:[ /].*|$))|${TOKEN}`, "g");
const FORTRAN_TOKENS = new RegExp(`(!.*)|${TOKEN}`, "gi");

/** @typedef {{label: string, text: string, place: Calls["breakpoint"][0]}} Line */

const view = element("lines");
/** @type {Picture} */
let picture;
/** @type {Line[]} */
let lines = [];
let [shownFile, note, here, cursor] = ["", "", -1, 0];

export const showsInstructions = () => input("by-instruction").checked;

/** @param {Picture} next */
export async function update(next) {
  picture = next;
  const leader = next.leader;
  if (!leader) {
    here = -1;
    return draw();
  }
  element("place").textContent = `Rank ${leader.rank}${leader.gpu ? `, GPU ${leader.gpu}` : ""}: ${leader.text}`;
  const [path, before] = [showsInstructions() ? null : leader.path, `${shownFile}:${here}`];
  note = "";
  if (path && shownFile !== `${path} ${leader.version}`) {
    try {
      const texts = await call("source", { path });
      const width = String(texts.length).length;
      lines = texts.map((text, index) => ({
        label: String(index + 1).padStart(width),
        text,
        place: { path, line: index + 1 },
      }));
      shownFile = `${path} ${leader.version}`;
    } catch (error) {
      note = messageOf(error);
    }
  }
  here = (leader.line ?? 0) - 1;
  if (!path || note) {
    const all = await call("instructions", {}).catch((error) => ((note = messageOf(error)), []));
    lines = all.map(({ address, symbol, text }) => ({
      label: address,
      text: `${symbol ? `<${symbol}>  ` : ""}${text}`,
      place: { address },
    }));
    [shownFile, here] = ["", all.findIndex((own) => own.current)];
  }
  if (before !== `${shownFile}:${here}`) reveal(Math.max(0, here), view.clientHeight / 2);
  else draw();
}

/**
 * @param {number} index
 * @param {number} above How much to leave above it, if it is out of sight.
 */
function reveal(index, above) {
  cursor = index;
  draw();
  const top = index * HEIGHT;
  if (top < view.scrollTop + HEIGHT || top > view.scrollTop + view.clientHeight - 3 * HEIGHT)
    view.scrollTop = top - above;
  draw();
}

function draw() {
  if (!picture) return;
  const first = Math.min(lines.length, Math.max(0, Math.floor(view.scrollTop / HEIGHT) - 10));
  const end = Math.min(lines.length, first + Math.ceil(view.clientHeight / HEIGHT) + 20);
  const [above, below, look] = [make("div"), make("div"), looks(picture.groups)];
  [above.style.height, below.style.height] = [`${first * HEIGHT}px`, `${(lines.length - end) * HEIGHT}px`];
  const rows = lines.slice(first, end).map(({ label, text, place }, offset) => {
    const index = first + offset;
    /** @param {Located & {address?: string | null}} other */
    const isHere = (other) =>
      place.address ? other.address === place.address : other.path === place.path && other.line === place.line;
    const set = picture.breakpoints.filter(isHere);
    const state = set.length === 0 ? "" : set.some((own) => own.enabled) ? "set" : "set.off";
    const title = set.map((own) => own.text).join("\n") || undefined;
    const groups = picture.groups.flatMap((group, at) => (isHere(group) ? { ...group, ...look[at] } : []));
    const signs = groups
      .slice(0, 2)
      .map(({ colour, sign, label }) => make("span.swatch", { colour, title: label }, sign));
    return make(
      `div.line.${index === here ? "here" : ""}`,
      {
        id: `line-${index}`,
        role: "option",
        "aria-selected": index === cursor,
        "aria-current": index === here,
        "aria-description": title,
      },
      make(
        `span.gutter.${state}`,
        { title, click: () => act(call("breakpoint", place)) },
        label,
        index === here ? " ▸" : "  ",
      ),
      make("span.signs", {}, ...signs),
      make("span", {}, ...(place.path ? coloured(text, place.path) : [text])),
      make("span.marks", {}, ...groups.map((group) => make("span.chip", {}, group.label))),
    );
  });
  fill(view, [note && hint(note), above, ...rows, below]);
  view.setAttribute("aria-activedescendant", `line-${cursor}`);
}

/**
 * @param {string} text
 * @param {string} path
 */
function coloured(text, path) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(/\.f\w*$/i.test(path) ? FORTRAN_TOKENS : C_TOKENS)) {
    parts.push(
      text.slice(end, match.index),
      make(`span.${match[1] ? "comment" : match[2] ? "literal" : "keyword"}`, {}, match[0]),
    );
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

view.addEventListener("scroll", draw);
view.addEventListener("keydown", (event) => {
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20 }[event.key];
  if (step)
    reveal(Math.max(0, Math.min(lines.length - 1, cursor + step)), step < 0 ? HEIGHT : view.clientHeight - 3 * HEIGHT);
  else if (["Enter", "F9"].includes(event.key) && lines[cursor]) act(call("breakpoint", lines[cursor].place));
  else return;
  event.preventDefault();
});
