// ../types/decimal.d.ts documents it.

/** @import { Rounding } from "../types/decimal.js" */
/** @typedef {Decimal | string | bigint | number} Operand */

/** In a field that is declared `decimal`. */
export const MAX_DIGITS = 38;

/** What the encoding can hold. It also bounds an exponent, and so the cost of arithmetic. */
const MAX_TEXT = 65_535;

const NUMBER = /^([-+]?)(\d*)(?:\.(\d*))?([eE][-+]?\d+)?$/;

export class Decimal {
  /** @param {Operand} value */
  constructor(value) {
    /** @readonly @type {string} */
    this.text = value instanceof Decimal ? value.text : textOf(value);
    Object.freeze(this);
  }

  /** @param {Operand} other */
  add(other) {
    const [a, b, scale] = aligned(this, other);
    return fromUnits(a + b, scale);
  }

  /** @param {Operand} other */
  subtract(other) {
    const [a, b, scale] = aligned(this, other);
    return fromUnits(a - b, scale);
  }

  /** @param {Operand} other */
  multiply(other) {
    const [[a, aScale], [b, bScale]] = [unitsOf(this), unitsOf(other)];
    return fromUnits(a * b, aScale + bScale);
  }

  /** @param {Operand} other @param {number} places @param {Rounding} rounding */
  divide(other, places, rounding) {
    if (!Number.isInteger(places) || places < 0 || places > MAX_TEXT) {
      throw new RangeError(`${places} is not a number of places`);
    }
    const [a, b] = aligned(this, other);
    if (b === 0n) throw new RangeError("cannot divide by zero");
    return fromUnits(quotient(a * 10n ** BigInt(places), b, rounding), places);
  }

  /** @param {number} places @param {Rounding} rounding */
  round(places, rounding) {
    return this.divide(1, places, rounding);
  }

  negate() {
    const { sign, digits } = partsOf(this);
    return new Decimal(sign || digits === "" ? this.text.slice(sign.length) : `-${this.text}`);
  }

  /** @param {Operand} other */
  compare(other) {
    const [a, b] = aligned(this, other);
    return a < b ? -1 : a > b ? 1 : 0;
  }

  /** @param {Operand} other */
  equals(other) {
    return this.compare(other) === 0;
  }

  toNumber() {
    return Number(this.text);
  }

  toString() {
    return this.text;
  }

  toJSON() {
    // Node has `rawJSON` from release 21 on, and the sandbox's engine has it.
    return /** @type {any} */ (JSON).rawJSON?.(this.text) ?? this.text;
  }

  // An untyped JSON number is a decimal only if a float cannot hold it, so code that was written
  // for numbers meets one now and then. These three keep such code working.

  valueOf() {
    return this.toNumber();
  }

  toFixed(places = 0) {
    return this.round(places, "half-up").text;
  }

  /** @param {number} [digits] */
  toPrecision(digits) {
    return this.toNumber().toPrecision(digits);
  }
}

/** The value as a JSON number. @param {unknown} value */
function textOf(value) {
  if (typeof value === "number" && !Number.isSafeInteger(value)) {
    throw new RangeError(`the number ${value} may not be exact; give a Decimal its text instead`);
  }
  const text = String(value);
  const [, sign, whole = "", fraction = "", exponent = ""] = NUMBER.exec(text) ?? [];
  if (typeof value === "object" || whole + fraction === "") {
    throw new TypeError(`\`${text.slice(0, 40)}\` is not a decimal number`);
  }
  const digits = (whole.replace(/^0+/, "") || "0") + (fraction && `.${fraction}`);
  const written = (sign === "-" ? sign : "") + digits + exponent;
  if (written.length > MAX_TEXT) throw new RangeError("a decimal has too many digits");
  return written;
}

/** Its value is `digits` / 10^`scale`, and `digits` has no leading zeros. @param {Decimal} value */
function partsOf({ text }) {
  const [, sign, whole, fraction = "", exponent = "e0"] = NUMBER.exec(text) ?? [];
  const scale = fraction.length - Number(exponent.slice(1));
  return { sign, digits: (whole + fraction).replace(/^0+/, ""), scale };
}

/** @param {Operand} value @returns {[units: bigint, scale: number]} */
function unitsOf(value) {
  const { sign, digits, scale } = partsOf(new Decimal(value));
  if (Math.abs(scale) > MAX_TEXT) throw new RangeError("a decimal has too many digits");
  return [BigInt(`${sign}0${digits}`) * 10n ** BigInt(Math.max(-scale, 0)), Math.max(scale, 0)];
}

/** The units of both at one scale. @param {Operand} first @param {Operand} second */
function aligned(first, second) {
  const [[a, aScale], [b, bScale]] = [unitsOf(first), unitsOf(second)];
  const scale = Math.max(aScale, bScale);
  const raised = (/** @type {number} */ from) => 10n ** BigInt(scale - from);
  return /** @type {const} */ ([a * raised(aScale), b * raised(bScale), scale]);
}

/** @param {bigint} units @param {number} scale */
function fromUnits(units, scale) {
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, "0");
  const point = digits.length - scale;
  return new Decimal(`${units < 0n ? "-" : ""}${digits.slice(0, point)}.${digits.slice(point)}`);
}

/** @param {bigint} a @param {bigint} b @param {Rounding} rounding */
function quotient(a, b, rounding) {
  const isNegative = a < 0n !== b < 0n;
  const [dividend, divisor] = [a < 0n ? -a : a, b < 0n ? -b : b];
  const [whole, twiceLeft] = [dividend / divisor, 2n * (dividend % divisor)];
  const isAway = {
    "half-up": twiceLeft >= divisor,
    "half-even": twiceLeft > divisor || (twiceLeft === divisor && whole % 2n === 1n),
    floor: twiceLeft > 0n && isNegative,
    ceiling: twiceLeft > 0n && !isNegative,
    down: false,
  }[rounding];
  if (typeof isAway !== "boolean") {
    throw new RangeError('round by "half-up", "half-even", "floor", "ceiling" or "down"');
  }
  return (isAway ? whole + 1n : whole) * (isNegative ? -1n : 1n);
}

/** Whether a field that is declared `decimal` can hold it. @param {Decimal} value */
export function fitsField(value) {
  const { digits, scale } = partsOf(value);
  return Math.max(digits.length + Math.max(-scale, 0), scale) <= MAX_DIGITS;
}

/** A text that all decimals of its value share. @param {Decimal} value */
export function canonicalText(value) {
  const { sign, digits, scale } = partsOf(value);
  let length = digits.length;
  while (digits[length - 1] === "0") length--;
  if (length === 0) return "0";
  const exponent = digits.length - length - scale;
  const short = new Decimal(`${sign}${digits.slice(0, length)}e${exponent}`);
  return Math.abs(exponent) > 2 * MAX_DIGITS ? short.text : short.add(0).text;
}
