import { explain } from "../api.js";
import { redraw } from "../dom.js";
import { refreshNow } from "../poll.js";

/** A request that the user makes: whether it is under way, and why it last failed. */
export class Action {
  isRunning = false;
  /** @type {string | null} */
  error = null;

  /**
   * Does nothing while an earlier one is under way.
   * @param {() => Promise<unknown>} request
   * @returns {Promise<boolean>} Whether it was done.
   */
  async run(request) {
    if (this.isRunning) return false;
    [this.isRunning, this.error] = [true, null];
    redraw();
    try {
      await request();
    } catch (error) {
      this.error = explain(error);
    }
    this.isRunning = false;
    redraw();
    refreshNow();
    return this.error === null;
  }
}
