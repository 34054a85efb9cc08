import { contextOf } from "../context.js";
import { BatchBolt, Bolt, Spout } from "../operators.js";
import { BatchTask } from "./batch.js";
import { BoltTask } from "./bolt.js";
import { SpoutTask } from "./spout.js";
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

/** @param {any} kind @param {import("../protocol.js").Setup} setup */
export async function openTask(kind, setup) {
  const sort = sortOf(kind);
  if (!sort) throw new TypeError("expected a class that extends `Bolt`, `BatchBolt` or `Spout`");
  const operator = new kind();
  if (typeof operator[sort.required] !== "function") {
    throw new TypeError(`\`${setup.operator}\` lacks the method \`${sort.required}\``);
  }
  await settled(operator.open(contextOf(setup)));
  return new sort.Task(operator, setup);
}
