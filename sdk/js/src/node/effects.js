import { parse } from "../json.js";
import { Next } from "../operators.js";
import { Action, DEFAULT_STREAM, Outcome } from "../protocol.js";

/** @import { Effects } from "../../types/testing.js" */

/**
 * Reads a reply as the host would.
 * @param {{ actions: string, rows: string }} reply @param {string[]} streams
 * @param {number} [given] the input that the call brought
 * @param {Effects} [effects] of earlier calls, to add to
 */
export function effectsOf(reply, streams, given, effects = noEffects()) {
  const [actions, rows] = [parse(reply.actions), parse(reply.rows)];
  const [outcome, ...details] = actions.pop();
  for (const action of actions) {
    const [code, input] = action;
    if (code >= Action.HOLD && code <= Action.RELEASE && input === given) given = undefined;
    if (code === Action.EMIT || code === Action.EMIT_WITH_ID) {
      const route = routeOf(action, streams);
      for (const values of rows.splice(0, action[2])) effects.emitted.push({ ...route, values });
    } else {
      record(action, effects);
    }
  }
  if (outcome === Outcome.DONE && given !== undefined) effects.acked.push(given);
  if (outcome === Outcome.RETRY) effects.retry = details[1];
  if (outcome === Outcome.FAILED) effects.error = details[0];
  if (outcome === Outcome.ENDED) effects.next = /** @type {any} */ (Next.ENDED);
  if (outcome === Outcome.IDLE) {
    effects.next = /** @type {any} */ (
      details.length > 0 ? Next.wait(details[0] / 1000) : Next.IDLE
    );
  }
  return effects;
}

/** @returns {Effects} */
export function noEffects() {
  return {
    emitted: [],
    held: [],
    acked: [],
    failed: [],
    rejected: [],
    released: [],
    unreadable: [],
    positions: {},
    get rows() {
      return this.rowsOn(DEFAULT_STREAM);
    },
    rowsOn(name) {
      return this.emitted.filter(({ stream }) => stream === name).map(({ values }) => values);
    },
  };
}

/** @param {any[]} emit @param {string[]} streams */
function routeOf([code, stream, , parents, task], streams) {
  const anchors = code === Action.EMIT ? [...new Set([parents ?? []].flat())] : [];
  return {
    stream: streams[stream],
    anchors: anchors.sort((a, b) => a - b),
    ...(task !== undefined && { task }),
    ...(code === Action.EMIT_WITH_ID && { id: parents }),
  };
}

/** @param {any[]} action @param {Effects} effects */
function record([code, first, second, third], effects) {
  switch (code) {
    case Action.HOLD:
      return effects.held.push(first);
    case Action.ACK:
      return effects.acked.push(first);
    case Action.FAIL:
      return effects.failed.push({ input: first, error: second });
    case Action.REJECT:
      return effects.rejected.push({ input: first, error: second });
    case Action.RELEASE:
      return effects.released.push(first);
    case Action.UNREADABLE:
      return effects.unreadable.push({ error: first, origin: second, raw: third });
    case Action.POSITIONS:
      return (effects.positions = first);
    case Action.WAKE_AFTER:
      return (effects.wake = first / 1000);
  }
}
