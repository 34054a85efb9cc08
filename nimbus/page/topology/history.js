// The last 15 minutes of a topology, and the charts of them.

import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { bytes, compact, millis, rate, seconds } from "../format.js";
import { chart } from "./chart.js";

/** @import { Chart, Point, Series } from "./chart.js" */

const KEPT_POINTS = 900;
const SHORTEST_MS = 20_000;

export class History {
  /** @type {Point[]} Oldest first. */
  points = [];
  /** @type {string | null} */
  #cursor = null;
  /** @type {number | null} The time under the pointer. */
  #pointed = null;

  /** @param {string} name */
  async refresh(name) {
    const { cursor, points } = await api.history(name, this.#cursor);
    const fresh = points.map((point) => ({ ...point, at: Date.parse(point.time) }));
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
    const window = { points, from, to, pointed, point };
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
function charts({ guarantee, checkpoint, state_bytes, state_budget }, points) {
  /** @type {(wanted: string) => string} */
  const onlyUnder = (wanted) =>
    guarantee === wanted ? "Nothing measured yet" : `Measured only under ${wanted}`;
  const occurs = (/** @type {Series} */ { field }) => points.some((point) => point[field]);
  const rare = [
    series("acked", "acked_per_second", "second"),
    series("failed", "failed_per_second", "third"),
    series("shed", "shed_per_second", "fourth"),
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
    ...lagCharts(points),
    {
      title: "Checkpoints",
      series: [series("took", "checkpoint_seconds")],
      format: seconds,
      absent: onlyUnder("exactly-once"),
      note: checkpoint
        ? `#${checkpoint.id}, ${seconds(checkpoint.age_seconds)} ago · ${bytes(state_bytes)} of ${bytes(state_budget)}`
        : "",
    },
  ];
}

/**
 * Records and seconds cannot share an axis, so a topology with both lags gets two charts.
 * @param {Point[]} points
 */
function lagCharts(points) {
  const absent = points.length ? "Its sources do not tell their lag" : "Nothing measured yet";
  const both = [
    { title: "Lag", series: [series("records waiting", "lag")], format: compact, absent },
    {
      title: "Event-time lag",
      series: [series("behind the clock", "watermark_lag_seconds")],
      format: seconds,
      absent,
    },
  ];
  const known = both.filter((it) => points.some((point) => point[it.series[0].field] !== null));
  return known.length ? known : [both[0]];
}
