// The field that finds components by a part of their names.

import { h } from "../dom.js";
import { searchField } from "../widgets/fields.js";

export class Finder {
  #text = "";

  /** Whether this one is left out by what has been typed. @param {string} id */
  excludes(id) {
    return !id.toLowerCase().includes(this.#text.trim().toLowerCase());
  }

  /**
   * Typing goes to the first component that fits, and Enter to the next.
   * @param {Page.Scope} scope
   */
  view({ topology, selected, select }) {
    const found = () => Object.keys(topology.components).filter((id) => !this.excludes(id));
    const typed = (/** @type {string} */ text) => {
      this.#text = text;
      if (text.trim()) select(found()[0] ?? null);
    };
    const [all, isUsed] = [found(), this.#text.trim() !== ""];
    const place = all.indexOf(selected ?? "") + 1;
    const onkeydown = (/** @type {KeyboardEvent} */ { key }) => {
      if (key === "Enter" && all.length) select(all[place % all.length]);
    };
    return h(
      "span.finder",
      { onkeydown },
      isUsed &&
        h("span.muted", { role: "status" }, all.length ? `${place} of ${all.length}` : "None"),
      searchField("Find a component", this.#text, typed),
    );
  }
}
