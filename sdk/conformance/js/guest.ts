// A port of ../rust/guest.rs.

import {
  BatchBolt,
  Bolt,
  Decimal,
  env,
  Next,
  readTextFile,
  Refused,
  Reject,
  Retry,
  Spout,
  Time,
  Unanswered,
} from "gale";
import type { Context, Id, Output, Tuple, Value } from "gale";

/** Reads changes and emits them. */
export class Shout extends Bolt {
  process(tuple: Tuple, out: Output) {
    const [word, count, op] = tuple;
    out.emitFields({ word: String(word).toUpperCase(), count, _op: op });
  }
}

export class Echo extends Bolt {
  process(tuple: Tuple, out: Output) {
    const [name, value] = tuple;
    out.emitFields({ name, value });
    // Only its name tells a whole float from an int.
    if (typeof value === "number" && String(name).includes("float")) {
      out.to("floats").emit(name, -value);
    } else if (value instanceof Decimal) {
      out.to("floats").emit(name, value);
      out.to("decimals").emit(name, value.add("0.01"));
    } else {
      out.to("twisted").emitFields({ value: twist(value), name });
    }
  }
}

function twist(value: Value): Value {
  const towardsZero = (int: bigint) => (int > 0n ? int - 1n : int + 1n);
  if (value === null) return "null";
  if (typeof value === "boolean") return !value;
  if (typeof value === "number") return value > 0 ? value - 1 : value + 1;
  if (typeof value === "bigint") return towardsZero(value);
  if (typeof value === "string") return [...value].reverse().join("");
  if (value instanceof Time) return new Time(towardsZero(value.micros));
  if (value instanceof Uint8Array || Array.isArray(value)) return value.toReversed();
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [`${key}!`, item]));
}

export class Obey extends Bolt {
  context = "";
  said = 0;
  retries = 0;
  ticks = 0;
  hasFailed = false;
  held: Tuple[] = [];

  open(context: Context) {
    const greeting = context.option<string>("greeting", "");
    if (greeting === "refuse") throw new Error("told not to open");
    const place = `${context.topology} ${context.component} ${context.task}/${context.tasks}`;
    this.context = `${place} ${context.directTasks("picked") ?? 0} ${greeting}`;
  }

  process(tuple: Tuple, out: Output) {
    const line = tuple.get<string>("line");
    const [order] = line.split(" ", 1);
    const argument = line.slice(order.length + 1);
    switch (order) {
      case "say":
        this.said++;
        return out.emit(argument);
      case "count":
        return out.emit(`said ${this.said}`);
      case "side":
        return out.to("side").emit(argument);
      case "direct":
        return out.to("picked").direct(Number(argument)).emit("context");
      case "context":
        return out.emit(`${this.context} ${tuple.source}.${tuple.stream}`);

      case "throw":
      case "reject":
        out.emit("lost");
        throw new (order === "throw" ? Error : Reject)(`told to ${order}`);
      case "retry":
        if (this.retries === 3) return out.emit("retried");
        this.retries++;
        out.emit("lost");
        throw new Retry("told to retry");
      case "fail-once":
        if (this.hasFailed) return out.emit("passed");
        this.hasFailed = true;
        throw new Error("told to fail once");

      case "too-many":
        return out.emit("a", "b");
      case "mistyped":
        return out.to("typed").emit("seven");
      case "nowhere":
        return out.to("nowhere").emit("a");
      case "undirected":
        return out.to("picked").emit("a");
      case "no-field":
        return out.emit(tuple.get("absent"));

      case "hold":
        return void this.held.push(out.hold(tuple));
      case "join":
        out.anchored(...this.held).emit(argument);
        return this.ackHeld(out);
      case "fail-held":
        return this.held.splice(0).forEach((input) => out.fail(input, "failed late"));
      case "reject-held":
        return this.held.splice(0).forEach((input) => out.reject(input, "rejected late"));
      case "ack-held-and-reject":
        this.ackHeld(out);
        throw new Reject("told to reject");

      case "log":
        return console.warn(argument);
      case "print":
        return console.log(argument);
      case "env":
        return out.emit(env(argument) ?? "unset");
      case "read":
        return out.emit(read(argument));
      case "random":
        return out.emit(String(Math.random()));
      case "clock":
        return out.emit(String(Math.floor(Date.now() / 1000)));
      case "get":
        return request(argument, {}, out);
      case "gather":
        return gather(argument, out);
      case "hurry":
        return request(argument, { signal: AbortSignal.timeout(200) }, out);
      case "post":
        return request(argument, { method: "POST", body: Uint8Array.of(0, 255, 128) }, out);
      default:
        throw new Reject("no such order");
    }
  }

  tick(out: Output) {
    out.emit(`tick ${++this.ticks}`);
    if (this.ticks === 2) throw new Error("the second tick fails");
  }

  flush(out: Output) {
    if (this.held.length === 0) return;
    out
      .to("side")
      .anchored(...this.held)
      .emit(`flushed ${this.held.length}`);
    this.ackHeld(out);
  }

  finish(out: Output) {
    out.to("side").emit("finished");
  }

  ackHeld(out: Output) {
    for (const input of this.held.splice(0)) out.ack(input);
  }
}

function read(path: string) {
  try {
    return readTextFile(path);
  } catch {
    return "unreadable";
  }
}

