//! How a type of component is described before it runs, how its tasks are opened, and the catalogue
//! of such types.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gale_state::{Scope, TaskState};
use gale_tuple::abi::{Input, Setup, Stream};
use gale_tuple::{Field, Type, Value};

use crate::{Evolution, PositionStore, StateInspector, StateSchema, StreamKind, Takes};
use crate::{Fault, Gate, Hosts, Operator, Problem, Shell};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Spout,
    Bolt,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Spout => "spout",
            Self::Bolt => "bolt",
        })
    }
}

/// A factory for one type of spout or bolt: a built-in, or user code.
#[async_trait]
pub trait Kind: Send + Sync {
    /// Works out what the component emits and what is wrong with it. This must touch nothing
    /// outside, because it may not run on the machine where the tasks will.
    fn describe(&self, declared: &Declaration<'_>) -> Description;

    /// Whether only Gale itself puts this kind into a topology.
    fn is_internal(&self) -> bool {
        false
    }

    /// Whether the topology declares the component's named streams, under `streams`.
    fn declares_streams(&self) -> bool {
        false
    }

    /// The options of a spout that apply only to a split with no saved position.
    fn start_options(&self) -> &'static [&'static str] {
        &[]
    }

    /// What becomes of state that was written under `old`, if the bolt [migrates](crate::TimedState::migrate)
    /// it to `new`. The error says why it cannot.
    fn evolve(&self, old: &StateSchema, new: &StateSchema) -> Result<Evolution, String> {
        let refusal = || format!("it was kept for [{}], and not [{}]", old.shape, new.shape);
        (old.shape == new.shape).then(Evolution::default).ok_or_else(refusal)
    }

    /// A way to show state that was written under `schema`, if the kind keeps state of its own design.
    fn inspector(&self, _schema: &StateSchema) -> Option<Box<dyn StateInspector>> {
        None
    }

    /// Does the slow work that all tasks with this code share. No deadline applies. If the work
    /// fails, `open` reports why.
    async fn compile(&self, _code: &Code) {}

    /// Creates one task. This must change nothing outside, since another task may fail to open.
    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault>;
}

/// A component as its topology file declares it.
#[derive(Debug)]
pub struct Declaration<'a> {
    /// The component's `with`. Strings are still [templates](crate::template).
    pub options: &'a Value,
    pub tasks: u32,
    pub emits: Option<&'a [Field]>,
    /// The component's `streams`.
    pub streams: &'a [Stream],
    pub inputs: &'a [Input],
    /// The grouping of each input.
    pub groupings: &'a [InputGrouping],
    pub has_tick: bool,
}

impl Declaration<'_> {
    pub fn kinds(&self) -> Vec<StreamKind> {
        self.groupings.iter().map(|it| it.kind.clone()).collect()
    }

    /// Whether the rows of some input change.
    pub fn has_deletes(&self) -> bool {
        self.groupings.iter().any(|it| it.kind.has_deletes())
    }
    /// Checks the declared `emits`, if there is one, against the fields that a bolt has worked out
    /// for itself.
    pub fn disagreement(&self, fields: &[Field]) -> Option<Problem> {
        let declared = self.emits?;
        let is_op = |it: &[Field]| it.last().is_some_and(|it| it.name == crate::changes::OP);
        let fields = &fields[..fields.len() - usize::from(is_op(fields) && !is_op(declared))];
        let agrees =
            |(said, own): (&Field, &Field)| said.name == own.name && said.holds.admits(own.holds);
        if declared.len() == fields.len() && declared.iter().zip(fields).all(agrees) {
            return None;
        }
        let own: Vec<String> =
            fields.iter().map(|it| format!("{}: {}", it.name, it.holds)).collect();
        let help = format!("remove `emits`, or write `{{ {} }}`", own.join(", "));
        Some(Problem::at(&["emits"], "these are not the fields that it emits", help).in_key())
    }
}

/// Every field that any of the inputs has, matched by name. A field is untyped if two inputs
/// disagree on its type.
pub fn all_fields(inputs: &[Input]) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    for field in inputs.iter().flat_map(|input| &input.fields) {
        match fields.iter_mut().find(|known| known.name == field.name) {
            Some(known) if known.holds != field.holds => known.holds = Type::Any,
            Some(_) => {}
            None => fields.push(field.clone()),
        }
    }
    fields
}

/// The stream grouping with which a bolt reads one of its inputs.
#[derive(Clone, Debug, Default)]
pub struct InputGrouping {
    /// The grouping's name in a topology file.
    pub grouping: &'static str,
    /// Indexes into the input's fields.
    pub by: Vec<usize>,
    pub has_event_time: bool,
    pub kind: StreamKind,
}

