// Rank info: a cell for each rank, by node.

import { easel, element, fill, input, make, onSubmit } from "./dom.js";
import { command } from "./link.js";
import { counted, each, looks, written } from "./ranks.js";

const PITCHES = [40, 30, 22, 16, 12, 10, 8, 7, 6, 5, 4, 3];
const MAX_HEIGHT = 340;
const LABEL = 15;
const MAX_LEGEND = 100;

/** @typedef {{rank: number, host: string, x: number, y: number}} Cell */

const canvas = /** @type {HTMLCanvasElement} */ (element("grid"));
/** @type {Picture | undefined} */
let picture;
let plan = lay([], 0, 0);
/** The index of each rank's group. @type {Map<number, number>} */
let groupOf = new Map();
/** @type {Set<number>} */
let focus = new Set();
/** Corners of a drag, or the keyboard's cells. @type {{from: {x: number, y: number}, to: {x: number, y: number}} | null} */
let drag = null;
let [cursor, anchor] = [0, 0];

/**
 * @param {{name: string, ranks: number[]}[]} hosts
 * @param {number} width
 * @param {number} pitch
 */
function lay(hosts, width, pitch) {
  const most = Math.max(1, ...hosts.map((host) => host.ranks.length));
  const wanted = hosts.length <= 2 ? most : 2 ** Math.ceil(Math.log2(Math.sqrt(most)));
  const columns = Math.max(1, Math.min(wanted, most, Math.floor(width / pitch)));
  const label = columns * pitch >= 38 ? LABEL : 0;
  const gap = Math.max(3, Math.min(pitch, 12));
  const [across, down] = [columns * pitch + gap, label + Math.ceil(most / columns) * pitch + (label ? 3 : gap)];
  const perRow = Math.max(1, Math.floor((width + gap) / across));
  const blocks = hosts.map((host, index) => ({
    ...host,
    x: (index % perRow) * across,
    y: Math.floor(index / perRow) * down,
  }));
  /** @type {Cell[]} */
  const cells = blocks.flatMap(({ name, ranks, x, y }) =>
    ranks.map((rank, index) => ({
      rank,
      host: name,
      x: x + (index % columns) * pitch,
      y: y + label + Math.floor(index / columns) * pitch,
    })),
  );
  return { cells, blocks: label ? blocks : [], pitch, columns, height: Math.ceil(hosts.length / perRow) * down };
}

/** @param {Picture} next */
export function update(next) {
  picture = next;
  const hosts = next.hosts.map(({ name, ranks }) => ({ name, ranks: [...each(ranks)] }));
  const room = document.body.dataset.view ? Math.max(120, innerHeight - 130) : MAX_HEIGHT;
  for (const pitch of PITCHES) if ((plan = lay(hosts, canvas.clientWidth, pitch)).height <= room) break;
  groupOf = new Map(next.groups.flatMap((group, index) => [...each(group.ranks)].map((rank) => [rank, index])));
  focus = new Set(each(next.focus));
  if (document.activeElement !== input("focus")) input("focus").value = next.focus;

  const look = looks(next.groups);
  const entries = next.groups.map((group, index) => ({ group, ...look[index] }));
  entries.sort((one, other) => Number(other.group.kind === "fault") - Number(one.group.kind === "fault"));
  const rows = entries.slice(0, MAX_LEGEND).map(({ group, colour, sign }, index) => {
    const parts = [
      make(`span.swatch.${group.kind}`, { colour }, sign),
      make("span.chip", {}, group.label),
      make("span", {}, group.text),
    ];
    return make(
      "li",
      {},
      make(
        "button.plain",
        { "data-key": index, title: `Focus on ${counted(group.count)}`, click: () => command(`focus ${group.ranks}`) },
        ...parts,
      ),
    );
  });
  fill(element("legend"), [
    ...rows,
    entries.length > MAX_LEGEND && make("li.hint", {}, `and ${entries.length - MAX_LEGEND} more places`),
  ]);
  point(undefined);
  draw();
}

