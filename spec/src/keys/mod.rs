//! Every key of a topology file, with its type, default and description.
//!
//! The parser reads the file through a [`Section`], which takes only the keys that are declared
//! here, and `topology.schema.json` is generated from the same declarations. The doc comment of a
//! key is what editors show for it. After a change, write the schema again:
//!
//! ```text
//! UPDATE_GENERATED=1 cargo test -p gale-spec --lib schema
//! ```
//!
//! The options under a built-in's `with` are read by the built-in, and not by this crate. They are
//! described in `built_in_options.json`, which a test compares with what each built-in reads.

#[cfg(test)]
mod schema;
mod section;
mod types;

use gale_proto::{Commit, Grouping, Guarantee};

pub use self::section::Section;
use self::types::{Choice, Duration, DurationOr, Flag, Number, Size, Texts, Tolerance};
pub use self::types::{Nested, Text};
use crate::{MAX_PARALLELISM, MAX_WORKERS};

/// A key whose value has the type `T`.
#[derive(Clone, Copy)]
pub struct ConfigKey<T> {
    pub name: &'static str,
    value_type: T,
    /// The default, as a user would write it in the file.
    default: Option<&'static str>,
    /// Only the schema reads this. The parser has a message of its own for each missing key.
    is_required: bool,
}

const fn key<T>(name: &'static str, value_type: T) -> ConfigKey<T> {
    ConfigKey { name, value_type, default: None, is_required: false }
}

impl<T> ConfigKey<T> {
    const fn default(mut self, text: &'static str) -> Self {
        self.default = Some(text);
        self
    }

    const fn required(mut self) -> Self {
        self.is_required = true;
        self
    }
}

