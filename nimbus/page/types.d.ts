/** What the page reads of ../openapi.json, which says what each field means. */
declare namespace Api {
  type Tuple = Record<string, unknown>;

  interface Cluster {
    leader: string;
    version: string;
    local: boolean;
    read_only: boolean;
    supervisors: Supervisor[];
  }

  interface Supervisor {
    version: string;
    name: string;
    state: string;
    pid: number;
    slots: number;
    used: number;
    labels: Record<string, string>;
    away_since: string | null;
  }

  interface Summary {
    name: string;
    guarantee: string;
    state: string;
    error: string | null;
    epoch: number;
    elapsed_seconds: number;
    tasks: number;
    per_second: number | null;
    waiting: string[];
    diagnosis: Diagnosis | null;
    parked: number;
    replay: { state: string; fed: number; kept: number } | null;
    scaling: { time: string; text: string }[];
    reopened: string[];
    sinks: { id: string; guarantee: string; why: string }[];
    checkpoint: { id: number; age_seconds: number; duration_seconds: number | null } | null;
    state_bytes: number;
    state_budget: number;
    state_disk_bytes: number;
    state_hit_rate: number | null;
    restore_progress: number | null;
    version: number;
    workers: Worker[];
  }

  interface Topology extends Summary {
    components: Record<string, Component>;
  }

  interface Worker {
    supervisor: string;
    slot: number;
    pid: number | null;
    address: string | null;
    tasks: Record<string, number[]>;
  }

  type Counter =
    | "received"
    | "emitted"
    | "acked"
    | "failed"
    | "timed_out"
    | "replayed"
    | "pending"
    | "dead_letters"
    | "restarts"
    | "retries"
    | "expired"
    | "late"
    | "dropped"
    | "capped"
    | "shed"
    | "future";

  interface Component extends Record<Counter, number> {
    role: string;
    source: string;
    stateful: boolean;
    tasks: number;
    scale: { min: number; max: number } | null;
    inputs: Input[];
    lag: number | null;
    load: Load | null;
    watermark: { time: string | null; state: string; held_by: string | null } | null;
    splits: Split[];
    last_error: string | null;
    latency_ms: { p50: number; p99: number; max: number } | null;
  }

  interface Split {
    name: string;
    watermark: string | null;
    idle: boolean;
    silent_seconds: number;
  }

  interface Input {
    from: string;
    stream: string;
    grouping: string;
    by: string[];
    feedback: boolean;
    per_second: number | null;
  }

  interface Load {
    received_per_second: number;
    emitted_per_second: number;
    failed_per_second: number;
    late_per_second: number;
    busy: number;
    blocked: number;
    idle: number;
    starved: number;
    busiest: number;
    micros_per_tuple: number | null;
  }

  interface Diagnosis {
    cause: string;
    component: string | null;
    task: number | null;
    worker: string | null;
    key: string | null;
    text: string;
    commands: string[];
    rebalance: Rebalance | null;
  }

  interface Rebalance {
    workers: number | null;
    tasks: Record<string, number>;
    wait_seconds?: number | null;
    preview?: string;
  }

  interface Preview {
    id: string;
    workers: Worker[];
    staying: number;
    moving: number;
    added: number;
    removed: number;
    changed: string[];
    reopened: string[];
    waiting: string[];
    state: { bolt: string; kept: string[]; starts_empty: string[] }[];
    sinks: Record<string, string>;
  }

  interface Versions {
    versions: Version[];
    checkpoints: KeptCheckpoint[];
    bytes: number;
  }

  interface Version {
    id: number;
    time: string;
    changes: string[];
  }

  interface KeptCheckpoint {
    id: number;
    time: string;
    version: number;
    before: string | null;
  }

  interface Task {
    component: string;
    index: number;
    worker: string;
    received: number;
    emitted: number;
    acked: number;
    failed: number;
    pending: number;
    restarts: number;
    load: Load | null;
    hot_key: { key: string; share: number } | null;
  }

  interface Point {
    time: string;
    emitted_per_second: number;
    acked_per_second: number;
    failed_per_second: number;
    shed_per_second: number;
    late_per_second: number;
    latency_p50_ms: number | null;
    latency_p99_ms: number | null;
    lag: number | null;
    watermark_lag_seconds: number | null;
    checkpoint_seconds: number | null;
    state_bytes: number;
    state_disk_bytes: number;
  }

  interface ErrorGroup {
    id: string;
    count: number;
    component: string;
    task: number;
    text: string;
    wordings: string[];
    first: string;
    last: string;
  }

  type Search = { filter: string; limit: number; after: string | null };

  interface Log {
    cursor: string;
    lines: LogLine[];
    earlier: number;
    dropped: number;
    continues: boolean;
  }

  interface LogLine {
    time: string;
    source: string;
    text: string;
  }

  interface DeadLetter {
    id: string;
    component: string;
    reason: string;
    error: string;
    attempts: number;
    time: string;
    origin: string | null;
    record: Tuple | null;
    raw: string | null;
    raw_text: string | null;
    replayable: boolean;
  }

  interface Sample {
    time: string;
    task: number;
    stream: string;
    tuple: Tuple;
  }

  interface Trace {
    id: string;
    time: string;
    state: string;
    replay: boolean;
    duration_ms: number;
    spans: Span[];
  }

  interface Span {
    parent: number | null;
    component: string;
    task: number;
    worker: string;
    start_ms: number;
    waited_ms: number;
    spent_ms: number;
    batch: number;
    outcome: string;
    error: string | null;
    tuple: Tuple;
    unseen: number;
  }
}

/** What the page's parts promise each other. */
declare namespace Page {
  type Child = import("./dom.js").Child;

  /** What one address shows. */
  interface Screen {
    refresh(): Promise<void>;
    view(): Child;
  }

  /** A topology as last heard of, and the component that the user has chosen in it. */
  interface Scope {
    topology: Api.Topology;
    isLocal: boolean;
    selected: string | null;
    select(id: string | null): void;
  }

  interface Dialog {
    refresh(topology: Api.Topology): Promise<void>;
    view(): Child;
  }

  /** Only the tab that is open is refreshed. */
  interface Tab {
    id: string;
    title: string;
    count?(scope: Scope): number;
    refresh?(scope: Scope): Promise<void>;
    view(scope: Scope): Child;
  }
}

/** Not every browser has this yet. */
interface JSON {
  rawJSON?(text: string): object;
}
