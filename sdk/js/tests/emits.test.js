import assert from "node:assert/strict";
import { test } from "node:test";

import { Bolt, Time } from "gale";
import { BoltHarness } from "gale/testing";

import { escape } from "../src/json.js";
import { Stream } from "../src/stream.js";

/** What a bolt does when `act` is its `process`. */
async function run(act, settings, value = null) {
  class Acting extends Bolt {
    process(tuple, out) {
      return act(out, tuple);
    }
  }
  const bolt = await BoltHarness.open(Acting, { input: ["value"], emits: ["value"], ...settings });
  return bolt.process(value);
}

async function assertRefused(act, pattern, settings) {
  const { emitted, failed } = await run(act, settings);
  assert.deepEqual(emitted, []);
  assert.match(failed[0].error, pattern);
}

const nested = (depth) => (depth === 0 ? null : [nested(depth - 1)]);

test("each sort of value comes back whole", async () => {
  const values = [
    null,
    true,
    0,
    -0,
    -1,
    0.1,
    2 ** 31,
    2 ** 60,
    NaN,
    -Infinity,
    2n ** 63n - 1n,
    -(2n ** 63n),
    "",
    "🐳",
    { long: ["\n🐳🐳".repeat(50_000), 1.5], bytes: new Uint8Array(50_000) },
    '{"$int":"1"}',
    Uint8Array.of(0, 255),
    new Time(-1n),
    [],
    nested(128),
    { $int: "1", b: [new Time(2)] },
    JSON.parse('{"__proto__": {"a": 1}, "toJSON": 2}'),
  ];
  for (const value of values) {
    assert.deepEqual((await run((out, tuple) => out.emit(...tuple), {}, value)).rows, [[value]]);
  }
});

test("dates, maps and small BigInts are taken", async () => {
  const { rows } = await run((out) => out.emit([new Date(5), new Map([["a", 7n]])]));
  assert.deepEqual(rows, [[[new Time(5000), { a: 7 }]]]);
});

test("a number is a float if it is unsafe or its field says so", () => {
  assert.equal(JSON.stringify(escape([3, 2 ** 53])), '[3,{"$float":"9007199254740992"}]');
  const fields = [
    { name: "a", type: "float" },
    { name: "b", type: "int" },
  ];
  const row = [3, -0];
  new Stream({ name: "default", fields }, 0).escapeRow(row, { size: 0 });
  assert.equal(JSON.stringify(row), '[{"$float":"3"},0]');
});

test("a value is copied at the emit", async () => {
  const { rows } = await run((out) => {
    const list = [{ n: 1 }];
    out.emit(list);
    list[0].n++;
  });
  assert.deepEqual(rows, [[[{ n: 1 }]]]);
});

test("what is no value is refused at the user's line", async () => {
  const loop = [];
  loop.push(loop);
  const wrong = [
    [undefined, /field `value`: undefined is not a value; use null\n {2}at .*emits\.test\.js:\d+/],
    [{ a: undefined }, /undefined is not a value/],
    ["\ud800", /surrogate/],
    [{ "\ud800": 1 }, /surrogate/],
    [2n ** 63n, /does not fit 64 bits/],
    [nested(129), /nest more than 128/],
    [loop, /nest more than 128/],
    [new Set(), /instance of Set/],
    [new Map([[1, 2]]), /keys must be strings/],
    [new Date(NaN), /invalid Date/],
    [() => 1, /a function is not a value/],
  ];
  for (const [value, pattern] of wrong) await assertRefused((out) => out.emit(value), pattern);
});

test("an emit must fit its stream", async () => {
  await assertRefused((out) => out.emit(1, 2), /2 values, but the stream's fields are \[value\]/);
  await assertRefused((out) => out.emit(1), /it has no fields/, { emits: [] });
  await assertRefused((out) => out.emitFields({ valeu: 1 }), /the names \[valeu\], but/);
  await assertRefused((out) => out.emit(1.5), /expected int, found float/, { emits: { n: "int" } });
  await assertRefused((out) => out.emit(1), /expected string, found int/, {
    emits: { s: "string" },
  });
  await assertRefused((out) => out.to("side").emit(1), /there is no stream `side`/);
  await assertRefused((out) => out.direct(0).emit(1), /do not use `direct`/);
  await assertRefused((out) => out.emit(1), /name a task/, { direct: { default: 2 } });
  await assertRefused((out) => out.direct(2).emit(1), /no task 2/, { direct: { default: 2 } });
  await assertRefused((out) => out.withId(1).emit(1), /only a spout/);
});

test("emits keep their order across streams", async () => {
  const act = (out) => {
    out.emit(1);
    out.to("side").direct(1).emitFields({ b: 3, a: 2 });
    out.emitFields({ value: 4 });
  };
  const { emitted } = await run(act, { streams: { side: ["a", "b"] }, direct: { side: 2 } });
  assert.deepEqual(emitted, [
    { stream: "default", values: [1], anchors: [0] },
    { stream: "side", values: [2, 3], anchors: [0], task: 1 },
    { stream: "default", values: [4], anchors: [0] },
  ]);
});

test("an emit after its method has ended is refused and logged", async (t) => {
  const logged = t.mock.method(console, "error", () => {});
  let kept;
  await run((out) => void (kept = out));
  assert.throws(() => kept.emit(1), /is an `await` missing/);
  assert.equal(logged.mock.callCount(), 1);
});

test("a time is exact, also before 1970", () => {
  assert.equal(String(new Time(-1)), "1969-12-31T23:59:59.999999Z");
  assert.ok(new Time(9) < new Time(10));
  assert.throws(() => new Time(0.5), RangeError);
});
