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

use std::cell::RefCell;
use std::time::Duration;

use gale_tuple::abi::{Action, Emit, Event, Input, InputId, Outcome, Run, Setup, Step, Stream};
use gale_tuple::{Field, Reader};

use crate::batch::BatchTask;
use crate::http::{HttpError, Request, Response};
use crate::runtime::{Reply, Running, SpoutTask, Task};
use crate::{BatchBolt, Bolt, EncodeRow, Error, Next, Positions, Result, Spout, Value};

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
pub struct Harness(Setup);

impl Default for Harness {
    fn default() -> Self {
        Self(Setup {
            topology: "test".into(),
            component: "tested".into(),
            tasks: 1,
            options: Value::Map(Vec::new()),
            streams: vec![Stream::new(Stream::DEFAULT, Vec::new())],
            ..Setup::default()
        })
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
        Ok(TestBolt { running: Box::new(Running::bolt(self.0.clone())?), setup: self.0, inputs: 0 })
    }

    pub fn batch_bolt<B: BatchBolt>(self) -> Result<TestBolt<B>> {
        Ok(TestBolt {
            running: Box::new(BatchTask::open(self.0.clone())?),
            setup: self.0,
            inputs: 0,
        })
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
        Effects::of(&self.running.call(Event::Tick, &[]), &self.setup, None)
    }

    pub fn flush(&mut self) -> Effects {
        Effects::of(&self.running.call(Event::Flush, &[]), &self.setup, None)
    }

    pub fn finish(&mut self) -> Effects {
        Effects::of(&self.running.call(Event::Finish, &[]), &self.setup, None)
    }

    /// Ends a batch bolt's wait.
    pub fn wake(&mut self) -> Effects {
        Effects::of(&self.running.call(Event::Wake, &[]), &self.setup, None)
    }

    /// The bolt itself.
    pub fn get(&self) -> &B {
        self.running.operator()
    }

    fn process_input(&mut self, input: usize, row: impl EncodeRow) -> Effects {
        let fields = &self.setup.inputs.get(input).expect("add an input to the harness").fields;
        assert_eq!(row.field_count(), fields.len(), "the row needs one value for each field");
        let mut rows = Vec::new();
        row.encode_row(&mut rows);
        let first = InputId(self.inputs);
        self.inputs += 1;
        let event = Event::Process { first, runs: vec![Run { input: input as u32, count: 1 }] };
        Effects::of(&self.running.call(event, &rows), &self.setup, Some(first.0))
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
        Effects::of(&self.running.call(event, &[]), &self.setup, None)
    }
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Emitted {
    pub stream: String,
    pub values: Vec<Value>,
    /// The inputs that it descends from, in ascending order.
    pub anchors: Vec<u64>,
    pub task: Option<u32>,
    pub id: Option<i64>,
}

/// What one call did. Inputs are named by their numbers.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Effects {
    pub emitted: Vec<Emitted>,
    pub held: Vec<u64>,
    pub acked: Vec<u64>,
    pub failed: Vec<(u64, String)>,
    pub rejected: Vec<(u64, String)>,
    /// Held inputs that will come again, because the method that settled them then failed.
    pub released: Vec<u64>,
    /// The raw bytes and the cause of each record that a spout could not parse.
    pub unreadable: Vec<(Vec<u8>, String)>,
    /// A `Retry`, or the error of a method other than `process`.
    pub error: Option<Error>,
    /// What a spout said, if not `More`.
    pub next: Option<Next>,
    /// Where a spout stands after the call.
    pub positions: Positions,
    /// How long the batch that this call began will wait.
    pub wake: Option<Duration>,
}

impl Effects {
    /// The values emitted on the default stream.
    pub fn rows(&self) -> Vec<Vec<Value>> {
        self.rows_on(Stream::DEFAULT)
    }

    pub fn rows_on(&self, stream: &str) -> Vec<Vec<Value>> {
        let on_stream = self.emitted.iter().filter(|tuple| tuple.stream == stream);
        on_stream.map(|tuple| tuple.values.clone()).collect()
    }

    fn of(reply: &Reply, setup: &Setup, mut unsettled: Option<u64>) -> Self {
        let (mut actions, mut rows) = (Reader::new(&reply.actions), Reader::new(&reply.rows));
        let mut effects = Self::default();
        loop {
            let action = match Step::read(&mut actions).expect("the SDK writes valid replies") {
                Step::Action(action) => action,
                Step::Outcome(outcome) => return effects.ending(outcome, unsettled),
            };
            if let Action::Hold(id)
            | Action::Ack(id)
            | Action::Fail(id, _)
            | Action::Reject(id, _) = &action
            {
                unsettled.take_if(|input| *input == id.0);
            }
            match action {
                Action::Emit(emit) => effects.record(&emit, &mut rows, setup),
                Action::Hold(id) => effects.held.push(id.0),
                Action::Ack(id) => effects.acked.push(id.0),
                Action::Fail(id, cause) => effects.failed.push((id.0, cause.into())),
                Action::Reject(id, cause) => effects.rejected.push((id.0, cause.into())),
                Action::Release(id) => effects.released.push(id.0),
                Action::Unreadable(bad) => effects.unreadable.push((bad.raw, bad.error)),
                Action::Positions(map) => effects.positions = Positions::from_value(*map),
                Action::WakeAfter(micros) => effects.wake = Some(Duration::from_micros(micros)),
            }
        }
    }

    fn record(&mut self, emit: &Emit, rows: &mut Reader<'_>, setup: &Setup) {
        let mut anchors: Vec<u64> = emit.anchors.inputs().iter().map(|input| input.0).collect();
        anchors.sort_unstable();
        anchors.dedup();
        self.emitted.extend((0..emit.count).map(|place| Emitted {
            stream: setup.streams[emit.stream as usize].name.clone(),
            values: rows.read().expect("the SDK writes valid rows"),
            anchors: anchors.clone(),
            task: emit.task,
            id: emit.tag(place),
        }));
    }

    fn ending(mut self, outcome: Outcome, unsettled: Option<u64>) -> Self {
        match outcome {
            Outcome::Done { .. } => self.acked.extend(unsettled),
            Outcome::Retry { error, .. } => self.error = Some(Error::Retry(error)),
            Outcome::Failed(error) => self.error = Some(Error::Fail(error)),
            Outcome::Idle(None) => self.next = Some(Next::Idle),
            Outcome::Idle(Some(micros)) => {
                self.next = Some(Next::Wait(Duration::from_micros(micros.into())));
            }
            Outcome::Ended => self.next = Some(Next::Ended),
        }
        self
    }
}
