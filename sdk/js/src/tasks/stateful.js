import { clock } from "../clock.js";
import { explain, Retry } from "../errors.js";
import { underWay } from "../http/under-way.js";
import { Action, Event, Outcome } from "../protocol.js";
import { BoltTask } from "./bolt.js";
import { CALL_SIZE, settled } from "./task.js";

/** @import { Message, Setup } from "../protocol.js" */
/** @import { Call } from "../state/call.js" */

export class StatefulTask extends BoltTask {
  #call;

  /** @param {any} operator @param {Setup} setup @param {Call} call */
  constructor(operator, setup, call) {
    super(operator, setup);
    this.#call = call;
  }

  /** @param {Message} event @param {string} rows @returns {Promise<Message>} */
  async handle(event, rows) {
    if (event[0] !== Event.PROCESS) return super.handle(event, rows);
    this.#call.begin(event[4], this.reply);
    try {
      return await this.#process(this.tuplesOf(event, rows), event[3]);
    } finally {
      this.reply.actions.push([Action.VALUES, this.#call.end()]);
    }
  }

  /**
   * It stops at the first failure, so that no later input sees what the host has yet to undo.
   * @param {import("../tuple.js").Tuple[]} tuples @param {number[]} slots
   */
  async #process(tuples, slots) {
    const { operator, out, reply } = this;
    const [call, timers] = [this.#call, this.inputs.at(-1)];
    let taken = 0;
    while (taken < tuples.length) {
      const tuple = tuples[taken];
      reply.begin(tuple._id);
      call.input = tuple._id;
      call.slot = slots[taken];
      try {
        const returned =
          tuple._input === timers ? operator.timer(tuple, out) : operator.process(tuple, out);
        if (returned !== undefined || underWay.size > 0) await settled(returned);
        if (reply.actions.length > reply.actionsBefore) this.#refuseSettling();
        reply.commit();
      } catch (error) {
        reply.undo(error);
        if (error instanceof Retry) return [Outcome.RETRY, taken, explain(error)];
        reply.charge(tuple._id, error);
        return [Outcome.DONE, taken + 1];
      }
      call.keep();
      taken++;
      if (reply.size > CALL_SIZE || clock.isUp()) break;
    }
    return [Outcome.DONE, taken];
  }

  #refuseSettling() {
    const { actions, actionsBefore } = this.reply;
    if (actions.slice(actionsBefore).every(([code]) => code === Action.EMIT)) return;
    actions.length = actionsBefore;
    throw new Error(
      "a stateful bolt cannot hold or settle inputs itself: keep them in state, or throw",
    );
  }
}
