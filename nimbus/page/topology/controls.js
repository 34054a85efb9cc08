// A topology's name and state, and the buttons that change it.

import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { plural, seconds } from "../format.js";
import { isReadOnly } from "../session.js";
import { Action } from "../widgets/action.js";
import { badge, problem } from "../widgets/text.js";
import { KillDialog } from "./kill.js";
import { RebalanceDialog } from "./rebalance.js";
import { hasEnded } from "./verdict.js";

export class Controls {
  #switching = new Action();
  /** @type {{ view(): Page.Child } | null} */
  #dialog = null;

  /**
   * @param {Api.Topology} topology
   * @param {Api.Rebalance} [proposal]
   */
  rebalance(topology, proposal) {
    this.#open(new RebalanceDialog(topology, proposal));
  }

  /** @param {{ view(): Page.Child }} dialog */
  #open(dialog) {
    this.#dialog = dialog;
    redraw();
  }

  /** @param {Api.Topology} topology */
  view(topology) {
    const { name, state, guarantee, workers, tasks } = topology;
    const disabled = hasEnded(topology) || isReadOnly();
    const [verb, request] =
      state === "inactive" ? ["Activate", api.activate] : ["Deactivate", api.deactivate];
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
          h("button", { disabled, onclick: () => this.#switching.run(() => request(name)) }, verb),
          h("button", { disabled, onclick: () => this.rebalance(topology) }, "Rebalance…"),
          h("button.wary", { disabled, onclick: () => this.#open(new KillDialog(name)) }, "Kill…"),
        ),
      ),
      problem(this.#switching.error),
      this.#dialog?.view(),
    ];
  }
}
