import { middle } from "./order.js";

/** @import { Slot } from "./layout.js" */

const SPACE = 22;
/** Odd, so that the last sweep centres each node on its inputs. */
const SWEEPS = 9;

/**
 * Moves each slot level with its neighbours, as far as its column's order lets it.
 * @param {Slot[][]} columns
 * @returns {number} The height of the whole, which starts at 0.
 */
export function align(columns) {
  columns.forEach((column) => settle(column, () => 0));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const side = sweep % 2 ? "right" : "left";
    for (const column of side === "left" ? columns : columns.toReversed()) {
      settle(column, (slot) => middle([...slot[side]]) ?? slot.y);
    }
  }
  const all = columns.flat();
  const top = all.reduce((least, slot) => Math.min(least, slot.y - slot.height / 2), Infinity);
  all.forEach((slot) => (slot.y -= top));
  return all.reduce((most, slot) => Math.max(most, slot.y + slot.height / 2), 0);
}

/**
 * Slots that would overlap are pooled into a block, which sits at the mean of their wishes. That
 * is isotonic regression, so no other spacing comes nearer to the wishes.
 * @param {Slot[]} column
 * @param {(slot: Slot) => number} wish
 */
function settle(column, wish) {
  let stacked = 0;
  const offsets = column.map(({ height }) => (stacked += height + SPACE) - height / 2);
  /** @type {{ shift: number, size: number }[]} */
  const blocks = [];
  column.forEach((slot, at) => {
    let block = { shift: wish(slot) - offsets[at], size: 1 };
    for (let above; (above = blocks.at(-1)) && above.shift > block.shift; blocks.pop()) {
      const size = above.size + block.size;
      block = { shift: (above.shift * above.size + block.shift * block.size) / size, size };
    }
    blocks.push(block);
  });
  const shifts = blocks.flatMap(({ shift, size }) => Array(size).fill(shift));
  column.forEach((slot, at) => (slot.y = shifts[at] + offsets[at]));
}
