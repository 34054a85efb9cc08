export const USE_SHELL =
  "the sandbox has no Node modules, sockets or native addons: use `fetch`, `readFile` and `env`, " +
  "or run this code in Node with `shell:` instead of `code:`";

/** A failure that is the user's to fix. */
export class Mistake extends Error {
  /** @param {string} cause @param {string} help */
  constructor(cause, help) {
    super(cause);
    this.help = help;
  }
}
