import { escape, parse } from "../json.js";
import { stringify, Tally } from "../stringify.js";

/** @typedef {(request: string) => string} Transport */
/** @typedef {{ escaped: unknown, lifetime: number | null }} Written */

/** The keyed values that came with a call, and the way to the host for all other state. */
export class Call {
  /** @type {number | null} */
  input = null;
  slot = -1;
  /** @type {unknown[][]} */
  #given = [];
  /** @type {Map<number, Map<string, Written>>} */
  #written = new Map();
  /** What the running method has written. @type {Map<string, Written>} */
  #pending = new Map();
  #tally = new Tally();
  #transport;

  /** @param {Transport} transport */
  constructor(transport) {
    this.#transport = transport;
  }

  /** @param {unknown[][]} values @param {Tally} tally the reply's */
  begin(values, tally) {
    [this.#given, this.#tally] = [values, tally];
  }

  /** The running method has succeeded. */
  keep() {
    if (this.#pending.size === 0) return;
    const kept = this.#written.get(this.slot);
    if (kept) this.#pending.forEach((written, name) => kept.set(name, written));
    else this.#written.set(this.slot, this.#pending);
    this.#pending = new Map();
  }

  /** Gives what has been kept. */
  end() {
    const values = [];
    for (const [slot, ofSlot] of this.#written) {
      for (const [name, { escaped, lifetime }] of ofSlot)
        values.push(slot, name, escaped, lifetime);
    }
    this.#written.clear();
    this.#pending.clear();
    [this.#given, this.input, this.slot] = [[], null, -1];
    return values;
  }

  /** A copy, or a change to it would last until the end of the call. @param {string} name */
  get(name) {
    const written = this.#pending.get(name) ?? this.#written.get(this.slot)?.get(name);
    const given = this.#given[this.slot];
    let value = written ? written.escaped : null;
    for (let at = 0; !written && at < given.length; at += 2) {
      if (given[at] === name) value = escape(given[at + 1]);
    }
    return typeof value === "object" && value !== null ? parse(textOf(value)) : value;
  }

  /** @param {string} name @param {unknown} value @param {number | null} lifetime */
  set(name, value, lifetime) {
    this.#pending.set(name, { escaped: escape(value, this.#tally), lifetime });
  }

  /** @param {number} code @param {boolean} isShared @param {unknown[]} parts @returns {any} */
  request(code, isShared, ...parts) {
    const tally = new Tally();
    const message = [code, this.input, isShared, ...parts.map((part) => escape(part, tally))];
    const [isRefused, result] = parse(this.#transport(stringify(message, tally)));
    if (isRefused) throw new Error(result);
    return result;
  }
}

/** Its size is not known, so it takes the way that suits any. @param {unknown} escaped */
function textOf(escaped) {
  return stringify(escaped, { size: 0, hasLongText: true });
}
