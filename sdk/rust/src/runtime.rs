//! Turns the host's events into calls of the user's methods. Not part of the SDK's interface.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gale_tuple::abi::{Action, Event, Input, InputId, NO_HOLDING, Outcome, Run, Setup};
use gale_tuple::{Reader, Row, Value};

use crate::batch::BatchTask;
use crate::state::call;
use crate::{BatchBolt, Bolt, Context, Error, Next, Output, Positions, Result, Spout, Tuple};

/// A call hands back what it has once it has run this long, so that a bolt that turns slow
/// stays within its time limit, and ticks and acks keep flowing.
const CALL_TIME: Duration = Duration::from_millis(20);

/// The same for output, so that a bolt that multiplies its input stays within its memory.
const CALL_BYTES: usize = 1 << 20;

/// Reading the clock leaves the sandbox, so it is done only this often.
const STEPS_PER_CLOCK: u32 = 64;

/// And also after a wait on the network.
static HAS_WAITED: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Default)]
pub struct Reply {
    pub actions: Vec<u8>,
    pub rows: Vec<u8>,
}

/// Implemented by `export!`.
pub trait Module {
    fn entries() -> Vec<Entry>;
}

/// One bolt or spout that a module offers.
pub struct Entry {
    pub name: &'static str,
    pub is_spout: bool,
    pub open: fn(Setup) -> Result<Box<dyn Task>>,
}

impl Entry {
    pub fn of<T: Exported<Role>, Role>(name: &'static str) -> Self {
        T::entry(name)
    }
}

/// `Role` lets one trait cover both bolts and spouts; the compiler infers it.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `Bolt`, a `BatchBolt` or a `Spout`")]
pub trait Exported<Role> {
    fn entry(name: &'static str) -> Entry;
}

pub enum AsBolt {}
pub enum AsBatchBolt {}
pub enum AsSpout {}

impl<B: Bolt> Exported<AsBolt> for B {
    fn entry(name: &'static str) -> Entry {
        Entry { name, is_spout: false, open: |setup| Ok(Box::new(Running::<B>::bolt(setup)?)) }
    }
}

impl<B: BatchBolt> Exported<AsBatchBolt> for B {
    fn entry(name: &'static str) -> Entry {
        Entry { name, is_spout: false, open: |setup| Ok(Box::new(BatchTask::<B>::open(setup)?)) }
    }
}

impl<S: Spout> Exported<AsSpout> for S {
    fn entry(name: &'static str) -> Entry {
        let open = |setup| Ok(Box::new(SpoutTask(Running::<S>::spout(setup)?)) as Box<dyn Task>);
        Entry { name, is_spout: true, open }
    }
}

/// An opened bolt or spout.
pub trait Task {
    fn call(&mut self, event: Event, rows: &[u8]) -> Reply;
}

pub(crate) struct Running<T> {
    pub(crate) operator: T,
    pub(crate) inputs: Vec<Input>,
    pub(crate) out: Output,
}

pub(crate) struct SpoutTask<S>(pub(crate) Running<S>);

impl<T: Default> Running<T> {
    pub(crate) fn open(setup: Setup, open: fn(&mut T, &Context) -> Result) -> Result<Self> {
        let (mut operator, context) = (T::default(), Context(setup));
        open(&mut operator, &context)?;
        Ok(Self { operator, inputs: context.0.inputs, out: Output::new(context.0.streams) })
    }

    pub(crate) fn run(&mut self, method: impl FnOnce(&mut T, &mut Output) -> Result) -> Outcome {
        match self.out.attempt(None, |out| method(&mut self.operator, out)) {
            Ok(()) => Outcome::Done { taken: 0 },
            Err(error) => failure(error),
        }
    }
}

impl<B: Bolt> Running<B> {
    pub(crate) fn bolt(setup: Setup) -> Result<Self> {
        Self::open(setup, B::open)
    }

    fn process(&mut self, first: InputId, runs: &[Run], rows: &[u8]) -> Outcome {
        each_input(first, runs, rows, &self.inputs, &mut self.out, |tuple, _, out| {
            match out.attempt(Some(tuple.id), |out| self.operator.process(tuple, out)) {
                Ok(()) => {}
                Err(Error::Fail(cause)) => out.act(&Action::Fail(tuple.id, cause.into())),
                Err(Error::Reject(cause)) => out.act(&Action::Reject(tuple.id, cause.into())),
                Err(Error::Retry(cause)) => return Err(cause),
            }
            Ok(true)
        })
    }

