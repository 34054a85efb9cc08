// Nimbus does the filtering, since it keeps far more lines than the page does.

import { choose, chosen } from "../address.js";
import * as api from "../api.js";
import { h } from "../dom.js";
import { Feed } from "../feed.js";
import { count, plural } from "../format.js";
import { refreshNow } from "../poll.js";
import { searchField } from "../widgets/fields.js";
import { Tail } from "../widgets/tail.js";
import { empty, time } from "../widgets/text.js";

/** How many lines are shown at first and are added by each click, and the most that the API gives. */
const [STEP, MOST_LINES] = [1000, 10_000];

export class LogsTab {
  id = "logs";
  title = "Logs";
  #tail = new Tail();
  /** What is wanted. Each change makes a new one. */
  #query = { filter: chosen("log") ?? "", limit: STEP };
  /**
   * The end of the log with no gap in it, how many lines that fit come before it, and how many lines
   * Nimbus no longer has.
   * @type {{ query: object, feed: Feed<Api.LogLine>, earlier: number, dropped: number } | null}
   */
  #shown = null;

  /** @param {Page.Scope} scope */
  async refresh({ topology }) {
    const query = this.#query;
    let shown = this.#shown?.query === query ? this.#shown : null;
    let log = await api.logs(topology.name, { ...query, after: shown?.feed.cursor ?? null });
    // Another leader answers, or more lines have come than are shown.
    if (shown && !log.continues) {
      [shown, log] = [null, await api.logs(topology.name, { ...query, after: null })];
    }
    if (query !== this.#query) return;
    shown ??= { query, feed: new Feed(query.limit), earlier: log.earlier, dropped: 0 };
    shown.earlier += shown.feed.add(log.cursor, log.lines);
    this.#shown = { ...shown, dropped: log.dropped };
  }

  /** @type {(filter: string, limit: number) => void} */
  #ask = (filter, limit) => {
    this.#query = { filter, limit };
    choose("log", filter || null);
    refreshNow();
  };

  view() {
    const [{ filter }, shown] = [this.#query, this.#shown];
    const fits = (/** @type {Api.LogLine} */ { source, text }) =>
      `${source} ${text}`.toLowerCase().includes(filter.toLowerCase());
    const lines = shown?.feed.entries
      .filter(({ item }) => fits(item))
      .map(({ key, item }) =>
        h(
          "div.line",
          { key, class: item.text.match(/^(error|warning):/)?.[1] },
          time(item.time),
          h("span.muted", {}, item.source),
          h("span", {}, item.text),
        ),
      );
    const none = filter ? "No line has that text." : "No lines.";
    return [
      h(
        "div.toolbar",
        {},
        searchField("Filter lines", filter, (text) => this.#ask(text, STEP)),
        shown?.query === this.#query && this.#omissions(shown),
      ),
      lines?.length
        ? this.#tail.view("Log", lines)
        : empty(shown?.query === this.#query ? none : "Searching…"),
    ];
  }

  /** @param {{ earlier: number, dropped: number }} shown */
  #omissions({ earlier, dropped }) {
    const { filter, limit } = this.#query;
    const more = () => this.#ask(filter, limit + STEP);
    return [
      earlier > 0 &&
        h("span.muted", { role: "status" }, `Not shown: ${plural(earlier, "earlier line")}.`),
      earlier > 0 && limit < MOST_LINES && h("button.link", { onclick: more }, "Show earlier"),
      dropped > 0 && h("span.muted", {}, `Nimbus no longer has the oldest ${count(dropped)}.`),
    ];
  }
}
