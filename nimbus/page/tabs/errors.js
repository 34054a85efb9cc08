import * as api from "../api.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { componentChoice } from "../widgets/fields.js";
import { empty, prose, taskName, time } from "../widgets/text.js";

/** @param {Api.ErrorGroup} group */
const keyOf = ({ component, id }) => `${component} ${id}`;

export class ErrorsTab {
  id = "errors";
  title = "Errors";
  /** @type {Api.ErrorGroup[]} */
  #groups = [];
  /** @type {Map<string, Api.ErrorGroup>} Those that are being read, as they were when they were opened. */
  #opened = new Map();

  count() {
    return this.#groups.length;
  }

  /** @param {Page.Scope} scope */
  async refresh({ topology }) {
    const heard = await api.errors(topology.name);
    const all = new Map([
      ...this.#opened,
      ...heard.map((it) => /** @type {const} */ ([keyOf(it), it])),
    ]);
    // By their first time, so that errors which recur do not swap places under the reader.
    this.#groups = [...all.values()].sort((a, b) => Date.parse(b.first) - Date.parse(a.first));
  }

  /** @param {Page.Scope} scope */
  view(scope) {
    const { selected, select } = scope;
    const shown = this.#groups.filter((it) => it.component === (selected ?? it.component));
    const elsewhere = this.#groups.length - shown.length;
    return [
      h(
        "div.toolbar",
        {},
        componentChoice(scope),
        elsewhere > 0 && [
          h(
            "span.muted",
            {},
            prose(`Other components have ${plural(elsewhere, "kind")} of error.`),
          ),
          h("button.link", { onclick: () => select(null) }, "Show all"),
        ],
      ),
      shown.length
        ? h(
            "div.entries",
            {},
            shown.map((it) => this.#entry(it)),
          )
        : empty(selected === null ? "No errors." : `\`${selected}\` has no errors.`),
    ];
  }

  /** @param {Api.ErrorGroup} group */
  #entry(group) {
    const key = keyOf(group);
    const { task, text, wordings } = this.#opened.get(key) ?? group;
    const ontoggle = (/** @type {ToggleEvent} */ { newState }) => {
      if (newState === "closed") this.#opened.delete(key);
      else if (!this.#opened.has(key)) this.#opened.set(key, group);
    };
    return h(
      "details.entry",
      { key, ontoggle, open: this.#opened.has(key) },
      h(
        "summary",
        {},
        time(group.last),
        h("span.name", {}, taskName(group.component, task)),
        h("span.gist", {}, text.split("\n")[0]),
        wordings.length > 1 && h("span.muted", {}, "in several wordings"),
        group.count > 1 &&
          h("span.muted", {}, `${count(group.count)} times since `, time(group.first)),
      ),
      h("pre", {}, text),
      wordings.length > 1 && [
        h("p.muted", {}, "Its latest wordings:"),
        h("pre", {}, wordings.join("\n")),
      ],
    );
  }
}
