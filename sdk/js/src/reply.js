import { explain, Reject, Retry } from "./errors.js";
import { log } from "./log.js";
import { Action } from "./protocol.js";
import { stringify, Tally } from "./stringify.js";

/** @import { Message } from "./protocol.js" */

/**
 * What one call will return. Each of the user's methods runs between `begin` and either `commit`
 * or `undo`.
 */
export class Reply extends Tally {
  /** @type {unknown[][]} */
  rows = [];
  /** @type {Message[]} */
  actions = [];
  /** Rows beyond this many are on the default stream and have no action yet. */
  covered = 0;
  /**
   * The input or the batch that is being processed; undefined while no method runs.
   * @type {number | number[] | null | undefined}
   */
  current = undefined;
  rowsBefore = 0;
  actionsBefore = 0;

  /** @param {number | number[] | null} current */
  begin(current) {
    this.current = current;
    this.rowsBefore = this.covered;
    this.actionsBefore = this.actions.length;
  }

  commit() {
    this.cover();
    this.current = undefined;
  }

  /** @param {unknown} error */
  undo(error) {
    const current = [this.current].flat();
    this.current = undefined;
    this.rows.length = this.covered = this.rowsBefore;
    const isBlameless = error instanceof Reject || error instanceof Retry;
    // The bolt has let go of what it settled, and what it made of those tuples is gone.
    for (const [code, input] of this.actions.splice(this.actionsBefore)) {
      if (code < Action.ACK || code > Action.REJECT || current.includes(input)) continue;
      this.actions.push(
        isBlameless ? [Action.RELEASE, input] : [Action.FAIL, input, explain(error)],
      );
    }
  }

  /** Fails or rejects an input. @param {number} input @param {unknown} error */
  charge(input, error) {
    const cause = explain(error);
    this.size += cause.length;
    this.actions.push([error instanceof Reject ? Action.REJECT : Action.FAIL, input, cause]);
  }

  /** An action of the running method. @param {Message} action */
  act(action) {
    this.checkRunning();
    this.cover();
    this.actions.push(action);
  }

  /** @param {Message} action @param {unknown[]} row */
  emit(action, row) {
    this.act(action);
    this.covered = this.rows.push(row);
  }

  checkRunning() {
    if (this.current !== undefined) return;
    const error = new Error("`out` was used after its method had ended; is an `await` missing?");
    // Nothing is likely to catch it.
    log.error(error);
    throw error;
  }

  cover() {
    const count = this.rows.length - this.covered;
    if (count === 0) return;
    this.actions.push([Action.EMIT, 0, count, this.current]);
    this.covered += count;
  }

  /** Gives it as text, and starts the next. @param {Message} outcome */
  conclude(outcome) {
    this.actions.push(outcome);
    const texts = { actions: stringify(this.actions, this), rows: stringify(this.rows, this) };
    this.actions = [];
    this.rows = [];
    this.size = this.covered = 0;
    this.hasLongText = false;
    return texts;
  }
}
