import { Decimal, fitsField, MAX_DIGITS } from "./decimal.js";
import { escape, escapeFloat, typeOf } from "./json.js";

/** @import { Tally } from "./stringify.js" */

/** A type from a later release is left for the host to check. */
const CHECKED_TYPES = ["bool", "int", "float", "decimal", "string", "bytes", "time", "list", "map"];

/** Checks emits against what the topology declares. */
export class Stream {
  /** @param {import("./protocol.js").StreamSetup} setup @param {number} index */
  constructor({ name, fields, direct_tasks, is_read }, index) {
    this.index = index;
    this.name = name;
    this.names = fields.map((field) => field.name);
    this.types = fields.map(({ type }) => (CHECKED_TYPES.includes(type) ? type : "any"));
    this.directTasks = direct_tasks;
    this.isRead = is_read;
  }

  /**
   * Replaces each of `values` with its escaped copy.
   * @param {unknown[]} values @param {Tally} tally
   */
  escapeRow(values, tally) {
    if (values.length !== this.names.length) throw this.#misfit(`${values.length} values`);
    for (let place = 0; place < values.length; place++) {
      values[place] = this.escapeField(place, values[place], tally);
    }
  }

  /** @param {number} place @param {unknown} value @param {Tally} tally */
  escapeField(place, value, tally) {
    const type = this.types[place];
    let escaped;
    try {
      if (type === "decimal" || type === "float") value = converted(value, type);
      escaped = escape(type === "int" && value === 0 ? 0 : value, tally);
    } catch (error) {
      const cause = error instanceof Error ? error.message : error;
      throw this.#refusal(`field \`${this.names[place]}\`: ${cause}`);
    }
    if (type === "any" || value === null) return escaped;
    const found = typeOf(value);
    if (found === type || (type === "int" && value === 0)) return escaped;
    if (type === "float" && found === "int") return escapeFloat(Number(value));
    throw this.#refusal(`field \`${this.names[place]}\`: expected ${type}, found ${found}`);
  }

  /** @param {Readonly<Record<string, unknown>>} fields */
  inOrder(fields) {
    if (typeof fields !== "object" || fields === null) {
      throw this.#refusal("`emitFields` takes an object");
    }
    const given = Object.keys(fields);
    if (given.length !== this.names.length || !this.names.every((it) => given.includes(it))) {
      throw this.#misfit(`the names [${given.join(", ")}]`);
    }
    return this.names.map((name) => fields[name]);
  }

  /** @param {number | undefined} task */
  checkTarget(task) {
    const tasks = this.directTasks;
    if (task === undefined) {
      if (tasks !== null) throw this.#refusal("it is read with `direct`, so name a task");
    } else if (tasks === null) {
      if (this.isRead) throw this.#refusal("it names a task, but its readers do not use `direct`");
    } else if (task >= tasks) {
      throw this.#refusal(`there is no task ${task}; its readers have ${tasks}`);
    }
  }

  /** @param {string} given */
  #misfit(given) {
    return this.#refusal(
      this.names.length === 0
        ? "it has no fields; list them under `emits` in the topology"
        : `${given}, but the stream's fields are [${this.names.join(", ")}]`,
    );
  }

  /** @param {string} why */
  #refusal(why) {
    return new TypeError(`cannot emit on stream \`${this.name}\`: ${why}`);
  }
}

/** A number as the type that its field is declared to hold. @param {any} value @param {string} type */
function converted(value, type) {
  if (type === "float") {
    if (!(value instanceof Decimal)) return value;
    if (Number.isFinite(value.toNumber())) return value.toNumber();
    throw new RangeError("the decimal is too large for a float");
  }
  if (typeof value === "bigint" || Number.isSafeInteger(value)) value = new Decimal(value);
  if (!(value instanceof Decimal) || fitsField(value)) return value;
  throw new RangeError(`a field of type decimal holds at most ${MAX_DIGITS} digits`);
}