/// Makes a module of constants for each section, and lists them all for the schema.
///
/// A section is followed by the JSON types that may stand in its place.
macro_rules! sections {
    ($(
        $(#[doc = $section_doc:literal])+
        $section:ident: $json_types:tt {
            $($(#[doc = $doc:literal])+ $constant:ident: $value_type:ty = $key:expr;)+
        }
    )+) => {
        $(
            $(#[doc = $section_doc])+
            pub mod $section {
                use super::*;
                $($(#[doc = $doc])+ pub const $constant: ConfigKey<$value_type> = $key;)+
            }
        )+

        #[cfg(test)]
        fn declarations() -> Vec<schema::SectionDeclaration> {
            vec![$(schema::SectionDeclaration {
                name: stringify!($section),
                doc: concat!($($section_doc),+),
                json_types: serde_json::json!($json_types),
                keys: vec![$(schema::property($section::$constant, concat!($($doc),+))),+],
            }),+]
        }
    };
}

sections! {
    /// Spouts and bolts, and the streams between them. `gale validate` checks more than a schema
    /// can.
    topology: "object" {
        /// The topology's name, by which commands refer to it on a cluster.
        NAME: Text = key("name", Text::AnyScalar).required();
        /// Defaults for ${name}, which --values and --set override.
        VARIABLES: Nested = key("variables", Nested("variables"));
        /// The processing guarantee. Unset, it is `at-least-once`, or `exactly-once` if a bolt
        /// keeps state.
        GUARANTEE: Choice<Guarantee> = key("guarantee", Choice(guarantees));
        /// How many workers share the tasks.
        WORKERS: Number = key("workers", Number(1..=MAX_WORKERS)).default("1");
        /// A tuple tree that is not complete within this time fails.
        MESSAGE_TIMEOUT: Duration = key("message_timeout", Duration).default("30s");
        /// The most open tuple trees per task. Unset, the limit adapts.
        MAX_PENDING: Number = key("max_pending", Number(1..=10_000_000));
        /// How many more times a failed tuple is tried before it becomes a dead letter.
        MAX_RETRIES: Number = key("max_retries", Number(0..=1_000_000_000)).default("5");
        /// The wait before a replay, which doubles each time.
        RETRY_BACKOFF: Nested = key("retry_backoff", Nested("retry_backoff"));
        /// How many key groups there are. A key group is the unit in which keys are given to tasks.
        KEY_GROUPS: Number = key("key_groups", Number(1..=32_768)).default("128");
        /// Under `exactly-once`, how often state is saved and output is committed.
        CHECKPOINT_INTERVAL: Duration = key("checkpoint_interval", Duration).default("1s");
        /// How long load is measured for, before bolts that scale by themselves are sized.
        SCALE_INTERVAL: Duration = key("scale_interval", Duration).default("10s");
        /// How much memory all state on one worker may take.
        STATE_MEMORY: Size = key("state_memory", Size(64 << 10..=1 << 40)).default("1GiB");
        /// How far back older checkpoints are kept for `gale rewind`, or `off`. Unset, it is `24h` on
        /// a cluster.
        HISTORY: DurationOr = key("history", DurationOr { word: "off", examples: "`1h` or `7d`" });
        /// The sources of tuples, by id.
        SPOUTS: Nested = key("spouts", Nested("spouts")).required();
        /// The components that process tuples, by id.
        BOLTS: Nested = key("bolts", Nested("bolts")).required();
        /// The tests that `gale test` runs, by name.
        TESTS: Nested = key("tests", Nested("tests"));
    }

    /// The keys that a file for `use` has, beside `variables`, `spouts` and `bolts`.
    subgraph: "object" {
        /// Names for the inputs, in order. Unset, `input` stands for all of them.
        INPUTS: Texts = key("inputs", Texts);
        /// The stream that readers of the sub-graph get. Unset, it is that of the last component that
        /// no other reads.
        OUTPUT: Text = key("output", Text::String);
        /// Further streams by name, each `component` or `component.stream`.
        STREAMS: Nested = key("streams", Nested("labels"));
    }

    /// The wait before a replay, which doubles each time.
    retry_backoff: "object" {
        /// The first wait.
        MIN: Duration = key("min", Duration);
        /// The longest wait.
        MAX: Duration = key("max", Duration);
    }

    /// The keys that both spouts and bolts have.
    component: "object" {
        /// A .py, .js, .ts or .rs file, the folder of a Go or Cargo package, or a .wasm;
        /// `bolts.py:Split` names one of several.
        CODE: Text = key("code", Text::String);
        /// The name of a built-in, or the path of a YAML file with a sub-graph.
        USE: Text = key("use", Text::BuiltInName);
        /// A command that speaks Storm's multilang protocol.
        SHELL: Texts = key("shell", Texts);
        /// A Storm spout or bolt, by the name of its class.
        JAVA: Text = key("java", Text::String);
        /// The jars that a `java` class needs, or the folder of a Maven project to build.
        JAR: Texts = key("jar", Texts);
        /// The arguments of a `java` class's constructor.
        ARGS: Nested = key("args", Nested("args"));
        /// A file from `gale jar --save`, which has the object that `main` made for this component.
        CAPTURED: Text = key("captured", Text::String);
        /// Whether Gale tracks the tuples that `java` or `shell` emits with no anchor and no id.
        /// Storm does not.
        TRACK_UNANCHORED: Flag = key("track_unanchored", Flag::OrVariable).default("true");
        /// A folder to ship with a `shell` command, and to run it in.
        RESOURCES: Text = key("resources", Text::String);
        /// The component's options.
        WITH: Nested = key("with", Nested("options"));
        /// How many tasks run the component.
        PARALLELISM: Number = key("parallelism", Number(1..=MAX_PARALLELISM)).default("1");
        /// The default stream's fields: [word, count], or with types, { at: time, value: float }.
        EMITS: Nested = key("emits", Nested("emits"));
        /// Further streams by name, each like `emits`.
        STREAMS: Nested = key("streams", Nested("streams"));
        /// Says that the rows of the component's output change: `retract` for inserts and deletes
        /// of whole rows, or { key: [id] } if each tuple replaces or deletes the row of its key.
        CHANGES: Nested = key("changes", Nested("changes"));
        /// The labels that a supervisor must have to run the component.
        PLACEMENT: Nested = key("placement", Nested("labels"));
        /// Limits on the memory and time that the code may use.
        LIMITS: Nested = key("limits", Nested("limits"));
        /// What the code may reach outside its sandbox.
        ALLOW: Nested = key("allow", Nested("allow"));
    }

    /// A source of tuples.
    spout: "object" {
        /// Which field holds each tuple's time, and how far out of order tuples come.
        EVENT_TIME: Nested = key("event_time", Nested("event_time"));
        /// Drops a random share of the spout's tuples, when that is what it takes to hold a
        /// latency.
        SHED: Nested = key("shed", Nested("shed"));
        /// Whether Gale or the spout itself sends a failed tuple again.
        REPLAY: Choice<bool> = key("replay", Choice(|| vec![("gale", false), ("spout", true)]));
    }

    /// A component that processes tuples.
    bolt: "object" {
        /// The range of tasks within which the bolt scales by itself, as its load changes.
        PARALLELISM_RANGE: Nested = key("parallelism", Nested("scale"));
        /// The streams that the bolt reads.
        INPUTS: Nested = key("inputs", Nested("inputs")).required();
        /// Whether the bolt's code keeps state in Gale.
        STATEFUL: Flag = key("stateful", Flag::OrVariable).default("false");
        /// The id under which the bolt's state was saved.
        RENAMED_FROM: Text = key("renamed_from", Text::StringOrNull);
        /// Under `exactly-once`, when a built-in writes its output.
        COMMIT: Choice<Commit> = key("commit", Choice(commits)).default("checkpoint");
        /// How often the bolt's `tick` runs.
        TICK: Duration = key("tick", Duration);
    }

    /// Says that the rows of a component's output change: `retract`, or a map with their `key`.
    changes: ["string", "object"] {
        /// The fields that tell the rows apart, or such a list for each stream.
        KEY: Nested = key("key", Nested("keys")).required();
    }

    /// The range of tasks within which a bolt scales by itself, as its load changes.
    scale: "object" {
        /// The fewest tasks, with which the bolt starts.
        MIN: Number = key("min", Number(1..=MAX_PARALLELISM)).default("1");
        /// The most tasks.
        MAX: Number = key("max", Number(1..=MAX_PARALLELISM)).required();
    }

    /// Drops a random share of a spout's tuples, when that is what it takes to hold a latency.
    shed: ["object", "null"] {
        /// The latency to hold.
        LATENCY: Duration = key("latency", Duration).required();
    }

    /// Limits on the memory and time that the code may use.
    limits: "object" {
        /// The most memory for each task.
        MEMORY: Size = key("memory", Size(1 << 20..=4 << 30)).default("256MiB");
        /// The longest time for one call, not counting waits on HTTP: 10s unless set. For `shell`,
        /// the longest silence: 30s unless set.
        TUPLE: Duration = key("tuple", Duration);
    }

    /// What the code may reach outside its sandbox.
    allow: "object" {
        /// Folders to read and write.
        DIRS: Texts = key("dirs", Texts);
        /// Environment variables.
        ENV: Texts = key("env", Texts);
        /// Hosts, such as example.com, example.com:8080 or *.example.com.
        HTTP: Texts = key("http", Texts);
    }

    /// `component`, `component.stream` or `dead-letters`, alone for shuffle.
    input: ["string", "object"] {
        /// `component`, `component.stream` or `dead-letters`.
        FROM: Text = key("from", Text::AnyScalar).required();
        /// How the stream's tuples are shared among the bolt's tasks.
        GROUPING: Choice<Grouping> = key("grouping", Choice(groupings)).default("shuffle");
        /// The key's fields, for `fields` and `partial-key`.
        BY: Texts = key("by", Texts);
        /// For `custom`, an expression that gives the index of a task, or a list of them.
        TASK: Text = key("task", Text::AnyScalar);
        /// For `custom` on a stream from Java, the class of a `CustomStreamGrouping`.
        JAVA: Text = key("java", Text::String);
        /// Whether to read the inserts and deletes of a changing stream as ordinary tuples, each with
        /// the field `_op`.
        CHANGES: Flag = key("changes", Flag::OrVariable).default("false");
        /// Whether this input closes a cycle.
        FEEDBACK: Flag = key("feedback", Flag::OrVariable).default("false");
        /// How often a tuple may go round before it becomes a dead letter.
        MAX_LOOPS: Number = key("max_loops", Number(1..=1_000_000_000)).default("10000");
        /// The names that the fields under `by` had when the bolt's state was saved.
        RENAMED_FROM: Texts = key("renamed_from", Texts);
    }

    /// Which field holds each tuple's time, and how far out of order tuples come.
    event_time: ["object", "null"] {
        /// The field that holds each tuple's time.
        FIELD: Text = key("field", Text::AnyScalar).required();
        /// How far out of order tuples may come: a time, or `all` to wait for the end of input.
        LAG: DurationOr =
            key("lag", DurationOr { word: "all", examples: "`0s`, `5s` or `1h`" }).default("0s");
        /// A split that is silent for this long no longer holds the watermark back.
        IDLE: Duration = key("idle", Duration);
        /// Whether the watermark follows the clock once every split is idle.
        ON_IDLE: Choice<bool> =
            key("on_idle", Choice(|| vec![("hold", false), ("advance", true)])).default("hold");
        /// How far past the clock a time may be and still move the watermark, or `never` for no
        /// limit.
        MAX_AHEAD: DurationOr =
            key("max_ahead", DurationOr { word: "never", examples: "`0s`, `5m` or `1h`" })
                .default("0s");
        /// For your own spout, the field that names a tuple's split.
        SPLIT: Text = key("split", Text::AnyScalar);
    }

    /// One test for `gale test`.
    test: "object" {
        /// The tuples to feed first.
        FEED: Nested = key("feed", Nested("feeds"));
        /// What to do and to expect next, step by step.
        STEPS: Nested = key("steps", Nested("steps"));
        /// The tuples that must have come out once the input has ended.
        EXPECT: Nested = key("expect", Nested("expectations"));
        /// How far a float may be from the number that is expected.
        TOLERANCE: Tolerance = key("tolerance", Tolerance);
        /// The test fails if it has not ended within this time.
        TIMEOUT: Duration = key("timeout", Duration).default("1m");
    }

    /// One step of a test. Its keys take effect in the order `clock`, `feed`, `watermark`, `expect`.
    test_step: "object" {
        /// Sets the clock to a time, or moves it on, as in `+5m`.
        CLOCK: Text = key("clock", Text::String);
        /// The tuples to feed.
        FEED: Nested = key("feed", Nested("feeds"));
        /// Moves the watermark to a time, or past the latest event time, as in `+5m`.
        WATERMARK: Text = key("watermark", Text::String);
        /// The tuples that must have come out since the stream was last expected.
        EXPECT: Nested = key("expect", Nested("expectations"));
    }

    /// Tuples that a test feeds into one input of a bolt, or in place of a spout.
    feed: "object" {
        /// The bolt to feed, or the spout to stand in for.
        INTO: Text = key("into", Text::String).required();
        /// Which of the bolt's inputs to feed, if it has several.
        FROM: Text = key("from", Text::String);
        /// Each tuple is a map by field, a list of all the values, or the one value alone.
        TUPLES: Nested = key("tuples", Nested("tuples"));
        /// A file with more tuples, in any format of the `file` spout.
        FILE: Text = key("file", Text::String);
        /// The options of the `file` spout with which to read `file`.
        WITH: Nested = key("with", Nested("options"));
    }

    /// Tuples that a test expects on one stream, or at a sink.
    expect: "object" {
        /// `bolt`, `bolt.stream` or `dead-letters`.
        FROM: Text = key("from", Text::String);
        /// The sink that the tuples must reach. The sink does not run.
        INTO: Text = key("into", Text::String);
        /// A file with more tuples, in any format of the `file` spout.
        FILE: Text = key("file", Text::String);
        /// The options of the `file` spout with which to read `file`.
        WITH: Nested = key("with", Nested("options"));
        /// How far a float may be from the number that is expected.
        TOLERANCE: Tolerance = key("tolerance", Tolerance);
        /// Each tuple is a map by field, a list of all the values, or the one value alone.
        TUPLES: Nested = key("tuples", Nested("tuples"));
        /// Whether the tuples must come in this order.
        ORDERED: Flag = key("ordered", Flag::Literal).default("false");
    }
}

fn guarantees() -> Vec<(&'static str, Guarantee)> {
    use Guarantee::{AtLeastOnce, AtMostOnce, ExactlyOnce};
    [AtLeastOnce, AtMostOnce, ExactlyOnce].map(|it| (it.name(), it)).into()
}

fn commits() -> Vec<(&'static str, Commit)> {
    vec![("checkpoint", Commit::Staged), ("immediate", Commit::Immediate)]
}

/// As in Storm, the grouping `none` is a shuffle.
fn groupings() -> Vec<(&'static str, Grouping)> {
    use Grouping::{All, Custom, Direct, Fields, Global, LocalOrShuffle, PartialKey, Shuffle};
    let all = [Shuffle, LocalOrShuffle, Fields, PartialKey, All, Global, Direct, Custom];
    all.into_iter().map(|it| (it.name(), it)).chain([("none", Shuffle)]).collect()
}
