import assert from "node:assert/strict";
import { test } from "node:test";

import { BatchBolt, Bolt, Next, Reject, Retry, Spout } from "gale";
import { BoltHarness, SpoutHarness } from "gale/testing";

const LINES = { input: ["line"], emits: ["line"] };

class Joiner extends Bolt {
  held = [];

  async process(tuple, out) {
    const line = tuple.get("line");
    if (line === "hold") return void this.held.push(out.hold(tuple));
    out.anchored(...this.held).emit(line);
    await null;
    for (const input of this.held.splice(0)) out.ack(input);
    const Thrown = { throw: Error, reject: Reject, retry: Retry }[line];
    if (Thrown) throw new Thrown("told to", { cause: "a reason" });
  }
}

async function afterHolding(line) {
  const bolt = await BoltHarness.open(Joiner, LINES);
  const { held, acked } = await bolt.process("hold");
  assert.deepEqual([held, acked], [[0], []]);
  return bolt.process(line);
}

test("an emit descends from held inputs and the current one", async () => {
  const { emitted, acked } = await afterHolding("join");
  assert.deepEqual(
    [emitted[0].anchors, acked],
    [
      [0, 1],
      [0, 1],
    ],
  );
});

test("an error undoes what the method emitted and settled", async () => {
  const thrown = await afterHolding("throw");
  assert.deepEqual(
    [thrown.rows, thrown.acked, thrown.failed.map((it) => it.input)],
    [[], [], [0, 1]],
  );
  const rejected = await afterHolding("reject");
  assert.deepEqual(rejected.rejected, [{ input: 1, error: "told to\ncaused by a reason" }]);
  assert.deepEqual(rejected.released, [0]);
  const retried = await afterHolding("retry");
  assert.deepEqual([retried.rows, retried.acked, retried.released], [[], [], [0]]);
  assert.match(retried.retry, /told to/);
});

test("a bolt that would do nothing is refused", async () => {
  await assert.rejects(BoltHarness.open(class Idle extends Bolt {}), /`Idle` lacks .* `process`/);
  class Yielding extends Bolt {
    *process() {
      yield 1;
    }
  }
  const { failed } = await (await BoltHarness.open(Yielding, LINES)).process("a");
  assert.match(failed[0].error, /cannot be a generator/);
});

class Batches extends BatchBolt {
  isDown = false;

  open(context) {
    this.batchSize = context.option("size");
  }

  processBatch(tuples, out) {
    const lines = tuples.map((tuple) => tuple.get("line"));
    out.emit(lines.join());
    if (this.isDown) throw new Retry("down");
    if (lines.includes("bad")) throw new Reject("bad");
  }
}

const openBatches = (size = 2) => BoltHarness.open(Batches, { ...LINES, options: { size } });

test("a batch is due at its size, after its wait and at a flush", async () => {
  const bolt = await openBatches();
  assert.equal((await bolt.process("a")).wake, 100);
  const { emitted, acked } = await bolt.process("b");
  assert.deepEqual(emitted, [{ stream: "default", values: ["a,b"], anchors: [0, 1] }]);
  assert.deepEqual(acked, [0, 1]);
  await bolt.process("c");
  assert.deepEqual((await bolt.wake()).rows, [["c"]]);
  await bolt.process("d");
  assert.deepEqual((await bolt.flush()).rows, [["d"]]);
  await assert.rejects(openBatches(0), /`batchSize` must be/);
  await assert.rejects(BoltHarness.open(Batches), /option `size` is missing/);
});

test("a Retry keeps the batch, and another error charges only the guilty", async () => {
  const harness = await openBatches();
  harness.bolt.isDown = true;
  await harness.process("a");
  const down = await harness.process("bad");
  assert.deepEqual([down.retry, down.rows, down.acked, down.wake], ["down", [], [], 0]);
  harness.bolt.isDown = false;
  const { rows, acked, rejected } = await harness.wake();
  assert.deepEqual([rows, acked, rejected], [[["a"]], [0], [{ input: 1, error: "bad" }]]);
});

class Numbers extends Spout {
  told = [];

  resume(saved) {
    this.n = saved.numbers ?? 0;
  }

  positions() {
    return { numbers: this.n };
  }

  async next(out) {
    if (this.n === 3) return Next.wait(5);
    out.withId(2n ** 60n + BigInt(++this.n)).emit(this.n);
  }

  ack(id) {
    this.told.push(id);
    throw new Error(`at ${id}`);
  }
}

test("a spout goes on from its position until it has nothing", async () => {
  const spout = await SpoutHarness.open(Numbers, { emits: ["n"], saved: { numbers: 1 } });
  const { rows, emitted, positions, next } = await spout.poll(10);
  assert.deepEqual([rows, positions, next], [[[2], [3]], { numbers: 3 }, Next.wait(5)]);
  assert.equal(emitted[0].id, 2n ** 60n + 2n);
});

test("a spout is told of every id, though it throws on one", async () => {
  const harness = await SpoutHarness.open(Numbers, { emits: ["n"] });
  assert.match((await harness.ack(1, 2)).error, /^Error: at 1/);
  assert.deepEqual(harness.spout.told, [1, 2]);
});
