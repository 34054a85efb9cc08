import { framesOf } from "#host";

const MAX_TEXT = 4000;
const MAX_FRAMES = 10;
const MAX_CAUSES = 4;

export class Reject extends Error {
  name = "Reject";
}

export class Retry extends Error {
  name = "Retry";
}

export class Refused extends TypeError {
  name = "Refused";
}

export class Unanswered extends TypeError {
  name = "Unanswered";
}

/**
 * Whatever was thrown, in words. Unless it was a `Reject` or a `Retry`, they say where.
 * @param {unknown} thrown
 */
export function explain(thrown) {
  let text = describe(thrown);
  for (let depth = 0; depth < MAX_CAUSES && thrown instanceof Error && thrown.cause; depth++) {
    thrown = thrown.cause;
    text += `\ncaused by ${describe(thrown)}`;
  }
  return text.toWellFormed();
}

/** @param {unknown} thrown */
function describe(thrown) {
  if (!(thrown instanceof Error)) return show(thrown).slice(0, MAX_TEXT);
  const message = show(thrown.message).slice(0, MAX_TEXT);
  if (thrown instanceof Reject || thrown instanceof Retry) return message;
  const frames = framesOf(show(thrown.stack)).slice(0, MAX_FRAMES);
  return [`${show(thrown.name)}: ${message}`, ...frames].join("\n  at ");
}

/**
 * Any value as text.
 * @param {unknown} value
 * @returns {string}
 */
export function show(value) {
  if (typeof value !== "object") return String(value);
  try {
    return String(JSON.stringify(value, withoutLoss));
  } catch {
    // It holds itself, or has a getter that throws.
    return Object.prototype.toString.call(value);
  }
}

/** @param {string} _key @param {unknown} value */
function withoutLoss(_key, value) {
  if (value instanceof Map || value instanceof Set || value instanceof Uint8Array)
    return [...value];
  const isLost = typeof value === "number" ? !Number.isFinite(value) : typeof value === "bigint";
  return isLost || value instanceof Error ? String(value) : value;
}
