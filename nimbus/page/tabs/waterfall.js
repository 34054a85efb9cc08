// One trace: a row for each tuple at each task, on one axis of time.

import { h } from "../dom.js";
import { millis, plural } from "../format.js";
import { badge, taskName, toneOf, tuple } from "../widgets/text.js";

/** Deeper rows are indented no further, so that their names still fit. */
const DEEPEST = 10;

/** @param {Api.Span} span */
const hasFailed = (span) => toneOf(span.outcome) === "bad";

/** @param {Api.Trace} trace */
export function waterfall(trace) {
  const { id, spans, duration_ms: duration } = trace;
  const total = Math.max(duration, ...spans.map((it) => it.start_ms + it.spent_ms)) || 1;
  /** @type {number[]} */
  const depths = [];
  spans.forEach(({ parent }) => depths.push(parent === null ? 0 : depths[parent] + 1));
  return h(
    "div.waterfall",
    { key: id },
    h("p", {}, story(trace)),
    h(
      "div.span-row.muted",
      {},
      h("span", {}, "Task"),
      h(
        "span.ruler",
        {},
        h("span", {}, "0"),
        h(
          "span.legend",
          {},
          h("span", {}, h("i.swatch.blocked"), "waited"),
          h("span", {}, h("i.swatch.busy"), "spent"),
        ),
        h("span", {}, millis(total)),
      ),
      h("span.number", {}, "Waited"),
      h("span.number", {}, "Spent"),
      h("span", {}, "Outcome"),
    ),
    spans.map((span, at) => row(span, depths[at], total)),
  );
}

/** @param {Api.Trace} trace */
function story({ state, replay, spans, duration_ms: duration }) {
  const stop = spans.find(hasFailed);
  const tree = `${replay ? "A replayed" : "A"} tree of ${plural(spans.length, "step")}`;
  if (stop) {
    const place = h("code", {}, taskName(stop.component, stop.task));
    return [`${tree} stopped at `, place, ` on ${stop.worker}, after ${millis(duration)}.`];
  }
  return state === "complete"
    ? `${tree} was complete in ${millis(duration)}.`
    : `${tree} is ${state}.`;
}

/**
 * @param {Api.Span} span
 * @param {number} depth
 * @param {number} total
 */
function row(span, depth, total) {
  const { start_ms: start, waited_ms: waited, spent_ms: spent, unseen } = span;
  // The clocks of two machines can disagree, so a time may be below zero.
  const share = (/** @type {number} */ ms) => `${(100 * Math.max(ms, 0)) / total}%`;
  const indent = { paddingLeft: `${Math.min(depth, DEEPEST) * 10}px` };
  return h(
    "details.span",
    { class: hasFailed(span) && "stopped", open: hasFailed(span) },
    h(
      "summary.span-row",
      {},
      h(
        "span.gist",
        { style: indent },
        h("span.name", {}, taskName(span.component, span.task)),
        h("span.muted", {}, ` ${span.worker}`),
      ),
      h(
        "span.track",
        {},
        h("i.blocked", { style: { left: share(start - waited), width: share(waited) } }),
        h("i.busy", { style: { left: share(start), width: share(spent) } }),
      ),
      h("span.number", {}, span.parent !== null && millis(waited)),
      h("span.number", {}, span.parent !== null && millis(spent)),
      h("span", {}, badge(span.outcome)),
    ),
    h("p", {}, tuple(span.tuple)),
    span.batch > 1 &&
      h("p.muted", {}, `The time spent is that of a call with ${span.batch} tuples.`),
    unseen > 0 &&
      h("p.muted", {}, `Nothing was heard of ${plural(unseen, "tuple")} that it sent on.`),
    span.error !== null && h("pre", {}, span.error),
  );
}
