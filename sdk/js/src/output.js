import { explain } from "./errors.js";
import { escape, SCALAR_SIZE, typeOf } from "./json.js";
import { Action } from "./protocol.js";
import { Stream } from "./stream.js";
import { LONG_TEXT } from "./stringify.js";
import { idOf } from "./tuple.js";

/** @import * as api from "../types/index.js" */
/** @import { Reply } from "./reply.js" */

const MAX_TASK = 2 ** 32 - 1;

/** @implements {api.Emitter} */
class Emitter {
  /**
   * @param {Output} out @param {Stream} stream
   * @param {number} [task] @param {number[]} [anchors] @param {unknown} [id]
   */
  constructor(out, stream, task, anchors, id) {
    this._out = out;
    this._stream = stream;
    this._task = task;
    this._anchors = anchors;
    this._id = id;
  }

  /** @param {string} name */
  to(name) {
    const stream = this._out._streams.get(name);
    if (!stream)
      throw new RangeError(`there is no stream \`${name}\`: declare it under \`streams\``);
    return new Emitter(this._out, stream, this._task, this._anchors, this._id);
  }

  /** @param {number} task */
  direct(task) {
    if (!Number.isInteger(task) || task < 0 || task > MAX_TASK) {
      throw new RangeError(`there is no task ${task}; give an index from 0`);
    }
    return new Emitter(this._out, this._stream, task, this._anchors, this._id);
  }

  /** @param {api.Tuple[]} inputs */
  anchored(...inputs) {
    const anchors = inputs.map(idOf).concat(this._anchors ?? []);
    return new Emitter(this._out, this._stream, this._task, anchors, this._id);
  }

  /** @param {api.Id} id */
  withId(id) {
    if (!this._out._isSpout) throw new TypeError("only a spout emits with an id");
    if (typeOf(id) !== "int") throw new TypeError("an id must be a 64-bit int");
    return new Emitter(this._out, this._stream, this._task, this._anchors, escape(id));
  }

  /** @param {unknown[]} values */
  emit(...values) {
    const { _stream: stream, _task: task, _id: id } = this;
    const reply = this._out._reply;
    stream.escapeRow(values, reply);
    stream.checkTarget(task);
    const action =
      id === undefined
        ? [Action.EMIT, stream.index, 1, anchorsOf(this._anchors, reply)]
        : [Action.EMIT_WITH_ID, stream.index, 1, id];
    if (task !== undefined) action.push(task);
    reply.emit(action, values);
  }

  /** @param {Readonly<Record<string, unknown>>} fields */
  emitFields(fields) {
    this.emit(...this._stream.inOrder(fields));
  }
}

/** @param {number[] | undefined} named @param {Reply} reply */
function anchorsOf(named, reply) {
  const { current } = reply;
  let anchors = current;
  if (named?.length) anchors = typeof current === "number" ? [...named, current] : named;
  if (Array.isArray(anchors)) reply.size += SCALAR_SIZE * anchors.length;
  return anchors;
}

/** @implements {api.Output} */
export class Output {
  /**
   * @param {Reply} reply @param {import("./protocol.js").StreamSetup[]} setups
   * @param {boolean} isSpout
   */
  constructor(reply, setups, isSpout) {
    const streams = setups.map((setup, index) => new Stream(setup, index));
    const [first] = streams;
    this._reply = reply;
    this._isSpout = isSpout;
    this._streams = new Map(streams.map((stream) => [stream.name, stream]));
    this._default = new Emitter(this, first);
    /** How many values make an emit that needs no action of its own. */
    this._plainCount = first.directTasks === null ? first.names.length : -1;
    this._takesText = first.types.map((type) => type === "any" || type === "string");
    this._takesInt = first.types.map((type) => type === "any" || type === "int");
  }

  /**
   * The sandbox interprets, so each call shows: the commonest values are checked in place.
   * @param {unknown[]} values
   */
  emit(...values) {
    const reply = this._reply;
    const count = values.length;
    if (count !== this._plainCount || reply.current === undefined) {
      return this._default.emit(...values);
    }
    for (let place = 0; place < count; place++) {
      const value = values[place];
      if (
        typeof value === "string" &&
        this._takesText[place] &&
        value.length <= LONG_TEXT &&
        value.isWellFormed()
      ) {
        reply.size += value.length + 4;
      } else if (
        typeof value === "number" &&
        value > 0 &&
        (value | 0) === value &&
        this._takesInt[place]
      ) {
        reply.size += 8;
      } else {
        values[place] = this._default._stream.escapeField(place, value, reply);
      }
    }
    reply.rows.push(values);
  }

  /** @param {Readonly<Record<string, unknown>>} fields */
  emitFields(fields) {
    this.emit(...this._default._stream.inOrder(fields));
  }

  /** @param {string} stream */
  to(stream) {
    return this._default.to(stream);
  }

  /** @param {number} task */
  direct(task) {
    return this._default.direct(task);
  }

  /** @param {api.Tuple[]} inputs */
  anchored(...inputs) {
    return this._default.anchored(...inputs);
  }

  /** @param {api.Id} id */
  withId(id) {
    return this._default.withId(id);
  }

  /** @param {api.Tuple} input */
  hold(input) {
    this._reply.act([Action.HOLD, idOf(input)]);
    return input;
  }

  /** @param {api.Tuple} input */
  ack(input) {
    this._reply.act([Action.ACK, idOf(input)]);
  }

  /** @param {api.Tuple} input @param {unknown} cause */
  fail(input, cause) {
    this._reply.act([Action.FAIL, idOf(input), explain(cause)]);
  }

  /** @param {api.Tuple} input @param {unknown} cause */
  reject(input, cause) {
    this._reply.act([Action.REJECT, idOf(input), explain(cause)]);
  }

  /** @param {Uint8Array | string} raw @param {string} origin @param {unknown} cause */
  unreadable(raw, origin, cause) {
    if (!this._isSpout)
      throw new TypeError("only a spout has unreadable records; throw a `Reject`");
    const bytes = typeof raw === "string" ? new TextEncoder().encode(raw) : raw;
    if (!(bytes instanceof Uint8Array)) throw new TypeError("a record is a string or a Uint8Array");
    const where = String(origin).toWellFormed();
    this._reply.act([Action.UNREADABLE, explain(cause), where, escape(bytes, this._reply)]);
  }
}
