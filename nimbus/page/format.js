// Numbers and times, as people read them.

/** @typedef {(value: number | null | undefined) => string} Format */

const NONE = "–";
const GROUPED = new Intl.NumberFormat("en");

/** @type {(format: (value: number) => string) => Format} */
const orNone = (format) => (value) => (typeof value === "number" ? format(value) : NONE);

/** Three digits at most. @param {number} value */
const short = (value) => String(Number(value < 1 ? value.toFixed(2) : value.toPrecision(3)));

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let at = 0;
  for (; value >= 999.5 && at < units.length - 1; at++) value /= step;
  return short(value) + units[at];
}

export const count = orNone((value) => GROUPED.format(value));
export const compact = orNone((value) => scaled(value, 1000, ["", "k", "M", "G", "T"]));
export const rate = orNone((value) => `${compact(value)}/s`);
export const percent = orNone((share) => `${Math.round(share * 100)}%`);
export const bytes = orNone((value) => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]));

export const seconds = orNone((value) => {
  if (value <= 0) return "0 s";
  if (value < 59.5) return scaled(value * 1e6, 1000, [" µs", " ms", " s"]);
  const whole = Math.round(value);
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(whole / unit));
  if (days) return `${days}d ${hours % 24}h`;
  return hours ? `${hours}h ${minutes % 60}m` : `${minutes}m ${whole % 60}s`;
});
export const millis = orNone((value) => seconds(value / 1e3));
export const micros = orNone((value) => seconds(value / 1e6));

/** @type {(value: number, noun: string) => string} */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** The same for a lag, which is below zero for a time that is ahead of the clock. */
export const lag = orNone((value) => (value < -1 ? `${seconds(-value)} ahead` : seconds(value)));

/**
 * A time in UTC, as logs and commands have it. Its date is left out if that is today.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  if (Number.isNaN(date.valueOf())) return String(time);
  const [[day, rest], [today]] = [date, new Date()].map((it) => it.toISOString().split("T"));
  return `${day === today ? "" : `${day} `}${rest.slice(0, 8)} UTC`;
}

/** @type {(text: string, length: number) => string} */
export const clip = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;
