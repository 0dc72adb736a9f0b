// The latest verdict: its sentence, the graph of who waits for whom, and its evidence.

import { element, fill, hint, make, table } from "./dom.js";
import { command } from "./link.js";

const [WIDTH, NODE_HEIGHT, LETTER] = [360, 22, 7];
const MAX_NODES = 12;

/** @typedef {{x: number, y: number, width: number, name: string, row: Evidence}} Box */

/** @param {Picture} picture */
export function update({ verdict }) {
  element("headline").textContent = verdict?.headline ?? "";
  if (!verdict) return fill(element("evidence"), [hint("Ranks that have waited for long are examined by themselves.")]);
  const rows = verdict.rows.map(({ ranks, label, text, place }) => ({
    cells: [label, text, place],
    current: false,
    choose: () => command(`focus ${ranks}`),
  }));
  fill(element("evidence"), [
    verdict.rows.some((row) => row.awaits.length > 0) && graph(verdict),
    table(["Ranks", "Call", "Place"], rows),
    verdict.note && hint(verdict.note),
  ]);
}

/** @param {Verdict} verdict */
function graph({ rows, isDeadlock }) {
  // The causes come first.
  const drawn = rows.slice(0, MAX_NODES);
  const height = drawn.length < 3 ? 80 : 70 + 22 * drawn.length;
  const boxes = drawn.map((row, index) => {
    const angle = Math.PI * (1 + (2 * index + (drawn.length > 2 ? 0.5 * (drawn.length % 2) + 0.5 : 0)) / drawn.length);
    const name = [row.label, /^threads? [^:]+/.exec(row.text)].filter(Boolean).join(" · ");
    const [x, y] = [WIDTH / 2 + Math.cos(angle) * 115, height / 2 + 8 + Math.sin(angle) * (height / 2 - 26)];
    return { x, y, width: 16 + LETTER * name.length, name, row };
  });
  const arrows = boxes.flatMap((from) =>
    from.row.awaits.flatMap((index) => {
      const to = boxes.at(index);
      const kind = isDeadlock && from.row.isCause && to?.row.isCause ? "cycle" : "";
      return to ? make(`path.arrow.${kind}`, { d: route(from, to), "marker-end": "url(#tip)" }) : [];
    }),
  );
  const nodes = boxes.map(({ x, y, width, name, row }) =>
    make(
      `g.node.${row.isCause ? "cause" : ""}`,
      { click: () => command(`focus ${row.ranks}`) },
      make("title", {}, row.text),
      make("rect", { x: x - width / 2, y: y - NODE_HEIGHT / 2, width, height: NODE_HEIGHT, rx: NODE_HEIGHT / 2 }),
      make("text", { x, y }, name),
    ),
  );
  const tip = make(
    "marker",
    {
      id: "tip",
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 8,
      markerHeight: 8,
      markerUnits: "userSpaceOnUse",
      orient: "auto",
    },
    make("path", { d: "M0 0L8 4L0 8z" }),
  );
  const label = "Who waits for whom. The table below says the same.";
  return make(
    "svg",
    { id: "graph", viewBox: `0 0 ${WIDTH} ${height}`, height, role: "img", "aria-label": label },
    tip,
    ...arrows,
    ...nodes,
  );
}

/**
 * A bow, so that two arrows between the same boxes are apart.
 * @param {Box} from
 * @param {Box} to
 */
function route(from, to) {
  if (from === to) return `M${from.x - 7} ${from.y - NODE_HEIGHT / 2}c-8 -22 22 -22 14 0`;
  const bend = { x: (from.x + to.x) / 2 + (to.y - from.y) / 8, y: (from.y + to.y) / 2 - (to.x - from.x) / 8 };
  /** @param {Box} box */
  const rim = ({ x, y, width }) => {
    const share = Math.min((width / 2 + 2) / Math.abs(bend.x - x), (NODE_HEIGHT / 2 + 2) / Math.abs(bend.y - y), 1);
    return `${x + (bend.x - x) * share} ${y + (bend.y - y) * share}`;
  };
  return `M${rim(from)}Q${bend.x} ${bend.y} ${rim(to)}`;
}
