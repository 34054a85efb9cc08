// `#host` in Node, for tests. ../guest/host.js is its twin in the sandbox.

import { readFileSync } from "node:fs";

/** @import { Answer, Sent } from "../http/fetch.js" */

export { writeFileSync as writeFile } from "node:fs";

const SDK = new URL("..", import.meta.url).href;

/** @type {{ serve?: (request: Sent) => Answer }} */
export const network = {};

/** @param {string} level @param {string} message */
export function writeLog(level, message) {
  console.error(`${level}: ${message}`);
}

/** @param {string} stack */
export function framesOf(stack) {
  const frames = [...stack.matchAll(/^ {4}at (.*)$/gm)].map(([, frame]) => frame);
  return frames.filter((frame) => !frame.includes(SDK) && !frame.includes("node:"));
}

/** @param {string} name */
export function env(name) {
  return process.env[name];
}

/** @param {string} path */
export function readFile(path) {
  return new Uint8Array(readFileSync(path));
}

/** @param {Sent} request @param {AbortSignal | null} [_signal] */
export function exchange(request, _signal) {
  if (!network.serve) throw new Error("this `fetch` has outlived its `serveHttp`");
  return network.serve(request);
}
