//! A stateful guest's state, which is part of each call's transaction.

use gale_operator::state::{Call, SharedState};
use gale_operator::{Inputs, Output, Stateful};
use gale_tuple::abi::{Action, Event, InputId, NO_HOLDING, NOT_OPEN, NOT_STATEFUL, Outcome, Run};
use gale_tuple::{EncodeRow, Reader, Time};

pub struct Kept {
    state: SharedState,
    call: Call,
    /// How many inputs the running call was given.
    given: usize,
    /// State is loaded only once the task has opened.
    pub is_open: bool,
}

impl Kept {
    pub fn new(stateful: &Stateful) -> Self {
        let mut call = Call::new(stateful.scopes.clone());
        call.has_event_time = stateful.timed_inputs.contains(&true);
        Self { state: stateful.state.clone(), call, given: 0, is_open: false }
    }

    /// For a call with no inputs, which can only read.
    pub fn begin(&mut self) {
        self.call.begin(Time::now());
    }

    /// The event and the rows for the first of these inputs, with their keys' values.
    pub fn begin_with<'a>(&mut self, inputs: &Inputs<'a>) -> Result<(Event, &'a [u8]), String> {
        let (head, state) = self.call.begin_with(&self.state.lock(), inputs, Time::now())?;
        self.given = head.count;
        let mut left = head.count as u32;
        let runs = inputs.runs.iter().map_while(|run| {
            let count = run.count.min(Some(left).filter(|left| *left > 0)?);
            left -= count;
            Some(Run { count, ..*run })
        });
        Ok((
            Event::ProcessKeyed { first: inputs.first, runs: runs.collect(), state },
            &inputs.rows[..head.bytes],
        ))
    }

    /// Keeps what the inputs that succeeded did. Only the last that was taken may have failed.
    pub fn commit(
        &mut self,
        inputs: &Inputs<'_>,
        outcome: &Outcome,
        out: &mut Output,
    ) -> Result<(), String> {
        let taken = match *outcome {
            Outcome::Done { taken } if taken > 0 => taken,
            Outcome::Retry { taken, .. } => taken,
            _ => u32::MAX,
        };
        if taken as usize > self.given {
            return Err(format!("a call with {} inputs cannot end in {outcome:?}", self.given));
        }
        let (end, values) = (
            inputs.first.0 + u64::from(taken),
            out.actions.pop_if(|it| matches!(it, Action::Values(_))),
        );
        let mut until = InputId(end);
        for action in &out.actions {
            match action {
                Action::Emit(_) | Action::Offspring(_) => {}
                Action::Fail(id, _) | Action::Reject(id, _) if taken > 0 && id.0 == end - 1 => {
                    until = *id
                }
                _ => return Err(NO_HOLDING.into()),
            }
        }
        let mut list =
            Reader::new(if let Some(Action::Values(list)) = &values { list } else { &[0x90] });
        list.list().map_err(|error| error.to_string())?;
        self.call.commit(&mut self.state.lock(), Some(until), list.rest())
    }

    pub fn abort(&mut self) {
        self.call.abort(&mut self.state.lock());
    }
}

pub fn answer(kept: Option<&mut Kept>, request: &[u8]) -> Vec<u8> {
    let cause = match kept {
        Some(Kept { state, call, is_open: true, .. }) => {
            return call.request(&mut state.lock(), request);
        }
        Some(_) => NOT_OPEN,
        None => NOT_STATEFUL,
    };
    let mut refusal = Vec::new();
    (1, cause).encode_row(&mut refusal);
    refusal
}
