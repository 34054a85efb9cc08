import { h } from "../dom.js";
import { Table, numeric } from "../widgets/table.js";
import { empty, prose } from "../widgets/text.js";

/** @param {Api.Worker} worker */
const nameOf = ({ supervisor, slot }) => `${supervisor}:${slot}`;

/** @param {Api.Worker} worker */
const tasksOf = ({ tasks }) =>
  Object.entries(tasks)
    .map(([id, { length }]) => (length > 1 ? `${id} ×${length}` : id))
    .join(", ");

export class WorkersTab {
  id = "workers";
  title = "Workers";

  /** @type {Table<Api.Worker>} */
  #table = new Table(this.id, nameOf, [
    { title: "Worker", class: "name", value: nameOf },
    { title: "Address", value: (it) => it.address ?? "–" },
    numeric(
      "Process",
      (it) => it.pid,
      (pid) => String(pid ?? "–"),
    ),
    { title: "Tasks", class: "wide", value: tasksOf },
  ]);

  /** @param {Page.Scope} scope */
  view({ topology: { workers, diagnosis, sinks } }) {
    return [
      workers.length
        ? this.#table.view(workers, (it) => nameOf(it) === diagnosis?.worker)
        : empty("It has no workers."),
      h(
        "ul.events",
        { "aria-label": "What each sink is guaranteed" },
        sinks.map(({ id, guarantee, why }) =>
          h("li", {}, prose(`\`${id}\` gets ${guarantee}${why && `: ${why}`}`)),
        ),
      ),
    ];
  }
}
