// Calls to dbg: over a WebSocket or, in a panel of VS Code, through the extension. A report answers them itself.

import { element } from "./dom.js";
import { replay } from "./recorded.js";

/** @type {Map<number, (message: Incoming) => void>} */
const waiting = new Map();
let lastId = 0;
/** @type {(message: Outgoing) => void} */
let send;

/** @param {{changed(): void, output(pieces: Piece[]): void, closed(): void}} listener */
export function connect(listener) {
  /** @param {Incoming} message */
  const receive = (message) => {
    if (message.id !== undefined) waiting.get(message.id)?.(message);
    if (message.changed) listener.changed();
    if (message.output) listener.output(message.output);
  };
  if ("report" in document.body.dataset) {
    send = replay(receive);
    return;
  }
  if (typeof acquireVsCodeApi === "function") {
    const editor = acquireVsCodeApi();
    send = (message) => editor.postMessage(message);
    addEventListener("message", (event) => receive(event.data));
    listener.changed();
    return;
  }
  const socket = new WebSocket(new URL("link", location.href).href.replace("http", "ws"));
  send = (message) => socket.send(JSON.stringify(message));
  socket.onopen = listener.changed;
  socket.onmessage = (event) => receive(JSON.parse(event.data));
  socket.onclose = listener.closed;
}

/**
 * @template {keyof Calls} Name
 * @param {Name} name
 * @param {Calls[Name][0]} args
 * @returns {Promise<Calls[Name][1]>}
 */
export function call(name, args) {
  const id = ++lastId;
  send({ id, call: name, .../** @type {object} */ (args) });
  return new Promise((resolve, reject) => {
    waiting.set(id, ({ result, error }) => {
      waiting.delete(id);
      if (error === undefined) resolve(/** @type {Calls[Name][1]} */ (result));
      else reject(new Error(error));
    });
  });
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Shows why something that the user has asked for failed, until they next ask.
 * @param {Promise<unknown>} action
 */
export function act(action) {
  const alert = element("alert");
  alert.hidden = true;
  action.catch((error) => {
    alert.textContent = messageOf(error);
    alert.hidden = false;
  });
}

/** @param {...string} lines Commands of the console, each run if the last has succeeded. */
export function command(...lines) {
  act(lines.reduce((last, line) => last.then(() => call("command", { line })), Promise.resolve(null)));
}

/**
 * Runs one update at a time, and a further one if it was asked for meanwhile.
 * @param {() => Promise<void> | void} update
 */
export function coalesced(update) {
  let asked = 0;
  return async () => {
    if (asked++ > 0) return;
    try {
      for (let served = 0; served < asked;) {
        served = asked;
        await update();
      }
    } finally {
      asked = 0;
    }
  };
}
