// The tabs Kernel threads and Info CUDA. A click on a row moves the focus there.

import { element, fill, hint, input, make, onSubmit, table } from "./dom.js";
import { call, coalesced, command, messageOf } from "./link.js";
import { gpuThreads, threadTable } from "./threads.js";

/** The columns that say where a row is, and cuda-gdb's word for each. It takes only one of the two kinds at a time. */
const LOGICAL = {
  kernel: "kernel",
  blockIdx: "block",
  from: "block",
  from_blockIdx: "block",
  threadIdx: "thread",
  from_threadIdx: "thread",
};
const PHYSICAL = { device: "device", sm: "sm", warp: "warp", lane: "lane" };

/**
 * @param {string} name
 * @param {string[]} columns
 * @param {string[]} cells
 */
function coordinates(name, columns, cells) {
  const words = new Map(Object.entries(["devices", "sms", "warps", "lanes"].includes(name) ? PHYSICAL : LOGICAL));
  return columns
    .flatMap((column, index) => (words.has(column) ? `${words.get(column)} ${cells[index]}` : []))
    .join(" ");
}

/**
 * @param {string} id Of the element that holds the table.
 * @param {() => [string, string]} chosen The table's name, and its filter.
 * @param {(note: string) => Promise<HTMLElement>} otherwise For ranks that have no rows.
 */
function pager(id, chosen, otherwise) {
  /** Where each page up to the one that is shown starts. */
  let starts = [0];
  let asked = "";
  const update = coalesced(async () => {
    const [name, filter] = chosen();
    if (asked !== `${name} ${filter}`) [asked, starts] = [`${name} ${filter}`, [0]];
    const first = starts[starts.length - 1];
    try {
      const { columns, rows, total, note, pageSize = 0 } = await call("cuda", { table: asked, first });
      if (rows.length === 0) {
        if (first > 0) return turn([0]);
        return fill(element(id), [await otherwise(note)]);
      }
      const mark = columns.indexOf("current");
      const body = rows.map(({ ranks, label, cells }) => {
        const place = coordinates(name, columns, cells);
        const choose = place ? () => command(`focus ${ranks}`, `cuda ${place}`) : undefined;
        return { cells: [make("span.chip", {}, label), ...cells], current: cells[mark] === "*", choose };
      });
      const pages = make(
        "div.pages",
        {},
        first > 0 && make("button", { "data-key": "back", click: () => turn(starts.slice(0, -1)) }, "Previous"),
        first + pageSize < total &&
          make("button", { "data-key": "on", click: () => turn([...starts, first + pageSize]) }, "Next page"),
        hint(`Rows ${first + 1} to ${first + pageSize} of ${total.toLocaleString("en")}`),
      );
      fill(element(id), [pages, table(["Ranks", ...columns.map((own) => (own === "current" ? "" : own))], body)]);
    } catch (error) {
      fill(element(id), [hint(messageOf(error))]);
    }
  });
  /** @param {number[]} next */
  const turn = (next) => {
    starts = next;
    void update();
  };
  return update;
}

/** @param {string} note */
const explained = (note) => hint(note || "No rank in focus is stopped.");

export const updateKernel = pager(
  "kernel-table",
  () => ["threads", ""],
  async (note) => {
    // Those of an Intel GPU are ordinary threads.
    const threads = await gpuThreads();
    return threads.length > 0 ? threadTable(threads) : explained(note);
  },
);
export const updateInfo = pager(
  "cuda-table",
  () => [input("cuda-name").value, input("cuda-filter").value],
  async (note) => explained(note),
);

onSubmit("kernel-form", () => command(`cuda ${input("coordinates").value}`));
onSubmit("cuda-form", updateInfo);
element("cuda-name").addEventListener("change", updateInfo);
