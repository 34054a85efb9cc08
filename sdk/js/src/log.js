import { writeLog } from "#host";

import { explain, show } from "./errors.js";

/** The host keeps no more of a line, and strings are slow to hand over. */
const MAX_LINE = 4096;

/** @param {"debug" | "info" | "warn" | "error"} level */
function writer(level) {
  return (/** @type {unknown[]} */ ...parts) => {
    const words = parts.map((part) => (part instanceof Error ? explain(part) : show(part)));
    writeLog(level, words.join(" ").slice(0, MAX_LINE).toWellFormed());
  };
}

export const log = Object.freeze({
  debug: writer("debug"),
  info: writer("info"),
  warn: writer("warn"),
  error: writer("error"),
});
