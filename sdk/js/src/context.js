import { DEFAULT_STREAM } from "./protocol.js";

/** @import { Context } from "../types/index.js" */

/** @param {import("./protocol.js").Setup} setup @returns {Context} */
export function contextOf({ topology, component, task, tasks, streams, options: given }) {
  const options = given ?? {};
  return {
    topology,
    component,
    task,
    tasks,
    options,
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
