// Where each edge runs, and where its label sits.

import { GAP, NODE } from "./layout.js";

/** @import { Slot, Spot } from "./layout.js" */

/** @typedef {{ path: string, end: Spot, label: Spot, isCrowded: boolean }} Course */
/** @typedef {{ path: string, spots: Spot[] }} Step From slot to slot, with places for a label. */

export const ARROW = 8;
const LABEL = { width: 58, height: 30 };
/** How far along a curve a label may sit, the best first. */
const STOPS = [0.5, 0.68, 0.32, 0.78, 0.22];
/** The curves of a wider fan would merge into a smear, so they share a trunk. */
const WIDEST_FAN = 6;
const [TRUNK_OFFSET, CORNER] = [26, 10];
/** How far a feedback edge keeps from the other edges of its nodes, and from the nodes. */
const FEEDBACK_OFFSET = 20;

/**
 * Gives each route its path, and its label a place that no other has. A label that finds none
 * shows only while one of its ends is chosen.
 * @param {Slot[][]} routes
 * @returns {Course[]}
 */
export function plotCourses(routes) {
  /** @type {Spot[]} */
  const taken = [];
  const isFree = (/** @type {Spot} */ { x, y }) =>
    taken.every((it) => Math.abs(it.x - x) >= LABEL.width || Math.abs(it.y - y) >= LABEL.height);
  return routes.map((route) => {
    const steps = route.slice(1).map((to, at) => step(route[at], to));
    const [start, end] = [route[0], route[route.length - 1]];
    // Lanes are shared, so a label belongs on the first or last step, whichever is its edge's own.
    const isJoining = route[route.length - 2].left.size > 1 || end.left.size > start.right.size;
    const { spots } = steps[isJoining ? 0 : steps.length - 1];
    const free = spots.find(isFree);
    if (free) taken.push(free);
    const path = `M${start.x + NODE.width} ${start.y}${steps.map((it) => it.path).join("")}`;
    return { path, end, label: free ?? spots[0], isCrowded: !free };
  });
}

/**
 * A feedback edge takes no part in the layout, and goes back over the tops of its nodes.
 * @param {Spot} from
 * @param {Spot} to
 * @returns {Course}
 */
export function courseBack(from, to) {
  const start = { x: from.x + NODE.width, y: from.y - FEEDBACK_OFFSET };
  const end = { x: to.x, y: to.y - FEEDBACK_OFFSET };
  const y = Math.min(from.y, to.y) - NODE.height / 2 - FEEDBACK_OFFSET;
  const [right, left] = [start.x + FEEDBACK_OFFSET, end.x - ARROW - FEEDBACK_OFFSET];
  const corners = [
    { x: right, y: start.y },
    { x: right, y },
    { x: left, y },
    { x: left, y: end.y },
  ];
  const path = `M${start.x} ${start.y}${rounded([start, ...corners, { ...end, x: end.x - ARROW }])}`;
  return { path, end, label: { x: right - LABEL.width, y: y - 6 }, isCrowded: false };
}

/**
 * @param {Slot} from
 * @param {Slot} to
 * @returns {Step}
 */
function step(from, to) {
  const [start, end] = [
    { x: from.x + NODE.width, y: from.y },
    { x: to.x - ARROW, y: to.y },
  ];
  const nearStart = { x: start.x + LABEL.width / 2 + 8, y: start.y };
  const nearEnd = { x: end.x - LABEL.width / 2 - 8, y: end.y };
  /** @type {(x: number) => Spot[]} */
  const trunk = (x) => [start, { x, y: start.y }, { x, y: end.y }, end];

  if (from.turn && to.x <= from.x) {
    const { y, reach } = from.turn;
    const [right, left] = [start.x + reach, to.x - reach];
    const corners = [
      start,
      { x: right, y: start.y },
      { x: right, y },
      { x: left, y },
      { x: left, y: end.y },
      end,
    ];
    return {
      path: rounded(corners),
      spots: STOPS.map((it) => ({ x: left + it * (right - left), y })),
    };
  }
  if (from.right.size > WIDEST_FAN && to.left.size === 1) {
    return { path: rounded(trunk(start.x + TRUNK_OFFSET)), spots: [nearEnd] };
  }
  if (to.left.size > WIDEST_FAN && from.right.size === 1) {
    return { path: rounded(trunk(end.x - TRUNK_OFFSET)), spots: [nearStart] };
  }
  const half = to.x - GAP / 2;
  return {
    path: `H${start.x}C${half} ${start.y} ${half} ${end.y} ${end.x} ${end.y}`,
    spots: [...STOPS.map((stop) => along(start, end, stop)), nearEnd, nearStart],
  };
}

/** A point of the curve that `step` draws. @type {(start: Spot, end: Spot, t: number) => Spot} */
function along(start, end, t) {
  return {
    x: start.x + (end.x - start.x) * (1.5 * t * (1 - t) + t ** 3),
    y: start.y + (end.y - start.y) * t * t * (3 - 2 * t),
  };
}

/** Straight lines through some points, with round corners. @param {Spot[]} points */
function rounded(points) {
  /** @type {(corner: Spot, other: Spot) => string} */
  const towards = ({ x, y }, other) => {
    const share = Math.min(0.5, CORNER / Math.hypot(other.x - x, other.y - y));
    return `${x + (other.x - x) * share} ${y + (other.y - y) * share}`;
  };
  const parts = points.map((it, at) =>
    at === 0 || at === points.length - 1
      ? `L${it.x} ${it.y}`
      : `L${towards(it, points[at - 1])}Q${it.x} ${it.y} ${towards(it, points[at + 1])}`,
  );
  return parts.join("");
}
