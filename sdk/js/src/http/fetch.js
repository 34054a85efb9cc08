import { exchange } from "#host";

import { clock } from "../clock.js";
import { Refused } from "../errors.js";
import { Request, Response } from "./messages.js";
import { track } from "./under-way.js";

/** @type {WeakMap<AbortSignal, number>} */
const deadlines = new WeakMap();

/**
 * Stands in for `AbortSignal.timeout`. No timer can fire while a body is read, so the host is told.
 * @param {number} milliseconds
 */
export function timeoutSignal(milliseconds) {
  if (!Number.isFinite(milliseconds) || milliseconds < 0) {
    throw new TypeError("a timeout is a number of milliseconds, 0 or more");
  }
  const { signal } = new AbortController();
  deadlines.set(signal, Date.now() + milliseconds);
  return signal;
}

/** @param {unknown} input @param {RequestInit} [init] */
export async function fetch(input, init) {
  const { method, url, headers, redirect, signal, _content: body } = new Request(input, init);
  if (redirect !== "follow") throw new Refused("Gale always follows redirects");
  if (signal?.aborted) throw signal.reason;
  const deadline = signal && deadlines.get(signal);
  const micros = deadline ? Math.round(Math.max(deadline - Date.now(), 0) * 1000) : null;
  clock.lookSoon();
  const sent = { method, url, headers: [...headers], body, micros };
  const answer = await track(exchange(sent, signal));
  return Object.assign(new Response(answer.body, answer), { url: answer.url });
}

/**
 * @typedef {object} Sent
 * @property {string} method
 * @property {string} url
 * @property {[string, string][]} headers
 * @property {string | Uint8Array | null} body
 * @property {number | null} micros
 *
 * @typedef {{ status: number, url: string, headers: [string, string][], body: Uint8Array }} Answer
 */
