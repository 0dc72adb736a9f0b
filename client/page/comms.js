// The communicators that are alive, and which ranks belong to each.

import { element, fill, hint, make, table } from "./dom.js";
import { call, command } from "./link.js";
import { runs } from "./ranks.js";

const MAX_ROWS = 500;

/** @param {Picture} picture */
export async function update(picture) {
  const { all, note } = await call("communicators", {});
  const rows = all.slice(0, MAX_ROWS).map(({ name, ranks, label, origin }) => ({
    cells: [name, make("span", { title: ranks }, strip(ranks, picture.size), ` ${label}`), origin],
    current: ranks === picture.focus,
    choose: () => command(`focus ${ranks}`),
  }));
  fill(element("comms"), [
    rows.length > 0 && table(["Name", "Ranks", "Made"], rows),
    all.length > MAX_ROWS && hint(`The console's \`comms\` lists all ${all.length}.`),
    (note || all.length === 0) && hint(note || "There is no communicator: MPI has not started, or has ended."),
  ]);
}

/**
 * All ranks from left to right, with these filled.
 * @param {string} ranks
 * @param {number} size
 */
function strip(ranks, size) {
  const bars = (runs(ranks) ?? []).map(([first, last]) => `M${first} 0h${last - first + 1}v1H${first}z`);
  return make(
    "svg.strip",
    { viewBox: `0 0 ${size} 1`, preserveAspectRatio: "none", "aria-hidden": true },
    make("path", { d: bars.join("") }),
  );
}
