/** @import * as api from "../types/index.js" */

/** What the tuples of one of a bolt's inputs share. */
export class Input {
  /** @param {import("./protocol.js").InputSetup} setup */
  constructor({ source, stream, fields }) {
    this.source = source;
    this.stream = stream;
    this.fields = Object.freeze(fields.map(({ name }) => name));
    /** @type {Record<string, number | undefined>} */
    this.places = Object.create(null);
    this.fields.forEach((name, place) => (this.places[name] = place));
  }
}

/** @implements {api.Tuple} */
export class Tuple {
  /** @param {any[]} values @param {Input} input @param {number} id */
  constructor(values, input, id) {
    this.values = values;
    this._input = input;
    this._id = id;
  }

  get source() {
    return this._input.source;
  }

  get stream() {
    return this._input.stream;
  }

  get fields() {
    return this._input.fields;
  }

  /** @param {string | number} field */
  get(field) {
    const value =
      this.values[typeof field === "number" ? field : (this._input.places[field] ?? -1)];
    if (value !== undefined) return value;
    const fields = this.fields.join(", ");
    throw new RangeError(`\`${this.source}\` emits no field \`${field}\`, only [${fields}]`);
  }

  toObject() {
    return Object.fromEntries(this.fields.map((name, place) => [name, this.values[place]]));
  }

  toJSON() {
    return this.toObject();
  }

  [Symbol.iterator]() {
    return this.values.values();
  }
}

/** @param {unknown} input */
export function idOf(input) {
  if (input instanceof Tuple) return input._id;
  throw new TypeError("expected a tuple that this bolt was given");
}
