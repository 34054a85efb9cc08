/** The standard `Headers`. The engine's own needs `wasi:http`. */
export class Headers {
  /** @type {Map<string, string[]>} */
  #values = new Map();

  /** @param {any} [init] */
  constructor(init) {
    const entries = init?.[Symbol.iterator] ? init : Object.entries(init ?? {});
    for (const [name, value] of entries) this.append(name, value);
  }

  /** @param {string} name @param {unknown} value */
  append(name, value) {
    const earlier = this.#values.get(name.toLowerCase()) ?? [];
    this.#values.set(name.toLowerCase(), [...earlier, String(value).trim()]);
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    this.delete(name);
    this.append(name, value);
  }

  /** @param {string} name */
  delete(name) {
    this.#values.delete(name.toLowerCase());
  }

  /** @param {string} name */
  has(name) {
    return this.#values.has(name.toLowerCase());
  }

  /** @param {string} name */
  get(name) {
    return this.#values.get(name.toLowerCase())?.join(", ") ?? null;
  }

  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  keys() {
    return [...this.#values.keys()].sort().values();
  }

  values() {
    return [...this].map(([, value]) => value).values();
  }

  /** @returns {IterableIterator<[string, string]>} */
  *entries() {
    for (const name of this.keys()) yield [name, String(this.get(name))];
  }

  /** @param {(value: string, name: string, headers: Headers) => void} visit */
  forEach(visit) {
    for (const [name, value] of this) visit(value, name, this);
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}
