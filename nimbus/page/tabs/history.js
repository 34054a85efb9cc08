// A topology's versions and kept checkpoints, and the ways back to them.

import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { bytes } from "../format.js";
import { isReadOnly } from "../session.js";
import { RewindDialog, RollbackDialog } from "../topology/going-back.js";
import { Table, numeric } from "../widgets/table.js";
import { empty, prose } from "../widgets/text.js";

/** A history spans days, so its times have their dates. @param {{ time: string }} entry */
const when = ({ time }) => h("time", { datetime: time }, time.slice(0, 19).replace("T", " "));

export class HistoryTab {
  id = "history";
  title = "History";

  /** @type {Api.Versions | null} */
  #history = null;
  /** @type {Page.Dialog | null} */
  #dialog = null;
  /** @type {Api.Topology | null} */
  #topology = null;

  /** @type {Table<Api.Version>} */
  #versions = new Table("versions", (it) => String(it.id), [
    numeric("Version", (it) => it.id, String),
    { title: "Since", value: (it) => it.time, cell: when },
    {
      title: "Changes",
      class: "wide",
      value: (it) => it.changes.join("; "),
      cell: (it) => prose(it.changes.join("; ")),
    },
    {
      title: "Roll back",
      value: (it) => it.id,
      cell: ({ id }) =>
        id === this.#topology?.version
          ? h("span.muted", {}, "present")
          : this.#button(`Roll back to ${id}`, (now) => new RollbackDialog(now, id)),
    },
  ]);

  /** @type {Table<Api.KeptCheckpoint>} */
  #checkpoints = new Table("checkpoints", (it) => String(it.id), [
    numeric("Checkpoint", (it) => it.id, String),
    { title: "Taken", value: (it) => it.time, cell: when },
    numeric("Version", (it) => it.version, String),
    { title: "Before", class: "wide", value: (it) => it.before ?? "" },
    {
      title: "Rewind",
      value: (it) => it.id,
      cell: ({ id }) => this.#button(`Rewind to ${id}`, (now) => new RewindDialog(now, id)),
    },
  ]);

  /** @param {Page.Scope} scope */
  async refresh({ topology }) {
    [this.#history] = await Promise.all([
      api.versions(topology.name),
      this.#dialog?.refresh(topology),
    ]);
  }

  /**
   * @param {string} label
   * @param {(topology: Api.Topology) => Page.Dialog} dialog
   */
  #button(label, dialog) {
    const onclick = () => {
      this.#dialog = this.#topology && dialog(this.#topology);
      redraw();
    };
    return !isReadOnly() && h("button", { onclick }, label);
  }

  /** @param {Page.Scope} scope */
  view({ topology }) {
    this.#topology = topology;
    if (!this.#history) return empty("Asking Nimbus…");
    const { versions, checkpoints } = this.#history;
    return [
      this.#versions.view(versions.toReversed()),
      checkpoints.length
        ? [
            this.#checkpoints.view(checkpoints.toReversed()),
            h("p.muted", {}, `These checkpoints add ${bytes(this.#history.bytes)} to storage.`),
          ]
        : empty("No older checkpoint is kept. That takes `exactly-once` and a `history`."),
      this.#dialog?.view(),
    ];
  }
}
