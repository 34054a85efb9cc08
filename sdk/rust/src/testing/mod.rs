//! Runs a bolt or a spout natively, through the same code that runs it in Gale.
//!
//! ```
//! use gale_sdk::testing::Harness;
//! use gale_sdk::{Bolt, Output, Result, Tuple, row};
//!
//! #[derive(Default)]
//! struct Double;
//!
//! impl Bolt for Double {
//!     fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
//!         out.emit((tuple.get::<i64>("n")? * 2,))
//!     }
//! }
//!
//! let mut bolt = Harness::new().input(["n"]).emits(["twice"]).bolt::<Double>().unwrap();
//! let effects = bolt.process((21,));
//! assert_eq!(effects.rows(), [row![42]]);
//! assert_eq!(effects.acked, [0]);
//! ```

mod effects;
pub(crate) mod state;

use std::cell::RefCell;
use std::time::Duration;

use gale_tuple::Field;
use gale_tuple::abi::{Event, Input, InputId, Run, Setup, Stream};

pub use self::effects::{Effects, Emitted};
use self::state::{Scope, Store};
use crate::batch::BatchTask;
use crate::http::{HttpError, Request, Response};
use crate::runtime::{Running, SpoutTask, Task};
use crate::{BatchBolt, Bolt, EncodeRow, Positions, Result, Spout, Value};

/// A tuple's values, to compare with [`Effects::rows`]: `row!["whale", 3]`.
#[macro_export]
macro_rules! row {
    ($($value:expr),* $(,)?) => { ::std::vec![$($crate::Value::from($value)),*] };
}

type Answer = std::result::Result<Response, HttpError>;
type Server = Box<dyn FnMut(&Request) -> Answer>;

thread_local! {
    static SERVER: RefCell<Option<Server>> = const { RefCell::new(None) };
}

/// Has `server` answer the HTTP requests of this test's thread. Otherwise they are refused.
pub fn serve_http(server: impl FnMut(&Request) -> Answer + 'static) {
    SERVER.set(Some(Box::new(server)));
}

#[cfg(not(target_arch = "wasm32"))]
pub(crate) fn answer(request: &Request) -> Answer {
    SERVER.with_borrow_mut(|server| match server {
        Some(server) => server(request),
        None => Err(HttpError::Refused("a test has no network; call `serve_http`".into())),
    })
}

/// Stands in for the topology file: says what the component reads, emits and is given.
#[derive(Clone, Debug)]
pub struct Harness(Setup, Vec<Scope>);

impl Default for Harness {
    fn default() -> Self {
        Self(
            Setup {
                topology: "test".into(),
                component: "tested".into(),
                tasks: 1,
                options: Value::Map(Vec::new()),
                streams: vec![Stream::new(Stream::DEFAULT, Vec::new())],
                ..Setup::default()
            },
            Vec::new(),
        )
    }
}

impl Harness {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input with these fields.
    pub fn input<'a>(self, fields: impl IntoIterator<Item = &'a str>) -> Self {
        self.input_from("input", fields)
    }

    /// Adds an input from `component` or `component.stream`.
    pub fn input_from<'a>(mut self, from: &str, fields: impl IntoIterator<Item = &'a str>) -> Self {
        let (source, stream) = from.split_once('.').unwrap_or((from, Stream::DEFAULT));
        let fields = fields.into_iter().map(Field::any).collect();
        self.0.inputs.push(Input { source: source.into(), stream: stream.into(), fields });
        self.1.push(Scope::Unkeyed);
        self
    }

    /// Makes the bolt `stateful`, with the input added last grouped by these fields. None is `global`.
    ///
    /// # Panics
    /// If that input has no such field.
    pub fn by<'a>(self, fields: impl IntoIterator<Item = &'a str>) -> Self {
        let all = &self.0.inputs.last().expect("add an input first").fields;
        let place = |name| {
            all.iter().position(|field| field.name == name).expect("the input has no such field")
        };
        let places = fields.into_iter().map(place).collect();
        self.scoped(Scope::Keyed(places))
    }

    /// Makes the bolt `stateful`, with the input added last read with `all`.
    pub fn all(self) -> Self {
        self.scoped(Scope::Shared)
    }

    fn scoped(mut self, scope: Scope) -> Self {
        *self.1.last_mut().expect("add an input first") = scope;
        self.0.is_stateful = true;
        self
    }

    pub fn emits<'a>(mut self, fields: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.streams[0].fields = fields.into_iter().map(Field::any).collect();
        self
    }

    pub fn stream<'a>(mut self, name: &str, fields: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.streams.push(Stream::new(name, fields.into_iter().map(Field::any).collect()));
        self
    }

    /// Has the stream added last read with `direct`, by a bolt with this many tasks.
    pub fn direct(mut self, tasks: u32) -> Self {
        if let Some(stream) = self.0.streams.last_mut() {
            stream.direct_tasks = Some(tasks);
        }
        self
    }

    /// Adds an entry to `with`.
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Self {
        if let Value::Map(entries) = &mut self.0.options {
            entries.push((name.into(), value.into()));
        }
        self
    }

    pub fn task(mut self, task: u32, tasks: u32) -> Self {
        (self.0.task, self.0.tasks) = (task, tasks);
        self
    }

    pub fn bolt<B: Bolt>(self) -> Result<TestBolt<B>> {
        self.open(|setup| Ok(Box::new(Running::bolt(setup)?)))
    }

    pub fn batch_bolt<B: BatchBolt>(self) -> Result<TestBolt<B>> {
        self.open(|setup| Ok(Box::new(BatchTask::open(setup)?)))
    }

    fn open<B>(self, open: fn(Setup) -> Result<Box<dyn TaskOf<B>>>) -> Result<TestBolt<B>> {
        let Self(mut setup, scopes) = self;
        let mut store = Store::new(&mut setup, scopes);
        let running = store.lend(|| open(setup.clone()))?;
        store.is_open = true;
        Ok(TestBolt { running, setup, inputs: 0, store })
    }

    pub fn spout<S: Spout>(self) -> Result<TestSpout<S>> {
        Ok(TestSpout { running: SpoutTask(Running::spout(self.0.clone())?), setup: self.0 })
    }
}

