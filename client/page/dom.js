// Building the page. Text from the job only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | false | null | undefined} Child */

const SVG = "http://www.w3.org/2000/svg";
const SHAPES = ["svg", "g", "path", "rect", "text", "title", "marker"];

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const input = (id) => /** @type {HTMLInputElement} */ (element(id));

/**
 * @param {string} tag With its classes, as in `span.chip.gpu`.
 * @param {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} attributes
 * @param {...Child} children
 */
export function make(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = /** @type {HTMLElement} */ (
    SHAPES.includes(name) ? document.createElementNS(SVG, name) : document.createElement(name)
  );
  node.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (key === "colour") node.style.background = String(value);
    else if (value !== undefined) node.setAttribute(key, String(value));
  }
  node.append(...children.flatMap((child) => child || []));
  return node;
}

/** A press that is held for longer is no click, and its end may never be told. */
const LONGEST_CLICK = 1000;
/** @type {{target: Node, postponed: Map<HTMLElement, Child[]>} | undefined} */
let press;

function endPress(own = press) {
  if (!own || own !== press) return;
  press = undefined;
  own.postponed.forEach((children, parent) => fill(parent, children));
}

addEventListener("pointerdown", ({ target }) => {
  endPress();
  press = { target: /** @type {Node} */ (target), postponed: new Map() };
  setTimeout(endPress, LONGEST_CLICK, press);
});
// A click comes after the first of these.
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => setTimeout(endPress, 0, press));

/**
 * Waits for a click under way, which would be lost with its element.
 * Keeps the keyboard on the new element that has the old one's `data-key`.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 * @returns {void}
 */
export function fill(parent, children) {
  if (press && parent !== press.target && parent.contains(press.target))
    return void press.postponed.set(parent, children);
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  parent.replaceChildren(...children.flatMap((child) => child || []));
  if (key) /** @type {HTMLElement | null} */ (parent.querySelector(`[data-key="${CSS.escape(key)}"]`))?.focus();
}

/** @param {string} text */
export const hint = (text) => make("p.hint", {}, text);

/**
 * @param {string} id Of a form.
 * @param {() => void} action
 */
export function onSubmit(id, action) {
  element(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/**
 * @param {string[]} columns
 * @param {{cells: Child[], current: boolean, choose?: () => void}[]} rows
 */
export function table(columns, rows) {
  const body = rows.map(({ cells, current, choose }, index) => {
    /** @param {Event} event */
    const keydown = (event) => /** @type {KeyboardEvent} */ (event).key === "Enter" && choose?.();
    const attributes = {
      "aria-current": current,
      "data-key": index,
      ...(choose && { tabindex: 0, click: choose, keydown }),
    };
    return make("tr", attributes, ...cells.map((cell) => make("td", {}, cell)));
  });
  return make("table", {}, make("tr", {}, ...columns.map((name) => make("th", {}, name))), ...body);
}

/**
 * A canvas as wide as its place, sharp on any screen, with the theme's colours.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function easel(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  const [ink, faint, rule, accent, fault] = ["ink", "faint", "rule", "accent", "fault"].map((name) => {
    canvas.style.color = `var(--${name})`;
    return getComputedStyle(canvas).color;
  });
  return { pen, width, ink, faint, rule, accent, fault };
}
