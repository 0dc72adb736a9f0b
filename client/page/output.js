// The job's latest output, with a filter for ranks.

import { element, input, make } from "./dom.js";
import { runs } from "./ranks.js";

/** Lines that are kept, and those of them that are shown. */
const [KEPT, SHOWN] = [50_000, 1000];

const view = element("output-lines");
/** @type {Piece[]} */
let lines = [];
/** @type {[number, number][]} */
let filter = [];

/** @param {Piece[]} pieces */
export function add(pieces) {
  const fresh = pieces.flatMap((piece) =>
    piece.text
      .replace(/\n$/, "")
      .split("\n")
      .map((text) => ({ ...piece, text })),
  );
  lines = lines.concat(fresh).slice(-KEPT);
  show(fresh);
}

/** @param {Piece[]} fresh */
function show(fresh) {
  const follows = view.scrollHeight - view.scrollTop - view.clientHeight < 30;
  /** @param {[number, number]} run */
  const isWanted = ([from, to]) => filter.some(([first, last]) => first <= to && from <= last);
  const wanted = fresh.filter(
    ({ rank, ranks }) => filter.length === 0 || runs(ranks ?? String(rank ?? ""))?.some(isWanted),
  );
  view.append(
    ...wanted
      .slice(-SHOWN)
      .map(({ rank, ranks, stream, text }) =>
        make(
          `div.${stream}`,
          { title: stream },
          make("span.faint", {}, `[${ranks ?? rank ?? stream}]${stream === "stderr" ? "!" : " "}`),
          text,
        ),
      ),
  );
  while (view.childElementCount > SHOWN) view.firstChild?.remove();
  if (follows) view.scrollTop = view.scrollHeight;
}

input("output-ranks").addEventListener("input", () => {
  const typed = runs(input("output-ranks").value.replace(/^\s*all\s*$/, ""));
  input("output-ranks").setAttribute("aria-invalid", String(!typed));
  filter = typed ?? filter;
  view.replaceChildren();
  show(lines);
});
