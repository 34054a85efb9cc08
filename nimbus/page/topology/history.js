// The last 15 minutes of a topology, and the charts of them.

import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { bytes, compact, lag, millis, rate, seconds } from "../format.js";
import { chart } from "./chart.js";
import { hasEnded } from "./verdict.js";

/** @import { Chart, Point, Series } from "./chart.js" */

const KEPT_POINTS = 900;
const SHORTEST_MS = 20_000;
/** With no new point for this long, the last one no longer tells of the present. */
const STALE_MS = 4000;

export class History {
  /** @type {Point[]} Oldest first. */
  points = [];
  /** @type {string | null} */
  #cursor = null;
  /** @type {number | null} The time under the pointer. */
  #pointed = null;
  /** When a point last came, by `performance.now()`. */
  #heardAt = 0;

  /** @param {string} name */
  async refresh(name) {
    const { cursor, points } = await api.history(name, this.#cursor);
    const fresh = points.map((point) => ({ ...point, at: Date.parse(point.time) }));
    if (fresh.length) this.#heardAt = performance.now();
    // A new leader may tell of the same seconds again.
    const older = this.points.filter((point) => point.at < (fresh[0]?.at ?? Infinity));
    [this.#cursor, this.points] = [cursor, older.concat(fresh).slice(-KEPT_POINTS)];
  }

  /** @param {Api.Topology} topology */
  view(topology) {
    const { points } = this;
    const to = points.at(-1)?.at ?? 0;
    const from = Math.min(points[0]?.at ?? 0, to - SHORTEST_MS);
    const time = this.#pointed;
    const pointed = time === null ? undefined : points.find((it) => it.at >= time - 500);
    const point = (/** @type {number | null} */ time) => {
      this.#pointed = time;
      redraw();
    };
    const isMeasured = !hasEnded(topology) && performance.now() < this.#heardAt + STALE_MS;
    const present = isMeasured ? points.at(-1) : undefined;
    const window = { points, from, to, present, pointed, point };
    return h(
      "section.charts",
      { "aria-label": "Charts" },
      charts(topology, points).map((it) => chart(it, window)),
    );
  }
}

/** @type {(name: string, field: Series["field"], look?: string) => Series} */
const series = (name, field, look = "first") => ({ name, field, look });

/**
 * @param {Api.Topology} topology
 * @param {Point[]} points
 * @returns {Chart[]}
 */
function charts(topology, points) {
  const { guarantee, checkpoint, components } = topology;
  /** @type {(wanted: string) => string} */
  const onlyUnder = (wanted) =>
    guarantee === wanted ? "Nothing measured yet" : `Measured only under ${wanted}`;
  const occurs = (/** @type {Series} */ { field }) => points.some((point) => point[field]);
  const rare = [
    series("acked", "acked_per_second", "second"),
    series("failed", "failed_per_second", "third"),
    series("shed", "shed_per_second", "fourth"),
    series("late", "late_per_second", "fifth"),
  ];
  return [
    {
      title: "Throughput",
      series: [series("emitted", "emitted_per_second"), ...rare.filter(occurs)],
      format: rate,
      absent: "Nothing measured yet",
    },
    {
      title: "Latency",
      series: [series("p50", "latency_p50_ms"), series("p99", "latency_p99_ms", "second")],
      format: millis,
      absent: onlyUnder("at-least-once"),
    },
    ...lagCharts(topology, points),
    {
      title: "Checkpoints",
      series: [series("took", "checkpoint_seconds")],
      format: seconds,
      absent: onlyUnder("exactly-once"),
      note: checkpoint ? `#${checkpoint.id}, ${seconds(checkpoint.age_seconds)} ago` : "",
    },
    ...(Object.values(components).some((it) => it.stateful) ? [stateChart(topology)] : []),
  ];
}

/**
 * @param {Api.Topology} topology
 * @returns {Chart}
 */
function stateChart({ state_budget, state_disk_bytes, state_hit_rate }) {
  const hasHits = state_disk_bytes > 0 && state_hit_rate !== null;
  const hits = hasHits ? `, ${Math.floor(state_hit_rate * 100)}% hits` : "";
  return {
    title: "State",
    series: [series("in memory", "state_bytes"), series("on disk", "state_disk_bytes", "second")],
    format: bytes,
    absent: "Nothing measured yet",
    note: `a worker may have ${bytes(state_budget)} in memory${hits}`,
  };
}

/**
 * Records and seconds cannot share an axis, so a topology with both lags gets two charts.
 * @param {Api.Topology} topology
 * @param {Point[]} points
 * @returns {Chart[]}
 */
function lagCharts({ components }, points) {
  const absent = points.length ? "Its sources do not tell their lag" : "Nothing measured yet";
  const ofRecords = {
    title: "Lag",
    series: [series("records waiting", "lag")],
    format: compact,
    absent,
  };
  const timed = Object.entries(components).filter(([, it]) => it.watermark);
  const waiting = timed.find(
    ([, it]) => it.watermark?.state === "live" && it.watermark.time === null,
  );
  const note = waiting ? `${waiting[0]} has no watermark yet` : "";
  const ofTime = {
    title: "Event-time lag",
    series: [series("behind the clock", "watermark_lag_seconds")],
    format: lag,
    absent: note || "Nothing measured yet",
    note,
  };
  const has = (/** @type {Series["field"]} */ field) => points.some((it) => it[field] !== null);
  if (timed.length === 0 && !has("watermark_lag_seconds")) return [ofRecords];
  return has("lag") ? [ofRecords, ofTime] : [ofTime];
}
