/** @import { Slot } from "./layout.js" */

/** A graph with fewer columns, or a greater height, is left as it is. */
const [FEWEST_COLUMNS, GREATEST_HEIGHT] = [16, 280];
/** The shape of the box that the graph is shown in. */
const ASPECT = 2.7;
/** Room between two bands, and at each side, for the edges that turn back. */
const [GUTTER, SIDE] = [64, 48];

/**
 * Breaks a long, thin graph into bands, as text is broken into lines, so that it fits a screen.
 * @param {Slot[][]} columns
 * @param {number} pitch From one column to the next.
 * @param {{ width: number, height: number }} size
 * @returns {{ width: number, height: number }} The new size.
 */
export function fold(columns, pitch, { width, height }) {
  if (columns.length < FEWEST_COLUMNS || height > GREATEST_HEIGHT) return { width, height };
  const band = height + GUTTER;
  const across = Math.round(Math.sqrt((ASPECT * columns.length * band) / pitch));
  columns.forEach((column, at) => {
    const top = Math.floor(at / across) * band;
    for (const slot of column) {
      // Edges that turn back side by side each keep their own distance.
      const depth = slot.y / height;
      slot.turn = { y: top + band - GUTTER * (0.25 + depth / 2), reach: SIDE * (0.9 - depth / 2) };
      slot.x = SIDE + (at % across) * pitch;
      slot.y += top;
    }
  });
  return {
    width: width - (columns.length - across) * pitch + 2 * SIDE,
    height: Math.ceil(columns.length / across) * band - GUTTER,
  };
}
