// When communicators were created and freed, in steps of 100 ms.

import { element, fill, hint, input, make } from "./dom.js";
import { act, call, command } from "./link.js";

const [STEP_WIDTH, MARGIN, AXIS] = [16, 20, 16];
/** A longer pause is drawn as this many steps, with a broken line. */
const LONGEST_GAP = 10;
const KINDS = ["created", "freed", "both"];

/** @type {Timeline} */
let timeline = { steps: [], earlier: 0, isOff: false };
/** @type {number | undefined} */
let pointed;

/** @param {number} number */
const seconds = (number) => `${(number / 10).toFixed(1)} s`;

/** @param {Step} step */
function summary({ number, created, freed }) {
  const counts = [
    created > 0 && `${created.toLocaleString("en")} created`,
    freed > 0 && `${freed.toLocaleString("en")} freed`,
  ];
  return `${seconds(number)}: ${counts.filter(Boolean).join(", ")}`;
}

export async function update() {
  timeline = await call("timeline", {});
  input("collects").checked = !timeline.isOff;
  draw();
}

function draw() {
  const [place, parts] = [element("steps"), /** @type {HTMLElement[]} */ ([])];
  let [x, last, labelled] = [MARGIN, 0, -Infinity];
  for (const step of timeline.steps) {
    const gap = step.number - last;
    const width = Math.min(gap, LONGEST_GAP) * STEP_WIDTH;
    parts.unshift(make(`path.axis.${gap > LONGEST_GAP ? "broken" : ""}`, { d: `M${x} ${AXIS}h${width}` }));
    [x, last] = [x + width, step.number];
    const kind = step.freed === 0 ? "created" : step.created === 0 ? "freed" : "both";
    if (!input(`shows-${kind}`).checked) continue;
    const point = () => act(describe(step.number));
    const attributes = { tabindex: 0, role: "img", "aria-label": summary(step), "data-key": step.number };
    parts.push(
      make(`path.diamond.${kind}`, {
        d: `M${x} ${AXIS - 8}l7 8l-7 8l-7 -8z`,
        ...attributes,
        mouseenter: point,
        focus: point,
      }),
    );
    if (x - labelled > 4 * STEP_WIDTH)
      parts.push(make("text", { x: (labelled = x), y: AXIS + 22 }, seconds(step.number)));
  }
  const follows = place.scrollLeft + place.clientWidth >= place.scrollWidth - STEP_WIDTH;
  const svg = make("svg", { width: x + 2 * MARGIN, height: AXIS + 32 }, ...parts);
  fill(place, [
    timeline.steps.length > 0 ? svg : hint("No communicator has been created or freed."),
    timeline.earlier > 0 && hint(`${timeline.earlier.toLocaleString("en")} earlier changes are no longer kept.`),
  ]);
  if (follows) place.scrollLeft = place.scrollWidth;
  if (timeline.steps.length === 0) fill(element("step"), []);
}

/** @param {number} number */
async function describe(number) {
  pointed = number;
  const step = (await call("timeline", { step: number })).steps.at(0);
  if (!step || pointed !== number) return;
  const lines = step.changes.map(({ isFreed, name, label, unlisted, origin }) =>
    make(
      "li",
      {},
      make(`span.${isFreed ? "freed" : "created"}`, {}, "◆ "),
      `${isFreed ? "Freed" : "Created"} ${name} `,
      make("span.chip", {}, unlisted > 0 ? `${label} and ${unlisted} more` : label),
      make("span.faint", {}, ` ${origin}`),
    ),
  );
  const rest = step.created + step.freed - lines.length;
  fill(element("step"), [
    make("strong", {}, summary(step)),
    make("ul", {}, ...lines),
    rest > 0 && hint(`and ${rest.toLocaleString("en")} more`),
  ]);
}

for (const kind of KINDS) element(`shows-${kind}`).addEventListener("change", draw);
element("collects").addEventListener("change", () => command(`comms ${input("collects").checked ? "on" : "off"}`));
