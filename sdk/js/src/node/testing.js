// `gale/testing`. ../../types/testing.d.ts documents it.

import { fetch } from "../http/fetch.js";
import { escape, parse } from "../json.js";
import { DEFAULT_STREAM, Event } from "../protocol.js";
import { openTask } from "../tasks/open.js";
import { Time } from "../time.js";
import { effectsOf, noEffects } from "./effects.js";
import { network } from "./host.js";
import { keyPart } from "./key.js";
import { Store } from "./store.js";

/** @import { Effects, Fields, ServedRequest, ServedResponse, Settings } from "../../types/testing.js" */
/** @import { Setup } from "../protocol.js" */
/** @import { Task } from "../tasks/task.js" */

class Harness {
  /** @param {{ task: Task, setup: Setup, store: Store }} opened @param {Settings} settings */
  constructor({ task, setup, store }, settings) {
    this._task = task;
    this._setup = setup;
    this._store = store;
    this._settings = settings;
    this._streams = setup.streams.map(({ name }) => name);
  }

  /** @param {unknown[]} event */
  async _call(event) {
    return effectsOf(await this._task.call(asReceived(event), "[]"), this._streams);
  }
}

/** @param {Function} kind @param {Settings} settings */
async function opened(kind, settings) {
  const setup = setupOf(kind, settings);
  const store = new Store(Boolean(setup.stateful));
  const task = await openTask(kind, setup, (request) => store.answer(request));
  store.isOpen = true;
  return { task, setup, store };
}

export class BoltHarness extends Harness {
  #given = 0;

  /** @param {Function} kind @param {Settings} [settings] */
  static async open(kind, settings = {}) {
    return new BoltHarness(await opened(kind, settings), settings);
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
    return this.#give(this.#indexOf(from), values);
  }

  /** @param {number} milliseconds */
  async elapse(milliseconds) {
    const effects = noEffects();
    for (const row of this._store.elapse(milliseconds * 1000)) {
      await this.#give(this._setup.inputs.length - 1, row, effects);
    }
    return effects;
  }

  /** @param {Time | Date} time */
  async watermark(time) {
    const [effects, { micros }] = [noEffects(), time instanceof Date ? Time.fromDate(time) : time];
    for (let row; (row = this._store.takeEventTimer(micros));) {
      await this.#give(this._setup.inputs.length - 1, row, effects);
    }
    return effects;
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

  /** @param {string} from */
  #indexOf(from) {
    const { source, stream } = originOf(from);
    return this._setup.inputs.findIndex((it) => it.source === source && it.stream === stream);
  }

  /** @param {number} index @param {unknown[]} values @param {Effects} [soFar] */
  async #give(index, values, soFar) {
    const count = this._setup.inputs[index]?.fields.length;
    if (count === undefined) throw new RangeError("the harness has no such `input`");
    if (count !== values.length) throw new RangeError(`give ${count} values, one for each field`);
    const id = this.#given++;
    const rows = JSON.stringify([values.map((value) => escape(value))]);
    /** @param {unknown[]} state */
    const call = (state) => this._task.call([Event.PROCESS, id, [[index, 1]], ...state], rows);
    const { by, shared } = this._settings;
    const isSharing = shared !== undefined && index === this.#indexOf(shared);
    const { fields } = this._setup.inputs[index];
    const partOf = (/** @type {string} */ name) => {
      const place = fields.findIndex((field) => field.name === name);
      return keyPart(asReceived(values[place]), fields[place].type);
    };
    const key = by && !isSharing ? by.map(partOf) : null;
    const reply = await (this._setup.stateful
      ? this._store.transact(key, isSharing, call)
      : call([]));
    return effectsOf(reply, this._streams, id, soFar);
  }
}

export class SpoutHarness extends Harness {
  /** @param {Function} kind @param {Settings & { saved?: object }} [settings] */
  static async open(kind, settings = {}) {
    const harness = new SpoutHarness(await opened(kind, settings), settings);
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
function setupOf(kind, settings) {
  const { input, inputs, by, shared, emits = [], streams, direct, options, task, tasks } = settings;
  const stateful = (by ?? shared) !== undefined;
  const timers = stateful && { timers: [...(by ?? []), "due", "is_event_time"] };
  return {
    stateful,
    topology: "test",
    component: "tested",
    operator: kind?.name,
    task: task ?? 0,
    tasks: tasks ?? 1,
    options: asReceived(options ?? {}),
    inputs: Object.entries({ ...(input && { input }), ...inputs, ...timers }).map(
      ([from, fields]) => ({
        ...originOf(from),
        fields: fieldsOf(fields),
      }),
    ),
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
