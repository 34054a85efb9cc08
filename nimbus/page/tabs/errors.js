import * as api from "../api.js";
import { h } from "../dom.js";
import { componentChoice } from "../widgets/fields.js";
import { empty, taskName, time } from "../widgets/text.js";

export class ErrorsTab {
  id = "errors";
  title = "Errors";
  /** @type {Api.TaskError[]} */
  #errors = [];

  count() {
    return this.#errors.length;
  }

  /** @param {Page.Scope} scope */
  async refresh({ topology }) {
    const errors = await api.errors(topology.name);
    // By their first time, so that errors which recur do not swap places under the reader.
    this.#errors = errors.sort((a, b) => Date.parse(b.first) - Date.parse(a.first));
  }

  /** @param {Page.Scope} scope */
  view(scope) {
    const shown = this.#errors.filter((it) => it.component === (scope.selected ?? it.component));
    return [
      h("div.toolbar", {}, componentChoice(scope)),
      shown.length ? h("div.entries", {}, shown.map(entry)) : empty("No errors."),
    ];
  }
}

/** @param {Api.TaskError} error */
function entry({ component, task, text, first, last }) {
  return h(
    "details.entry",
    { key: `${component} ${text}` },
    h(
      "summary",
      {},
      time(last),
      h("span.name", {}, taskName(component, task)),
      h("span.gist", {}, text.split("\n")[0]),
      first !== last && h("span.muted", {}, "since ", time(first)),
    ),
    h("pre", {}, text),
  );
}