function draw() {
  if (!picture) return;
  const { pen, ink, faint, accent, fault } = easel(canvas, plan.height);
  const [look, groups, size] = [looks(picture.groups), picture.groups, plan.pitch - (plan.pitch > 12 ? 3 : 1)];
  pen.font = "11px system-ui";
  pen.fillStyle = faint;
  for (const { name, x, y } of plan.blocks) pen.fillText(name.split(".")[0], x, y + 11, plan.columns * plan.pitch);
  [pen.textAlign, pen.textBaseline, pen.font] = ["center", "middle", `600 ${Math.min(12, size - 1)}px system-ui`];
  const chosen = new Set(pending());
  /** @type {Cell[]} */
  const faults = [];
  for (const cell of plan.cells) {
    const index = groupOf.get(cell.rank) ?? 0;
    const [{ kind }, { colour, sign, index: order }] = [groups[index], look[index]];
    // Ranks outside the focus are smaller, as well as paler.
    const isOut = chosen.size > 0 ? !chosen.has(cell.rank) : !focus.has(cell.rank);
    const inset = isOut && size > 3 ? Math.max(0.5, size / 10) : 0;
    const [x, y, side] = [cell.x + inset, cell.y + inset, size - 2 * inset];
    pen.globalAlpha = isOut ? 0.5 : 1;
    pen.fillStyle = colour === "transparent" ? faint : colour;
    if (kind === "running") {
      pen.strokeStyle = faint;
      pen.strokeRect(x + 0.5, y + 0.5, side - 1, side - 1);
    } else if (kind === "ended") {
      pen.fillRect(x, y + side * (size < 19 ? 0.4 : 0.9), side, Math.max(1, side / 12));
    } else {
      pen.fillRect(x, y, side, side);
      // Where no letter fits, a place other than the commonest has a hole.
      if (size < 9 && order > 0) pen.clearRect(x + side / 3, y + side / 3, side / 3, side / 3);
    }
    if (kind === "fault") faults.push(cell);
    pen.fillStyle = colour === "transparent" ? ink : "#fff";
    if (size >= 30) {
      pen.fillText(String(cell.rank), x + side / 2, y + side * 0.33);
      pen.fillText(sign, x + side / 2, y + side * 0.71);
    } else if (size >= 9 && colour !== "transparent") {
      pen.fillText(sign, x + side / 2, y + side / 2 + 0.5);
    }
  }
  [pen.globalAlpha, pen.lineWidth, pen.strokeStyle] = [1, 2, fault];
  for (const { x, y } of size < 9 ? faults.slice(0, 50) : []) {
    pen.beginPath();
    pen.arc(x + size / 2, y + size / 2, 9, 0, 2 * Math.PI);
    pen.stroke();
  }
  pen.strokeStyle = drag ? accent : ink;
  const keyed = canvas.matches(":focus-visible") && plan.cells[cursor];
  if (drag) pen.strokeRect(drag.from.x, drag.from.y, drag.to.x - drag.from.x, drag.to.y - drag.from.y);
  else if (keyed) pen.strokeRect(keyed.x, keyed.y, size, size);
}

/** The ranks that a drag or the keyboard has marked. */
function pending() {
  if (!drag) return anchor === cursor ? [] : marked();
  const { from, to } = drag;
  return under(from, to).map((cell) => cell.rank);
}

const marked = () => plan.cells.slice(Math.min(anchor, cursor), Math.max(anchor, cursor) + 1).map((cell) => cell.rank);

/**
 * @param {{x: number, y: number}} from
 * @param {{x: number, y: number}} to
 */
function under(from, to) {
  const [left, right, top, bottom] = [
    Math.min(from.x, to.x),
    Math.max(from.x, to.x),
    Math.min(from.y, to.y),
    Math.max(from.y, to.y),
  ];
  return plan.cells.filter(({ x, y }) => x <= right && x + plan.pitch > left && y <= bottom && y + plan.pitch > top);
}

/** @param {Cell | undefined} cell */
function point(cell) {
  const state = cell && picture?.groups[groupOf.get(cell.rank) ?? 0].text;
  element("pointed").textContent = cell
    ? `Rank ${cell.rank} on ${cell.host}: ${state}`
    : "Click or drag to focus; Ctrl adds.";
}

/**
 * @param {number[]} ranks
 * @param {MouseEvent | KeyboardEvent} event
 */
function choose(ranks, event) {
  if (ranks.length > 0) command(`focus ${written(event.ctrlKey || event.metaKey ? [...focus, ...ranks] : ranks)}`);
}

let isDrawDue = false;
function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw();
  });
}

/** @param {MouseEvent} event */
const placeOf = (event) => ({ x: event.offsetX, y: event.offsetY });

canvas.addEventListener("pointerdown", (event) => {
  canvas.setPointerCapture(event.pointerId);
  drag = { from: placeOf(event), to: placeOf(event) };
});
canvas.addEventListener("pointermove", (event) => {
  point(under(placeOf(event), placeOf(event))[0]);
  if (!drag) return;
  drag.to = placeOf(event);
  drawSoon();
});
canvas.addEventListener("pointerup", (event) => {
  choose(drag ? pending() : [], event);
  drag = null;
  drawSoon();
});
canvas.addEventListener("keydown", (event) => {
  const step = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -plan.columns,
    ArrowDown: plan.columns,
    Home: -Infinity,
    End: Infinity,
  }[event.key];
  if (step) {
    cursor = Math.max(0, Math.min(plan.cells.length - 1, cursor + step));
    if (!event.shiftKey) anchor = cursor;
    point(plan.cells[cursor]);
  } else if (event.key === "Enter" || event.key === " ") {
    choose(marked(), event);
    anchor = cursor;
  } else return;
  event.preventDefault();
  drawSoon();
});
for (const name of ["focus", "blur"]) canvas.addEventListener(name, drawSoon);
onSubmit("focus-form", () => command(`focus ${input("focus").value}`));
