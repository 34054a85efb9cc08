// The tabs at the foot of a topology's screen.

import { moveTo } from "../address.js";
import { explain } from "../api.js";
import { h, redraw } from "../dom.js";
import { compact } from "../format.js";
import { refreshNow } from "../poll.js";
import { problem } from "../widgets/text.js";
import { ComponentsTab } from "./components.js";
import { DeadLettersTab } from "./dead-letters.js";
import { ErrorsTab } from "./errors.js";
import { HistoryTab } from "./history.js";
import { LogsTab } from "./logs.js";
import { scalingTab } from "./scaling.js";
import { TapTab } from "./tap.js";
import { TasksTab } from "./tasks.js";
import { TracesTab } from "./traces.js";
import { WorkersTab } from "./workers.js";

export class Tabs {
  #name;
  #errors = new ErrorsTab();
  /** @type {Page.Tab[]} */
  #all = [
    new ComponentsTab(),
    new TasksTab(),
    this.#errors,
    new LogsTab(),
    new DeadLettersTab(),
    new TapTab(),
    new TracesTab(),
    new WorkersTab(),
    scalingTab,
    new HistoryTab(),
  ];
  #open;
  /** @type {string | null} Why the open tab could not be refreshed. */
  #failure = null;
  #wantsFocus = false;

  /**
   * @param {string} name The topology's.
   * @param {string | undefined} id
   */
  constructor(name, id) {
    this.#name = name;
    this.#open = this.#find(id);
  }

  /** @param {string | undefined} id */
  #find(id) {
    return this.#all.find((tab) => tab.id === id) ?? this.#all[0];
  }

  /** Opens a tab, and takes the user there. @param {string} id */
  reveal(id) {
    [this.#open, this.#failure, this.#wantsFocus] = [this.#find(id), null, true];
    moveTo(`#/topologies/${this.#name}/${id}`);
    redraw();
    refreshNow();
  }

  /** @param {Page.Scope} scope */
  async refresh(scope) {
    const open = this.#open;
    // Errors are counted on their tab, even while it is closed.
    const due = [...new Set([open, this.#errors])].map((tab) => tab.refresh?.(scope));
    const failed = (await Promise.allSettled(due)).find((it) => it.status === "rejected");
    if (open === this.#open) this.#failure = failed ? explain(failed.reason) : null;
  }

  /** @param {Page.Scope} scope */
  view(scope) {
    const open = this.#open;
    const onkeydown = (/** @type {KeyboardEvent} */ { key }) => {
      const step = Number(key === "ArrowRight") - Number(key === "ArrowLeft");
      const next = this.#all.at((this.#all.indexOf(open) + step) % this.#all.length);
      if (step && next) this.reveal(next.id);
    };
    return h(
      "section.card.tabs",
      { drawn: (/** @type {HTMLElement} */ it) => this.#focus(it) },
      h(
        "div",
        { role: "tablist", onkeydown },
        this.#all.map((tab) => this.#button(tab, scope)),
      ),
      h(
        "div",
        { key: open.id, role: "tabpanel", id: open.id, "aria-label": open.title },
        problem(this.#failure),
        open.view(scope),
      ),
    );
  }

  /**
   * @param {Page.Tab} tab
   * @param {Page.Scope} scope
   */
  #button(tab, scope) {
    const [isOpen, count] = [tab === this.#open, tab.count?.(scope) ?? 0];
    const state = {
      "aria-selected": String(isOpen),
      "aria-controls": tab.id,
      tabindex: isOpen ? 0 : -1,
    };
    return h(
      "button",
      { role: "tab", ...state, onclick: () => this.reveal(tab.id) },
      tab.title,
      count > 0 && h("span.count", {}, compact(count)),
    );
  }

  /** @param {HTMLElement} section */
  #focus(section) {
    if (!this.#wantsFocus) return;
    this.#wantsFocus = false;
    /** @type {HTMLElement | null} */ (section.querySelector("[aria-selected=true]"))?.focus({
      preventScroll: true,
    });
    section.scrollIntoView({ block: "nearest" });
  }
}
