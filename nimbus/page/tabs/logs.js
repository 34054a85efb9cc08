import * as api from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { searchField } from "../widgets/fields.js";
import { Tail } from "../widgets/tail.js";
import { empty, time } from "../widgets/text.js";

const KEPT_LINES = 1000;

export class LogsTab {
  id = "logs";
  title = "Logs";
  /** @type {Feed<Api.LogLine>} */
  #feed = new Feed(KEPT_LINES);
  #tail = new Tail();
  #search = "";

  /** @param {Page.Scope} scope */
  async refresh({ topology }) {
    const { cursor, lines } = await api.logs(topology.name, this.#feed.cursor);
    this.#feed.add(cursor, lines);
  }

  view() {
    const search = this.#search.toLowerCase();
    const lines = this.#feed.entries
      .filter(({ item }) => `${item.source} ${item.text}`.toLowerCase().includes(search))
      .map(({ key, item }) =>
        h(
          "div.line",
          { key, class: item.text.match(/^(error|warning):/)?.[1] },
          time(item.time),
          h("span.muted", {}, item.source),
          h("span", {}, item.text),
        ),
      );
    return [
      h(
        "div.toolbar",
        {},
        searchField("Filter lines", this.#search, (text) => (this.#search = text)),
      ),
      lines.length ? this.#tail.view("Log", lines) : empty("No lines."),
    ];
  }
}
