// `context.state` and `context.shared`. ../../types/state.d.ts documents them.

import { escape } from "../json.js";
import { Ask } from "../protocol.js";

/** @import { Call } from "./call.js" */
/** @typedef {{ expiring?: number }} Options */

export class State {
  /** @param {Call} call @param {boolean} isShared */
  constructor(call, isShared) {
    this._call = call;
    this._isShared = isShared;
  }

  /** @param {string} name @param {Options} [options] */
  value(name, options) {
    return new ValueState(this, name, options);
  }

  /** @param {string} name @param {Options} [options] */
  list(name, options) {
    return new ListState(this, name, options);
  }

  /** @param {string} name @param {Options} [options] */
  map(name, options) {
    return new MapState(this, name, options);
  }

  get key() {
    return this._call.request(Ask.KEY, this._isShared);
  }

  /** @param {unknown} due */
  setTimer(due) {
    this._call.request(Ask.SET_TIMER, this._isShared, due);
  }

  /** @param {unknown} due */
  cancelTimer(due) {
    this._call.request(Ask.CANCEL_TIMER, this._isShared, due);
  }

  /** @param {unknown} due */
  setEventTimer(due) {
    this._call.request(Ask.SET_TIMER, this._isShared, due, true);
  }

  /** @param {unknown} due */
  cancelEventTimer(due) {
    this._call.request(Ask.CANCEL_TIMER, this._isShared, due, true);
  }
}

class Cell {
  /** @param {State} state @param {string} name @param {Options} [options] */
  constructor({ _call, _isShared }, name, { expiring } = {}) {
    if (typeof escape(name) !== "string") throw new TypeError("a name in state must be a string");
    if (expiring !== undefined && !(typeof expiring === "number" && expiring >= 0)) {
      throw new RangeError("`expiring` must be a number of milliseconds, 0 or more");
    }
    this._call = _call;
    this._isShared = _isShared;
    this._name = name;
    this._lifetime =
      expiring === undefined
        ? null
        : Math.min(Math.round(expiring * 1000), Number.MAX_SAFE_INTEGER);
  }

  /** @param {number} code @param {unknown[]} parts */
  _ask(code, ...parts) {
    return this._call.request(code, this._isShared, this._name, ...parts);
  }

  /** @param {number} code @param {number} width how many parts make an item */
  _read(code, width) {
    /** @type {any[]} */
    let parts = [];
    for (;;) {
      const page = this._ask(code, parts.length / width);
      if (page.length === 0) return parts;
      parts = parts.concat(page);
    }
  }
}

class ValueState extends Cell {
  get #isHere() {
    return this._call.slot >= 0 && !this._isShared;
  }

  get() {
    return (this.#isHere ? this._call.get(this._name) : this._ask(Ask.GET)) ?? undefined;
  }

  /** @param {unknown} value */
  set(value) {
    if (this.#isHere) this._call.set(this._name, value, this._lifetime);
    else this._ask(Ask.SET, value, this._lifetime);
  }

  clear() {
    this.set(null);
  }
}

class ListState extends Cell {
  get length() {
    return this._ask(Ask.LIST_LENGTH);
  }

  [Symbol.iterator]() {
    return this._read(Ask.LIST_READ, 1).values();
  }

  /** @param {unknown} value */
  push(value) {
    this._ask(Ask.LIST_APPEND, value, this._lifetime);
  }

  dropFirst(count = 1) {
    this._ask(Ask.LIST_DROP_FIRST, count);
  }

  clear() {
    this._ask(Ask.LIST_CLEAR);
  }
}

class MapState extends Cell {
  get size() {
    return this._ask(Ask.MAP_LENGTH);
  }

  /** @returns {Generator<[string, any]>} */
  *[Symbol.iterator]() {
    const parts = this._read(Ask.MAP_READ, 2);
    for (let at = 0; at < parts.length; at += 2) yield [parts[at], parts[at + 1]];
  }

  /** @param {string} name */
  get(name) {
    return this._ask(Ask.MAP_GET, name) ?? undefined;
  }

  /** @param {string} name */
  has(name) {
    return this.get(name) !== undefined;
  }

  /** @param {string} name @param {unknown} value */
  set(name, value) {
    this._ask(Ask.MAP_PUT, name, value, this._lifetime);
  }

  /** @param {string} name */
  delete(name) {
    this.set(name, null);
  }

  clear() {
    this._ask(Ask.MAP_CLEAR);
  }
}
