import * as api from "../api.js";
import { h } from "../dom.js";
import { clip, micros, percent, rate } from "../format.js";
import { componentChoice, searchField } from "../widgets/fields.js";
import { sharesBar } from "../widgets/shares.js";
import { Table, numeric } from "../widgets/table.js";
import { empty, taskName } from "../widgets/text.js";

/** A list of 5,000 tasks is fetched every 5 s, to spare Nimbus. */
const REST_PER_TASK_MS = 1;

/** @param {Api.Task} task */
const nameOf = (task) => taskName(task.component, task.index);

export class TasksTab {
  id = "tasks";
  title = "Tasks";
  /** @type {{ component: string | null, tasks: Api.Task[], at: number } | null} */
  #heard = null;
  #search = "";

  /** @type {Table<Api.Task>} */
  #table = new Table(this.id, nameOf, [
    { title: "Task", class: "name", value: nameOf },
    { title: "Worker", value: (it) => it.worker },
    { title: "Time", value: (it) => it.load?.busy, cell: (it) => sharesBar(it.load) },
    numeric("In", (it) => it.load?.received_per_second, rate),
    numeric("Out", (it) => it.load?.emitted_per_second, rate),
    numeric("Per tuple", (it) => it.load?.micros_per_tuple, micros),
    numeric("Received", (it) => it.received),
    numeric("Pending", (it) => it.pending),
    { ...numeric("Failed", (it) => it.failed), isAlarming: true },
    { ...numeric("Crashes", (it) => it.restarts), isAlarming: true },
    {
      title: "Commonest key",
      value: (it) => it.hot_key?.share,
      cell: ({ hot_key: hot }) =>
        hot && [h("code", { title: hot.key }, clip(hot.key, 32)), ` ${percent(hot.share)}`],
    },
  ]);

  /** @param {Page.Scope} scope */
  async refresh({ topology, selected: component }) {
    const [heard, at] = [this.#heard, performance.now()];
    if (heard?.component === component && at < heard.at + heard.tasks.length * REST_PER_TASK_MS)
      return;
    this.#heard = { component, tasks: await api.tasks(topology.name, component), at };
  }

  /** @param {Page.Scope} scope */
  view(scope) {
    const { diagnosis } = scope.topology;
    const tasks = this.#heard?.tasks.filter((it) =>
      `${nameOf(it)} ${it.worker}`.includes(this.#search),
    );
    const isBlamed = (/** @type {Api.Task} */ it) =>
      it.component === diagnosis?.component && it.index === diagnosis.task;
    return [
      h(
        "div.toolbar",
        {},
        componentChoice(scope),
        searchField("Filter by task or worker", this.#search, (text) => (this.#search = text)),
      ),
      tasks &&
        (tasks.length ? this.#table.view(tasks, isBlamed) : empty("No such task is running.")),
    ];
  }
}
