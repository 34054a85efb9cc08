// `gale/testing`. ../../types/testing.d.ts documents it.

import { fetch } from "../http/fetch.js";
import { escape, parse } from "../json.js";
import { DEFAULT_STREAM, Event } from "../protocol.js";
import { openTask } from "../tasks/open.js";
import { effectsOf } from "./effects.js";
import { network } from "./host.js";

/** @import { Fields, ServedRequest, ServedResponse, Settings } from "../../types/testing.js" */
/** @import { Setup } from "../protocol.js" */
/** @import { Task } from "../tasks/task.js" */

class Harness {
  /** @param {Task} task @param {Setup} setup */
  constructor(task, setup) {
    this._task = task;
    this._setup = setup;
  }

  /** @param {unknown[]} event @param {unknown[]} [row] @param {number} [id] */
  async _call(event, row, id) {
    const rows = JSON.stringify(row ? [row.map((value) => escape(value))] : []);
    const reply = await this._task.call(asReceived(event), rows);
    return effectsOf(
      reply,
      this._setup.streams.map(({ name }) => name),
      id,
    );
  }
}

export class BoltHarness extends Harness {
  #given = 0;

  /** @param {Function} kind @param {Settings} [settings] */
  static async open(kind, settings = {}) {
    const setup = setupOf(kind, settings);
    return new BoltHarness(await openTask(kind, setup), setup);
  }

  get bolt() {
    return this._task.operator;
  }

  /** @param {unknown[]} values */
  process(...values) {
    return this.#give(0, values);
  }

  /** @param {string} from @param {unknown[]} values */
  processFrom(from, ...values) {
    const { source, stream } = originOf(from);
    const index = this._setup.inputs.findIndex(
      (it) => it.source === source && it.stream === stream,
    );
    return this.#give(index, values);
  }

  tick() {
    return this._call([Event.TICK]);
  }

  wake() {
    return this._call([Event.WAKE]);
  }

  flush() {
    return this._call([Event.FLUSH]);
  }

  finish() {
    return this._call([Event.FINISH]);
  }

  /** @param {number} index @param {unknown[]} values */
  async #give(index, values) {
    const count = this._setup.inputs[index]?.fields.length;
    if (count === undefined) throw new RangeError("the harness has no such `input`");
    if (count !== values.length) throw new RangeError(`give ${count} values, one for each field`);
    const id = this.#given++;
    return this._call([Event.PROCESS, id, [[index, 1]]], values, id);
  }
}

export class SpoutHarness extends Harness {
  /** @param {Function} kind @param {Settings & { saved?: object }} [settings] */
  static async open(kind, settings = {}) {
    const setup = setupOf(kind, settings);
    const harness = new SpoutHarness(await openTask(kind, setup), setup);
    const { error, retry } = await harness._call([Event.RESUME, settings.saved ?? {}]);
    if ((error ?? retry) !== undefined) throw new Error(`cannot resume: ${error ?? retry}`);
    return harness;
  }

  get spout() {
    return this._task.operator;
  }

  poll(max = 1) {
    return this._call([Event.NEXT, max]);
  }

  /** @param {unknown[]} ids */
  ack(...ids) {
    return this._call([Event.SETTLED, ids, []]);
  }

  /** @param {unknown[]} ids */
  fail(...ids) {
    return this._call([Event.SETTLED, [], ids]);
  }
}

/** @param {(request: ServedRequest) => ServedResponse} answer */
export function serveHttp(answer) {
  const [earlierFetch, earlierServe] = [globalThis.fetch, network.serve];
  Object.assign(globalThis, { fetch });
  network.serve = ({ method, url, headers, body }) => {
    const response = answer({ method, url, headers: Object.fromEntries(headers), body });
    return {
      status: response.status ?? 200,
      url,
      headers: Object.entries(response.headers ?? {}),
      body: new Uint8Array(Buffer.from(response.body ?? "")),
    };
  };
  return () => {
    globalThis.fetch = earlierFetch;
    network.serve = earlierServe;
  };
}

/** @param {Function} kind @param {Settings} settings @returns {Setup} */
function setupOf(kind, { input, inputs, emits = [], streams, direct, options, task, tasks }) {
  return {
    topology: "test",
    component: "tested",
    operator: kind?.name,
    task: task ?? 0,
    tasks: tasks ?? 1,
    options: asReceived(options ?? {}),
    inputs: Object.entries({ ...(input && { input }), ...inputs }).map(([from, fields]) => ({
      ...originOf(from),
      fields: fieldsOf(fields),
    })),
    streams: [[DEFAULT_STREAM, emits], ...Object.entries(streams ?? {})].map(([name, fields]) => ({
      name: String(name),
      fields: fieldsOf(/** @type {Fields} */ (fields)),
      direct_tasks: direct?.[String(name)] ?? null,
      is_read: true,
    })),
  };
}

/** @param {string} from */
function originOf(from) {
  const [source, stream = DEFAULT_STREAM] = from.split(".");
  return { source, stream };
}

/** @param {Fields} fields */
function fieldsOf(fields) {
  const typed = Array.isArray(fields)
    ? fields.map((name) => [name, "any"])
    : Object.entries(fields);
  return typed.map(([name, type]) => ({ name, type }));
}

/** @param {unknown} value */
function asReceived(value) {
  return parse(JSON.stringify(escape(value)));
}
