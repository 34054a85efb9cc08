import type { Decimal } from "./decimal.js";
import type { State } from "./state.js";

export { Decimal } from "./decimal.js";
export type { DecimalLike, Rounding } from "./decimal.js";
export type { ListState, MapState, State, StateOptions, ValueState } from "./state.js";

/** What a field can hold. An int is a `bigint` only beyond ±(2⁵³ − 1). */
export type Value =
  | null
  | boolean
  | number
  | bigint
  | Decimal
  | string
  | Uint8Array
  | Time
  | Value[]
  | { [key: string]: Value };

/** What can be emitted. It is copied at the emit. */
export type Emittable =
  | Value
  | Date
  | readonly Emittable[]
  | ReadonlyMap<string, Emittable>
  | { readonly [key: string]: Emittable };

/** An instant, exact to the microsecond. */
export class Time {
  constructor(micros: bigint | number);
  static fromDate(date: Date): Time;
  static now(): Time;
  /** Since the Unix epoch. */
  readonly micros: bigint;
  /** Rounds down to the millisecond. */
  toDate(): Date;
  /** RFC 3339, within the years that a `Date` can hold. */
  toString(): string;
  toJSON(): string;
}

/** One input of a bolt. Iterating gives its values, so `out.emit(...tuple)` passes it on. */
export interface Tuple extends Iterable<Value> {
  /** The component that emitted it. */
  readonly source: string;
  /** `default`, unless the source named a stream. */
  readonly stream: string;
  readonly fields: readonly string[];
  readonly values: readonly Value[];
  /** A field, by name or position. It throws if there is none. `T` is taken on trust. */
  get<T extends Value = Value>(field: string | number): T;
  toObject(): Record<string, Value>;
}

/** A spout's own name for a tuple: a 64-bit int. */
export type Id = number | bigint;

/** Describes an emit, and makes it. Each is checked against the stream's fields. */
export interface Emitter {
  /** One value for each field. */
  emit(...values: Emittable[]): void;
  /** The same, by the fields' names. */
  emitFields(fields: Readonly<Record<string, Emittable>>): void;
  /** On a named stream. */
  to(stream: string): Emitter;
  /** To one task of each bolt that reads the stream with `direct`. */
  direct(task: number): Emitter;
  /** Descending from these inputs: besides the one in `process`, but instead of a whole batch. */
  anchored(...inputs: Tuple[]): Emitter;
  /** From a spout, which will hear of it in `ack` or `fail`. */
  withId(id: Id): Emitter;
}

/** Where a method emits and settles inputs, until it returns or its promise settles. */
export interface Output extends Emitter {
  /** Keeps an input unacked when `process` returns. Settle it at the latest in `flush`. */
  hold(input: Tuple): Tuple;
  ack(input: Tuple): void;
  /** Has it replayed. */
  fail(input: Tuple, cause: unknown): void;
  /** Makes it a dead letter. */
  reject(input: Tuple, cause: unknown): void;
  /** Makes a dead letter of a record that a spout cannot parse; `origin` says where it was. */
  unreadable(raw: Uint8Array | string, origin: string, cause: unknown): void;
}

/** Where a task stands in its topology. */
export interface Context {
  readonly topology: string;
  readonly component: string;
  /** This task's index within its component, from 0. */
  readonly task: number;
  readonly tasks: number;
  /** The component's `with`. */
  readonly options: Readonly<Record<string, Value>>;
  /** The state of the key being processed, for a `stateful` bolt. */
  readonly state: State;
  /** What all its tasks share, which only the input with `all` grouping can change. */
  readonly shared: State;
  /** One entry of `with`. Without a `fallback` it throws if there is none. */
  option<T extends Value = Value>(name: string, fallback?: T): T;
  /** How many tasks a direct emit can choose from, if a bolt reads the stream with `direct`. */
  directTasks(stream?: string): number | undefined;
}

type Awaitable<T> = T | Promise<T>;

/** What both sorts of bolt have. An error drops what the method emitted. */
declare abstract class Step {
  /** Runs before any tuple, and again on a fresh instance after a crash. */
  open(context: Context): Awaitable<void>;
  /** Runs as often as the component's `tick` says. */
  tick(out: Output): Awaitable<void>;
  /** No more input is coming for now: settle every held tuple. */
  flush(out: Output): Awaitable<void>;
  /** The input has ended for good. It follows a last `flush`, and does not run on Ctrl-C. */
  finish(out: Output): Awaitable<void>;
}

export abstract class Bolt extends Step {
  /** What this emits is anchored to `tuple`, which is acked on return unless it was held. */
  abstract process(tuple: Tuple, out: Output): Awaitable<void>;
  /** Runs in its place for a timer that is due. `tuple` has the key, `due` and `is_event_time`. */
  timer(tuple: Tuple, out: Output): Awaitable<void>;
}

/** A bolt that gets its inputs many at a time. */
export abstract class BatchBolt extends Step {
  /** 100 by default. It is read once `open` has returned. */
  batchSize: number;
  /** How many milliseconds the first input of a batch waits for the rest: 100 by default. */
  batchWait: number;
  /** Returning acks each input that this has not settled otherwise. */
  abstract processBatch(tuples: readonly Tuple[], out: Output): Awaitable<void>;
}

/** What a spout expects of its next call. */
export class Next {
  private constructor();
  private readonly outcome: unknown;
  /** There may be more at once. Returning nothing says the same. */
  static readonly MORE: Next;
  /** There is nothing now. Gale asks again soon, and then less often. */
  static readonly IDLE: Next;
  /** There will be no more, unless a tuple fails. */
  static readonly ENDED: Next;
  /** There is nothing until this many milliseconds have passed. */
  static wait(milliseconds: number): Next;
}

export abstract class Spout {
  open(context: Context): Awaitable<void>;
  /** Runs before the first `next`, with the saved positions of all the component's splits. */
  resume(saved: Readonly<Record<string, Value>>): Awaitable<void>;
  /** Where this task's splits stand now. Gale saves that once all emitted before is settled. */
  positions(): Readonly<Record<string, Emittable>>;
  /** Emits a tuple, or a few. It is called only while the topology has room. */
  abstract next(out: Output): Awaitable<Next | void>;
  /** The tuple emitted with this id has been dealt with in full. */
  ack(id: Id): Awaitable<void>;
  /** The tuple with this id failed. Called only under `replay: spout`. */
  fail(id: Id): Awaitable<void>;
}

/** The tuple can never work: it is a dead letter at once. */
export class Reject extends Error {}

/** Something else is down: the same call is made again until it works, and no try is counted. */
export class Retry extends Error {}

/** From `fetch`: the request is malformed, or its host is not in `allow.http`. */
export class Refused extends TypeError {}

/** From `fetch`: no answer came, but a later try may work. */
export class Unanswered extends TypeError {}

/** Gale's log, which adds the component and task. `console` writes there too. */
export const log: Readonly<
  Record<"debug" | "info" | "warn" | "error", (...parts: unknown[]) => void>
>;

/** A variable of `allow.env`. */
export function env(name: string): string | undefined;

/** A file under `allow.dirs`. */
export function readFile(path: string): Uint8Array;

/** The same, as UTF-8. */
export function readTextFile(path: string): string;

/** Makes or replaces a file under `allow.dirs`. */
export function writeFile(path: string, contents: Uint8Array | string): void;

export {};
