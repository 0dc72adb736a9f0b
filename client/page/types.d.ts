// What dbg answers; see ../src/web/views.rs. Ranks are written as in `0-3,7`.

/** `label` is the same, cut short. */
interface Labelled {
  ranks: string;
  label: string;
}

interface Located {
  path?: string | null;
  line?: number | null;
}

interface Group extends Labelled, Located {
  count: number;
  kind: "stopped" | "fault" | "running" | "ended";
  text: string;
}

interface Picture {
  size: number;
  focus: string;
  status?: number | null;
  attached: boolean;
  isCut: boolean;
  hosts: { name: string; ranks: string }[];
  groups: Group[];
  /** The selected frame of the first stopped rank in focus. */
  leader?: (Located & { rank: number; text: string; version?: string | null; gpu?: string | null }) | null;
  verdict?: Verdict | null;
  breakpoints: (Located & { text: string; enabled: boolean; address?: string | null })[];
}

interface Branch extends Labelled {
  count: number;
  lines: { text: string; depth?: number | null; hasSource: boolean }[];
  forks: Branch[];
}

interface Instruction {
  address: string;
  symbol?: string | null;
  text: string;
  current: boolean;
}

interface Threads extends Labelled {
  ids: string;
  first: number;
  name: string;
  place?: string | null;
  lanes?: string | null;
  selected: boolean;
}

interface ValuePath {
  expression: string;
  steps: number[];
}

interface Row {
  name: string;
  type: string;
  summary: string;
  path?: ValuePath | null;
  hasParts: boolean;
  isNumber: boolean;
  isArray: boolean;
  valueCount: number;
  groups: (Labelled & { value: string })[];
}

interface Point {
  ranks: string;
  text: string;
  value?: number | null;
  outlier: boolean;
}

interface Series {
  label: string;
  /** Of the first and the last element. */
  subscripts: [string, string];
  columns: number;
  /** `values` are the least, mean and greatest of the finite elements. `bad` counts the others. */
  cells: { bad: number; values?: [number, number, number] | null }[];
}

interface Chart {
  text: string;
  low: number;
  high: number;
  series: Series[];
  bins: number[];
}

interface CudaTable {
  columns: string[];
  rows: (Labelled & { cells: string[] })[];
  total: number;
  pageSize?: number;
  note: string;
}

interface Evidence extends Labelled {
  text: string;
  place?: string | null;
  isCause: boolean;
  /** The rows that it waits for. */
  awaits: number[];
}

interface Verdict {
  isDeadlock: boolean;
  headline: string;
  note?: string | null;
  rows: Evidence[];
}

interface Communicator extends Labelled {
  name: string;
  origin: string;
}

interface Step {
  number: number;
  created: number;
  freed: number;
  /** `unlisted` counts further members. */
  changes: (Communicator & { isFreed: boolean; unlisted: number })[];
}

interface Timeline {
  steps: Step[];
  earlier: number;
  isOff: boolean;
}

interface Piece {
  rank?: number | null;
  /** Of a report, where equal lines stand once. */
  ranks?: string;
  stream: string;
  text: string;
}

/** The arguments and the result of each call. */
interface Calls {
  picture: [object, Picture];
  stacks: [object, Branch[]];
  source: [{ path: string }, string[]];
  instructions: [object, Instruction[]];
  threads: [object, Threads[]];
  variables: [{ path?: ValuePath; first?: number }, { rows: Row[]; next?: number | null }];
  watch: [{ expression: string }, Row];
  plot: [{ expression: string }, Point[]];
  array: [{ expression: string; chart: string }, Chart];
  cuda: [{ table: string; first: number }, CudaTable];
  communicators: [object, { all: Communicator[]; note: string }];
  timeline: [{ step?: number }, Timeline];
  command: [{ line: string }, null];
  breakpoint: [{ path?: string; line?: number; address?: string }, null];
  frame: [{ ranks: string; depth: number }, null];
}

/** Ranks of a report that have one stack. */
interface Scene {
  ranks: string;
  home: number;
  frames: { leader: NonNullable<Picture["leader"]>; rows?: Row[] | null }[];
}

/** The views of a report; see ../src/report/html.rs. */
interface Recording {
  heading: string;
  first: number;
  events: { title: string; extras: string; picture: Picture; stacks: Branch[]; threads: Threads[]; scenes: Scene[] }[];
}

/** What the page needs of the report itself. */
interface Saved {
  sources: Record<string, string>;
  log: { ranks: string; value: string }[];
}

interface Outgoing {
  id: number;
  call: string;
  path?: string;
  line?: string;
  ranks?: string;
  depth?: number;
  expression?: string;
}

interface Incoming {
  id?: number;
  result?: unknown;
  error?: string;
  changed?: boolean;
  output?: Piece[];
}

/** Only in a panel of VS Code. */
declare const acquireVsCodeApi: undefined | (() => { postMessage(message: unknown): void });
