/** `half-up` takes a half away from zero, and `down` goes towards zero. */
export type Rounding = "half-up" | "half-even" | "floor" | "ceiling" | "down";

/** A number must be a safe integer, since no other is sure to be exact. Write `"0.1"`, not `0.1`. */
export type DecimalLike = Decimal | string | bigint | number;

/**
 * An exact number that keeps its scale, so `7.50` stays `7.50`. It never changes.
 *
 * The methods are exact. Operators such as `+` and `<` take it as the nearest number.
 */
export class Decimal {
  constructor(value: DecimalLike);
  /** A JSON number with all its digits. */
  readonly text: string;
  add(other: DecimalLike): Decimal;
  subtract(other: DecimalLike): Decimal;
  multiply(other: DecimalLike): Decimal;
  /** The result has `places` digits after the point. */
  divide(other: DecimalLike, places: number, rounding: Rounding): Decimal;
  round(places: number, rounding: Rounding): Decimal;
  negate(): Decimal;
  /** By value, so `1.0` equals `1.00`. */
  compare(other: DecimalLike): -1 | 0 | 1;
  equals(other: DecimalLike): boolean;
  /** The nearest number. */
  toNumber(): number;
  valueOf(): number;
  toString(): string;
  /** Rounds `half-up`. */
  toFixed(places?: number): string;
  /** That of the nearest number. */
  toPrecision(digits?: number): string;
  /** `JSON.stringify` writes a number with all its digits. Node 20 can only write a string. */
  toJSON(): unknown;
}
