import { clock } from "../clock.js";
import { explain, Retry } from "../errors.js";
import { Action, Event, Outcome } from "../protocol.js";
import { BoltTask } from "./bolt.js";
import { CALL_SIZE, DONE } from "./task.js";

/** @import { Message, Setup } from "../protocol.js" */
/** @import { Tuple } from "../tuple.js" */

export class BatchTask extends BoltTask {
  /** @type {Tuple[]} */
  #waiting = [];
  #size;
  #waitMicros;

  /** @param {any} operator @param {Setup} setup */
  constructor(operator, setup) {
    super(operator, setup);
    const { batchSize, batchWait } = operator;
    if (!Number.isSafeInteger(batchSize) || batchSize < 1) {
      throw new RangeError("`batchSize` must be a whole number, 1 or more");
    }
    if (typeof batchWait !== "number" || !(batchWait >= 0)) {
      throw new RangeError("`batchWait` must be a number of milliseconds, 0 or more");
    }
    this.#size = batchSize;
    this.#waitMicros = Math.min(Math.round(batchWait * 1000), Number.MAX_SAFE_INTEGER);
  }

  /** @param {Message} event @param {string} rows @returns {Promise<Message>} */
  async handle(event, rows) {
    if (event[0] !== Event.WAKE && event[0] !== Event.FLUSH) return super.handle(event, rows);
    try {
      await this.#settleWaiting();
    } catch (error) {
      return this.#retry(0, error);
    }
    return event[0] === Event.FLUSH ? super.handle(event, rows) : DONE;
  }

  /** @param {Tuple[]} tuples @returns {Promise<Message>} */
  async process(tuples) {
    const [waiting, { reply }] = [this.#waiting, this];
    let [taken, hasBegun] = [0, false];
    try {
      // A full one is left only by a `Retry`.
      if (waiting.length >= this.#size) await this.#settleWaiting();
      for (const tuple of tuples) {
        hasBegun ||= waiting.length === 0;
        waiting.push(tuple);
        reply.actions.push([Action.HOLD, tuple._id]);
        taken++;
        if (waiting.length < this.#size) continue;
        await this.#settleWaiting();
        clock.lookSoon();
        if (reply.size > CALL_SIZE || clock.isUp()) break;
      }
    } catch (error) {
      return this.#retry(taken, error);
    }
    if (hasBegun && waiting.length > 0) reply.actions.push([Action.WAKE_AFTER, this.#waitMicros]);
    return [Outcome.DONE, taken];
  }

  /** @param {number} taken @param {unknown} error */
  #retry(taken, error) {
    // No more input may come to bring the batch up again.
    this.reply.actions.push([Action.WAKE_AFTER, 0]);
    return [Outcome.RETRY, taken, explain(error)];
  }

  /** Settles all that is waiting, or else throws a `Retry` and keeps the rest. */
  async #settleWaiting() {
    const waiting = this.#waiting;
    let size = waiting.length;
    while (waiting.length > 0) {
      try {
        await this.#settle(waiting.slice(0, size));
      } catch (error) {
        if (error instanceof Retry) throw error;
        if (size > 1) {
          size = 1;
          continue;
        }
        this.reply.charge(waiting[0]._id, error);
      }
      waiting.splice(0, size);
    }
  }

  /** @param {Tuple[]} batch */
  async #settle(batch) {
    const { actions } = this.reply;
    const [ids, before] = [batch.map((tuple) => tuple._id), actions.length];
    await this.attempt(ids, () => this.operator.processBatch(batch, this.out));
    const unsettled = new Set(ids);
    for (const [code, input] of actions.slice(before)) {
      if (code >= Action.HOLD && code <= Action.REJECT) unsettled.delete(input);
    }
    for (const input of unsettled) actions.push([Action.ACK, input]);
  }
}
