import assert from "node:assert/strict";
import { test } from "node:test";

import { BoltHarness } from "gale/testing";

import { Count, Split } from "./bolts.js";

test("a line is split into words", async () => {
  const split = await BoltHarness.open(Split, { input: ["line"], emits: ["word"] });
  assert.deepEqual((await split.process("to be")).rows, [["to"], ["be"]]);
});

test("a tick emits what changed", async () => {
  const count = await BoltHarness.open(Count, { input: ["word"], emits: ["word", "count"] });
  await count.process("be");
  await count.process("be");
  assert.deepEqual((await count.tick()).rows, [["be", 2]]);
  assert.deepEqual((await count.tick()).rows, []);
});
