// A value across the ranks in focus. Outliers are crosses, and are named.

import { easel, element, fill, make } from "./dom.js";
import { call, coalesced, command, messageOf } from "./link.js";
import { each, written } from "./ranks.js";

const HEIGHT = 190;
const MARGIN = { left: 58, right: 12, top: 12, bottom: 22 };
const NAMED = 6;

const canvas = /** @type {HTMLCanvasElement} */ (element("points"));
let expression = "";
/** @type {{rank: number, x: number, y: number, text: string}[]} */
let drawn = [];

/** @param {string} next Empty for no plot. */
export function choose(next) {
  expression = next;
  element("plot").hidden = !next;
  element("plotted").textContent = `${next}, by rank`;
  void update();
}

export const update = coalesced(async () => {
  if (!expression) return;
  try {
    const points = await call("plot", { expression });
    canvas.classList.remove("stale");
    draw(points);
    const odd = points.filter((point) => point.outlier);
    const all = written(odd.flatMap((point) => [...each(point.ranks)]));
    const named =
      odd
        .slice(0, NAMED)
        .map((point) => `[${point.ranks}] ${point.text}`)
        .join(", ") + (odd.length > NAMED ? ", …" : "");
    const focus = make("button", { "data-key": "outliers", click: () => command(`focus ${all}`) }, "Focus on them");
    fill(element("outliers"), odd.length > 0 ? [`Outliers: ${named} `, focus] : ["No outliers."]);
    canvas.setAttribute("aria-label", `${expression} by rank; ${points.length} different values`);
  } catch (error) {
    canvas.classList.add("stale");
    fill(element("outliers"), [messageOf(error)]);
  }
});

/** @param {Point[]} points */
function draw(points) {
  const { pen, width, faint, rule, accent, fault } = easel(canvas, HEIGHT);
  const all = points
    .filter((point) => point.outlier || typeof point.value === "number")
    .flatMap((point) => [...each(point.ranks)].map((rank) => ({ ...point, rank })));
  // The scale is that of the ordinary ranks. An outlier stands at the edge that it is beyond.
  const [low, high] = extent(all.flatMap((point) => (point.outlier ? [] : (point.value ?? []))));
  const [first, last] = extent(all.map((point) => point.rank));
  const [bottom, right, room] = [HEIGHT - MARGIN.bottom, width - MARGIN.right, 14];
  /** @param {number} value */
  const y = (value) =>
    bottom - room - (bottom - MARGIN.top - 2 * room) * (high > low ? (value - low) / (high - low) : 0.5);
  /** @param {number} rank */
  const x = (rank) => MARGIN.left + 6 + ((right - MARGIN.left - 12) * (rank - first)) / Math.max(1, last - first);

  [pen.font, pen.textBaseline, pen.textAlign] = ["11px system-ui", "middle", "right"];
  for (const value of new Set([low, (low + high) / 2, high])) {
    pen.fillStyle = rule;
    pen.fillRect(MARGIN.left, y(value), right - MARGIN.left, 1);
    pen.fillStyle = faint;
    pen.fillText(String(Number(value.toPrecision(5))), MARGIN.left - 6, y(value), MARGIN.left - 8);
  }
  pen.textAlign = "center";
  for (const rank of new Set([first, Math.round((first + last) / 2), last]))
    pen.fillText(String(rank), x(rank), bottom + 13);

  const size = all.length > 500 ? 2 : all.length > 50 ? 4 : 7;
  [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [accent, fault, 2];
  drawn = all.map(({ rank, value, outlier, text }) => {
    const place = {
      rank,
      text,
      x: x(rank),
      y: outlier ? (typeof value === "number" && value < low ? bottom : MARGIN.top) : y(value ?? 0),
    };
    if (outlier) pen.stroke(new Path2D(`M${place.x - 5} ${place.y - 5}l10 10m0 -10l-10 10`));
    else pen.fillRect(place.x - size / 2, place.y - size / 2, size, size);
    return place;
  });
}

/** @param {number[]} numbers */
function extent(numbers) {
  return numbers.reduce(
    ([low, high], own) => [Math.min(low, own), Math.max(high, own)],
    [numbers[0] ?? 0, numbers[0] ?? 0],
  );
}

/** @param {MouseEvent} event */
function nearest(event) {
  /** @param {{x: number, y: number}} point */
  const distance = (point) => Math.hypot(point.x - event.offsetX, point.y - event.offsetY);
  const best = drawn.reduce((one, other) => (distance(other) < distance(one) ? other : one), drawn[0]);
  return best && distance(best) < 12 ? best : undefined;
}

canvas.addEventListener("mousemove", (event) => {
  const point = nearest(event);
  canvas.title = point ? `Rank ${point.rank}: ${point.text}` : "";
});
canvas.addEventListener("click", (event) => {
  const point = nearest(event);
  if (point) command(`focus ${point.rank}`);
});
element("close-plot").addEventListener("click", () => choose(""));
