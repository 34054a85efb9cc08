// From places in the bundle to the user's own files and lines.

export const BUNDLE = "bundle.js";

/**
 * For each line of the bundle, `[column, file, line, ..]` wherever the file or the line changes.
 * A null file is the SDK's.
 * @typedef {{ files: (string | null)[], lines: number[][] }} LineTable
 */

const FRAME = /^\s*(.*?)@.*bundle\.js:(\d+):(\d+)$/gm;

/** @param {string} stack @param {LineTable} table */
export function userFrames(stack, { files, lines }) {
  const frames = [];
  for (const [, caller, line, column] of stack.matchAll(FRAME)) {
    const spans = lines[Number(line) - 1] ?? [];
    let at = 0;
    while (spans[at + 3] < Number(column)) at += 3;
    const file = files[spans[at + 1]];
    // The engine marks async and nested functions, as in `async*outer/<`.
    const name = caller.replace(/^.*\*|[/<]+$/g, "");
    if (file) frames.push(`${file}:${spans[at + 2]}${name && ` in ${name}`}`);
  }
  return frames;
}
