import { request } from "gale:guest/state@1.0.0";

import { parse } from "../json.js";
import { Event } from "../protocol.js";
import { openTask, sortOf } from "../tasks/open.js";
import { DONE, failure } from "../tasks/task.js";
import { startRunning } from "./host.js";

/** @typedef {{ val: string }} Text */

const PAYLOAD_BYTES = 1 << 19;

/**
 * The component's `operator` interface.
 * @param {Record<string, unknown>} exported all that the user's file exports
 */
export function operatorOf(exported) {
  const kinds = operatorsIn(exported);
  const [actionsPayload, rowsPayload, statePayload] = [0, 1, 2].map(payloadMaker);
  /** @type {import("../tasks/task.js").Task | undefined} */
  let task;

  /** @param {import("../protocol.js").Message} event */
  async function open([code, setup]) {
    if (code !== Event.OPEN) throw new Error("the task is not open");
    startRunning();
    task = await openTask(
      kinds.get(setup.operator),
      setup,
      (text) => request(statePayload(text)).val,
    );
    return DONE;
  }

  return {
    describe() {
      const operators = [...kinds].map(([name, kind]) => ({ name, role: sortOf(kind)?.role }));
      return { encoding: "json", operators, features: ["decimal"] };
    },

    /** @param {Text} event @param {Text} rows */
    async call(event, rows) {
      const message = parse(event.val);
      const reply = task
        ? await task.call(message, rows.val)
        : { actions: JSON.stringify([await open(message).catch(failure)]), rows: "" };
      return { actions: actionsPayload(reply.actions), rows: rowsPayload(reply.rows) };
    },
  };
}

/** @param {Record<string, unknown>} exported */
function operatorsIn(exported) {
  const kinds = new Map(Object.entries(exported).filter(([, kind]) => sortOf(kind)));
  // A class with two names would count as two.
  if ([...kinds.values()].filter((kind) => kind === exported.default).length > 1) {
    kinds.delete("default");
  }
  if (kinds.size > 0) return kinds;
  throw new Error("the file exports no class that extends `Bolt`, `BatchBolt` or `Spout`");
}

/**
 * The engine hands bytes to the host far faster than strings. Only its rare full collections free a
 * buffer, so one is used again and again.
 */
function payloadMaker() {
  const [encoder, buffer] = [new TextEncoder(), new Uint8Array(PAYLOAD_BYTES)];
  return (/** @type {string} */ text) => {
    const { read, written } = encoder.encodeInto(text, buffer);
    const val = read === text.length ? buffer.subarray(0, written) : encoder.encode(text);
    return { tag: "bytes", val };
  };
}
