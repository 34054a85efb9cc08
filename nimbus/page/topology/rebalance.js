// A rebalance can be confirmed only once its dry run has been shown.

import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { count, plural } from "../format.js";
import { Dialog } from "../widgets/dialog.js";
import { drainField, numberField } from "../widgets/fields.js";
import { problem, prose } from "../widgets/text.js";

/** The dry run waits for a pause in typing. */
const PAUSE_MS = 200;

export class RebalanceDialog {
  #dialog = new Dialog();
  #topology;
  /** What the fields start with. */
  #proposal;
  #workers;
  /** @type {Api.Rebalance} Only what differs from the present. Each edit makes a new one. */
  #change;
  /** @type {Api.Preview | string | null} The preview of `#change`, or why it was refused. */
  #answer = null;
  /** @type {number | null} */
  #waitSeconds = null;

  /**
   * @param {Api.Topology} topology
   * @param {Api.Rebalance} proposal
   */
  constructor(topology, proposal = { workers: null, tasks: {} }) {
    this.#topology = topology;
    this.#proposal = new Map(Object.entries(proposal.tasks));
    this.#change = proposal;
    this.#workers = proposal.workers ?? topology.workers.length;
    this.#edit({});
  }

  /** @param {Partial<Api.Rebalance>} edit */
  #edit(edit) {
    const change = { ...this.#change, ...edit };
    [this.#change, this.#answer] = [change, null];
    setTimeout(async () => {
      if (change !== this.#change) return;
      const answer = await api.preview(this.#topology.name, change).catch(api.explain);
      if (change === this.#change) this.#answer = answer;
      redraw();
    }, PAUSE_MS);
  }

  /** @param {[string, Api.Component]} entry */
  #tasksField([id, { tasks: now, scale }]) {
    const hint = scale ? `now ${now}, scales from ${scale.min} to ${scale.max}` : `now ${now}`;
    const props = { name: `tasks-${id}`, min: 1, value: this.#proposal.get(id) ?? now };
    return numberField([h("code", {}, id), " ", h("span.muted", {}, hint)], props, (wanted) => {
      const tasks = { ...this.#change.tasks, [id]: wanted ?? now };
      if (tasks[id] === now) delete tasks[id];
      this.#edit({ tasks });
    });
  }

  view() {
    const { name, workers, components } = this.#topology;
    const answer = this.#answer;
    const request = () => api.rebalance(name, { ...this.#change, wait_seconds: this.#waitSeconds });
    const isProposed = (/** @type {string} */ id) => Number(this.#proposal.has(id));
    const entries = Object.entries(components).sort(([a], [b]) => isProposed(b) - isProposed(a));
    const isBlocked = answer === null || typeof answer === "string";
    return this.#dialog.view(
      { title: `Rebalance ${name}`, verb: "Rebalance", request, isBlocked },
      numberField(
        ["Workers ", h("span.muted", {}, `now ${workers.length}`)],
        { name: "workers", min: 1, max: 1024, value: this.#workers || "" },
        (workers) => this.#edit({ workers }),
      ),
      h("h3", {}, "Tasks"),
      h(
        "div.fields",
        {},
        entries.map((entry) => this.#tasksField(entry)),
      ),
      drainField((seconds) => (this.#waitSeconds = seconds)),
      h(
        "div.preview",
        { "aria-live": "polite" },
        h("h3", {}, "What would happen"),
        preview(answer),
      ),
    );
  }
}

/** @param {Api.Preview | string | null} answer */
function preview(answer) {
  if (answer === null) return h("p.muted", {}, "Asking Nimbus…");
  if (typeof answer === "string") return problem(answer);
  const { workers, reopened, waiting } = answer;
  const fates = /** @type {const} */ (["staying", "moving", "added", "removed"]);
  const tasks = fates.map((fate) => `${count(answer[fate])} ${fate}`).join(", ");
  return [
    h("p", {}, `${plural(workers.length, "worker")}. Tasks: ${tasks}.`),
    reopened.length
      ? h("p.caution", {}, prose(`These would lose their memory: \`${reopened.join("`, `")}\`.`))
      : h("p.muted", {}, "No bolt would lose its memory."),
    waiting.map((why) => h("p.caution", {}, prose(`It would wait: ${why}`))),
  ];
}
