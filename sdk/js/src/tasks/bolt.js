import { clock } from "../clock.js";
import { explain, Retry } from "../errors.js";
import { underWay } from "../http/under-way.js";
import { Event, Outcome } from "../protocol.js";
import { CALL_SIZE, settled, Task } from "./task.js";

/** @import { Message } from "../protocol.js" */

export class BoltTask extends Task {
  /** @param {Message} event @param {string} rows @returns {Promise<Message>} */
  async handle(event, rows) {
    switch (event[0]) {
      case Event.PROCESS:
        return this.process(this.tuplesOf(event, rows));
      case Event.TICK:
        return this.attempt(null, () => this.operator.tick(this.out));
      case Event.FLUSH:
        return this.attempt(null, () => this.operator.flush(this.out));
      case Event.FINISH:
        return this.attempt(null, () => this.operator.finish(this.out));
      default:
        return super.handle(event, rows);
    }
  }

  /** @param {import("../tuple.js").Tuple[]} tuples @returns {Promise<Message>} */
  async process(tuples) {
    const { operator, out, reply } = this;
    let taken = 0;
    // `attempt` is written out here, since a promise for each tuple would show.
    while (taken < tuples.length) {
      const tuple = tuples[taken];
      reply.begin(tuple._id);
      try {
        const returned = operator.process(tuple, out);
        if (returned !== undefined || underWay.size > 0) await settled(returned);
        reply.commit();
      } catch (error) {
        reply.undo(error);
        if (error instanceof Retry) return [Outcome.RETRY, taken, explain(error)];
        reply.charge(tuple._id, error);
      }
      taken++;
      if (reply.size > CALL_SIZE || clock.isUp()) break;
    }
    return [Outcome.DONE, taken];
  }
}
