// The lines between nodes, and the rates on them.

import { h } from "../dom.js";
import { clip, rate } from "../format.js";
import { ARROW } from "./courses.js";

/** @import { Course } from "./courses.js" */
/** @import { Link } from "./layout.js" */

/** @typedef {Link & { inputs: Api.Input[] }} Edge All that one component reads of another. */

/**
 * @param {Api.Topology} topology
 * @returns {Edge[]}
 */
export function edgesOf({ components }) {
  return Object.entries(components).flatMap(([to, { inputs }]) => {
    const sources = [...new Set(inputs.map((input) => input.from))];
    return sources.map((from) => ({ from, to, inputs: inputs.filter((it) => it.from === from) }));
  });
}

/** @param {Edge} edge */
export function isFeedback({ inputs }) {
  return inputs.some((input) => input.feedback);
}

/** @param {Edge} edge */
export function flow({ inputs }) {
  const rates = inputs.flatMap((input) => input.per_second ?? []);
  return rates.length ? rates.reduce((a, b) => a + b) : null;
}

/**
 * @param {Edge} edge
 * @param {Course} course
 * @param {number} heaviest The largest flow in the graph.
 * @param {string | false} look
 */
export function edgeLine(edge, { path, end }, heaviest, look) {
  const width = 1 + 2.5 * Math.sqrt((flow(edge) ?? 0) / (heaviest || 1));
  return h(
    "g.edge",
    { key: `${edge.from} ${edge.to}`, class: [look, !flow(edge) && "still"] },
    h("path.wire", { d: path, "stroke-width": width.toFixed(1) }),
    h("path.arrow", { d: `M${end.x} ${end.y}l${-ARROW - 1} -4.5v9z` }),
  );
}

/**
 * @param {Edge} edge
 * @param {Course} course
 * @param {string | false} look
 */
export function edgeLabel(edge, { label, isCrowded }, look) {
  if (isCrowded && look !== "lit") return null;
  const { from, to, inputs } = edge;
  const detail = inputs.map(describe).filter(Boolean).join(", ");
  const lines = inputs.map(
    (it) =>
      `${from}.${it.stream} → ${to}: ${rate(it.per_second)}, ${[it.grouping, ...it.by].join(" ")}`,
  );
  const place = `translate(${label.x} ${label.y})`;
  return h(
    "g.rate",
    { key: `${from} ${to}`, class: look, transform: place, "data-edge": `${from} ${to}` },
    h("title", {}, lines.join("\n")),
    h("rect", { x: -27, y: -9, width: 54, height: 18, rx: 9 }),
    h("text", { y: 4 }, rate(flow(edge))),
    detail && h("text.detail", { y: 21 }, clip(detail, 16)),
  );
}

/** What sets an input apart from a shuffle of the default stream. @param {Api.Input} input */
function describe({ stream, grouping, by }) {
  const how = by.length ? `by ${by.join(", ")}` : grouping.replace(/^shuffle$/, "");
  return `${stream === "default" ? "" : `.${stream}`} ${how}`.trim();
}
