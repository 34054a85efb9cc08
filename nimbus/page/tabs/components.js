import { h } from "../dom.js";
import { micros, rate } from "../format.js";
import { bottleneck } from "../topology/verdict.js";
import { sharesBar } from "../widgets/shares.js";
import { Table, numeric } from "../widgets/table.js";

/** @typedef {Api.Component & { id: string, isBottleneck: boolean, select(): void }} Row */

/** @type {(title: string, counter: Api.Counter) => import("../widgets/table.js").Column<Row>} */
const trouble = (title, counter) => ({ ...numeric(title, (it) => it[counter]), isAlarming: true });

export class ComponentsTab {
  id = "components";
  title = "Components";

  /** @type {Table<Row>} */
  #table = new Table(this.id, (it) => it.id, [
    {
      title: "Component",
      value: (it) => it.id,
      cell: (it) => [
        h("button.link.name", { onclick: it.select }, it.id),
        it.isBottleneck && [" ", h("span.badge.warn", {}, "bottleneck")],
      ],
    },
    numeric("Tasks", (it) => it.tasks),
    { title: "Time", value: (it) => it.load?.busy, cell: (it) => sharesBar(it.load) },
    numeric("In", (it) => (it.role === "spout" ? null : it.load?.received_per_second), rate),
    numeric("Out", (it) => it.load?.emitted_per_second, rate),
    numeric("Per tuple", (it) => it.load?.micros_per_tuple, micros),
    numeric("Emitted", (it) => it.emitted),
    numeric("Pending", (it) => it.pending),
    trouble("Failed", "failed"),
    trouble("Timed out", "timed_out"),
    trouble("Crashes", "restarts"),
    trouble("Late", "late"),
    trouble("Dropped", "dropped"),
    trouble("Shed", "shed"),
    trouble("Dead letters", "dead_letters"),
  ]);

  /** @param {Page.Scope} scope */
  view({ topology, selected, select }) {
    const rows = Object.entries(topology.components).map(([id, component]) => ({
      ...component,
      id,
      isBottleneck: id === bottleneck(topology),
      select: () => select(id === selected ? null : id),
    }));
    return this.#table.view(rows, (row) => row.id === selected);
  }
}
