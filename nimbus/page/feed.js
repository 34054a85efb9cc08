/**
 * The latest items of a list that the API gives piece by piece.
 * @template T
 */
export class Feed {
  /** @type {string | null} */
  cursor = null;
  /** @type {{ key: number, item: T }[]} Oldest first. No key comes twice. */
  entries = [];
  #added = 0;
  #limit;

  /** @param {number} limit */
  constructor(limit) {
    this.#limit = limit;
  }

  /**
   * @param {string} cursor
   * @param {T[]} items
   */
  add(cursor, items) {
    this.cursor = cursor;
    const fresh = items.map((item) => ({ key: this.#added++, item }));
    this.entries = this.entries.concat(fresh).slice(-this.#limit);
  }
}
