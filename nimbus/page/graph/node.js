// One component in the graph.

import { h } from "../dom.js";
import { clip, compact, rate } from "../format.js";
import { SHARES, inWords, largest } from "../widgets/shares.js";
import { NODE } from "./layout.js";

const PAD = 12;
const INNER = NODE.width - 2 * PAD;

/** How many characters of its name a node has room for, from near and from afar. */
export const LABEL_LENGTHS = [18, 12];

/**
 * @param {string} id
 * @param {Api.Component | undefined} component None for `dead-letters`.
 * @param {import("./layout.js").Spot} spot
 * @param {{ labels: string[], isDimmed: boolean, flag: string | null, isSelected: boolean, toggle(): void, reveal(): void }} state
 */
export function node(id, component, { x, y }, state) {
  const { labels, isDimmed, flag, isSelected, toggle, reveal } = state;
  const place = { key: id, "data-id": id, transform: `translate(${x} ${y - NODE.height / 2})` };
  const box = h("rect.box", { ...NODE, rx: 9 });
  if (!component) {
    const middle = { x: NODE.width / 2, y: NODE.height / 2 + 4 };
    return h("g.node.implied", place, box, h("text.muted", middle, id));
  }
  const { role, source, tasks, load } = component;
  const words = `${id}, ${role}${flag ? `, ${flag.toLowerCase()}` : ""}${load ? `: ${inWords(load)}` : ""}`;
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    toggle();
  };
  const right = NODE.width - PAD;
  const size = `×${tasks}${component.scale ? " auto" : ""}`;
  const trouble = troubleOf(component);
  return h(
    "g.node",
    {
      ...place,
      class: [flag && "flagged", isSelected && "selected", isDimmed && "dimmed"],
      role: "button",
      tabindex: 0,
      "aria-label": words,
      "aria-pressed": String(isSelected),
      onclick: toggle,
      onkeydown,
      onkeyup: (/** @type {KeyboardEvent} */ event) => event.key === "Tab" && reveal(),
    },
    h("title", {}, words),
    box,
    h(
      "g.near",
      {},
      h("text.id", { x: PAD, y: 21 }, labels[0]),
      h("text.muted.end", { x: right, y: 37 }, size),
      h(
        "text.muted",
        { x: PAD, y: 37 },
        clip(`${role} · ${source.split("/").at(-1)}`, 26 - size.length),
      ),
      h("text", { x: PAD, y: 63 }, load ? largest(load) : "not measured"),
      h(
        "text.end",
        { x: right, y: 63, class: trouble ? "alarming" : "muted" },
        trouble ?? lagOf(component),
      ),
    ),
    h("text.far", { x: PAD, y: 33 }, labels[1]),
    bar(load),
    flag &&
      h(
        "g.flag",
        {},
        h("rect", { x: PAD, y: -10, width: 92, height: 17, rx: 4 }),
        h("text", { x: PAD + 46, y: 2.5 }, flag),
      ),
  );
}

/** @param {Api.Component} component */
function troubleOf({ load, shed }) {
  if (load?.failed_per_second) return `${rate(load.failed_per_second)} fail`;
  if (load?.late_per_second) return `${rate(load.late_per_second)} late`;
  return shed ? `${compact(shed)} shed` : null;
}

/** @param {Api.Component} component */
const lagOf = ({ lag }) => (lag ? `lag ${compact(lag)}` : "");

/** @param {Api.Load | null} load */
function bar(load) {
  const row = { y: 43, height: 6 };
  let x = PAD;
  const parts = SHARES.map((share) => {
    const width = Math.max(0, load?.[share] ?? 0) * INNER;
    x += width;
    return h("rect", { class: share, x: (x - width).toFixed(1), width: width.toFixed(1), ...row });
  });
  return h("g.bar", {}, h("rect.idle", { x: PAD, width: INNER, ...row }), parts);
}

/** The stripes of `blocked`. */
export function patterns() {
  const tile = { width: 5, height: 5 };
  return h(
    "defs",
    {},
    h(
      "pattern",
      { id: "stripes", patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)", ...tile },
      h("rect", { width: 3, height: 5 }),
    ),
  );
}
