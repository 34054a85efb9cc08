import { DEFAULT_STREAM } from "./protocol.js";
import { State } from "./state/cells.js";

/** @import { Context } from "../types/index.js" */

/**
 * @param {import("./protocol.js").Setup} setup @param {import("./state/call.js").Call} call
 * @returns {Context}
 */
export function contextOf({ topology, component, task, tasks, streams, options: given }, call) {
  const options = given ?? {};
  return {
    topology,
    component,
    task,
    tasks,
    options,
    state: new State(call, false),
    shared: new State(call, true),
    option(name, fallback) {
      if (Object.hasOwn(options, name)) return options[name];
      if (fallback === undefined) throw new Error(`option \`${name}\` is missing from \`with\``);
      return fallback;
    },
    directTasks(stream = DEFAULT_STREAM) {
      return streams.find(({ name }) => name === stream)?.direct_tasks ?? undefined;
    },
  };
}
