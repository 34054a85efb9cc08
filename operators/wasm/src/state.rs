//! A stateful guest's state, which is part of each call's transaction.

use std::borrow::Cow;

use gale_operator::{Inputs, Output, Stateful, key};
use gale_state::{Call, Scope, TaskState};
use gale_tuple::abi::{
    Action, Event, Input, InputId, NO_HOLDING, NOT_OPEN, NOT_STATEFUL, Outcome, Run, Setup,
};
use gale_tuple::{EncodeRow, Reader};

use crate::floats;

pub struct KeyedState {
    state: TaskState,
    call: Call,
    /// How many inputs the running call was given.
    given: usize,
    /// State is loaded only once the task has opened.
    pub is_open: bool,
    knows_decimals: bool,
    /// The index of the input on which the bolt's timers come.
    timers: usize,
}

impl KeyedState {
    pub fn new(stateful: &Stateful, setup: &Setup, knows_decimals: bool) -> Self {
        let mut call = Call::new(stateful.scopes.clone());
        call.has_event_time = stateful.timed_inputs.contains(&true);
        let key_of = |(scope, input): (&Scope, &Input)| match scope {
            Scope::Keyed(by) => by.iter().map(|&field| input.fields.get(field).cloned()).collect(),
            _ => None,
        };
        call.key_fields =
            stateful.scopes.iter().zip(&setup.inputs).find_map(key_of).unwrap_or_default();
        let (state, timers) = (stateful.state.clone(), setup.inputs.len().saturating_sub(1));
        Self { state, call, given: 0, is_open: false, knows_decimals, timers }
    }

    /// Begins a call with no inputs, which can only read state.
    pub fn begin(&mut self) {
        self.call.begin(gale_state::clock::now());
    }

    /// Begins a call. Returns the event and the rows for as many of these inputs as fit, with their
    /// keys' values.
    pub fn begin_with<'a>(&mut self, given: &Inputs<'a>) -> Result<(Event, Cow<'a, [u8]>), String> {
        let converted = match self.knows_decimals {
            true => self.with_timers_restored(given),
            false => floats::for_fractions(given.rows),
        };
        let inputs = &Inputs { rows: converted.as_deref().unwrap_or(given.rows), ..*given };
        let Inputs { first, runs, rows, stamps, .. } = *inputs;
        let tuples = gale_state::CallInputs { first, runs, rows, stamps };
        let (head, state) =
            self.call.begin_with(&mut self.state.lock(), &tuples, gale_state::clock::now())?;
        self.given = head.count;
        let mut left = head.count as u32;
        let runs = inputs.runs.iter().map_while(|run| {
            let count = run.count.min(Some(left).filter(|left| *left > 0)?);
            left -= count;
            Some(Run { count, ..*run })
        });
        let event = Event::ProcessKeyed { first: inputs.first, runs: runs.collect(), state };
        let Some(mut rows) = converted else { return Ok((event, given.rows[..head.bytes].into())) };
        rows.truncate(head.bytes);
        Ok((event, rows.into()))
    }

    /// The rows with each timer's key in the types of its fields, or `None` if no row is a timer.
    fn with_timers_restored(&self, inputs: &Inputs<'_>) -> Option<Vec<u8>> {
        inputs.runs.iter().find(|run| run.input as usize == self.timers)?;
        let mut rows = Vec::with_capacity(inputs.rows.len());
        for (_, input, row) in inputs.iter() {
            match input == self.timers {
                true => rows.extend_from_slice(&key::restore(row.0, &self.call.key_fields)),
                false => rows.extend_from_slice(row.0),
            }
        }
        Some(rows)
    }

    /// Keeps the changes of the inputs that succeeded. Only the last input that was taken may have
    /// failed.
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

pub fn answer(keyed_state: Option<&mut KeyedState>, request: &[u8]) -> Vec<u8> {
    let cause = match keyed_state {
        Some(KeyedState { state, call, is_open: true, .. }) => {
            return call.request(&mut state.lock(), request);
        }
        Some(_) => NOT_OPEN,
        None => NOT_STATEFUL,
    };
    let mut refusal = Vec::new();
    (1, cause).encode_row(&mut refusal);
    refusal
}
