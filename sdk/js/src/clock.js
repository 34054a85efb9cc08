/** A call hands back what it has once it has run this long, so that ticks and acks keep flowing. */
const CALL_MILLISECONDS = 20;

/** Reading the clock leaves the sandbox, so it is done only this often, or after a wait. */
const STEPS_PER_LOOK = 32;

/** How long the running call has taken. */
export const clock = {
  began: 0,
  stepsToLook: 0,

  start() {
    this.began = Date.now();
    this.stepsToLook = STEPS_PER_LOOK;
  },

  /** The running step may be a slow one. */
  lookSoon() {
    this.stepsToLook = 0;
  },

  /** Counts a step. */
  isUp() {
    if (--this.stepsToLook > 0) return false;
    this.stepsToLook = STEPS_PER_LOOK;
    return Date.now() - this.began > CALL_MILLISECONDS;
  },
};
