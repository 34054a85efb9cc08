import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { millis } from "../format.js";
import { refreshNow } from "../poll.js";
import { choice } from "../widgets/fields.js";
import { badge, empty, time } from "../widgets/text.js";
import { waterfall } from "./waterfall.js";

/** Of the complete ones, and as many of the others, so that a rare failure is not pushed out. */
const KEPT_TRACES = 50;
const RATES = ["1", "10", "100"].map((rate) => [rate, `${rate} a second`]);
/** Failures are rare, so to find one takes the highest rate, as `gale trace --failed` does. */
const RATE_FOR = new Map([
  ["all", "1"],
  ["troubled", "100"],
]);
const KINDS = [
  ["all", "All trees"],
  ["troubled", "Failed or incomplete"],
];

/** @param {Api.Trace} trace */
const isTroubled = (trace) => trace.state !== "complete";

export class TracesTab {
  id = "traces";
  title = "Traces";
  #isOn = false;
  #rate = "1";
  #kind = "all";
  /** @type {string | null} */
  #cursor = null;
  /** @type {Api.Trace[]} Newest first. */
  #traces = [];
  /** @type {Api.Trace | undefined} It stays drawn after it has left the list. */
  #drawn;

  /** @param {Page.Scope} scope */
  async refresh({ topology }) {
    if (!this.#isOn) return;
    const { cursor, traces } = await api.traces(topology.name, Number(this.#rate), this.#cursor);
    const kept = [0, 0];
    this.#cursor = cursor;
    this.#traces = [...traces.reverse(), ...this.#traces].filter(
      (it) => ++kept[Number(isTroubled(it))] <= KEPT_TRACES,
    );
  }

  view() {
    const listed = this.#kind === "all" ? this.#traces : this.#traces.filter(isTroubled);
    const drawn = (this.#drawn ??= listed[0]);
    const onclick = () => {
      this.#isOn = !this.#isOn;
      redraw();
      refreshNow();
    };
    const hint = this.#isOn
      ? "Waiting for such a tree to end…"
      : "A trace follows a sampled tuple through its whole tree, with the time waited and spent at each bolt.";
    return [
      h(
        "div.toolbar",
        {},
        h("button.primary", { onclick }, this.#isOn ? "Stop tracing" : "Start tracing"),
        choice("Trees from each spout", RATES, this.#rate, (rate) => (this.#rate = rate)),
        choice(
          "Show",
          KINDS,
          this.#kind,
          (kind) =>
            ([this.#kind, this.#rate, this.#drawn] = [kind, RATE_FOR.get(kind) ?? "1", undefined]),
        ),
      ),
      drawn
        ? h(
            "div.traces",
            {},
            h(
              "div.trace-list",
              {},
              listed.map((it) => this.#item(it)),
            ),
            waterfall(drawn),
          )
        : empty(hint),
    ];
  }

  /** @param {Api.Trace} trace */
  #item(trace) {
    const onclick = () => {
      this.#drawn = trace;
      redraw();
    };
    return h(
      "button",
      { key: trace.id, onclick, "aria-pressed": String(trace === this.#drawn) },
      time(trace.time),
      badge(trace.state),
      h("span", {}, millis(trace.duration_ms)),
    );
  }
}
