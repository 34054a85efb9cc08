//! The `join` bolt, which is an interval join. Maps 1 and 2 hold the left and the right tuples for
//! which a partner may still come. Each value is an [`Event`], and then whether it has had a partner.

use gale_expr::{Activation, Condition, Environment, Projection, RowVariable, Rows};
use gale_operator::{
    Bolt, Evolution, Fault, OpenContext, Options, Output, Problem, Stamp, StateInspector,
    StateSchema,
};
use gale_state::State;
use gale_tuple::abi::Input;
use gale_tuple::{DecodeError, Field, Row, Value, write};

use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor};
use crate::emit::{dead_letter_at, emit_at, just_before};
use crate::inputs::{as_value, copy_field, describe_fields, names};
use crate::keyed_process::{
    self, Event, ExpiringMap, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple,
};
use crate::time::TimeDomain;
use crate::time::duration::{in_words, micros_from_zero, seconds};

const SIDES: [&str; 2] = ["left", "right"];

/// For each side, whether its tuples are emitted even with no partner.
const TYPES: [(&str, [bool; 2]); 5] = [
    ("inner", [false, false]),
    ("left", [true, false]),
    ("right", [false, true]),
    ("full", [true, true]),
    ("outer", [true, true]),
];

pub struct Join {
    /// For each side, how much later than its tuple a partner may be.
    interval: [i64; 2],
    is_outer: [bool; 2],
    emitter: PairEmitter,
    config: KeyedProcessConfig,
    shape: String,
    waiting: [ExpiringMap; 2],
    /// Reusable buffers for a value in state, and for a pair's row.
    value: Vec<u8>,
    pair: Vec<u8>,
}

/// Makes a row of a left and a right tuple.
struct PairEmitter {
    fields: Vec<Field>,
    /// For each of `fields`, its index on the left side and on the right side.
    indexes: Vec<[Option<usize>; 2]>,
    condition: Option<Condition>,
    projection: Projection,
}

const HAS_PARTNER: u8 = 0xc3;

/// Splits a value in state into its event and its last byte.
#[inline]
fn split(value: &mut [u8]) -> Result<(Event<'_>, &mut u8), DecodeError> {
    let (has_partner, event) = value.split_last_mut().ok_or(DecodeError::Truncated)?;
    Ok((Event::read(event)?, has_partner))
}

impl BuiltinBolt for Join {
    const NAME: &'static str = "join";
    const TELLS_INPUTS_APART: bool = true;

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let [within, before, after] = ["within", "before", "after"]
            .map(|name| options.typed(name, "a time such as `10m` or `0s`", micros_from_zero));
        if !["within", "before", "after"].iter().any(|name| options.has(name)) {
            let help =
                "add `within: 10m` under `with`, or `after: 10m` if the right tuple comes later";
            options.add(Problem::at(&["with"], "`join` needs an interval of time", help));
        }
        let interval = [after, before].map(|interval| interval.or(within).unwrap_or(0));
        let is_outer = options.choice("type", &TYPES).unwrap_or_default();
        let config = KeyedProcessConfig::read(options, TimeDomain::Event, context);
        if context.inputs.len() != 2 || context.keys.iter().any(Vec::is_empty) {
            let help = "list the left and the right, each with `grouping: fields` and `by`";
            options.add(Problem::at(&["inputs"], "`join` needs two inputs with keys", help));
            ["where", "fields", "add"].iter().for_each(|name| _ = options.typed(name, "", Some));
            return None;
        }
        let [left, right] = [0, 1].map(|side| describe_fields(&context.inputs[side].fields));
        let shape = format!(
            "join before {}, after {}, {left} with {right}",
            seconds(interval[1]),
            seconds(interval[0])
        );
        let emitter = PairEmitter::read(options, context)?;
        let waiting = [0, 1].map(|side| ExpiringMap::new(1 + side as u8, interval[side] + 1));
        let (value, pair) = Default::default();
        Some(Self { interval, is_outer, emitter, config, shape, waiting, value, pair })
    }

    fn emits(&self) -> &[Field] {
        &self.emitter.projection.fields
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        Some(self.config.state_descriptor(self.shape.clone(), ""))
    }

    fn evolve(old: &StateSchema, new: &StateSchema) -> Result<Evolution, String> {
        keyed_process::evolve::<Self>(old, new)
    }

    fn inspector(schema: &StateSchema) -> Option<Box<dyn StateInspector>> {
        keyed_process::inspector::<Self>(schema)
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        self.config.clone().open(self, opening)
    }
}

