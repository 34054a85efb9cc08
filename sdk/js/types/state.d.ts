import type { Emittable, Time, Value } from "./index.js";

export interface StateOptions {
  /** All of it vanishes this many milliseconds after something was last put in it. */
  expiring?: number;
}

/**
 * What Gale keeps for a `stateful` bolt: the state of whichever key is being processed, or the state
 * that all tasks share. It and its parts hold nothing themselves, so make them once, in `open`. What
 * a method changes is undone if it throws. `T` is taken on trust.
 */
export interface State {
  value<T extends Emittable = Value>(name: string, options?: StateOptions): ValueState<T>;
  list<T extends Emittable = Value>(name: string, options?: StateOptions): ListState<T>;
  map<T extends Emittable = Value>(name: string, options?: StateOptions): MapState<T>;
  /** The values of the fields under `by`. */
  readonly key: Value[];
  /** Has the bolt's `timer` run for this key once the clock reaches `due`. */
  setTimer(due: Time | Date): void;
  cancelTimer(due: Time | Date): void;
  /** The same once the watermark reaches `due`. */
  setEventTimer(due: Time | Date): void;
  cancelEventTimer(due: Time | Date): void;
}

/** One value. It is the cheapest form, and is copied whole at each use. */
export interface ValueState<T> {
  /** A copy: `set` it again after changing it. */
  get(): T | undefined;
  /** Null clears it. */
  set(value: T | null): void;
  clear(): void;
}

/** A queue of values. A change costs the same however long it is. */
export interface ListState<T> extends Iterable<T> {
  readonly length: number;
  push(value: T): void;
  /** Removes the oldest items. */
  dropFirst(count?: number): void;
  clear(): void;
}

/** Values by name, in no particular order. Using one costs the same however many there are. */
export interface MapState<T> extends Iterable<[string, T]> {
  readonly size: number;
  get(name: string): T | undefined;
  has(name: string): boolean;
  /** Null removes the entry. */
  set(name: string, value: T | null): void;
  delete(name: string): void;
  clear(): void;
}
