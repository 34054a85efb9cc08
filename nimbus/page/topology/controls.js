// A topology's name and state, and the buttons that change it.

import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { plural, seconds } from "../format.js";
import { isReadOnly } from "../session.js";
import { Action } from "../widgets/action.js";
import { badge, problem } from "../widgets/text.js";
import { KillDialog } from "./kill.js";
import { RebalanceDialog } from "./rebalance.js";
import { RemoveDialog } from "./remove.js";
import { hasEnded } from "./verdict.js";

/** The button stays disabled this long after it has changed its meaning, to outlast a double click. */
const SETTLING_MS = 700;

/** @typedef {{ verb: string, pending: string, request(name: string): Promise<unknown>, state: string }} Switch */

/** @type {Record<string, Switch>} */
const SWITCHES = {
  activate: { verb: "Activate", pending: "Activating…", request: api.activate, state: "active" },
  deactivate: {
    verb: "Deactivate",
    pending: "Deactivating…",
    request: api.deactivate,
    state: "inactive",
  },
  clear: {
    verb: "Clear the failure",
    pending: "Clearing…",
    request: (name) => api.kill(name, null),
    state: "killed",
  },
};

export class Controls {
  #switching = new Action();
  /** @type {Switch | null} The one that is under way, or has only just been done. */
  #pending = null;
  /** @type {Page.Dialog | null} */
  #dialog = null;

  /** @param {Api.Topology} topology */
  async refresh(topology) {
    this.#switching.review(topology);
    await this.#dialog?.refresh(topology);
  }

  /**
   * @param {Api.Topology} topology
   * @param {Api.Rebalance} [proposal]
   */
  rebalance(topology, proposal) {
    this.#open(new RebalanceDialog(topology, proposal));
  }

  /** @param {Page.Dialog} dialog */
  #open(dialog) {
    this.#dialog = dialog;
    redraw();
  }

  /**
   * @param {string} name
   * @param {Switch} wanted
   */
  async #switch(name, wanted) {
    if (this.#pending) return;
    this.#pending = wanted;
    const isDone = await this.#switching.run(
      () => wanted.request(name),
      (topology) => topology.state === wanted.state,
    );
    if (isDone) await new Promise((resolve) => setTimeout(resolve, SETTLING_MS));
    this.#pending = null;
    redraw();
  }

  /**
   * @param {Api.Topology} topology
   * @param {boolean} isLocal
   */
  view(topology, isLocal) {
    const { name, state, guarantee, workers, tasks } = topology;
    const facts = [guarantee, plural(workers.length, "worker"), plural(tasks, "task")];
    if (topology.elapsed_seconds >= 1) facts.push(seconds(Math.round(topology.elapsed_seconds)));
    return [
      h(
        "div.heading",
        {},
        h("h1", {}, name),
        badge(state),
        h("span.muted", {}, facts.join(" · ")),
        h(
          "div.buttons",
          {},
          hasEnded(topology) ? !isLocal && this.#afterEnd(topology) : this.#whileRunning(topology),
        ),
      ),
      problem(this.#switching.error),
      this.#dialog?.view(),
    ];
  }

  /** A second kill can shorten the drain of the first. @param {Api.Topology} topology */
  #whileRunning(topology) {
    const { name, state } = topology;
    const disabled = isReadOnly() || state === "killing";
    const kill = () => this.#open(new KillDialog(name));
    return [
      this.#button(name, state === "inactive" ? SWITCHES.activate : SWITCHES.deactivate, disabled),
      h(
        "button",
        { key: "rebalance", disabled, onclick: () => this.rebalance(topology) },
        "Rebalance…",
      ),
      h("button.wary", { key: "kill", disabled: isReadOnly(), onclick: kill }, "Kill…"),
    ];
  }

  /** @param {Api.Topology} topology */
  #afterEnd({ name, state }) {
    const remove = () => this.#open(new RemoveDialog(name));
    return [
      state === "failed" && this.#button(name, SWITCHES.clear, isReadOnly()),
      h("button.wary", { key: "remove", disabled: isReadOnly(), onclick: remove }, "Remove…"),
    ];
  }

  /** @type {(name: string, wanted: Switch, isBarred: boolean) => Page.Child} */
  #button = (name, wanted, isBarred) => {
    const pending = this.#pending;
    const onclick = () => this.#switch(name, wanted);
    const state = { disabled: isBarred || pending !== null, "aria-busy": pending && "true" };
    return h("button", { key: "switch", ...state, onclick }, pending?.pending ?? wanted.verb);
  };
}
