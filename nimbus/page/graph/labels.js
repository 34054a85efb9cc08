// Names that are cut to fit a node, and still differ.

import { clip } from "../format.js";

/** How many characters of a shared part stay before the dots that stand for the rest of it. */
const HINT = 3;

/**
 * @param {string[]} ids
 * @param {number} length
 * @returns {Map<string, string>} By id.
 */
export function labels(ids, length) {
  const all = new Map();
  /** @type {(group: string[], head: string, from: number) => void} */
  const settle = (group, head, from) => {
    const label = (/** @type {string} */ id) => clip(head + id.slice(from), length);
    for (const text of new Set(group.map(label))) {
      const alike = group.filter((id) => label(id) === text);
      if (alike.length === 1) {
        all.set(alike[0], text);
        continue;
      }
      const kept = `${text.slice(0, Math.min(head.length + HINT, length / 2))}…`;
      const shared = sharedLength(alike);
      const wordStart = alike[0].slice(0, shared).search(/[^-_.]*$/);
      settle(alike, kept, Math.max(wordStart, shared - (length - kept.length - 3)));
    }
  };
  settle(ids, "", 0);
  return all;
}

/** How many characters at their start all these different ids share. @param {string[]} ids */
function sharedLength(ids) {
  let count = 0;
  while (ids.every((id) => id[count] === ids[0][count])) count++;
  return count;
}
