import { canonicalText, Decimal } from "../decimal.js";

/**
 * One field of a key as Gale holds it, where numbers of equal value are one key.
 * @param {any} value as a bolt would read it
 * @param {string} type the field's
 * @returns {unknown}
 */
export function keyPart(value, type = "any") {
  if (value instanceof Decimal) return keyNumber(canonicalText(value), type);
  if (Array.isArray(value)) return value.map((item) => keyPart(item));
  if (value === null || Object.getPrototypeOf(value) !== Object.prototype) return value;
  const names = Object.keys(value).sort();
  return Object.fromEntries(names.map((name) => [name, keyPart(value[name])]));
}

/** @param {string} text @param {string} type */
function keyNumber(text, type) {
  if (/^-?\d+$/.test(text)) {
    return BigInt.asIntN(64, BigInt(text)) === BigInt(text) ? BigInt(text) : new Decimal(text);
  }
  const nearest = Number(text);
  const isFloat = Number.isFinite(nearest) && canonicalText(new Decimal(String(nearest))) === text;
  return isFloat && type !== "decimal" ? nearest : new Decimal(text);
}
