import { explain, isOutage, isUnanswered } from "../api.js";
import { redraw } from "../dom.js";
import { refreshNow } from "../poll.js";

/** How long the news stays that a request was not carried out while Nimbus was away. */
const NOTICE_MS = 10_000;

/** A request that the user makes: whether it is under way, and why it last failed. */
export class Action {
  isRunning = false;
  /** @type {string | null} */
  error = null;
  /**
   * Set while Nimbus has not said whether the last request was carried out.
   * @type {{ shows(topology: Api.Topology): boolean, why: string, until?: number } | null}
   */
  #doubt = null;

  /**
   * Does nothing while an earlier one is under way.
   * @param {() => Promise<unknown>} request
   * @param {(topology: Api.Topology) => boolean} shows Whether a topology shows that it was done.
   * @returns {Promise<boolean>} Whether it was done.
   */
  async run(request, shows) {
    if (this.isRunning) return false;
    [this.isRunning, this.error, this.#doubt] = [true, null, null];
    redraw();
    try {
      await request();
    } catch (error) {
      const why = isUnanswered(error) ? "Nimbus did not answer" : explain(error);
      if (isOutage(error)) this.#doubt = { shows, why };
      this.error = this.#doubt ? `It is not yet known whether this was done: ${why}.` : why;
    }
    this.isRunning = false;
    redraw();
    refreshNow();
    return this.error === null;
  }

  /**
   * Settles a request that got no answer, by what Nimbus says now that it answers again.
   * @param {Api.Topology} topology
   * @returns {boolean} Whether that request has turned out to be done.
   */
  review(topology) {
    const doubt = this.#doubt;
    if (!doubt) return false;
    const isDone = doubt.shows(topology);
    if (!isDone && topology.state === "rebalancing") return false;
    doubt.until ??= performance.now() + NOTICE_MS;
    this.error = `This was not done: ${doubt.why}. Try again.`;
    if (isDone || performance.now() > doubt.until) this.dismiss();
    return isDone;
  }

  dismiss() {
    [this.error, this.#doubt] = [null, null];
  }
}