/// A task that runs a `B`.
trait TaskOf<B>: Task {
    fn operator(&self) -> &B;
}

impl<B: Bolt> TaskOf<B> for Running<B> {
    fn operator(&self) -> &B {
        &self.operator
    }
}

impl<B: BatchBolt> TaskOf<B> for BatchTask<B> {
    fn operator(&self) -> &B {
        &self.running.operator
    }
}

/// An opened bolt. Its inputs are numbered from 0, in the order given.
pub struct TestBolt<B> {
    running: Box<dyn TaskOf<B>>,
    setup: Setup,
    inputs: u64,
    store: Store,
}

impl<B> TestBolt<B> {
    /// Gives it a tuple from its first input.
    pub fn process(&mut self, row: impl EncodeRow) -> Effects {
        self.process_input(0, row)
    }

    /// Gives it a tuple from the input that was added as `from`.
    ///
    /// # Panics
    /// If there is no such input.
    pub fn process_from(&mut self, from: &str, row: impl EncodeRow) -> Effects {
        let wanted = from.split_once('.').unwrap_or((from, Stream::DEFAULT));
        let index = self.setup.inputs.iter().position(|i| (&*i.source, &*i.stream) == wanted);
        self.process_input(index.expect("the harness has no such input"), row)
    }

    pub fn tick(&mut self) -> Effects {
        self.call(Event::Tick)
    }

    pub fn flush(&mut self) -> Effects {
        self.call(Event::Flush)
    }

    pub fn finish(&mut self) -> Effects {
        self.call(Event::Finish)
    }

    /// Ends a batch bolt's wait.
    pub fn wake(&mut self) -> Effects {
        self.call(Event::Wake)
    }

    /// Lets time pass for state: it expires, and the timers that are then due fire, each as an input.
    pub fn elapse(&mut self, time: Duration) -> Effects {
        let (timers, mut effects) = (self.setup.inputs.len().saturating_sub(1), Effects::default());
        for row in self.store.elapse(time) {
            effects = self.give(effects, timers, &row);
        }
        effects
    }

    /// Moves the watermark: the timers in event time that it reaches fire, each as an input.
    pub fn watermark(&mut self, time: crate::Time) -> Effects {
        let (timers, mut effects) = (self.setup.inputs.len().saturating_sub(1), Effects::default());
        while let Some(row) = self.store.take_event_timer(time) {
            effects = self.give(effects, timers, &row);
        }
        effects
    }

    /// The bolt itself.
    pub fn get(&self) -> &B {
        self.running.operator()
    }

    fn process_input(&mut self, input: usize, row: impl EncodeRow) -> Effects {
        let fields = &self.setup.inputs.get(input).expect("add an input to the harness").fields;
        assert_eq!(row.field_count(), fields.len(), "the row needs one value for each field");
        self.give(Effects::default(), input, &row)
    }

    fn give(&mut self, so_far: Effects, input: usize, row: &impl EncodeRow) -> Effects {
        let mut rows = Vec::new();
        row.encode_row(&mut rows);
        let (first, runs) = (InputId(self.inputs), vec![Run { input: input as u32, count: 1 }]);
        self.inputs += 1;
        let reply = match self.setup.is_stateful {
            true => self.store.transact(input, &rows, |state| {
                self.running.call(Event::ProcessKeyed { first, runs, state }, &rows)
            }),
            false => self.running.call(Event::Process { first, runs }, &rows),
        };
        so_far.and(&reply, &self.setup, Some((first.0, &rows)))
    }

    fn call(&mut self, event: Event) -> Effects {
        Effects::of(&self.store.lend(|| self.running.call(event, &[])), &self.setup)
    }
}

/// An opened spout.
pub struct TestSpout<S> {
    running: SpoutTask<S>,
    setup: Setup,
}

impl<S: Spout> TestSpout<S> {
    /// Has it go on from positions that another has given.
    pub fn resume(&mut self, saved: Positions) -> Effects {
        self.call(Event::Resume(Value::Map(saved.0)))
    }

    /// Calls `next` up to `max` times, as long as it says `More`.
    pub fn poll(&mut self, max: u32) -> Effects {
        self.call(Event::Next { max })
    }

    pub fn ack(&mut self, id: i64) -> Effects {
        self.call(Event::Settled { acked: vec![id], failed: Vec::new() })
    }

    pub fn fail(&mut self, id: i64) -> Effects {
        self.call(Event::Settled { acked: Vec::new(), failed: vec![id] })
    }

    /// The spout itself.
    pub fn get(&self) -> &S {
        &self.running.0.operator
    }

    fn call(&mut self, event: Event) -> Effects {
        Effects::of(&self.running.call(event, &[]), &self.setup)
    }
}
