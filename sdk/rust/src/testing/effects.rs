//! A reply, in a form for tests to look at.

use std::time::Duration;

use gale_tuple::Reader;
use gale_tuple::abi::{Action, Emit, Offspring, Outcome, Setup, Step, Stream};

use crate::runtime::Reply;
use crate::{Error, Next, Positions, Value};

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

    pub(super) fn of(reply: &Reply, setup: &Setup) -> Self {
        Self::default().and(reply, setup, None)
    }

    /// Adds what a further call did. `input` is the number and the row of the one that it had.
    pub(super) fn and(self, reply: &Reply, setup: &Setup, input: Option<(u64, &[u8])>) -> Self {
        let (mut unsettled, row) = (input.map(|it| it.0), input.unwrap_or_default().1);
        let (mut actions, mut rows) = (Reader::new(&reply.actions), Reader::new(&reply.rows));
        let mut effects = self;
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
                Action::Offspring(offspring) => {
                    for (place, &count) in offspring.counts.iter().enumerate() {
                        let (count, rows) = match count {
                            Offspring::ITSELF => (1, &mut Reader::new(row)),
                            count => (count, &mut rows),
                        };
                        effects.record(&offspring.emit(place, count), rows, setup);
                    }
                }
                Action::Hold(id) => effects.held.push(id.0),
                Action::Ack(id) => effects.acked.push(id.0),
                Action::Fail(id, cause) => effects.failed.push((id.0, cause.into())),
                Action::Reject(id, cause) => effects.rejected.push((id.0, cause.into())),
                Action::Release(id) => effects.released.push(id.0),
                Action::Unreadable(bad) => effects.unreadable.push((bad.raw, bad.error)),
                Action::Positions(map) => effects.positions = Positions::from_value(*map),
                Action::Values(_) => {}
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
