// The stacks of all stopped ranks as one tree.

import { element, fill, hint, make } from "./dom.js";
import { act, call, command } from "./link.js";
import { counted, each, meets } from "./ranks.js";

/** @param {Picture} picture */
export async function update(picture) {
  const [roots, focus] = [await call("stacks", {}), new Set(each(picture.focus))];
  /**
   * @param {Branch[]} branches
   * @param {string} parent
   * @returns {HTMLElement}
   */
  const list = (branches, parent) => make("ul", {}, ...branches.map((own, index) => branch(own, `${parent}.${index}`)));
  /**
   * @param {Branch} own
   * @param {string} key
   */
  const branch = ({ ranks, label, count, lines, forks }, key) => {
    const chip = make(`span.chip.${meets(ranks, focus) ? "in-focus" : ""}`, {}, label);
    const head = make(
      "button.plain",
      { "data-key": key, click: () => command(`focus ${ranks}`) },
      chip,
      !label.includes("…") && make("span.faint", {}, ` ${counted(count)}`),
    );
    const frames = lines.map(({ text, depth, hasSource }) => {
      if (typeof depth !== "number") return hint(text);
      return make(
        `button.plain.mono.${hasSource ? "" : "faint"}`,
        { "data-key": `${key}#${depth}`, click: () => act(call("frame", { ranks, depth })) },
        text,
      );
    });
    return make("li", {}, head, ...frames, list(forks, key));
  };
  const isStepping =
    roots.length === 0 &&
    picture.groups.some((group) => group.kind === "running") &&
    element("tree").querySelector("ul");
  element("tree").classList.toggle("stale", Boolean(isStepping));
  if (!isStepping) fill(element("tree"), [roots.length > 0 ? list(roots, "") : hint("No rank is stopped.")]);
}
