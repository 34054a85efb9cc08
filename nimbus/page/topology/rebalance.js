// A rebalance can be confirmed only once its dry run has been shown, and Nimbus refuses it unless it
// would still do what that showed.

import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { count, plural } from "../format.js";
import { refreshNow } from "../poll.js";
import { Dialog } from "../widgets/dialog.js";
import { DrainField, numberField } from "../widgets/fields.js";
import { problem, prose } from "../widgets/text.js";

const [MOST_WORKERS, MOST_TASKS] = [1024, 4096];

export class RebalanceDialog {
  #dialog = new Dialog();
  #drain = new DrainField();
  /** As last heard of. A field that has not been typed in shows what this has. */
  #topology;
  #firstEpoch;
  #proposed;
  /** @type {Api.Rebalance} What was proposed or typed. Each edit makes a new one. */
  #change;
  /** @type {Api.Preview | string | null} The preview of `#change`, or why it was refused. */
  #answer = null;

  /**
   * @param {Api.Topology} topology
   * @param {Api.Rebalance} proposal
   */
  constructor(topology, proposal = { workers: null, tasks: {} }) {
    this.#topology = topology;
    this.#firstEpoch = topology.epoch;
    this.#change = proposal;
    this.#proposed = new Set(Object.keys(proposal.tasks));
    refreshNow();
  }

  /** The dry run is made anew each time, so that it follows the cluster. @param {Api.Topology} topology */
  async refresh(topology) {
    this.#dialog.review(topology);
    const change = this.#change;
    if (!this.#dialog.isAsking) return;
    const answer =
      this.#mistake() ??
      (await api
        .preview(topology.name, change)
        .catch((error) => (api.isOutage(error) ? null : api.explain(error))));
    this.#topology = topology;
    if (change === this.#change) this.#answer = answer;
    redraw();
  }

  /** @param {Partial<Api.Rebalance>} edit */
  #edit(edit) {
    this.#change = { ...this.#change, ...edit };
    this.#answer = this.#mistake();
    refreshNow();
  }

  /** @param {string} id */
  #range(id) {
    return this.#topology.components[id]?.scale ?? { min: 1, max: MOST_TASKS };
  }

  #mistake() {
    const { workers, tasks } = this.#change;
    const sizes = Object.entries(tasks).map(([id, size]) => ({
      name: `The tasks of \`${id}\``,
      size,
      ...this.#range(id),
    }));
    if (workers !== null)
      sizes.unshift({ name: "Workers", size: workers, min: 1, max: MOST_WORKERS });
    const wrong = sizes.find(
      ({ size, min, max }) => !Number.isInteger(size) || size < min || size > max,
    );
    return wrong ? `${wrong.name} must be a whole number from ${wrong.min} to ${wrong.max}.` : null;
  }

  /** @param {[string, Api.Component]} entry */
  #tasksField([id, { tasks: now, scale }]) {
    const hint = scale ? `now ${now}, scales from ${scale.min} to ${scale.max}` : `now ${now}`;
    const value = Object.hasOwn(this.#change.tasks, id) ? this.#change.tasks[id] : now;
    const props = { name: `tasks-${id}`, ...this.#range(id), value };
    return numberField([h("code", {}, id), " ", h("span.muted", {}, hint)], props, (wanted) =>
      this.#edit({ tasks: { ...this.#change.tasks, [id]: wanted ?? NaN } }),
    );
  }

  view() {
    const { name, workers, components, epoch } = this.#topology;
    const [answer, change] = [this.#answer, this.#change];
    const shown = typeof answer === "string" ? null : answer;
    const request = () =>
      api.rebalance(name, { ...change, wait_seconds: this.#drain.seconds, preview: shown?.id });
    const shows = (/** @type {Api.Topology} */ now) =>
      now.epoch > epoch &&
      now.workers.length === shown?.workers.length &&
      Object.entries(change.tasks).every(([id, size]) => now.components[id]?.tasks === size);
    const isProposed = (/** @type {string} */ id) => Number(this.#proposed.has(id));
    const entries = Object.entries(components).sort(([a], [b]) => isProposed(b) - isProposed(a));
    const isBlocked = shown === null || this.#drain.isWrong;
    return this.#dialog.view(
      { title: `Rebalance ${name}`, verb: "Rebalance", request, shows, isBlocked },
      epoch !== this.#firstEpoch &&
        h(
          "p.caution",
          { role: "status" },
          "The topology has changed since this was opened. The fields and the preview follow it.",
        ),
      numberField(
        ["Workers ", h("span.muted", {}, `now ${workers.length}`)],
        {
          name: "workers",
          min: 1,
          max: MOST_WORKERS,
          value: change.workers ?? (workers.length || NaN),
        },
        (workers) => this.#edit({ workers: workers ?? NaN }),
      ),
      h("h3", {}, "Tasks"),
      h(
        "div.fields",
        {},
        entries.map((entry) => this.#tasksField(entry)),
      ),
      this.#drain.view(),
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
