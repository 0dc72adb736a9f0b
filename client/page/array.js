// An array as lines, a histogram or a heat map. NaNs and infinities have the colour of faults.

import { easel, element, input, onSubmit } from "./dom.js";
import { call, coalesced, messageOf } from "./link.js";
import { COLOURS } from "./ranks.js";

const HEIGHT = 230;
const MARGIN = { left: 58, right: 8, top: 20, bottom: 20 };

/** @typedef {ReturnType<typeof easel> & {wide: number, high: number}} Easel */

const canvas = /** @type {HTMLCanvasElement} */ (element("chart"));
let expression = "";

/** @param {string} next */
export function choose(next) {
  input("array-name").value = expression = next;
  /** @type {HTMLElement} */ (document.querySelector("[aria-controls=array]")).click();
}

export const update = coalesced(async () => {
  canvas.hidden = !expression;
  if (!expression) return;
  const kind = input("array-chart").value;
  try {
    const chart = await call("array", { expression, chart: kind });
    const own = easel(canvas, HEIGHT);
    const tools = { ...own, wide: own.width - MARGIN.left - MARGIN.right, high: HEIGHT - MARGIN.top - MARGIN.bottom };
    own.pen.translate(MARGIN.left, MARGIN.top);
    [own.pen.font, own.pen.textBaseline] = ["11px system-ui", "middle"];
    (kind === "lines" ? lines : kind === "map" ? map : histogram)(tools, chart);
    canvas.classList.remove("stale");
    canvas.ariaLabel = `${expression}, as ${kind}`;
    element("array-figures").textContent = chart.text;
  } catch (error) {
    canvas.classList.add("stale");
    element("array-figures").textContent = messageOf(error);
  }
});

/** @param {number} value */
const short = (value) => String(Number(value.toPrecision(4)));

/**
 * From 0 to 1.
 * @param {number} value
 * @param {Chart} chart
 */
const share = (value, { low, high }) => (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5);

/**
 * @param {Easel} easel
 * @param {string[]} across The labels of the left and the right end.
 * @param {string[]} up Those of the bottom and the top.
 */
function axes({ pen, wide, high, faint, rule }, across, up) {
  [pen.strokeStyle, pen.fillStyle, pen.textAlign] = [rule, faint, "left"];
  pen.strokeRect(-0.5, -0.5, wide + 1, high + 1);
  pen.fillText(across[0], 0, high + 11);
  pen.textAlign = "right";
  pen.fillText(across[1], wide, high + 11);
  up.forEach((label, end) => pen.fillText(label, -6, end ? 5 : high - 5, MARGIN.left - 8));
}

/**
 * A band shows the extremes of the elements that a point stands for.
 * @param {Easel} tools
 * @param {Chart} chart
 */
function lines(tools, chart) {
  const { pen, wide, high, fault } = tools;
  axes(tools, chart.series[0].subscripts, [short(chart.low), short(chart.high)]);
  let legend = 0;
  chart.series.forEach(({ label, cells }, number) => {
    const [step, path, colour] = [wide / cells.length, new Path2D(), COLOURS[number % COLOURS.length]];
    cells.forEach(({ values }, index) => {
      if (!values) return;
      const [bottom, middle, top] = values.map((value) => high * (1 - share(value, chart)));
      pen.fillStyle = `${colour}40`;
      pen.fillRect(index * step, top - 1, step, bottom - top + 2);
      path[cells[index - 1]?.values ? "lineTo" : "moveTo"]((index + 0.5) * step, middle);
    });
    [pen.strokeStyle, pen.fillStyle, pen.textAlign] = [colour, colour, "left"];
    pen.stroke(path);
    pen.fillText(`[${label}]`, legend, -10);
    legend += pen.measureText(`[${label}] `).width;
    pen.fillStyle = fault;
    cells.forEach(({ bad }, index) => bad > 0 && pen.fillRect(index * step, 0, Math.max(2, step), high));
  });
}

/**
 * @param {Easel} tools
 * @param {Chart} chart
 */
function histogram(tools, { bins, low, high: greatest }) {
  const [{ pen, wide, high, accent }, most] = [tools, Math.max(1, ...bins)];
  axes(tools, [short(low), short(greatest)], ["0", String(most)]);
  pen.fillStyle = accent;
  // A single element must still be seen.
  const heights = bins.map((count) => count && Math.max(2, (high * count) / most));
  heights.forEach((own, index) => pen.fillRect((index * wide) / bins.length, high - own, wide / bins.length - 1, own));
}

/**
 * @param {Easel} tools
 * @param {Chart} chart
 */
function map(tools, chart) {
  const [{ pen, wide, high, fault }, [{ cells, columns, subscripts }]] = [tools, chart.series];
  const [width, height] = [wide / columns, high / (cells.length / columns)];
  /** @param {number} own */
  const colour = (own) => `oklch(${0.3 + 0.62 * own} 0.13 ${280 - 175 * own})`;
  axes(tools, ["", subscripts[1]], ["", subscripts[0]]);
  [pen.textAlign, pen.fillStyle] = ["left", tools.faint];
  pen.fillText(`dark: ${short(chart.low)}, light: ${short(chart.high)}`, 0, -10);
  cells.forEach(({ bad, values }, index) => {
    pen.fillStyle = bad > 0 || !values ? fault : colour(share(values[1], chart));
    const [x, y] = [(index % columns) * width, Math.floor(index / columns) * height];
    pen.fillRect(Math.floor(x), Math.floor(y), Math.ceil(width), Math.ceil(height));
  });
}

onSubmit("array-form", () => choose(input("array-name").value.trim()));
element("array-chart").addEventListener("change", () => choose(input("array-name").value.trim()));
