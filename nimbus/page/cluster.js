// The first screen: every topology with its verdict, and the machines.

import * as api from "./api.js";
import { h, redraw } from "./dom.js";
import { compact, count, plural, rate, seconds } from "./format.js";
import { refreshNow } from "./poll.js";
import { isReadOnly } from "./session.js";
import { verdict } from "./topology/verdict.js";
import { badge, empty, problem, prose, time } from "./widgets/text.js";
import { Table, numeric } from "./widgets/table.js";

const NOTICE_MS = 10_000;

export class ClusterScreen {
  /** @type {[Api.Cluster, Api.Summary[]] | null} */
  #heard = null;
  /** @type {string | null} Why a supervisor could not be forgotten. */
  #refusal = null;

  /** @type {Table<Api.Summary>} */
  #topologies = new Table("topologies", (it) => it.name, [
    {
      title: "Topology",
      value: (it) => it.name,
      cell: (it) => h("a.name", { href: `#/topologies/${it.name}` }, it.name),
    },
    { title: "State", value: (it) => it.state, cell: (it) => badge(it.state) },
    { title: "Diagnosis", class: "wide", value: (it) => verdict(it).title, cell: diagnosis },
    numeric("Throughput", (it) => it.per_second, rate),
    numeric("Workers", (it) => it.workers.length),
    numeric("Tasks", (it) => it.tasks),
    { ...numeric("Dead letters", (it) => it.parked), isAlarming: true },
    numeric("Age", (it) => Math.round(it.elapsed_seconds), seconds),
  ]);

  /** @type {Table<Api.Supervisor>} */
  #supervisors = new Table("supervisors", (it) => it.name, [
    { title: "Supervisor", class: "name", value: (it) => it.name },
    { title: "State", value: (it) => it.state, cell: (it) => this.#state(it) },
    { title: "Slots in use", value: (it) => it.used, cell: slots },
    { title: "Runs", class: "wide", value: (it) => this.#runOn(it).join(", ") },
    {
      title: "Labels",
      value: (it) =>
        Object.entries(it.labels)
          .map((pair) => pair.join("="))
          .join(" "),
    },
    { title: "Version", value: (it) => it.version },
    numeric(
      "Process",
      (it) => it.pid,
      (pid) => String(pid || "–"),
    ),
  ]);

  async refresh() {
    this.#heard = await Promise.all([api.cluster(), api.topologies()]);
  }

  /** @param {Api.Supervisor} supervisor */
  #state({ name, state, used, away_since: since }) {
    const onclick = async () => {
      this.#refusal = await api.forget(name).then(() => null, api.explain);
      setTimeout(() => (this.#refusal = null), NOTICE_MS);
      redraw();
      refreshNow();
    };
    const title = "Stop listing this machine. It is listed again if it connects.";
    return [
      badge(state),
      since !== null && [
        h("span.muted", {}, " since ", time(since), " "),
        used === 0 && h("button.link", { onclick, title, disabled: isReadOnly() }, "Forget"),
      ],
    ];
  }

  /** @param {Api.Supervisor} supervisor */
  #runOn({ name }) {
    const all = this.#heard?.[1] ?? [];
    return all.filter((it) => it.workers.some((at) => at.supervisor === name)).map((it) => it.name);
  }

  view() {
    if (!this.#heard) return null;
    const [{ leader, version, local, supervisors }, topologies] = this.#heard;
    const ready = supervisors.filter((it) => it.state === "ready");
    const troubled = topologies.filter((it) => ["warn", "bad"].includes(verdict(it).tone));
    const away = supervisors.filter((it) => it.state === "away");
    const troubles = [
      troubled.length &&
        `${count(troubled.length)} ${troubled.length === 1 ? "topology" : "topologies"}`,
      away.length && plural(away.length, "lost supervisor"),
    ];
    return [
      h(
        "div.heading",
        {},
        h("h1", {}, "Cluster"),
        h("span.muted", {}, `${local ? "In one process" : `Led by ${leader}`} · Gale ${version}`),
      ),
      h(
        "dl.tiles",
        {},
        tile(
          "Active topologies",
          count(topologies.filter((it) => it.state === "active").length),
          `of ${topologies.length}`,
        ),
        tile(
          "Need a look",
          count(troubled.length + away.length),
          troubled.length + away.length ? `(${troubles.filter(Boolean).join(", ")})` : "",
        ),
        tile(
          "Throughput",
          compact(sum(topologies.map((it) => it.per_second ?? 0))),
          "tuples a second",
        ),
        tile(
          "Free slots",
          count(sum(ready.map((it) => it.slots - it.used))),
          `on ${plural(ready.length, "ready supervisor")}`,
        ),
      ),
      h(
        "section.card",
        { id: "topologies" },
        h("h2", {}, "Topologies"),
        topologies.length
          ? this.#topologies.view(topologies)
          : empty("None yet. `gale submit` starts one."),
      ),
      h(
        "section.card",
        { id: "supervisors" },
        h("h2", {}, "Supervisors"),
        problem(this.#refusal),
        supervisors.length
          ? this.#supervisors.view(supervisors)
          : empty("None yet. `gale supervisor` starts one."),
      ),
    ];
  }
}

/** @param {number[]} values */
const sum = (values) => values.reduce((a, b) => a + b, 0);

/** @type {(title: string, value: string, unit: string) => Page.Child} */
const tile = (title, value, unit) =>
  h("div.card", {}, h("dt", {}, title), h("dd", {}, h("strong", {}, value), " ", unit));

/** @param {Api.Summary} topology */
function diagnosis(topology) {
  const { tone, title, text } = verdict(topology);
  return [
    h("strong.toned", { class: tone }, title),
    tone !== "good" && h("div.muted", {}, prose(text)),
  ];
}

/** @param {Api.Supervisor} supervisor */
function slots({ used, slots }) {
  // Nimbus has yet to hear what it offers.
  if (slots === 0) return String(used);
  const width = `${(100 * used) / Math.max(slots, 1)}%`;
  return [h("span.shares", {}, h("i.busy", { style: { width } })), `${used} of ${slots}`];
}
