// The strip under the graph, with all that is known of the chosen component.

import { h } from "../dom.js";
import { clock, count, micros, millis, seconds } from "../format.js";
import { inWords } from "../widgets/shares.js";
import { Table, numeric } from "../widgets/table.js";
import { prose } from "../widgets/text.js";

/** @type {Api.Counter[]} Each is left out while it is zero. */
const COUNTERS = [
  "received",
  "emitted",
  "acked",
  "pending",
  "failed",
  "timed_out",
  "replayed",
  "dead_letters",
  "restarts",
  "retries",
  "expired",
  "late",
  "dropped",
  "capped",
  "shed",
  "future",
];

/** @param {string | null} time */
const watermarkOf = (time) => (time === null ? "none yet" : clock(time));

/** @type {Table<Api.Split>} */
const SPLITS = new Table("splits", (it) => it.name, [
  { title: "Split, furthest behind first", value: (it) => it.name, cell: (it) => prose(it.name) },
  {
    title: "Watermark",
    value: (it) => it.watermark ?? "",
    cell: (it) => watermarkOf(it.watermark),
  },
  numeric("Silent for", (it) => Math.floor(it.silent_seconds), seconds),
  { title: "Waited for", value: (it) => (it.idle ? "no, it is idle" : "yes") },
]);

/**
 * @param {Page.Scope} scope
 * @param {(tab: string) => void} open
 */
export function inspector({ topology, selected, select }, open) {
  if (selected === null) return null;
  const component = topology.components[selected];
  return h(
    "div.inspector",
    {},
    h(
      "div.heading",
      {},
      h("h3", {}, selected),
      h(
        "span.muted",
        {},
        `${component.stateful ? "stateful " : ""}${component.role} · ${component.source}`,
      ),
      h(
        "div.buttons",
        {},
        h("button", { onclick: () => open("tasks") }, "Its tasks"),
        h("button", { onclick: () => open("tap") }, "Tap it"),
        h("button.quiet", { onclick: () => select(null) }, "Close"),
      ),
    ),
    h(
      "dl.facts",
      {},
      facts(component).map(([name, value]) =>
        h("div", { key: name }, h("dt", {}, name), h("dd", {}, value)),
      ),
    ),
    component.splits.length > 0 && h("div.splits", {}, SPLITS.view(component.splits)),
    component.last_error !== null &&
      h("p.problem", {}, `Last error: ${component.last_error.split("\n")[0]}`),
  );
}

/** @param {Api.Component} component */
function facts(component) {
  const { load, lag, latency_ms: latency, watermark, scale } = component;
  const all = COUNTERS.filter((it) => component[it]).map((it) => [
    it.replace("_", " "),
    count(component[it]),
  ]);
  if (load) all.unshift(["time", inWords(load)]);
  if (load?.micros_per_tuple) all.push(["per tuple", micros(load.micros_per_tuple)]);
  if (lag !== null) all.push(["lag", count(lag)]);
  if (latency) all.push(["latency", `p50 ${millis(latency.p50)}, p99 ${millis(latency.p99)}`]);
  if (scale) all.push(["scales", `from ${scale.min} to ${scale.max} tasks`]);
  if (watermark) {
    const holder = watermark.held_by ? `, held by ${watermark.held_by}` : "";
    all.push(["watermark", `${watermarkOf(watermark.time)} (${watermark.state}${holder})`]);
  }
  return all;
}