async function gather(url: string, out: Output) {
  const slow = new AbortController();
  setTimeout(() => slow.abort(), 10);
  await fetch(url.replace("/meet/", "/after/"), { signal: slow.signal }).catch(() => {});
  const urls = ["http://refused.test/", ...Array(40).fill(url)];
  const results = await Promise.allSettled(urls.map((it) => fetch(it)));
  out.emit(results.map((it) => (it.status === "fulfilled" ? "+" : "-")).join(""));
}

async function request(url: string, init: RequestInit, out: Output) {
  try {
    const response = await fetch(url, { ...init, headers: { "X-Question": "why" } });
    const body = new Uint8Array(await response.arrayBuffer());
    const sum = body.reduce((total, byte) => total + byte, 0);
    out.emit(
      `${response.status} ${response.headers.get("x-answer") ?? "none"} ${body.length} ${sum}`,
    );
  } catch (error) {
    if (error instanceof Refused) return out.emit(`refused: ${error.message}`);
    if (error instanceof Unanswered) return out.emit(`unanswered: ${error.message}`);
    throw error;
  }
}

export class Batches extends BatchBolt {
  retries = 0;

  open(context: Context) {
    this.batchSize = context.option("size");
    this.batchWait = context.option("wait_ms");
  }

  processBatch(tuples: readonly Tuple[], out: Output) {
    out.emit(tuples.map((tuple) => tuple.get("line")).join());
    for (const tuple of tuples) {
      const line = tuple.get("line");
      if (line === "throw") throw new Error("told to throw");
      if (line === "retry" && this.retries++ < 3) throw new Retry("told to retry");
      if (line === "reject") out.reject(tuple, "told to reject");
      if (line === "alone") out.anchored(tuple).emit("fail-once");
    }
  }
}

export class Numbers extends Spout {
  last = 0;
  n = 0;
  pending = 0;
  acked = 0;
  failed = 0;
  again: Id[] = [];

  open(context: Context) {
    this.last = context.option("last");
  }

  resume(saved: Record<string, Value>) {
    this.n = Number(saved.numbers ?? 0);
  }

  positions() {
    return { numbers: this.n };
  }

  next(out: Output) {
    const id = this.again.shift();
    if (id !== undefined) {
      out.withId(id).emit(`say ${id} again`);
      return Next.wait(5);
    }
    if (this.n === this.last) {
      if (this.pending > 0) return Next.IDLE;
      out.emit(`say acked ${this.acked} failed ${this.failed}`);
      return Next.ENDED;
    }
    if (++this.n === 5) {
      out.unreadable(Uint8Array.of(255, 5), "numbers:5", "not a number");
    } else {
      out.withId(this.n).emit(this.n === 3 ? "fail-once" : `say ${this.n}`);
      this.pending++;
    }
    return Next.MORE;
  }

  ack() {
    this.acked++;
    this.pending--;
  }

  fail(id: Id) {
    this.failed++;
    this.again.push(id);
  }
}

export class Keep extends Bolt {
  context!: Context;
  spent = new Set<string>();

  open(context: Context) {
    this.context = context;
  }

  process(tuple: Tuple, out: Output) {
    const read: Value[] = [];
    for (const step of tuple.get<Value[][]>("steps")) {
      if (step[0] === "hold") out.hold(tuple);
      else this.step(step, read);
    }
    out.emit(tuple.get("key"), read);
  }

  timer(tuple: Tuple, out: Output) {
    const seen = this.context.state.value("a").get() ?? null;
    const sort = tuple.get("is_event_time") ? "event-timer" : "timer";
    out.emit(tuple.get("key"), [sort, tuple.get<Time>("due").micros, seen]);
  }

  step([verb, what = "", first, second]: Value[], read: Value[]) {
    const [name, entry] = [String(what), String(first)];
    const state = name.startsWith("shared") ? this.context.shared : this.context.state;
    const options = name.startsWith("for ") ? { expiring: Number(name.slice(4)) } : {};
    const value = state.value(name, options);
    const [list, map] = [state.list(name, options), state.map(name, options)];
    const verbs: Record<string, (() => unknown) | undefined> = {
      get: () => read.push(value.get() ?? null),
      items: () => read.push([...list]),
      length: () => read.push(list.length),
      entry: () => read.push(map.get(entry) ?? null),
      entries: () => read.push(Object.fromEntries(map)),
      size: () => read.push(map.size),
      key: () => read.push(state.key),
      set: () => value.set(first),
      unset: () => value.clear(),
      append: () => list.push(first),
      drop: () => list.dropFirst(Number(first)),
      empty: () => list.clear(),
      put: () => map.set(entry, second),
      remove: () => map.delete(entry),
      wipe: () => map.clear(),
      timer: () => state.setTimer(new Time(BigInt(name))),
      cancel: () => state.cancelTimer(new Time(BigInt(name))),
      "event-timer": () => state.setEventTimer(new Time(BigInt(name))),
      "event-cancel": () => state.cancelEventTimer(new Time(BigInt(name))),
    };
    const act = verbs[String(verb)];
    if (act) return act();
    if (verb === "reject") throw new Reject("told to reject");
    if (verb === "fail") throw new Error("told to fail");
    if (this.spent.has(name)) return;
    this.spent.add(name);
    throw verb === "retry-once" ? new Retry(name) : new Error(name);
  }
}
