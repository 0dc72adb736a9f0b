// Watches and local variables. What is open stays open from step to step.

import * as array from "./array.js";
import { element, fill, hint, input, make, onSubmit } from "./dom.js";
import { call, coalesced, command, messageOf } from "./link.js";
import * as plot from "./plot.js";

/** @type {string[]} */
const watches = [];
/** The number of pages that are shown of each open value. @type {Map<string, number>} */
const open = new Map();
/** Each value at this stop and at the last. @type {Map<string, string>[]} */
let [now, before] = [new Map(), new Map()];
let wasStopped = false;

/** @param {Picture} picture */
export function update(picture) {
  const isStopped = Boolean(picture.leader);
  if (wasStopped && !isStopped) [now, before] = [new Map(), now];
  wasStopped = isStopped;
  for (const id of ["watches", "locals"]) element(id).classList.toggle("stale", !isStopped);
  return isStopped ? redraw() : undefined;
}

const redraw = coalesced(async () => {
  const watched = watches.map(async (expression, index) => {
    const click = () => {
      watches.splice(index, 1);
      void redraw();
    };
    const remove = make("button.plain.faint", { "aria-label": `Stop watching ${expression}`, click }, "✕");
    /** @param {unknown} error */
    const failed = (error) =>
      make(
        "li",
        {},
        make("div.value", {}, make("span", {}, expression), make("span.summary.faint", {}, messageOf(error)), remove),
      );
    return call("watch", { expression }).then((row) => item(row, "watch", remove), failed);
  });
  const [locals, ...rows] = await Promise.all([parts(undefined, "", 1), ...watched]);
  if (!wasStopped) return;
  fill(element("watches"), rows);
  fill(element("locals"), locals);
});

/**
 * @param {ValuePath | undefined} path
 * @param {string} key
 * @param {number} pages
 * @returns {Promise<HTMLElement[]>}
 */
async function parts(path, key, pages) {
  /** @type {Row[]} */
  const rows = [];
  /** @type {number | null | undefined} */
  let next = 0;
  try {
    for (let page = 0; page < pages && typeof next === "number"; page++) {
      /** @type {Calls["variables"][1]} */
      const answer = await call("variables", { path, first: next });
      rows.push(...answer.rows);
      next = answer.next;
    }
  } catch (error) {
    return [make("li", {}, hint(messageOf(error)))];
  }
  const items = await Promise.all(rows.map((row) => item(row, key)));
  if (next)
    items.push(
      make(
        "li",
        {},
        make("button.plain.faint", { "data-key": `${key}/more`, click: () => show(key, pages + 1) }, "more…"),
      ),
    );
  return items.length > 0 ? items : [make("li", {}, hint("none"))];
}

/**
 * @param {string} key
 * @param {number} pages
 */
function show(key, pages) {
  open.set(key, pages);
  void redraw();
}

/**
 * @param {Row} row
 * @param {string} parent
 * @param {HTMLElement} [extra]
 */
async function item(row, parent, extra) {
  const key = `${parent}/${row.name}`;
  const [differs, pages, expression] = [
    row.valueCount > 1,
    open.get(key) ?? 0,
    row.path?.steps.length === 0 && row.path.expression,
  ];
  now.set(key, row.summary);
  const name =
    row.hasParts || differs
      ? make(
          "button.plain",
          { "data-key": key, title: row.type, "aria-expanded": pages > 0, click: () => show(key, pages > 0 ? 0 : 1) },
          row.name,
        )
      : make("span", { title: row.type }, row.name);
  const isChanged = before.has(key) && before.get(key) !== row.summary;
  const line = make(
    "div.value",
    {},
    name,
    make(`span.summary.${isChanged ? "changed" : ""}`, { title: row.summary }, row.summary),
    differs &&
      row.isNumber &&
      expression &&
      make(
        "button.chip",
        { "data-key": `${key}/plot`, "aria-label": `Plot ${expression}`, click: () => plot.choose(expression) },
        "plot",
      ),
    row.isArray &&
      expression &&
      make(
        "button.chip",
        { "data-key": `${key}/draw`, "aria-label": `Draw ${expression}`, click: () => array.choose(expression) },
        "draw",
      ),
    extra,
  );
  if (pages === 0 || !(row.hasParts || differs)) return make("li", {}, line);
  return make(
    "li",
    {},
    line,
    make("ul", {}, ...(row.hasParts && row.path ? await parts(row.path, key, pages) : groups(row, key))),
  );
}

/**
 * @param {Row} row
 * @param {string} key
 */
function groups(row, key) {
  const items = row.groups.map(({ ranks, label, value }) => {
    const name = make(
      "button.plain",
      { "data-key": `${key}/${ranks}`, title: "Focus on these ranks", click: () => command(`focus ${ranks}`) },
      `[${label}]`,
    );
    return make("li", {}, make("div.value", {}, name, make("span.summary", { title: value }, value)));
  });
  const rest = row.valueCount - items.length;
  return rest > 0 ? [...items, make("li", {}, hint(`and ${rest} more values`))] : items;
}

onSubmit("watch-form", () => {
  const expression = input("watch").value.trim();
  if (expression && !watches.includes(expression)) watches.push(expression);
  input("watch").value = "";
  void redraw();
});
