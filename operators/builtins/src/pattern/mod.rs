//! The `pattern` bolt, which does complex event processing (CEP).
//!
//! Tuples are [`Waiting`] for the watermark, so that each key's tuples are matched in order. Map 2
//! holds an [`NfaState`] for each key that has partial matches.

mod automaton;
mod matcher;
mod nfa_state;
mod nfa_store;
mod steps;
mod waiting;

use gale_expr::{Activation, Environment, Projection};
use gale_operator::{Bolt, Evolution, Fault, OpenContext, Options, Output, Stamp, StateSchema};
use gale_state::State;
use gale_tuple::abi::Stream;
use gale_tuple::{Field, Reader, Time, Type, Value, write};

use self::matcher::{MatchResult, Matcher};
use self::nfa_state::{NfaState, PartialMatch};
use self::nfa_store::NfaStore;
use self::steps::Steps;
use self::waiting::{Waiting, WaitingTuple};
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::emit::{dead_letter_at, emit_at};
use crate::inputs::{as_value, describe_fields};
use crate::keyed_process::{
    self, BufferedEvent, Key, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple,
};
use crate::time::duration::{in_words, micros, seconds};
use crate::time::{TimeDomain, has_reader};

const DROPPED: &str = "dropped";
const DROPPED_STREAM: u32 = 2;
const BOUNDS: [&str; 2] = ["match_start", "match_end"];

pub struct Pattern {
    matcher: Matcher,
    /// The key and the bounds of a match.
    header: Vec<Field>,
    projection: Projection,
    /// The key, the bounds and every step, for the stream `dropped` and for dead letters.
    all_steps: Projection,
    config: KeyedProcessConfig,
    waiting: Waiting,
    nfa_states: NfaStore,
    /// A reusable buffer for a row.
    row: Vec<u8>,
    id: String,
    is_dropped_read: bool,
    /// The option `capped: drop`.
    drops_capped: bool,
}

impl BuiltinBolt for Pattern {
    const NAME: &'static str = "pattern";
    const STATE: StateReader = keyed_process::state_reader::<Self>();

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        options.require("within");
        let within = options.typed("within", "a time such as `10m`", micros);
        let overlaps = options.flag("overlap").unwrap_or(true);
        let max = |value: &Value| usize::try_from(value.as_int()?).ok().filter(|max| *max > 0);
        let max = options.typed("max_partial", "a whole number above 0", max).unwrap_or(1000);
        let config = KeyedProcessConfig::read(options, TimeDomain::Event, context);
        let drops_capped =
            options.choice("capped", &[("dead-letter", false), ("drop", true)]) == Some(true);
        let mut header = context.key_fields();
        // A pattern that reads another pattern may have the bounds of that upstream match in its
        // key.
        header
            .iter_mut()
            .filter(|it| BOUNDS.contains(&&*it.name))
            .for_each(|it| it.name.insert_str(0, "input_"));
        header.extend(BOUNDS.map(|name| Field::new(name, Type::Time)));
        let Some(steps) = Steps::read(options, context.inputs, [&config.union.fields, &header])
        else {
            ["fields", "add"].iter().for_each(|name| _ = options.typed(name, "", Some));
            return None;
        };
        let present = steps.stages.iter().filter(|it| !it.is_absent).flat_map(|it| &it.choices);
        let present: Vec<&str> = present.map(|step| &*steps.variables[step + 1].name).collect();
        let env = Environment { fields: &header, variables: &steps.variables };
        let projection = Projection::read(options, env, &present, context.emits)?;
        let all_steps = Projection::pass_through(env, &present);
        Some(Self {
            matcher: Matcher::new(steps, within?, overlaps, max),
            header,
            projection,
            all_steps,
            config,
            waiting: Waiting::new(),
            nfa_states: NfaStore::new(),
            row: Vec::new(),
            id: String::new(),
            is_dropped_read: false,
            drops_capped,
        })
    }

    fn emits(&self) -> &[Field] {
        &self.projection.fields
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        let (steps, within) = (self.matcher.steps.shape(), seconds(self.matcher.within));
        let shape = format!(
            "pattern {steps}, within {within}, {}",
            describe_fields(&self.config.union.fields)
        );
        let mut state_descriptor = self.config.state_descriptor(shape, "");
        state_descriptor.streams.push(Stream::new(DROPPED, self.all_steps.fields.clone()));
        Some(state_descriptor)
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        let (id, is_dropped_read) =
            (opening.setup.component.clone(), has_reader(&opening.setup, DROPPED));
        self.config.clone().open(Self { id, is_dropped_read, ..self }, opening)
    }
}

