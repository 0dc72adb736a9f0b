// Sets of ranks, and how a group of them looks.

/** They stay apart for most kinds of colour blindness, and take white letters. None is the red of a fault. */
export const COLOURS = ["#2f6fd0", "#a86400", "#0b8068", "#8a4fc7", "#b03f86", "#0f7c9c", "#6b7500", "#7a5c48"];

/**
 * @param {string} text As in `0-3,7`.
 * @returns {[number, number][] | null} First and last of each run, or null if it is not written so.
 */
export function runs(text) {
  const parts = text
    .replace(/[[\]]/g, "")
    .split(/[\s,]+/)
    .filter(Boolean)
    .map((part) => /^(\d+)(?:-(\d+))?$/.exec(part));
  return parts.includes(null) ? null : parts.map((part) => [Number(part?.[1]), Number(part?.[2] ?? part?.[1])]);
}

/** @param {string} text */
export function* each(text) {
  for (const [first, last] of runs(text) ?? []) for (let rank = first; rank <= last; rank++) yield rank;
}

/** @param {Iterable<number>} ranks */
export function written(ranks) {
  /** @type {[number, number][]} */
  const all = [];
  for (const rank of [...new Set(ranks)].sort((one, other) => one - other)) {
    const last = all.at(-1);
    if (last?.[1] === rank - 1) last[1] = rank;
    else all.push([rank, rank]);
  }
  return all.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

/**
 * @param {string} text
 * @param {Set<number>} others
 */
export function meets(text, others) {
  for (const rank of each(text)) if (others.has(rank)) return true;
  return false;
}

/**
 * A colour and a sign for each group. The largest groups keep the first ones from step to step.
 * @param {Group[]} groups
 */
export function looks(groups) {
  const stopped = groups.filter((group) => group.kind === "stopped").sort((one, other) => other.count - one.count);
  return groups.map((group) => {
    const index = stopped.indexOf(group);
    if (index >= 0)
      return { colour: COLOURS[index % COLOURS.length], sign: String.fromCharCode(65 + (index % 26)), index };
    if (group.kind === "fault") return { colour: "#d1342f", sign: "✕", index };
    return { colour: "transparent", sign: group.kind === "running" ? "▸" : "–", index };
  });
}

/** @param {number} count */
export const counted = (count) => `${count.toLocaleString("en")} rank${count === 1 ? "" : "s"}`;