/// What a [`Kind`] works out about a component without running it.
#[derive(Debug, Default)]
pub struct Description {
    /// The fields of the default stream, or `None` if the component emits nothing.
    pub emits: Option<Vec<Field>>,
    /// Whether the description is valid only if every input is known.
    pub depends_on_inputs: bool,
    /// The component's named streams.
    pub streams: Vec<Stream>,
    /// The kinds of the default stream and of the named ones. Those that are left out are `Append`.
    pub kinds: Vec<StreamKind>,
    /// What the bolt can do with each input whose rows change. The last entry stands for any further
    /// inputs too.
    pub takes: Vec<Takes>,
    /// For each input, the fields that it must be grouped by, if the bolt's options name those.
    pub group_by: Vec<Vec<usize>>,
    /// The field that gives a spout's tuples their event time, unless the topology names another.
    pub event_time_field: Option<&'static str>,
    /// Present if the component keeps state. State that was saved under another such text must be
    /// [migrated](Kind::evolve).
    pub state_shape: Option<String>,
    /// The files that its tasks use, so that no two components spoil each other's files, and each
    /// task runs where its files are.
    pub files: Vec<FileUse>,
    /// Globs for any further files that the component reads.
    pub patterns: Vec<String>,
    /// Whether the component reads standard input, which a worker on a cluster does not have.
    pub reads_stdin: bool,
    /// Whether each input has a role of its own, as in a join, so that two inputs may read the same
    /// stream.
    pub tells_inputs_apart: bool,
    /// Present if the sink can stage its output for a two-phase commit. True if committing twice is
    /// harmless.
    pub commits_once: Option<bool>,
    /// The key fields of a bolt that upserts. The engine drops a replay that is older than the last
    /// write of its key.
    pub upsert_key: Vec<String>,
    pub best_guarantee: Option<BestGuarantee>,
    /// Whether the spout's tuples are requests. They are not tracked, and the spout hears of each
    /// answer and failure by [`Spout::reply`](crate::Spout::reply).
    pub takes_requests: bool,
    /// Whether the spout makes something outside Gale that must go when its topology is removed.
    pub needs_release: bool,
    pub problems: Vec<Problem>,
}

/// The best guarantee that a connector's protocol allows, and why, as `gale validate` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BestGuarantee {
    AtLeastOnce(&'static str),
    AtMostOnce(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileUse {
    /// A [template](crate::template).
    pub path: String,
    pub task: u32,
    pub writes: bool,
}

/// What one task is opened with.
#[derive(Clone, Debug, Default)]
pub struct OpenContext {
    pub setup: Setup,
    /// The kind of each input, as the bolt reads it.
    pub input_kinds: Vec<StreamKind>,
    /// Present for user code.
    pub code: Option<Code>,
    /// Present for a command that speaks multilang, and for a Java class.
    pub shell: Option<Shell>,
    pub gate: Gate,
    /// Whether the topology has written this task's file since its last fresh start.
    pub is_resumed: bool,
    /// Present for a `stateful` bolt. The state is empty until the task starts.
    pub state: Option<Stateful>,
    /// Whether output that leaves Gale must be [staged](crate::SinkWriter::take_staged).
    pub stages: bool,
    /// For a spout with event time, the name of the field that holds it.
    pub event_time_field: Option<String>,
    /// An id that is new with each submit of the topology, and stays the same through updates,
    /// rebalances and faults.
    pub run: u64,
    /// The id of the worker's slot, which tells apart the workers that share a process.
    pub worker: u64,
    /// Whether a spout that [needs a release](Description::needs_release) is only to do that, and end.
    pub releases: bool,
    /// Present for a spout.
    pub position_store: Option<Arc<dyn PositionStore>>,
}

/// The state of a `stateful` bolt's task, and how each input may use it.
#[derive(Clone, Debug)]
pub struct Stateful {
    pub state: TaskState,
    /// One scope for each input, including the last input, which carries timers.
    pub scopes: Vec<Scope>,
    /// Whether each input has event time. The input for timers is left out.
    pub timed_inputs: Vec<bool>,
    /// The [`Description::state_shape`] that the topology was checked with.
    pub shape: String,
}

#[derive(Clone, Debug)]
pub struct Code {
    /// The module's SHA-256, in hex.
    pub hash: String,
    pub module: Bytes,
    pub sandbox: Sandbox,
}

/// A component's `limits` and `allow`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sandbox {
    pub memory: u64,
    pub time: Duration,
    pub dirs: Vec<String>,
    pub env: Vec<String>,
    pub http: Vec<Hosts>,
}

impl Default for Sandbox {
    fn default() -> Self {
        let (dirs, env, http) = Default::default();
        Self { memory: 256 << 20, time: Duration::from_secs(10), dirs, env, http }
    }
}

/// The kinds that a topology can use.
#[derive(Clone, Default)]
pub struct Catalogue {
    built_ins: BTreeMap<(Role, String), Arc<dyn Kind>>,
    code: Option<Arc<dyn Kind>>,
    shell: Option<Arc<dyn Kind>>,
    java: Option<Arc<dyn Kind>>,
}

impl Catalogue {
    pub fn add(&mut self, role: Role, name: &str, kind: impl Kind + 'static) {
        self.built_ins.insert((role, name.to_owned()), Arc::new(kind));
    }

    /// Sets the kind that runs every component with `code`.
    pub fn set_code(&mut self, kind: Arc<dyn Kind>) {
        self.code = Some(kind);
    }

    /// Sets the kind that runs every component with `shell`.
    pub fn set_shell(&mut self, kind: impl Kind + 'static) {
        self.shell = Some(Arc::new(kind));
    }

    /// Sets the kind that runs every component with `java`.
    pub fn set_java(&mut self, kind: impl Kind + 'static) {
        self.java = Some(Arc::new(kind));
    }

    pub fn java(&self) -> Option<&Arc<dyn Kind>> {
        self.java.as_ref()
    }

    pub fn built_in(&self, role: Role, name: &str) -> Option<&Arc<dyn Kind>> {
        self.built_ins.get(&(role, name.to_owned()))
    }

    pub fn code(&self) -> Option<&Arc<dyn Kind>> {
        self.code.as_ref()
    }

    pub fn shell(&self) -> Option<&Arc<dyn Kind>> {
        self.shell.as_ref()
    }

    pub fn names(&self, role: Role) -> Vec<&str> {
        let all =
            self.built_ins.iter().filter(|((of, _), kind)| *of == role && !kind.is_internal());
        all.map(|((_, name), _)| &**name).collect()
    }
}
