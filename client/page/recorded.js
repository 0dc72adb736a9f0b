// Answers the page's calls from the report that it is part of. dbg has worked out each view; this only chooses among them.

import { element, fill, input, make } from "./dom.js";
import { each, meets, runs } from "./ranks.js";

const BEYOND = "A report holds only stacks, threads and the values of whole variables.";

/**
 * @param {(message: Incoming) => void} receive
 * @returns {(message: Outgoing) => void}
 */
export function replay(receive) {
  /** @type {Saved} */
  const { sources, log } = JSON.parse(element("report").textContent);
  /** @type {Recording} */
  const { heading, first, events } = JSON.parse(element("views").textContent);
  /** The frame that the user has selected. @type {Map<Scene, number>} */
  const levels = new Map();
  let [event, focus] = [events.at(first), ""];

  /** @param {number} index */
  const choose = (index) => {
    event = events.at(index);
    focus = event?.picture.focus ?? "";
    levels.clear();
    element("about").textContent = [heading, event?.extras].filter(Boolean).join("\n\n");
    receive({ changed: true });
  };
  const selected = () => {
    const focused = new Set(each(focus));
    const scene = event?.scenes.find((own) => meets(own.ranks, focused));
    const frame = scene?.frames[levels.get(scene) ?? scene.home];
    const rank = scene && each(scene.ranks).find((own) => focused.has(own));
    return frame && { leader: { ...frame.leader, rank }, rows: frame.rows };
  };
  const rows = () => {
    const all = selected()?.rows;
    if (!all) throw new Error("The variables of this frame were not recorded.");
    return all.map((row) => ({ ...row, isNumber: false }));
  };
  /** @param {Outgoing} call */
  const answer = ({ call, path = "", line = "", ranks = "", depth = 0, expression }) => {
    if (!event) throw new Error("This report has only the lines of log points.");
    if (call === "picture") return { ...event.picture, focus, leader: selected()?.leader };
    if (call === "stacks") return event.stacks;
    if (call === "threads") return event.threads.filter((own) => meets(own.ranks, new Set(each(focus))));
    if (call === "source" && path in sources) return sources[path].split("\n");
    if (call === "source" || call === "instructions") throw new Error("The report has no source for this frame.");
    if (call === "variables") return { rows: rows() };
    if (call === "watch" && rows().some((row) => row.name === expression))
      return rows().find((row) => row.name === expression);
    if (call === "frame") {
      for (const scene of event.scenes)
        if (meets(scene.ranks, new Set(each(ranks)))) levels.set(scene, Math.max(0, scene.frames.length - depth - 1));
    } else if (line === "focus all") ranks = event.picture.hosts.map((host) => host.ranks).join();
    else if (line.startsWith("focus ") && runs(line.slice(6))?.length) ranks = line.slice(6);
    else throw new Error(BEYOND);
    focus = ranks;
    receive({ changed: true });
    return null;
  };

  fill(
    element("event"),
    events.map(({ title }, index) => make("option", { value: index }, title)),
  );
  input("event").value = String(first);
  element("event").addEventListener("change", () => choose(Number(input("event").value)));
  queueMicrotask(() => {
    receive({
      output: log.map(({ ranks, value }) => ({ rank: runs(ranks)?.[0][0], ranks, stream: "log", text: value })),
    });
    choose(first);
  });
  return (call) =>
    queueMicrotask(() => {
      try {
        receive({ id: call.id, result: answer(call) });
      } catch (error) {
        receive({ id: call.id, error: /** @type {Error} */ (error).message });
      }
    });
}
