import { clock } from "../clock.js";
import { explain, Retry } from "../errors.js";
import { allAnswered, underWay } from "../http/under-way.js";
import { parse } from "../json.js";
import { Output } from "../output.js";
import { Outcome } from "../protocol.js";
import { Reply } from "../reply.js";
import { Input, Tuple } from "../tuple.js";

/** @import { Message, Setup } from "../protocol.js" */

/** A call hands back what it has at about this size, so that it stays within its memory. */
export const CALL_SIZE = 1 << 18;

export const DONE = [Outcome.DONE, 0];

/** An opened bolt or spout. It turns the host's events into calls of the user's methods. */
export class Task {
  /** @param {any} operator @param {Setup} setup @param {boolean} [isSpout] */
  constructor(operator, setup, isSpout = false) {
    this.operator = operator;
    this.inputs = setup.inputs.map((input) => new Input(input));
    this.reply = new Reply();
    this.out = new Output(this.reply, setup.streams, isSpout);
  }

  /** @param {Message} event @param {string} rows */
  async call(event, rows) {
    clock.start();
    return this.reply.conclude(await this.handle(event, rows).catch(failure));
  }

  /** @param {Message} event @param {string} _rows @returns {Promise<Message>} its outcome */
  async handle(event, _rows) {
    throw new Error(`this task cannot take event ${event[0]}`);
  }

  /**
   * Runs one of the user's methods, and undoes what it did if it throws.
   * @param {number[] | null} batch @param {() => unknown} method
   */
  async attempt(batch, method) {
    this.reply.begin(batch);
    try {
      const returned = method();
      if (returned !== undefined || underWay.size > 0) await settled(returned);
    } catch (error) {
      this.reply.undo(error);
      throw error;
    }
    this.reply.commit();
    return DONE;
  }

  /** @param {Message} event @param {string} text */
  tuplesOf([, first, runs], text) {
    const rows = parse(text);
    let place = 0;
    for (const [index, count] of runs) {
      const input = this.inputs[index];
      for (const end = place + count; place < end; place++) {
        rows[place] = new Tuple(rows[place], input, first + place);
      }
    }
    return /** @type {Tuple[]} */ (rows);
  }
}

/** Waits for what a method returned, and for the requests that it sent. @param {any} returned */
export async function settled(returned) {
  // None of a generator's body has run, yet its input would be acked.
  if (/Generator$/.test(returned?.[Symbol.toStringTag])) {
    throw new TypeError("a method cannot be a generator; call `out.emit`");
  }
  try {
    return await returned;
  } finally {
    if (underWay.size > 0) await allAnswered();
  }
}

/** @param {unknown} error @returns {Message} */
export function failure(error) {
  return error instanceof Retry
    ? [Outcome.RETRY, 0, explain(error)]
    : [Outcome.FAILED, explain(error)];
}