impl Pattern {
    /// Matches the next of the tuples that wait, with all others of its key and time.
    fn release(&mut self, state: &mut State, out: &mut Output) {
        let Some((key, time, all)) = self.waiting.take_next(state) else { return };
        let mut nfa = self.nfa_states.take_reached(state, &key, time);
        for WaitingTuple { input, event } in all {
            let mut result = self.matcher.feed(&mut nfa, input, &event);
            if let Some(error) = result.error.take() {
                dead_letter_at(&event.row, &self.config.union.fields, time, error, out);
            }
            self.report(&key, &nfa, &result, time, out);
            nfa.trim();
        }
        self.put_nfa_state(state, &key, nfa);
    }

    fn expire(&mut self, state: &mut State, out: &mut Output) {
        let Some((key, due, mut nfa)) = self.nfa_states.take_next(state) else { return };
        let result = self.matcher.expire(&mut nfa);
        self.report(&key, &nfa, &result, due - 1, out);
        nfa.trim();
        self.put_nfa_state(state, &key, nfa);
    }

    fn put_nfa_state(&mut self, state: &mut State, key: &Key, nfa: NfaState) {
        if let Some(due) = self.matcher.due(&nfa) {
            self.nfa_states.put(state, key, due, nfa);
        }
    }

    fn report(&self, key: &[u8], nfa: &NfaState, result: &MatchResult, now: i64, out: &mut Output) {
        result.matches.iter().for_each(|partial| self.emit(0, key, (nfa, partial), now, out));
        out.capped += result.dropped.len() as u64;
        for partial in &result.dropped {
            if self.is_dropped_read {
                self.emit(DROPPED_STREAM, key, (nfa, partial), now, out);
            } else if !self.drops_capped {
                let error = format!(
                    "its key has more partial matches than `max_partial`, {}, and this is the oldest. \
                     To go on, raise that, read `{}.{DROPPED}` or write `capped: drop`",
                    self.matcher.max_partial, self.id,
                );
                out.capped_letters.push(out.actions.len());
                self.reject_match(
                    &match_header(key, &self.header, (nfa, partial), now),
                    (nfa, partial),
                    now,
                    error,
                    out,
                );
            }
        }
    }

    /// Makes a dead letter of a match, with all its steps if they fit in a tuple.
    fn reject_match(
        &self,
        header: &[u8],
        (nfa, partial): (&NfaState, &PartialMatch),
        now: i64,
        error: String,
        out: &mut Output,
    ) {
        let (variables, mut all_steps) = (|variable| nfa.rows(partial, variable), Vec::new());
        match self.all_steps.write(&mut Activation::with(header, &variables), &mut all_steps) {
            Ok(()) => dead_letter_at(&all_steps, &self.all_steps.fields, now, error, out),
            Err(_) => dead_letter_at(header, &self.header, now, error, out),
        }
    }

    fn emit(
        &self,
        stream: u32,
        key: &[u8],
        (nfa, partial): (&NfaState, &PartialMatch),
        now: i64,
        out: &mut Output,
    ) {
        let header = match_header(key, &self.header, (nfa, partial), now);
        let variables = |variable| nfa.rows(partial, variable);
        let projection = if stream == 0 { &self.projection } else { &self.all_steps };
        match projection.write(&mut Activation::with(&header, &variables), &mut out.rows) {
            Ok(()) => emit_at(Stamp { time: now, ..nfa.event(partial.last()).stamp }, stream, out),
            Err(error) => self.reject_match(&header, (nfa, partial), now, error, out),
        }
    }
}

