import { contextOf } from "../context.js";
import { BatchBolt, Bolt, Spout } from "../operators.js";
import { Call } from "../state/call.js";
import { BatchTask } from "./batch.js";
import { BoltTask } from "./bolt.js";
import { SpoutTask } from "./spout.js";
import { StatefulTask } from "./stateful.js";
import { settled } from "./task.js";

const SORTS = [
  { base: Bolt, role: "bolt", required: "process", Task: BoltTask },
  { base: BatchBolt, role: "bolt", required: "processBatch", Task: BatchTask },
  { base: Spout, role: "spout", required: "next", Task: SpoutTask },
];

/** Which of the SDK's classes this one extends, if any. @param {unknown} kind */
export function sortOf(kind) {
  return SORTS.find(({ base }) => typeof kind === "function" && kind.prototype instanceof base);
}

/**
 * @param {any} kind @param {import("../protocol.js").Setup} setup
 * @param {import("../state/call.js").Transport} askState
 */
export async function openTask(kind, setup, askState) {
  const sort = sortOf(kind);
  if (!sort) throw new TypeError("expected a class that extends `Bolt`, `BatchBolt` or `Spout`");
  const operator = new kind();
  if (typeof operator[sort.required] !== "function") {
    throw new TypeError(`\`${setup.operator}\` lacks the method \`${sort.required}\``);
  }
  if (setup.stateful && sort.base === BatchBolt) {
    throw new TypeError(
      "a batch bolt cannot be `stateful`: gather its inputs in list state, with a timer",
    );
  }
  const call = new Call(askState);
  await settled(operator.open(contextOf(setup, call)));
  return setup.stateful ? new StatefulTask(operator, setup, call) : new sort.Task(operator, setup);
}
