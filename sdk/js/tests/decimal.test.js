import assert from "node:assert/strict";
import { test } from "node:test";

import { Bolt, Decimal, Time } from "gale";
import { BoltHarness } from "gale/testing";

const WIDE = "12345678901234567890123456789012345.678";
const of = (text) => new Decimal(text);

async function through(change, value, type = "any") {
  class Changes extends Bolt {
    process(tuple, out) {
      out.emit(change(tuple.get(0)));
    }
  }
  const bolt = await BoltHarness.open(Changes, { input: ["it"], emits: { it: type } });
  const { rows, failed } = await bolt.process(value);
  return failed[0]?.error ?? rows[0][0];
}

test("a decimal that is passed on keeps its text, at any depth", async () => {
  for (const text of ["7.50", "-0.00", "0.000000010", WIDE, "1.5E+3", "1e99999999999999999999"]) {
    const { a } = await through((it) => it, { a: [of(text)] });
    assert.ok(a[0] instanceof Decimal);
    assert.equal(a[0].text, text);
  }
  assert.notDeepEqual(of("7.50"), of("7.5"));
});

test("it is made of exact values only", () => {
  const made = ["+007.50", ".5", "5.", 12, 2n ** 70n].map((it) => of(it).text);
  assert.deepEqual(made, ["7.50", "0.5", "5", "12", "1180591620717411303424"]);
  for (const wrong of [0.1, 2 ** 60, NaN, "", ".", "1,5", "NaN", "1e", " 1", null, [1], true]) {
    assert.throws(() => of(wrong), /not a decimal|not be exact/, String(wrong));
  }
  assert.throws(() => of("1e999999999").add(1), /too many digits/);
});

test("its arithmetic is exact", () => {
  const results = [
    of("0.10").add("0.2"),
    of(WIDE).subtract("0.679").negate(),
    of("19.99").multiply("-1.19"),
    of("1.5e3").add(1),
    of(-10).divide("-3.0", 2, "half-even"),
    of("7.5").round(2, "down"),
    of("0.00").negate(),
  ];
  assert.deepEqual(results.map(String), [
    "0.30",
    "-12345678901234567890123456789012344.999",
    "-23.7881",
    "1501",
    "3.33",
    "7.50",
    "0.00",
  ]);
  assert.ok(of("1.0").equals("1.00") && of(WIDE).compare(`${WIDE}1`) === -1);
  assert.throws(() => of(1).divide("0.0", 2, "down"), /by zero/);
  assert.throws(() => of(1).round(2), /half-up/);
});

test("each way of rounding", () => {
  const rounded = (how) => ["2.5", "3.5", "-2.5", "2.1", "-0.1"].map((it) => of(it).round(0, how));
  assert.equal(rounded("half-up").join(" "), "3 4 -3 2 0");
  assert.equal(rounded("half-even").join(" "), "2 4 -2 2 0");
  assert.equal(rounded("floor").join(" "), "2 3 -3 2 -1");
  assert.equal(rounded("ceiling").join(" "), "3 4 -2 3 0");
  assert.equal(rounded("down").join(" "), "2 3 -2 2 0");
});

test("code that was written for numbers takes one", async () => {
  const wide = of("0.10000000000000001");
  const found = await through((it) => [it + 1, Math.sqrt(it), it < 0.2, it.toFixed(2)], wide);
  assert.deepEqual(found, [1.1, Math.sqrt(0.1), true, "0.10"]);
  assert.equal(await through((it) => it, wide, "float"), 0.1);
  assert.match(await through((it) => it, of("1e400"), "float"), /too large for a float/);
});

test("a declared field takes an int of 38 digits and no float", async () => {
  const emitted = (value) => through(() => value, null, "decimal");
  assert.deepEqual(await emitted(10n ** 38n - 1n), of("9".repeat(38)));
  assert.deepEqual([await emitted(7), await emitted(-0)], [of("7"), of("0")]);
  for (const wide of [10n ** 38n, of("1e38"), of("1e-39")]) {
    assert.match(await emitted(wide), /at most 38 digits/);
  }
  assert.match(await emitted(0.5), /expected decimal, found float/);
});

test("the last moment of 9999 is kept", async () => {
  const last = await through((it) => it, new Time(253_402_300_799_999_999n), "time");
  assert.equal(String(last), "9999-12-31T23:59:59.999999Z");
});

test("state keeps the scale, and equal numbers are one key", async () => {
  class Sums extends Bolt {
    open({ state }) {
      [this.state, this.sum] = [state, state.value("sum")];
    }

    process(tuple, out) {
      this.sum.set(tuple.get("amount").add(this.sum.get() ?? 0));
      out.emit(`${this.state.key[0]} ${this.sum.get()}`);
    }
  }
  const input = { price: "decimal", amount: "decimal" };
  const sums = await BoltHarness.open(Sums, { input, by: ["price"], emits: ["line"] });
  const lines = [];
  for (const price of ["7.50", "7.5", "17000000000000000001", "17000000000000000002"]) {
    lines.push((await sums.process(of(price), of("0.10"))).rows[0][0]);
  }
  const ids = ["17000000000000000001 0.10", "17000000000000000002 0.10"];
  assert.deepEqual(lines, ["7.5 0.10", "7.5 0.20", ...ids]);
});