impl PairEmitter {
    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let BoltContext { inputs, keys, .. } = context;
        let mut fields = context.key_fields();
        let mut indexes: Vec<_> =
            (0..fields.len()).map(|at| [0, 1].map(|side| keys[side].get(at).copied())).collect();
        let rest = |side: usize| {
            inputs[side].fields.iter().enumerate().filter(move |(at, _)| !keys[side].contains(at))
        };
        for (side, (at, field)) in (0..2).flat_map(|side| rest(side).map(move |it| (side, it))) {
            let mut field = field.clone();
            let mut is_taken = rest(1 - side).any(|(_, other)| other.name == field.name);
            while std::mem::take(&mut is_taken) || names(&fields).any(|name| name == field.name) {
                field.name = format!("{}_{}", SIDES[side], field.name);
            }
            fields.push(field);
            indexes.push([0, 1].map(|other| (other == side).then_some(at)));
        }
        let variables = [0, 1].map(|side| RowVariable {
            name: SIDES[side].into(),
            fields: inputs[side].fields[..].into(),
            is_list: false,
        });
        let env = Environment { fields: &fields, variables: &variables };
        let condition = Condition::read(options, env);
        let projection = Projection::read(options, env, &[], context.emits)?;
        Some(Self { fields, indexes, condition, projection })
    }

    /// Emits the pair unless `where` rules it out, and returns whether the pair matched. A pair
    /// whose expressions fail becomes a dead letter.
    fn emit(
        &self,
        pair: [Option<&[u8]>; 2],
        stamp: Stamp,
        row: &mut Vec<u8>,
        out: &mut Output,
    ) -> bool {
        row.clear();
        write::list(row, self.indexes.len());
        for indexes in &self.indexes {
            let side = usize::from(pair[0].is_none() || indexes[0].is_none());
            copy_field(pair[side].unwrap_or_default(), indexes[side], row);
        }
        let variables = |side: usize| Rows::from_iter(pair[side]);
        let mut activation = Activation::with(row, &variables);
        let condition = self.condition.as_ref().filter(|_| pair.iter().all(Option::is_some));
        let written = match condition.map_or(Ok(true), |it| it.holds(&mut activation)) {
            Ok(false) => return false,
            fits => fits.and_then(|_| self.projection.write(&mut activation, &mut out.rows)),
        };
        match written {
            Ok(()) => emit_at(stamp, 0, out),
            Err(error) => dead_letter_at(row, &self.fields, stamp.time, error, out),
        }
        true
    }
}

fn paired<'a>(side: usize, row: &'a [u8], other: Option<&'a [u8]>) -> [Option<&'a [u8]>; 2] {
    if side == 0 { [Some(row), other] } else { [other, Some(row)] }
}

impl KeyedProcessFunction for Join {
    const MAPS: &'static [u8] = &[1, 2];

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
        out: &mut Output,
    ) {
        let (side, other) = if input == 0 { (0, 1) } else { (1, 0) };
        // As in SQL, null is equal to nothing.
        let is_null =
            key.contains(&0xc0) && Row(key).values().is_ok_and(|it| it.contains(&Value::Null));
        let times = stamp.time - self.interval[other]..=stamp.time + self.interval[side];
        let (mut has_partner, mut malformed) = (false, None);
        if !is_null {
            self.waiting[other].visit(state, key, times, |_, value| {
                let Ok((found, flag)) = split(value).map_err(|error| malformed = Some(error))
                else {
                    return false;
                };
                let pair = paired(side, row, Some(found.row));
                let is_match = self.emitter.emit(pair, stamp.max(found.stamp), &mut self.pair, out);
                has_partner |= is_match;
                is_match && std::mem::replace(flag, HAS_PARTNER) != HAS_PARTNER
            });
        }
        malformed.into_iter().for_each(|error| state.report_malformed(error));
        self.value.clear();
        Event { stamp, row }.save(&mut self.value);
        write::bool(&mut self.value, has_partner);
        self.waiting[side].push(state, key, (stamp.time, 0), &self.value);
    }

    fn max_delay(&self) -> i64 {
        self.interval[0].max(self.interval[1]) + 1
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.waiting.iter().filter_map(|map| map.next_due(state)).min()
    }

    fn fire_next(&mut self, state: &mut State, out: &mut Output) {
        let [left, right] = [0, 1].map(|side| self.waiting[side].next_due(state));
        let side = usize::from(left.is_none_or(|left| right.is_some_and(|right| right < left)));
        let taken = self.waiting[side].take_next(state, &mut self.value);
        let Some(due) = taken.and([left, right][side]).filter(|_| self.is_outer[side]) else {
            return;
        };
        match split(&mut self.value) {
            Ok((_, &mut HAS_PARTNER)) => {}
            Ok((event, _)) => {
                let stamp = just_before(due, event.stamp.sequence);
                self.emitter.emit(paired(side, event.row, None), stamp, &mut self.pair, out);
            }
            Err(error) => state.report_malformed(error),
        }
    }

    fn fires_at_end_of_input(&self) -> bool {
        self.is_outer.contains(&true)
    }

    fn upgrade(&mut self, state: &mut State) {
        self.waiting.iter_mut().for_each(|map| map.upgrade_places(state));
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        if (0..2).all(|side| self.config.index_of_input(&old.config, side) != side) {
            return Err("its left and its right input have changed places".into());
        }
        let mut evolution = Evolution::default();
        for (side, name) in SIDES.into_iter().enumerate() {
            let what = format!("the {name} tuples");
            self.config.mapping(&old.config, Some(side))?.describe(&what, &mut evolution);
            if self.interval[side] != old.interval[side] {
                let wait = in_words(self.interval[side]);
                evolution.kept.push(format!("{what}, which now wait {wait} for a partner"));
            }
        }
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        for (side, map) in self.waiting.iter_mut().enumerate() {
            let mapping = self.config.mapping(&old.config, Some(side))?;
            if !mapping.is_identity {
                map.rewrite(state, |value, out| {
                    let (has_partner, event) = value.split_last().ok_or(DecodeError::Truncated)?;
                    Event::remap(event, &mapping, out).map(|()| out.push(*has_partner))
                });
            }
        }
        Ok((0..2).any(|side| self.interval[side] < old.interval[side]))
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let sides = SIDES.into_iter().zip(&mut self.waiting).zip(&self.config.inputs);
        let list = |((name, map), input): ((_, &mut ExpiringMap), &Input)| {
            let rows = map.values(state, key).into_iter().filter_map(|(_, mut value)| {
                Some(as_value(split(&mut value).ok()?.0.row, &input.fields))
            });
            (name, rows.collect())
        };
        sides.map(list).collect()
    }
}
