// The classes that users extend.

import { Outcome } from "./protocol.js";

const MAX_WAIT_MICROS = 2 ** 32 - 1;

class Step {
  open() {}
  tick() {}
  flush() {}
  finish() {}
}

export class Bolt extends Step {
  timer() {
    throw new Error("a timer is due, but the bolt has no `timer` method");
  }
}

export class BatchBolt extends Step {
  batchSize = 100;
  batchWait = 100;
}

export class Spout {
  open() {}
  resume() {}
  ack() {}
  fail() {}

  positions() {
    return {};
  }
}

export class Next {
  static MORE = new Next(null);
  static IDLE = new Next([Outcome.IDLE]);
  static ENDED = new Next([Outcome.ENDED]);

  /** @param {number[] | null} outcome */
  constructor(outcome) {
    this.outcome = outcome;
  }

  /** @param {number} milliseconds */
  static wait(milliseconds) {
    if (typeof milliseconds !== "number" || Number.isNaN(milliseconds)) {
      throw new TypeError("`Next.wait` takes a number of milliseconds");
    }
    const micros = Math.min(Math.max(Math.round(milliseconds * 1000), 0), MAX_WAIT_MICROS);
    return new Next([Outcome.IDLE, micros]);
  }
}
