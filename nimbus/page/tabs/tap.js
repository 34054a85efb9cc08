import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { Feed } from "../feed.js";
import { refreshNow } from "../poll.js";
import { componentChoice } from "../widgets/fields.js";
import { Tail } from "../widgets/tail.js";
import { empty, taskName, time, tuple } from "../widgets/text.js";

const KEPT_SAMPLES = 300;

export class TapTab {
  id = "tap";
  title = "Tap";
  #isOn = false;
  /** @type {{ component: string, feed: Feed<Api.Sample> } | null} */
  #tapped = null;
  #tail = new Tail();

  /** @param {Page.Scope} scope */
  async refresh({ topology, selected: component }) {
    if (component === null) this.#isOn = false;
    if (component === null || !this.#isOn) return;
    if (this.#tapped?.component !== component)
      this.#tapped = { component, feed: new Feed(KEPT_SAMPLES) };
    const { feed } = this.#tapped;
    const { cursor, samples } = await api.tap(topology.name, component, feed.cursor);
    feed.add(cursor, samples);
  }

  /** @param {Page.Scope} scope */
  view(scope) {
    const onclick = () => {
      this.#isOn = !this.#isOn;
      redraw();
      refreshNow();
    };
    const tapped = this.#tapped?.component === scope.selected ? this.#tapped : null;
    const lines = tapped?.feed.entries.map(({ key, item }) =>
      h(
        "div.line",
        { key },
        time(item.time),
        h(
          "span.muted",
          {},
          taskName(tapped.component, item.task),
          item.stream !== "default" && `.${item.stream}`,
        ),
        tuple(item.tuple),
      ),
    );
    const hint = this.#isOn
      ? "Waiting for it to emit…"
      : "A tap shows a live sample of what a component emits.";
    return [
      h(
        "div.toolbar",
        {},
        componentChoice(scope, "Choose a component"),
        h(
          "button.primary",
          { disabled: scope.selected === null, onclick },
          this.#isOn ? "Stop tapping" : "Start tapping",
        ),
      ),
      lines?.length ? this.#tail.view("Samples", lines) : empty(hint),
    ];
  }
}
