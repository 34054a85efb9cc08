import assert from "node:assert/strict";
import test from "node:test";

import { Bolt } from "gale";
import { BoltHarness } from "gale/testing";

const MINUTE = 60_000;

class Keeper extends Bolt {
  open({ state, shared }) {
    this.state = state;
    this.sum = state.value("sum");
    this.seen = state.list("seen", { expiring: 2 * MINUTE });
    this.factors = shared.map("factors");
  }

  process(tuple, out) {
    const [name, n] = tuple;
    if (tuple.source === "rules" || n === 0) return this.factors.set(name, n);
    this.sum.set((this.sum.get() ?? 0) + n * (this.factors.get(name) ?? 1));
    this.seen.push(n);
    if (this.seen.length === 1) this.state.setTimer(new Date(Date.now() + MINUTE));
    if (n < 0) throw new Error("negative");
    out.emit(this.sum.get(), [...this.seen]);
  }

  timer(tuple, out) {
    out.emit(this.sum.get(), [tuple.get("name"), ...this.state.key]);
  }
}

function keeper(state) {
  const inputs = { numbers: ["name", "n"], rules: ["name", "n"] };
  return BoltHarness.open(Keeper, { inputs, emits: ["sum", "seen"], ...state });
}

test("state is by key, and is undone, and expires", async () => {
  const bolt = await keeper({ by: ["name"], shared: "rules" });
  assert.deepEqual((await bolt.process("a", 2)).rows, [[2, [2]]]);
  assert.equal((await bolt.process("b", -1)).failed.length, 1);
  assert.equal((await bolt.process("a", -1)).failed.length, 1);
  await bolt.processFrom("rules", "a", 10);
  assert.deepEqual((await bolt.process("a", 3)).rows, [[32, [2, 3]]]);
  assert.deepEqual((await bolt.elapse(MINUTE / 2)).rows, []);
  assert.deepEqual((await bolt.elapse(MINUTE)).rows, [[32, ["a", "a"]]]);
  assert.deepEqual((await bolt.elapse(MINUTE)).rows, []);
  assert.deepEqual((await bolt.process("a", 1)).rows, [[42, [1]]]);
});

test("state out of its place is an error", async () => {
  const errorOf = async (state, n) => (await (await keeper(state)).process("a", n)).failed[0].error;
  assert.match(await errorOf({}, 1), /has no state/);
  assert.match(await errorOf({ by: ["name"] }, 0), /`all` grouping/);
  assert.match(await errorOf({ shared: "rules" }, 1), /needs a key/);
});

test("a value is a copy", async () => {
  class Meddler extends Bolt {
    open({ state }) {
      this.kept = state.value("kept");
    }

    process(_, out) {
      const mine = [1];
      this.kept.set(mine);
      mine.push(2);
      this.kept.get().push(3);
      out.emit(this.kept.get());
    }
  }
  const bolt = await BoltHarness.open(Meddler, { input: ["n"], by: [], emits: ["kept"] });
  assert.deepEqual((await bolt.process(0)).rows, [[[1]]]);
});

test("the watermark fires timers in event time", async () => {
  class Silence extends Bolt {
    open({ state }) {
      [this.state, this.due] = [state, state.value("due")];
    }

    process(tuple) {
      if (this.due.get()) this.state.cancelEventTimer(this.due.get());
      this.due.set(new Date(tuple.get("at") + 10));
      this.state.setEventTimer(this.due.get());
    }

    timer(tuple, out) {
      out.emit(tuple.get("name"), tuple.get("is_event_time"));
    }
  }
  const settings = { input: ["name", "at"], by: ["name"], emits: ["name", "isEvent"] };
  const bolt = await BoltHarness.open(Silence, settings);
  for (const [at, name] of ["a", "b", "a"].entries()) await bolt.process(name, at);
  assert.deepEqual((await bolt.elapse(MINUTE)).rows, []);
  assert.deepEqual((await bolt.watermark(new Date(10))).rows, []);
  assert.deepEqual((await bolt.watermark(new Date(12))).rows.flat(), ["b", true, "a", true]);
});
