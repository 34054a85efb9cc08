// `#host` in the sandbox. ../node/host.js is its twin for tests.

import { write } from "gale:guest/log@1.0.0";
import { getEnvironment } from "wasi:cli/environment@0.2.10";

import * as files from "./files.js";
import { userFrames } from "./frames.js";
import * as http from "./http.js";

/** A file's top level runs while it is built, when there is no host to call. */
let isRunning = false;

/** @type {Map<string, string> | undefined} */
let variables;

/** @type {import("./frames.js").LineTable | undefined} */
let lineTable;

const printWhileBuilding = console.log.bind(console);

export function startRunning() {
  isRunning = true;
}

/** @param {string} what */
function checkRunning(what) {
  if (isRunning) return;
  throw new Error(
    `a file's top level runs when it is built, so it cannot ${what}; do that in \`open\``,
  );
}

/** @param {string} level @param {string} message */
export function writeLog(level, message) {
  if (isRunning) write(level, message);
  else printWhileBuilding(message);
}

/** @param {string} stack */
export function framesOf(stack) {
  return userFrames(stack, (lineTable ??= galeLineTable()));
}

/** @param {string} name */
export function env(name) {
  checkRunning("read variables");
  return (variables ??= new Map(getEnvironment())).get(name);
}

/** @param {string} path */
export function readFile(path) {
  checkRunning("read files");
  return files.readFile(path);
}

/** @param {string} path @param {Uint8Array} bytes */
export function writeFile(path, bytes) {
  checkRunning("write files");
  files.writeFile(path, bytes);
}

/** @param {import("../http/fetch.js").Sent} request @param {AbortSignal | null} [signal] */
export function exchange(request, signal) {
  checkRunning("make requests");
  return http.exchange(request, signal);
}
