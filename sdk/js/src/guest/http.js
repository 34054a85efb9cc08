import { receive, send } from "gale:guest/http@1.0.0";

import { Refused, Unanswered } from "../errors.js";
import { escape, parse } from "../json.js";
import { stringify, Tally } from "../stringify.js";
import { CHUNK_BYTES, readAll } from "./chunks.js";

/** @import { Answer, Sent } from "../http/fetch.js" */

const [START, WAIT, CANCEL] = [0, 1, 2];
const [ANSWERED, REFUSED, STARTED] = [0, 1, 3];

/** The host has the only thread while it waits, so it hands that back this often for timers. */
const WAIT_MICROS = 5000;

/** @type {Map<number, { resolve: (answer: Answer) => void, reject: (error: unknown) => void }>} */
const calls = new Map();
let isWaiting = false;

/** @param {Sent} request @param {AbortSignal | null} [signal] @returns {Promise<Answer>} */
export function exchange({ method, url, headers, body, micros }, signal) {
  const [code, id] = ask([START, [method, url, headers, body, micros]]);
  if (code !== STARTED) throw new Refused(id);
  if (!isWaiting) setTimeout(wait, 0);
  isWaiting = true;
  return new Promise((resolve, reject) => {
    calls.set(id, { resolve, reject });
    signal?.addEventListener("abort", () => {
      if (calls.delete(id)) ask([CANCEL, id]);
      reject(signal.reason);
    });
  });
}

/** Hands over every response that has come, after a short wait for the first. */
function wait() {
  for (let micros = WAIT_MICROS; calls.size > 0; micros = 0) {
    const [, id, head] = ask([WAIT, micros]);
    const call = calls.get(id);
    if (!call) break;
    calls.delete(id);
    try {
      call.resolve(answerOf(head));
    } catch (error) {
      call.reject(error);
    }
  }
  isWaiting = calls.size > 0;
  if (isWaiting) setTimeout(wait, 0);
}

/** @param {unknown[]} message @returns {any[]} */
function ask(message) {
  const tally = new Tally();
  const text = stringify(escape(message, tally), tally);
  const bytes = send({ tag: "bytes", val: new TextEncoder().encode(text) });
  return parse(new TextDecoder().decode(bytes));
}

/** @param {any[]} head @returns {Answer} */
function answerOf([code, ...head]) {
  if (code !== ANSWERED) throw new (code === REFUSED ? Refused : Unanswered)(head[0]);
  return { status: head[0], url: head[1], headers: head[2], body: readAll(receiveSome) };
}

function receiveSome() {
  try {
    return receive(CHUNK_BYTES);
  } catch (error) {
    const cause = /** @type {{ payload?: string }} */ (error).payload;
    throw cause ? new Unanswered(cause) : error;
  }
}
