// Between values and the JSON of docs/abi.md.

import { Decimal } from "./decimal.js";
import { LONG_TEXT, Tally } from "./stringify.js";
import { Time } from "./time.js";

const MAX_DEPTH = 128;

/** What a value without a length is taken to add to a reply. */
export const SCALAR_SIZE = 8;

/** @param {string} text @returns {any} */
export function parse(text) {
  const parsed = JSON.parse(text);
  return text.includes('{"$') ? unescape(parsed) : parsed;
}

/** @param {any} value @returns {any} */
function unescape(value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      if (typeof value[index] === "object") value[index] = unescape(value[index]);
    }
    return value;
  }
  const keys = Object.keys(value);
  switch (keys[0]) {
    case "$int":
      return BigInt(value.$int);
    case "$float":
      return Number(value.$float);
    case "$decimal":
      return new Decimal(value.$decimal);
    case "$time":
      return new Time(BigInt(value.$time));
    case "$bytes":
      return fromBase64(value.$bytes);
    case "$map":
      for (const entry of value.$map) entry[1] = unescape(entry[1]);
      return Object.fromEntries(value.$map);
  }
  for (const key of keys) value[key] = unescape(value[key]);
  return value;
}

/**
 * A copy of a value that is fit for `stringify`. It throws for what the host would refuse.
 * @param {unknown} value
 * @param {Tally} [tally]
 * @returns {unknown}
 */
export function escape(value, tally = new Tally(), depth = 0) {
  tally.size += SCALAR_SIZE;
  switch (typeof value) {
    case "string":
      tally.size += value.length;
      tally.hasLongText ||= value.length > LONG_TEXT;
      if (!value.isWellFormed()) throw new TypeError("a string has half of a surrogate pair");
      return value;
    case "boolean":
      return value;
    case "number":
      return isInt(value) ? value : escapeFloat(value);
    case "bigint":
      if (BigInt.asIntN(64, value) !== value)
        throw new RangeError(`${value} does not fit 64 bits; make it a Decimal`);
      return Number.isSafeInteger(Number(value)) ? Number(value) : { $int: String(value) };
    case "object":
      return value === null ? null : escapeObject(value, tally, depth);
    case "undefined":
      throw new TypeError("undefined is not a value; use null");
    default:
      throw new TypeError(`a ${typeof value} is not a value`);
  }
}

/** @param {number} value */
export function escapeFloat(value) {
  if (Number.isFinite(value) && !Number.isInteger(value)) return value;
  return { $float: Object.is(value, -0) ? "-0" : String(value) };
}

/** @param {object} value @param {Tally} tally @param {number} depth */
function escapeObject(value, tally, depth) {
  if (value instanceof Time) return { $time: String(value.micros) };
  if (value instanceof Decimal) return { $decimal: escape(value.text, tally) };
  if (value instanceof Date) return { $time: String(Time.fromDate(value).micros) };
  if (value instanceof Uint8Array) {
    return { $bytes: escape(toBase64(value), tally) };
  }
  if (depth === MAX_DEPTH) throw new RangeError(`values nest more than ${MAX_DEPTH} deep`);
  if (Array.isArray(value)) {
    const items = [];
    for (let index = 0; index < value.length; index++) {
      items.push(escape(value[index], tally, depth + 1));
    }
    return items;
  }
  const entries = entriesOf(value);
  let hasDollarKey = false;
  for (const entry of entries) {
    if (typeof entry[0] !== "string") throw new TypeError("a map's keys must be strings");
    hasDollarKey ||= entry[0].startsWith("$");
    escape(entry[0], tally);
    entry[1] = escape(entry[1], tally, depth + 1);
  }
  return hasDollarKey ? { $map: entries } : Object.fromEntries(entries);
}

/** @param {object} value @returns {[any, unknown][]} */
function entriesOf(value) {
  if (value instanceof Map) return [...value];
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return Object.entries(value);
  const name = value.constructor?.name || "a class";
  throw new TypeError(`an instance of ${name} is not a value; use a plain object or an array`);
}

/**
 * Gale's name for the type of a value that `escape` takes, other than null.
 * @param {unknown} value
 */
export function typeOf(value) {
  switch (typeof value) {
    case "string":
      return "string";
    case "boolean":
      return "bool";
    case "bigint":
      return "int";
    case "number":
      return isInt(value) ? "int" : "float";
  }
  if (value instanceof Time || value instanceof Date) return "time";
  if (value instanceof Decimal) return "decimal";
  if (value instanceof Uint8Array) return "bytes";
  return Array.isArray(value) ? "list" : "map";
}

/** @param {number} value */
function isInt(value) {
  return Number.isSafeInteger(value) && (value !== 0 || 1 / value > 0);
}

// The sandbox's engine has base64 built in, and Node has it in `Buffer`.

/** @type {(text: string) => Uint8Array} */
const fromBase64 =
  /** @type {any} */ (Uint8Array).fromBase64 ??
  ((/** @type {string} */ text) => new Uint8Array(Buffer.from(text, "base64")));

/** @param {Uint8Array & { toBase64?: () => string }} bytes */
function toBase64(bytes) {
  return bytes.toBase64?.() ?? Buffer.from(bytes).toString("base64");
}
