// `JSON.stringify`, within what the sandbox's engine can bear. That sets aside six times a string's
// length and grows its buffer eightfold, so a string of 2 MB would take 256 MiB. It also gives up at
// a depth that escaped maps can reach.

export const LONG_TEXT = 1 << 15;
const LARGE_SIZE = 1 << 22;

/** What is known of the text that some values will make. */
export class Tally {
  /** About how long it is. */
  size = 0;
  hasLongText = false;
}

/** @param {unknown} escaped @param {Tally} [tally] @returns {string} */
export function stringify(escaped, tally) {
  if (tally && (tally.hasLongText || tally.size > LARGE_SIZE)) return inPieces(escaped);
  try {
    return JSON.stringify(escaped);
  } catch (error) {
    if (!(error instanceof Error) || !error.message.includes("recursion")) throw error;
    return inPieces(escaped);
  }
}

/** Unlike `join`, `+` needs no buffer. @param {any} value @returns {string} */
function inPieces(value) {
  if (typeof value === "string" && value.length > LONG_TEXT) return quoteLong(value);
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  let text = "";
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      text += (index > 0 ? "," : "") + inPieces(value[index]);
    }
    return "[" + text + "]";
  }
  for (const key of Object.keys(value)) {
    text += (text && ",") + inPieces(key) + ":" + inPieces(value[key]);
  }
  return "{" + text + "}";
}

/** @param {string} long */
function quoteLong(long) {
  let text = "";
  for (let start = 0, end; start < long.length; start = end) {
    end = start + LONG_TEXT;
    const splitsPair = Number(long.codePointAt(end - 1)) > 0xffff;
    if (splitsPair) end++;
    text += JSON.stringify(long.slice(start, end)).slice(1, -1);
  }
  return '"' + text + '"';
}
