/** @import { Slot } from "./layout.js" */

const SWEEPS = 8;

/**
 * Orders each column by where its neighbours are, to and fro, and keeps the order with the fewest
 * crossings. Meanwhile a slot's `y` is its place in its column.
 * @param {Slot[][]} columns
 */
export function untangle(columns) {
  columns.forEach(number);
  let best = { columns: columns.map((it) => [...it]), crossings: crossings(columns) };
  for (let sweep = 0; sweep < SWEEPS && best.crossings > 0; sweep++) {
    const side = sweep % 2 ? "right" : "left";
    for (const column of side === "left" ? columns : columns.toReversed()) {
      const wishes = new Map(column.map((slot) => [slot, middle([...slot[side]]) ?? slot.y]));
      column.sort((a, b) => (wishes.get(a) ?? 0) - (wishes.get(b) ?? 0));
      number(column);
    }
    const now = crossings(columns);
    if (now < best.crossings) best = { columns: columns.map((it) => [...it]), crossings: now };
  }
  return best.columns;
}

/** The mean height of some slots, if there are any. @param {Slot[]} slots */
export function middle(slots) {
  return slots.length ? slots.reduce((sum, slot) => sum + slot.y, 0) / slots.length : null;
}

/** @param {Slot[]} column */
function number(column) {
  column.forEach((slot, place) => (slot.y = place));
}

/** @param {Slot[][]} columns */
function crossings(columns) {
  let total = 0;
  for (const column of columns) {
    /** @type {number[]} Where the edges of the slots above end. */
    const ends = [];
    for (const slot of column) {
      for (const next of slot.right) for (const end of ends) total += Number(end > next.y);
      for (const next of slot.right) ends.push(next.y);
    }
  }
  return total;
}
