/** Keys are unique among all feeds, so that a feed which replaces another reuses none of its nodes. */
let added = 0;

/**
 * The latest items of a list that the API gives piece by piece.
 * @template T
 */
export class Feed {
  /** @type {string | null} */
  cursor = null;
  /** @type {{ key: number, item: T }[]} Oldest first. No key comes twice. */
  entries = [];
  #limit;

  /** @param {number} limit */
  constructor(limit) {
    this.#limit = limit;
  }

  /**
   * @param {string} cursor
   * @param {T[]} items
   * @returns {number} How many older ones have given way.
   */
  add(cursor, items) {
    this.cursor = cursor;
    const all = this.entries.concat(items.map((item) => ({ key: added++, item })));
    this.entries = all.slice(-this.#limit);
    return all.length - this.entries.length;
  }
}
