import type { BatchBolt, Bolt, Emittable, Id, Next, Spout, Time, Value } from "./index.js";

/** Names, or names with types: `["word"]` or `{ word: "string" }`. */
export type Fields = readonly string[] | Readonly<Record<string, string>>;

/** Stands in for the topology file. */
export interface Settings {
  /** The fields of a bolt's only input. */
  input?: Fields;
  /** Those of several, by `component` or `component.stream`. */
  inputs?: Readonly<Record<string, Fields>>;
  /** Makes a bolt `stateful`: the fields of its key, none for `global`. */
  by?: readonly string[];
  /** Makes it `stateful` too: the input that is read with `all`. */
  shared?: string;
  emits?: Fields;
  streams?: Readonly<Record<string, Fields>>;
  /** The streams that are read with `direct`, and by how many tasks. */
  direct?: Readonly<Record<string, number>>;
  options?: Readonly<Record<string, Emittable>>;
  task?: number;
  tasks?: number;
}

export interface Emitted {
  stream: string;
  values: Value[];
  /** The inputs that it descends from, in ascending order. */
  anchors: number[];
  task?: number;
  id?: Id;
}

/** What one call did. Inputs are numbered from 0, in the order given. */
export interface Effects {
  /** The values emitted on the default stream. */
  readonly rows: Value[][];
  rowsOn(stream: string): Value[][];
  emitted: Emitted[];
  held: number[];
  acked: number[];
  failed: { input: number; error: string }[];
  rejected: { input: number; error: string }[];
  /** Held inputs that will come again, because the method that settled them then failed. */
  released: number[];
  unreadable: { raw: Uint8Array; origin: string; error: string }[];
  /** The cause of a `Retry`. */
  retry?: string;
  /** The error of a method other than `process`. */
  error?: string;
  /** What a spout said, if not `MORE`. */
  next?: Next;
  positions: Record<string, Value>;
  /** How many milliseconds the batch that this call began will wait. */
  wake?: number;
}

/** Runs a bolt in Node, through the code that runs it in Gale. */
export class BoltHarness<B extends Bolt | BatchBolt> {
  private constructor();
  static open<B extends Bolt | BatchBolt>(
    kind: new () => B,
    settings?: Settings,
  ): Promise<BoltHarness<B>>;
  readonly bolt: B;
  /** Gives it a tuple from its first input. */
  process(...values: Emittable[]): Promise<Effects>;
  processFrom(input: string, ...values: Emittable[]): Promise<Effects>;
  /** Lets time pass for state: it expires, and the timers that are then due fire as inputs. */
  elapse(milliseconds: number): Promise<Effects>;
  /** Moves the watermark: the timers in event time that it reaches fire as inputs. */
  watermark(time: Time | Date): Promise<Effects>;
  tick(): Promise<Effects>;
  /** Ends a batch's wait. */
  wake(): Promise<Effects>;
  flush(): Promise<Effects>;
  finish(): Promise<Effects>;
}

export class SpoutHarness<S extends Spout> {
  private constructor();
  /** Opens it, and resumes it from `saved`. */
  static open<S extends Spout>(
    kind: new () => S,
    settings?: Settings & { saved?: Readonly<Record<string, Emittable>> },
  ): Promise<SpoutHarness<S>>;
  readonly spout: S;
  /** Calls `next` up to `max` times, as long as it has more. */
  poll(max?: number): Promise<Effects>;
  ack(...ids: Id[]): Promise<Effects>;
  fail(...ids: Id[]): Promise<Effects>;
}

export interface ServedRequest {
  method: string;
  url: string;
  headers: Record<string, string>;
  body: string | Uint8Array | null;
}

export interface ServedResponse {
  status?: number;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
}

/** Has `answer` serve `fetch`, until the function that this returns is called. */
export function serveHttp(answer: (request: ServedRequest) => ServedResponse): () => void;
