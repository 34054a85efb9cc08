//! The `join` bolt: its options, and which kind of join they make.

mod as_of;
mod interval;
mod pair;

use gale_operator::{
    Bolt, Evolution, Fault, OpenContext, Options, Problem, StateInspector, StateSchema,
};
use gale_tuple::{Field, Row, Value};

use self::as_of::AsOfJoin;
use self::interval::IntervalJoin;
use self::pair::PairEmitter;
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor};
use crate::inputs::describe_fields;
use crate::keyed_process::{self, KeyedProcessConfig, KeyedProcessFunction};
use crate::time::TimeDomain;
use crate::time::duration::micros_from_zero;

const SIDES: [&str; 2] = ["left", "right"];

/// The option `type`.
#[derive(Clone, Copy, PartialEq)]
enum JoinType {
    /// For each side, whether its tuples are emitted even with no partner.
    Interval([bool; 2]),
    AsOf,
}

const TYPES: [(&str, JoinType); 6] = [
    ("inner", JoinType::Interval([false, false])),
    ("left", JoinType::Interval([true, false])),
    ("right", JoinType::Interval([false, true])),
    ("full", JoinType::Interval([true, true])),
    ("outer", JoinType::Interval([true, true])),
    ("as-of", JoinType::AsOf),
];

pub enum Join {
    Interval(IntervalJoin),
    AsOf(AsOfJoin),
}

impl Join {
    fn config(&self) -> &KeyedProcessConfig {
        match self {
            Self::Interval(join) => join.config(),
            Self::AsOf(join) => join.config(),
        }
    }
}

impl BuiltinBolt for Join {
    const NAME: &'static str = "join";
    const TELLS_INPUTS_APART: bool = true;

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let [within, before, after] = ["within", "before", "after"]
            .map(|name| options.typed(name, "a time such as `10m` or `0s`", micros_from_zero));
        let join_type = options.choice("type", &TYPES).unwrap_or(TYPES[0].1);
        let keeps_missing = options.choice("missing", &[("keep", true), ("drop", false)]);
        check_options(options, join_type);
        let config = KeyedProcessConfig::read(options, TimeDomain::Event, context);
        if context.inputs.len() != 2 || context.keys.iter().any(Vec::is_empty) {
            let help = "list the left and the right, each with `grouping: fields` and `by`";
            options.add(Problem::at(&["inputs"], "`join` needs two inputs with keys", help));
            ["where", "fields", "add"].iter().for_each(|name| _ = options.typed(name, "", Some));
            return None;
        }
        let emitter = PairEmitter::read(options, context)?;
        Some(match join_type {
            JoinType::Interval(is_outer) => {
                let interval = [after, before].map(|interval| interval.or(within).unwrap_or(0));
                Self::Interval(IntervalJoin::new(interval, is_outer, emitter, config))
            }
            JoinType::AsOf => {
                Self::AsOf(AsOfJoin::new(before, keeps_missing.unwrap_or(true), emitter, config))
            }
        })
    }

    fn emits(&self) -> &[Field] {
        match self {
            Self::Interval(join) => &join.emitter.projection.fields,
            Self::AsOf(join) => &join.emitter.projection.fields,
        }
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        let rule = match self {
            Self::Interval(join) => join.rule(),
            Self::AsOf(_) => "as of".into(),
        };
        let [left, right] = [0, 1].map(|side| describe_fields(&self.config().inputs[side].fields));
        Some(self.config().state_descriptor(format!("join {rule}, {left} with {right}"), ""))
    }

    fn evolve(old: &StateSchema, new: &StateSchema) -> Result<Evolution, String> {
        match [old, new].map(|it| matches!(Self::of_schema(it), Some(Self::AsOf(_)))) {
            [true, true] => keyed_process::evolve::<AsOfJoin>(old, new),
            [false, false] => keyed_process::evolve::<IntervalJoin>(old, new),
            _ => Err("an `as-of` join keeps other tuples than a join over an interval".into()),
        }
    }

    fn inspector(schema: &StateSchema) -> Option<Box<dyn StateInspector>> {
        keyed_process::inspector::<IntervalJoin>(schema)
            .or_else(|| keyed_process::inspector::<AsOfJoin>(schema))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        let config = self.config().clone();
        match self {
            Self::Interval(join) => config.open(join, opening),
            Self::AsOf(join) => config.open(join, opening),
        }
    }
}

fn check_options(options: &mut Options<'_>, join_type: JoinType) {
    if join_type == JoinType::AsOf {
        for name in ["within", "after"] {
            if options.has(name) {
                let help = "to limit how old the right tuple may be, write `before`";
                options.refuse(name, "an `as-of` join only looks back", help);
            }
        }
        return;
    }
    if !["within", "before", "after"].iter().any(|name| options.has(name)) {
        let help = "add `within: 10m` under `with`, or `after: 10m` if the right tuple comes later";
        options.add(Problem::at(&["with"], "`join` needs an interval of time", help));
    }
    if options.has("missing") {
        options.refuse("missing", "`missing` is for `type: as-of`", "write `type: left` instead");
    }
}

/// As in SQL, such a key is equal to none.
#[inline]
fn has_null(key: &[u8]) -> bool {
    key.contains(&0xc0) && Row(key).values().is_ok_and(|it| it.contains(&Value::Null))
}

fn check_sides(new: &KeyedProcessConfig, old: &KeyedProcessConfig) -> Result<(), String> {
    match (0..2).all(|side| new.index_of_input(old, side) != side) {
        true => Err("its left and its right input have changed places".into()),
        false => Ok(()),
    }
}