/// The key and the bounds of a match that ends at `now`.
fn match_header(
    key: &[u8],
    fields: &[Field],
    (nfa, partial): (&NfaState, &PartialMatch),
    now: i64,
) -> Vec<u8> {
    let key = gale_operator::key::restore(key, fields);
    let (mut header, mut key) = (Vec::new(), Reader::new(&key));
    write::list(&mut header, key.list().unwrap_or(0) + BOUNDS.len());
    header.extend_from_slice(key.rest());
    write::time(&mut header, Time(nfa.event(partial.first()).stamp.time));
    write::time(&mut header, Time(now));
    header
}

impl KeyedProcessFunction for Pattern {
    const MAPS: &'static [u8] = &[2];

    fn of_state(schema: &StateSchema) -> Option<Self> {
        Self::of_schema(schema)
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(
        &mut self,
        state: &mut State,
        KeyedTuple { input, row, key, stamp, .. }: KeyedTuple<'_>,
        _: &mut Output,
    ) {
        self.row.clear();
        self.config.union.widen(input, row, &mut self.row);
        let event = BufferedEvent { stamp, row: self.row[..].into() };
        self.waiting.push(state, key, WaitingTuple { input, event });
    }

    fn max_delay(&self) -> i64 {
        self.matcher.within + 1
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.waiting.next_due(state).into_iter().chain(self.nfa_states.next_due(state)).min()
    }

    /// A tuple at the last moment of a partial match is due at the same time as the timeout, and
    /// goes first.
    fn fire_next(&mut self, state: &mut State, out: &mut Output) {
        if self.waiting.next_due(state) == self.next_due(state) {
            self.release(state, out)
        } else {
            self.expire(state, out)
        }
    }

    fn fires_at_end_of_input(&self) -> bool {
        true
    }

    fn upgrade(&mut self, state: &mut State) {
        self.waiting.upgrade(state);
        self.nfa_states.upgrade(state);
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        let [before, now] = [old, self].map(|it| it.matcher.steps.shape());
        if before != now {
            return Err(format!(
                "its partial matches are of the steps [{before}], and not [{now}]"
            ));
        }
        let mut evolution = Evolution::default();
        let mapping = self.config.mapping(&old.config, None)?;
        mapping.describe("the tuples of partial matches", &mut evolution);
        if self.matcher.within != old.matcher.within {
            let within = in_words(self.matcher.within);
            evolution
                .kept
                .push(format!("the partial matches, which now end {within} after they began"));
        }
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        let mapping = self.config.mapping(&old.config, None)?;
        let input_of = |index| self.config.index_of_input(&old.config, index);
        if !mapping.is_identity || (0..old.config.inputs.len()).any(|it| input_of(it) != it) {
            self.waiting.remap(state, &mapping, input_of);
        }
        if !mapping.is_identity || self.matcher.within != old.matcher.within {
            self.nfa_states.rewrite(state, |nfa| {
                nfa.remap(&mapping);
                self.matcher.due(nfa)
            });
        }
        Ok(self.matcher.within < old.matcher.within)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let tuple = |row: &[u8]| as_value(row, &self.config.union.fields);
        let nfa = self.nfa_states.take_reached(state, &key.into(), i64::MAX);
        let steps = |partial| {
            let variables = self.matcher.steps.variables.iter().enumerate().skip(1);
            Value::map(variables.filter_map(|(index, variable)| {
                let mut rows = nfa.rows(partial, index).into_iter().map(tuple).peekable();
                rows.peek()?;
                let taken =
                    if variable.is_list { Value::List(rows.collect()) } else { rows.next()? };
                Some((&*variable.name, taken))
            }))
        };
        let waiting = self.waiting.stored_rows(state, key);
        vec![
            ("partial_matches", nfa.partials.iter().map(steps).collect()),
            ("waiting", waiting.iter().map(|row| tuple(row)).collect()),
        ]
    }

    fn save(&mut self, state: &mut State) {
        self.waiting.save(state);
        self.nfa_states.save(state);
    }
}
