export class Time {
  /** @param {bigint | number} micros */
  constructor(micros) {
    const isWhole = typeof micros === "bigint" || Number.isSafeInteger(micros);
    if (!isWhole || BigInt.asIntN(64, BigInt(micros)) !== BigInt(micros)) {
      throw new RangeError(`a Time takes whole microseconds that fit 64 bits, not ${micros}`);
    }
    /** @readonly */
    this.micros = BigInt(micros);
    Object.freeze(this);
  }

  /** @param {Date} date */
  static fromDate(date) {
    if (Number.isNaN(date.getTime())) throw new RangeError("an invalid Date is no time");
    return new Time(BigInt(date.getTime()) * 1000n);
  }

  static now() {
    return Time.fromDate(new Date());
  }

  toDate() {
    return new Date(Number((this.micros - pastMillisecond(this.micros)) / 1000n));
  }

  toString() {
    const date = this.toDate();
    if (Number.isNaN(date.getTime())) return `${this.micros} µs from 1970`;
    const rest = String(pastMillisecond(this.micros)).padStart(3, "0");
    return date.toISOString().replace("Z", `${rest}Z`);
  }

  toJSON() {
    return this.toString();
  }

  /** Otherwise `a < b` would compare text. */
  valueOf() {
    return this.micros;
  }
}

/** @param {bigint} micros */
function pastMillisecond(micros) {
  return ((micros % 1000n) + 1000n) % 1000n;
}
