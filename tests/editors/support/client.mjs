// Microsoft's test client, with every message of the adapter checked against the protocol's schema.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { DebugClient } from "@vscode/debugadapter-testsupport";
import Ajv from "ajv-draft-04";
import { inTime, tool } from "./places.mjs";

const SCHEMA = "debugpy/_vendored/pydevd/_pydevd_bundle/_debug_adapter/debugProtocol.json";
const ajv = new Ajv({ strict: false, validateFormats: false });
ajv.addSchema(JSON.parse(readFileSync(`${tool("debugpy")}/${SCHEMA}`, "utf8")), "dap");

function faultOf({ type, event, command, success }, message) {
  const name = event ?? command;
  const kind = type[0].toUpperCase() + type.slice(1);
  const own =
    success === false ? "ErrorResponse" : name.startsWith("dbg.") ? kind : name[0].toUpperCase() + name.slice(1) + kind;
  return ajv.validate(`dap#/definitions/${own}`, message)
    ? []
    : [`${own}: ${ajv.errorsText()} in ${JSON.stringify(message)}`];
}

export class Client extends DebugClient {
  faults = [];
  /** Events and the adapter's requests that no test has taken yet. */
  unread = [];
  printed = "";

  /** `place` is a home, or the cluster's desktop. */
  static async open(t, place, { prefix = "", checked = true } = {}) {
    const client = new Client("", "", "dbg");
    client.process = place.start(`${prefix} exec dbg dap`);
    client.connect(client.process.stdout, client.process.stdin);
    t.after(() => assert.deepEqual(checked ? client.faults : [], []));
    const can = [
      "VariableType",
      "VariablePaging",
      "RunInTerminalRequest",
      "MemoryReferences",
      "ProgressReporting",
      "InvalidatedEvent",
      "StartDebuggingRequest",
    ];
    await client.initializeRequest({
      adapterID: "dbg",
      ...Object.fromEntries(can.map((name) => [`supports${name}`, true])),
    });
    return client;
  }

  dispatch(text) {
    const message = JSON.parse(text);
    this.faults.push(...faultOf(message, message));
    if (message.type === "response") return super.dispatch(text);
    if (message.event === "output") this.printed += message.body.output;
    this.unread.push(message);
    this.emit("unread");
  }

  send(command, args) {
    return inTime(super.send(command, args), () => `no response to ${command} after ${this.recent()}`);
  }

  recent = () => JSON.stringify(this.unread.filter(({ event }) => event !== "dbg.changed").slice(-6));

  ask = async (command, args) => (await this.send(command, args)).body;

  /** Takes the first message of this name that fits, whether it has come already or not. */
  async take(name, fits = () => true) {
    for (;;) {
      const index = this.unread.findIndex((own) => (own.event ?? own.command) === name && fits(own.body));
      if (index >= 0) return this.unread.splice(index, 1).map((own) => (own.event ? own.body : own))[0];
      await inTime(once(this, "unread"), () => `no ${name} after ${this.recent()}`);
    }
  }

  reply({ seq, command }, body = {}) {
    const text = JSON.stringify({
      type: "response",
      seq: this.sequence++,
      request_seq: seq,
      command,
      success: true,
      body,
    });
    this.outputStream.write(`Content-Length: ${Buffer.byteLength(text)}\r\n\r\n${text}`);
  }

  /** Returns the results of setting the breakpoints, which are lists by the path of their source. */
  async begin(request, configuration, breakpoints = {}) {
    await this.send(request, configuration);
    await this.take("initialized");
    const results = [];
    for (const [path, list] of Object.entries(breakpoints)) results.push(...(await this.setLines(path, list)));
    await this.configurationDoneRequest();
    return results;
  }

  setLines = async (path, breakpoints) =>
    (await this.ask("setBreakpoints", { source: { path }, breakpoints })).breakpoints;

  /** Waits until all ranks have stopped, and asks what an editor then does. */
  async stop(fits = (event) => event.allThreadsStopped) {
    const event = await this.take("stopped", fits);
    this.unread = this.unread.filter((own) => own.event !== "stopped");
    const { threads } = await this.ask("threads");
    return { event, names: threads.map(({ name }) => name), threads, ...(await this.view(event.threadId)) };
  }

  async view(threadId) {
    const frames = (await this.ask("stackTrace", { threadId, levels: 20 })).stackFrames;
    const frame = frames.find(({ source, presentationHint }) => source && !presentationHint) ?? frames[0];
    const { scopes } = await this.ask("scopes", { frameId: frame.id });
    return { threadId, frames, frame, scopes, locals: await this.open(scopes[0]) };
  }

  /** By name. */
  async open({ variablesReference }, page) {
    const { variables } = await this.ask("variables", { variablesReference, ...page });
    return Object.fromEntries(variables.map((variable) => [variable.name, variable]));
  }

  async move(command, { threadId }, more) {
    this.unread = this.unread.filter((own) => own.event !== "stopped");
    await this.send(command, { threadId, ...more });
    return this.stop();
  }

  type = async (expression, frameId) => (await this.ask("evaluate", { expression, context: "repl", frameId })).result;

  async leave(args = {}) {
    await this.disconnectRequest(args);
    assert.equal(await this.process.ended(), 0);
  }
}

export const values = (variables) =>
  Object.fromEntries(Object.values(variables).map(({ name, value }) => [name, value]));
