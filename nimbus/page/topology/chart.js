// One chart of lines over time. The lines differ in their dashes, as well as in colour.

import { h } from "../dom.js";
import { clock } from "../format.js";

/** The plot is stretched to its box, so these are only units. */
const [WIDTH, HEIGHT] = [1000, 100];
/** Points further apart than this are not joined, since nothing was measured between them. */
const GAP_MS = 5000;

/** @typedef {Api.Point & { at: number }} Point */
/** @typedef {{ name: string, field: Exclude<keyof Api.Point, "time">, look: string }} Series */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {Series[]} series
 * @property {import("../format.js").Format} format
 * @property {string} absent What to say if there is nothing to draw.
 * @property {string} [note]
 */

/**
 * @typedef {object} Window What all charts share.
 * @property {Point[]} points
 * @property {number} from
 * @property {number} to
 * @property {Point | undefined} present The last point, unless measuring has stopped since.
 * @property {Point | undefined} pointed
 * @property {(time: number | null) => void} point
 */

/**
 * @param {Chart} chart
 * @param {Window} window
 */
export function chart({ title, series, format, absent, note }, window) {
  const values = window.points.flatMap((point) => series.flatMap((it) => point[it.field] ?? []));
  const shown = window.pointed ?? window.present;
  const top = roundUp(Math.max(0, ...values));
  const reading = (/** @type {Series} */ { name, field, look }) =>
    h(
      "span",
      {},
      h("i.stroke", { class: look }),
      `${name} `,
      h("strong", {}, format(shown?.[field])),
    );
  return h(
    "figure.card.chart",
    { key: title, "aria-label": title },
    h("figcaption", {}, h("h3", {}, title), h("span.muted", {}, note)),
    values.length === 0
      ? h("p.empty", {}, absent)
      : [
          h("div.legend", {}, series.map(reading)),
          h(
            "div.plot",
            {},
            h(
              "div.y-axis",
              {},
              [top, top / 2].map((it) => h("span", {}, format(it))),
              h("span", {}, "0"),
            ),
            plot(series, top, window),
            h(
              "div.x-axis",
              {},
              h("span", {}, clock(window.from)),
              window.pointed && h("strong", {}, clock(window.pointed.at)),
              h("span", {}, clock(window.to)),
            ),
          ),
        ],
  );
}

/** The next number whose half is round too. @param {number} value */
function roundUp(value) {
  if (value === 0) return 2;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((it) => it * unit >= value) ?? 10);
}

/**
 * @param {Series[]} series
 * @param {number} top
 * @param {Window} window
 */
function plot(series, top, { points, from, to, pointed, point }) {
  const x = (/** @type {number} */ at) => (((at - from) / (to - from)) * WIDTH).toFixed(1);
  const y = (/** @type {number} */ value) => (HEIGHT * (1 - Math.max(value, 0) / top)).toFixed(1);
  const lines = series.map(({ field, look }, place) => {
    const parts = runs(points, field).map((run) => {
      const line = `M${run.map(([at, value]) => `${x(at)} ${y(value)}`).join("L")}h0`;
      return { line, area: `${line}V${HEIGHT}H${x(run[0][0])}Z` };
    });
    return [
      place === 0 && h("path.area", { class: look, d: parts.map((it) => it.area).join("") }),
      h("path.line", { class: look, d: parts.map((it) => it.line).join("") }),
    ];
  });
  const onpointermove = (/** @type {PointerEvent} */ event) => {
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    point(from + ((event.clientX - box.left) / box.width) * (to - from));
  };
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" };
  return h(
    "svg",
    { ...frame, "aria-hidden": "true", onpointermove, onpointerleave: () => point(null) },
    h("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((at) => `M0 ${at}H${WIDTH}`).join("") }),
    lines,
    pointed && h("path.crosshair", { d: `M${x(pointed.at)} 0V${HEIGHT}` }),
  );
}

/**
 * The stretches of a series that have no gap, as times and values.
 * @param {Point[]} points
 * @param {Series["field"]} field
 */
function runs(points, field) {
  /** @type {[number, number][][]} */
  const all = [];
  let last = -Infinity;
  for (const { at, [field]: value } of points) {
    if (value === null) continue;
    if (at - last > GAP_MS) all.push([]);
    all[all.length - 1].push([at, value]);
    last = at;
  }
  return all;
}
