// The threads of the ranks in focus, equal ones once.

import { element, fill, hint, make, table } from "./dom.js";
import { call, command } from "./link.js";

/** @param {Threads} own */
const isGpu = (own) => typeof own.lanes === "string";

/** @param {Threads[]} threads */
export function threadTable(threads) {
  const rows = threads.map((own) => ({
    cells: [
      make("span.chip", {}, own.label),
      make(
        "span",
        {},
        own.selected && "▸ ",
        own.first === 0 ? "" : `${own.ids} `,
        isGpu(own) && make("span.chip.gpu", {}, "GPU"),
      ),
      make("span.chip", {}, own.place ? "stopped" : "running"),
      own.place,
      own.lanes ? `lanes ${own.lanes}` : own.name,
    ],
    current: own.selected,
    choose: own.first === 0 ? undefined : () => command(`focus ${own.ranks}`, `thread ${own.first}`),
  }));
  return table(["Ranks", "Threads", "State", "Place", "Name"], rows);
}

export const gpuThreads = async () => (await call("threads", {})).filter(isGpu);

export async function update() {
  const threads = await call("threads", {});
  fill(element("threads"), [threads.length > 0 ? threadTable(threads) : hint("No rank in focus is stopped.")]);
}
