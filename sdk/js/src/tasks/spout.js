import { clock } from "../clock.js";
import { escape, typeOf } from "../json.js";
import { Next } from "../operators.js";
import { underWay } from "../http/under-way.js";
import { Action, Event } from "../protocol.js";
import { CALL_SIZE, DONE, failure, settled, Task } from "./task.js";

/** @import { Message, Setup } from "../protocol.js" */

export class SpoutTask extends Task {
  /** @param {any} operator @param {Setup} setup */
  constructor(operator, setup) {
    super(operator, setup, true);
  }

  /** @param {Message} event @param {string} rows @returns {Promise<Message>} */
  async handle(event, rows) {
    try {
      switch (event[0]) {
        case Event.NEXT:
          return await this.#next(event[1]);
        case Event.SETTLED:
          return await this.#tell(event[1], event[2]);
        case Event.RESUME:
          return await this.attempt(null, () => this.operator.resume(event[1]));
        default:
          return await super.handle(event, rows);
      }
    } finally {
      this.#givePositions();
    }
  }

  /** @param {number} max */
  async #next(max) {
    const { operator, out, reply } = this;
    for (let step = 0; step < max; step++) {
      reply.begin(null);
      let next;
      try {
        next = operator.next(out) ?? Next.MORE;
        const isSettled = next instanceof Next && underWay.size === 0;
        if (!isSettled) next = (await settled(next)) ?? Next.MORE;
        if (!(next instanceof Next)) throw new TypeError("`next` must return a `Next`, or nothing");
      } catch (error) {
        reply.undo(error);
        throw error;
      }
      reply.commit();
      if (next.outcome) return next.outcome;
      const isEmptyHanded = reply.actions.length === reply.actionsBefore;
      if (isEmptyHanded || reply.size > CALL_SIZE || clock.isUp()) break;
    }
    return DONE;
  }

  /**
   * Tells the spout of every id, even if it throws on one, and keeps the first error.
   * @param {unknown[]} acked @param {unknown[]} failed
   */
  async #tell(acked, failed) {
    let outcome;
    for (const [method, ids] of Object.entries({ ack: acked, fail: failed })) {
      for (const id of ids) {
        try {
          const returned = this.operator[method](id);
          if (returned !== undefined || underWay.size > 0) await settled(returned);
        } catch (error) {
          outcome ??= failure(error);
        }
      }
    }
    return outcome ?? DONE;
  }

  #givePositions() {
    const positions = this.operator.positions();
    if (!positions || typeOf(positions) !== "map") {
      throw new TypeError("`positions` must return an object, with a position for each split");
    }
    const escaped = /** @type {object} */ (escape(positions, this.reply));
    if (Object.keys(escaped).length > 0) this.reply.actions.push([Action.POSITIONS, escaped]);
  }
}
