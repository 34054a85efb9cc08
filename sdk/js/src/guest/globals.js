// Runs before the user's code, which may keep what it finds here.

import { clock } from "../clock.js";
import { fetch, timeoutSignal } from "../http/fetch.js";
import { Headers } from "../http/headers.js";
import { Request, Response } from "../http/messages.js";
import { log } from "../log.js";

const startTimer = setTimeout;

Object.assign(globalThis, {
  fetch,
  Headers,
  Request,
  Response,
  /** @param {Parameters<typeof startTimer>} timer */
  setTimeout(...timer) {
    clock.lookSoon();
    return startTimer(...timer);
  },
});
Object.assign(console, log, { log: log.info });
AbortSignal.timeout = timeoutSignal;