    /// It stops at the first failure, so that no later input sees what the host has yet to undo.
    fn process_keyed(
        &mut self,
        first: InputId,
        runs: &[Run],
        state: Vec<u8>,
        rows: &[u8],
    ) -> Outcome {
        let (timers, most_bytes) = (self.inputs.len().wrapping_sub(1), state.len() + CALL_BYTES);
        if call::begin(state).is_err() {
            return Outcome::Failed("the host sent damaged state".into());
        }
        let outcome =
            each_input(first, runs, rows, &self.inputs, &mut self.out, |tuple, input, out| {
                call::enter((tuple.id.0 - first.0) as usize, tuple.id);
                let result = out.attempt(Some(tuple.id), |out| {
                    match input == timers {
                        true => self.operator.timer(tuple, out)?,
                        false => self.operator.process(tuple, out)?,
                    }
                    if out.has_settled() { Err(Error::fail(NO_HOLDING)) } else { Ok(()) }
                });
                match result.inspect_err(|_| call::undo()) {
                    Ok(()) => return Ok(call::bytes() < most_bytes),
                    Err(Error::Fail(cause)) => out.act(&Action::Fail(tuple.id, cause.into())),
                    Err(Error::Reject(cause)) => out.act(&Action::Reject(tuple.id, cause.into())),
                    Err(Error::Retry(cause)) => return Err(cause),
                }
                Ok(false)
            });
        self.out.act(&call::end());
        outcome
    }
}

/// Gives `take` each tuple and the index of its input, until the call is full, or `take` says not
/// to go on or gives the cause of a `Retry`.
#[inline(always)]
pub(crate) fn each_input(
    first: InputId,
    runs: &[Run],
    rows: &[u8],
    inputs: &[Input],
    out: &mut Output,
    mut take: impl FnMut(&Tuple, usize, &mut Output) -> std::result::Result<bool, String>,
) -> Outcome {
    let (mut reader, mut taken, started) = (Reader::new(rows), 0, Instant::now());
    for run in runs {
        let Some(input) = inputs.get(run.input as usize) else {
            return Outcome::Failed("the host named an unknown input".into());
        };
        for _ in 0..run.count {
            let Ok(row) = reader.skip() else {
                return Outcome::Failed("the host sent a damaged row".into());
            };
            let tuple = Tuple { id: InputId(first.0 + u64::from(taken)), input, row: Row(row) };
            let goes_on = match take(&tuple, run.input as usize, out) {
                Ok(goes_on) => goes_on,
                Err(error) => return Outcome::Retry { taken, error },
            };
            taken += 1;
            if !goes_on || call_is_full(out, taken, started) {
                return Outcome::Done { taken };
            }
        }
    }
    Outcome::Done { taken }
}

impl<B: Bolt> Task for Running<B> {
    fn call(&mut self, event: Event, rows: &[u8]) -> Reply {
        let outcome = match event {
            Event::Process { first, runs } => self.process(first, &runs, rows),
            Event::ProcessKeyed { first, runs, state } => {
                self.process_keyed(first, &runs, state, rows)
            }
            Event::Tick => self.run(B::tick),
            Event::Flush => self.run(B::flush),
            Event::Finish => self.run(B::finish),
            _ => Outcome::Failed("a bolt was sent a spout's event".into()),
        };
        self.out.conclude(&outcome)
    }
}

impl<S: Spout> Running<S> {
    pub(crate) fn spout(setup: Setup) -> Result<Self> {
        Self::open(setup, S::open)
    }

    fn next(&mut self, max: u32) -> Outcome {
        let started = Instant::now();
        for step in 1..=max {
            let before = self.out.bytes();
            match self.out.attempt(None, |out| self.operator.next(out)) {
                Ok(Next::More) if self.out.bytes() == before => break,
                Ok(Next::More) if call_is_full(&self.out, step, started) => break,
                Ok(Next::More) => {}
                Ok(Next::Idle) => return Outcome::Idle(None),
                Ok(Next::Wait(time)) => {
                    return Outcome::Idle(Some(time.as_micros().try_into().unwrap_or(u32::MAX)));
                }
                Ok(Next::Ended) => return Outcome::Ended,
                Err(error) => return failure(error),
            }
        }
        Outcome::Done { taken: 0 }
    }

    /// Tells the spout of every id, even if it fails on one, and keeps the first error.
    fn settled(&mut self, acked: &[i64], failed: &[i64]) -> Outcome {
        self.run(|spout, _| {
            let acks = acked.iter().map(|&id| spout.ack(id)).fold(Ok(()), Result::and);
            failed.iter().map(|&id| spout.fail(id)).fold(acks, Result::and)
        })
    }
}

impl<S: Spout> Task for SpoutTask<S> {
    fn call(&mut self, event: Event, _rows: &[u8]) -> Reply {
        let outcome = match event {
            Event::Next { max } => self.0.next(max),
            Event::Settled { acked, failed } => self.0.settled(&acked, &failed),
            Event::Resume(saved) => {
                self.0.run(|spout, _| spout.resume(&Positions::from_value(saved)))
            }
            _ => Outcome::Failed("a spout was sent a bolt's event".into()),
        };
        let Positions(positions) = self.0.operator.positions();
        if !positions.is_empty() {
            self.0.out.act(&Action::Positions(Box::new(Value::Map(positions))));
        }
        self.0.out.conclude(&outcome)
    }
}

#[inline(always)]
fn call_is_full(out: &Output, steps: u32, started: Instant) -> bool {
    let looks_at_clock = steps.is_multiple_of(STEPS_PER_CLOCK) || HAS_WAITED.swap(false, Relaxed);
    out.bytes() > CALL_BYTES || (looks_at_clock && started.elapsed() > CALL_TIME)
}

pub(crate) fn note_wait() {
    HAS_WAITED.store(true, Relaxed);
}

pub(crate) fn failure(error: Error) -> Outcome {
    match error {
        Error::Retry(error) => Outcome::Retry { taken: 0, error },
        Error::Fail(error) | Error::Reject(error) => Outcome::Failed(error),
    }
}
