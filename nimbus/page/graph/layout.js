// Lays a graph without cycles out from left to right, in Sugiyama's steps: columns, lanes for the
// edges that skip some, an order with few crossings, and then heights.

import { fold } from "./fold.js";
import { align } from "./heights.js";
import { untangle } from "./order.js";

export const NODE = { width: 184, height: 72 };
/** Room for an edge's label between two columns. */
export const GAP = 116;
const PITCH = NODE.width + GAP;
const LANE_HEIGHT = 8;

/** @typedef {{ x: number, y: number }} Spot */
/** @typedef {{ from: string, to: string }} Link */

/**
 * @typedef {object} Slot A place in a column, for a node or for a lane.
 * @property {number} x Its left side.
 * @property {number} y Its middle.
 * @property {number} height
 * @property {Set<Slot>} left
 * @property {Set<Slot>} right
 * @property {{ y: number, reach: number }} [turn] In a folded graph, its way to the next band.
 */

/**
 * @typedef {object} Layout
 * @property {Map<string, Spot>} nodes
 * @property {Slot[][]} routes For each link, its slots from end to end.
 * @property {number} width
 * @property {number} height
 */

/**
 * @param {string[]} ids
 * @param {Link[]} links
 * @returns {Layout}
 */
export function layOut(ids, links) {
  const depths = columnsOf(ids, links);
  const depth = (/** @type {string} */ id) => depths.get(id) ?? 0;
  /** @type {Slot[][]} */
  const columns = Array.from({ length: Math.max(0, ...depths.values()) + 1 }, () => []);
  /** @type {Map<string, Slot>} */
  const slots = new Map();
  /** @type {(name: string, column: number, height: number) => Slot} */
  const slot = (name, column, height) => {
    const known = slots.get(name);
    if (known) return known;
    const made = {
      x: column * PITCH,
      y: 0,
      height,
      left: new Set(),
      right: new Set(),
    };
    slots.set(name, made);
    columns[column].push(made);
    return made;
  };
  const node = (/** @type {string} */ id) => slot(id, depth(id), NODE.height);
  const nodes = new Map(ids.map((id) => [id, node(id)]));

  const long = links.filter(({ from, to }) => depth(to) - depth(from) > 1);
  const routes = links.map((link) => {
    const route = [node(link.from)];
    for (let column = depth(link.from) + 1, lane; column < depth(link.to); column++) {
      lane ??= laneOf(link, long);
      route.push(slot(`${lane} ${column}`, column, LANE_HEIGHT));
    }
    route.push(node(link.to));
    route.slice(1).forEach((next, at) => {
      route[at].right.add(next);
      next.left.add(route[at]);
    });
    return route;
  });

  const size = { width: columns.length * PITCH - GAP, height: align(untangle(columns)) };
  return { nodes, routes, ...fold(columns, PITCH, size) };
}

/**
 * Each node goes after all that it reads, and a source just before its first reader.
 * @param {string[]} ids
 * @param {Link[]} links
 */
function columnsOf(ids, links) {
  /** @type {Map<string, number>} */
  const depths = new Map();
  /** @type {(id: string) => number} */
  const depth = (id) => {
    if (!depths.has(id)) {
      depths.set(id, 0);
      const inputs = links.filter((link) => link.to === id);
      depths.set(id, Math.max(0, ...inputs.map((link) => depth(link.from) + 1)));
    }
    return depths.get(id) ?? 0;
  };
  for (const source of ids.filter((id) => depth(id) === 0)) {
    const readers = links.filter((link) => link.from === source).map((link) => depth(link.to));
    if (readers.length) depths.set(source, Math.min(...readers) - 1);
  }
  return depths;
}

/**
 * Long edges that share an end share a lane, so that fifty of them do not make fifty lines.
 * @param {Link} link
 * @param {Link[]} long
 */
function laneOf({ from, to }, long) {
  const leaving = long.filter((it) => it.from === from).length;
  return leaving >= long.filter((it) => it.to === to).length ? `from ${from}` : `to ${to}`;
}
