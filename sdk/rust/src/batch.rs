//! Bolts that take their inputs many at a time.

use std::time::Duration;

use gale_tuple::Row;
use gale_tuple::abi::{Action, Event, Input, InputId, NO_BATCHES, Outcome, Run, Setup};

use crate::runtime::{Reply, Running, Task, each_input, failure};
use crate::{Context, Error, Output, Result, Tuple};

/// A bolt that gets its inputs in batches: when it has `size` of them, when the first has waited
/// for `wait`, and at a flush.
#[allow(unused_variables)]
pub trait BatchBolt: Default + 'static {
    fn open(&mut self, context: &Context) -> Result {
        Ok(())
    }

    fn size(&self) -> usize {
        100
    }

    /// Keep it well below `message_timeout`.
    fn wait(&self) -> Duration {
        Duration::from_millis(100)
    }

    /// What this emits is anchored to the whole batch, unless the emit names its anchors. Returning
    /// acks each input that was not settled otherwise. After `Error::retry` the same batch comes
    /// again. After any other error each input comes as a batch of its own, to find the guilty.
    fn process_batch(&mut self, batch: &[Tuple], out: &mut Output) -> Result;

    fn tick(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result {
        Ok(())
    }
}

/// An input that is held until its batch is due.
struct Waiting {
    id: InputId,
    input: usize,
    row: Vec<u8>,
}

pub(crate) struct BatchTask<B> {
    pub(crate) running: Running<B>,
    waiting: Vec<Waiting>,
}

impl<B: BatchBolt> BatchTask<B> {
    pub(crate) fn open(setup: Setup) -> Result<Self> {
        if setup.is_stateful {
            return Err(Error::fail(NO_BATCHES));
        }
        Ok(Self { running: Running::open(setup, B::open)?, waiting: Vec::new() })
    }

    /// Also says whether a new batch has begun.
    fn gather(&mut self, first: InputId, runs: &[Run], rows: &[u8]) -> (Outcome, bool) {
        let (Running { operator, inputs, out }, waiting) = (&mut self.running, &mut self.waiting);
        let mut has_begun = false;
        let outcome = each_input(first, runs, rows, inputs, out, |tuple, input, out| {
            // Before this tuple is taken, so that a `Retry` leaves it with the host.
            if waiting.len() >= operator.size().max(1) {
                process(operator, waiting, inputs, out)?;
            }
            has_begun |= waiting.is_empty();
            out.act(&Action::Hold(tuple.id));
            waiting.push(Waiting { id: tuple.id, input, row: tuple.row.0.to_vec() });
            Ok(true)
        });
        let outcome = match outcome {
            Outcome::Done { taken } if waiting.len() >= operator.size() => {
                match process(operator, waiting, inputs, out) {
                    Ok(()) => Outcome::Done { taken },
                    Err(error) => Outcome::Retry { taken, error },
                }
            }
            other => other,
        };
        (outcome, has_begun)
    }
}

impl<B: BatchBolt> Task for BatchTask<B> {
    fn call(&mut self, event: Event, rows: &[u8]) -> Reply {
        let (outcome, has_begun) = match event {
            Event::Process { first, runs } => self.gather(first, &runs, rows),
            Event::Wake | Event::Flush => {
                let Running { operator, inputs, out } = &mut self.running;
                let done = process(operator, &mut self.waiting, inputs, out);
                (
                    done.map_or_else(
                        |it| failure(Error::Retry(it)),
                        |()| Outcome::Done { taken: 0 },
                    ),
                    false,
                )
            }
            Event::Tick => (self.running.run(B::tick), false),
            Event::Finish => (self.running.run(B::finish), false),
            _ => (Outcome::Failed("a bolt was sent a spout's event".into()), false),
        };
        let wait = match outcome {
            Outcome::Retry { .. } => Some(Duration::ZERO),
            _ => has_begun.then(|| self.running.operator.wait()),
        };
        if let Some(wait) = wait.filter(|_| !self.waiting.is_empty()) {
            let micros = wait.as_micros().min(i64::MAX as u128) as u64;
            self.running.out.act(&Action::WakeAfter(micros));
        }
        self.running.out.conclude(&outcome)
    }
}

/// Settles all that is waiting, or else gives the cause of a `Retry` and keeps the rest.
fn process<B: BatchBolt>(
    bolt: &mut B,
    waiting: &mut Vec<Waiting>,
    inputs: &[Input],
    out: &mut Output,
) -> std::result::Result<(), String> {
    let mut size = waiting.len();
    while !waiting.is_empty() {
        let batch = waiting[..size].iter();
        let batch: Vec<_> = batch
            .map(|it| Tuple { id: it.id, input: &inputs[it.input], row: Row(&it.row) })
            .collect();
        match out.attempt_batch(&batch, |out| bolt.process_batch(&batch, out)) {
            Ok(()) => {}
            Err(Error::Retry(cause)) => return Err(cause),
            Err(_) if size > 1 => {
                size = 1;
                continue;
            }
            Err(Error::Fail(cause)) => out.act(&Action::Fail(batch[0].id, cause.into())),
            Err(Error::Reject(cause)) => out.act(&Action::Reject(batch[0].id, cause.into())),
        }
        waiting.drain(..size);
    }
    Ok(())
}
