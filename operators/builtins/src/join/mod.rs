//! The `join` bolt: its options, and which kind of join they make.

mod as_of;
mod interval;
mod pair;
mod regular;

use gale_operator::{
    Bolt, Evolution, Fault, OpenContext, Options, Problem, StateInspector, StateSchema, StreamKind,
    Takes,
};
use gale_tuple::{Field, Value};

use self::as_of::AsOfJoin;
use self::interval::IntervalJoin;
use self::pair::PairEmitter;
use self::regular::RegularJoin;
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::inputs::describe_fields;
use crate::keyed_process::{self, KeyedProcessConfig, KeyedProcessFunction};
use crate::time::TimeDomain;
use crate::time::duration::{micros, micros_from_zero};

const SIDES: [&str; 2] = ["left", "right"];

const BOUNDS: [&str; 3] = ["within", "before", "after"];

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
    Regular(Box<RegularJoin>),
}

impl Join {
    fn config(&self) -> &KeyedProcessConfig {
        match self {
            Self::Interval(join) => join.config(),
            Self::AsOf(join) => join.config(),
            Self::Regular(join) => join.config(),
        }
    }
}

impl Join {
    fn evolve(old: &StateSchema, new: &StateSchema) -> Result<Evolution, String> {
        match [old, new].map(Self::of_schema) {
            [Some(Self::AsOf(_)), Some(Self::AsOf(_))] => keyed_process::evolve::<AsOfJoin>(old, new),
            [Some(Self::Regular(_)), Some(Self::Regular(_))] => keyed_process::evolve::<RegularJoin>(old, new),
            [None | Some(Self::Interval(_)), None | Some(Self::Interval(_))] => keyed_process::evolve::<IntervalJoin>(old, new),
            _ => Err("an `as-of` join, one over an interval and one with no bound each keep other tuples".into()),
        }
    }

    fn inspector(schema: &StateSchema) -> Option<Box<dyn StateInspector>> {
        keyed_process::inspector::<IntervalJoin>(schema)
            .or_else(|| keyed_process::inspector::<AsOfJoin>(schema))
            .or_else(|| keyed_process::inspector::<RegularJoin>(schema))
    }
}

impl BuiltinBolt for Join {
    const NAME: &'static str = "join";
    const STATE: StateReader = StateReader { evolve: Self::evolve, inspector: Self::inspector };
    const TELLS_INPUTS_APART: bool = true;

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let [within, before, after] = BOUNDS
            .map(|name| options.typed(name, "a time such as `10m` or `0s`", micros_from_zero));
        let join_type = options.choice("type", &TYPES).unwrap_or(TYPES[0].1);
        let keeps_missing = options.choice("missing", &[("keep", true), ("drop", false)]);
        let expected = format!(
            "{}, or one for each side, as in `{{ left: 24h }}`",
            crate::table::EXPECTED_EXPIRY
        );
        let expiry = options.typed("expire", &expected, read_expiry).unwrap_or_default();
        let is_regular =
            join_type != JoinType::AsOf && !BOUNDS.iter().any(|name| options.has(name));
        check_options(options, join_type, is_regular);
        let config = KeyedProcessConfig::read(options, TimeDomain::Event, context);
        if context.inputs.len() != 2 || context.keys.iter().any(Vec::is_empty) {
            let help = "list the left and the right, each with `grouping: fields` and `by`";
            options.add(Problem::at(&["inputs"], "`join` needs two inputs with keys", help));
            ["where", "fields", "add"].iter().for_each(|name| _ = options.typed(name, "", Some));
            return None;
        }
        let emitter = PairEmitter::read(options, context)?;
        Some(match join_type {
            JoinType::Interval(is_outer) if is_regular => {
                let (rule, config) =
                    ((expiry, options.written().clone()), KeyedProcessConfig::untimed(context));
                Self::Regular(RegularJoin::new(is_outer, rule, emitter, config).into())
            }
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
            Self::Regular(join) => &join.emitter.projection.fields,
        }
    }

    fn takes(options: &Value) -> Vec<Takes> {
        let advice = |text: &str| Takes::Appends(Some(text.into()));
        match options.get("type").and_then(Value::as_str) {
            Some("as-of") => vec![
                advice("put the table second under `inputs`; if both sides change, remove `type`"),
                Takes::Changes,
            ],
            _ if BOUNDS
                .iter()
                .any(|name| options.get(name).is_some_and(|it| *it != Value::Null)) =>
            {
                vec![advice(
                    "remove the interval, to join the rows as they are now, or write `type: as-of`",
                )]
            }
            _ => vec![Takes::Table],
        }
    }

    fn kind(&self, _: &[StreamKind]) -> StreamKind {
        if let Self::Regular(join) = self { join.kind() } else { StreamKind::Append }
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        let rule = match self {
            Self::Interval(join) => join.rule(),
            Self::AsOf(_) => "as of".into(),
            Self::Regular(_) => "with no bound".into(),
        };
        let [left, right] = [0, 1].map(|side| describe_fields(&self.config().inputs[side].fields));
        Some(self.config().state_descriptor(format!("join {rule}, {left} with {right}"), ""))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        let config = self.config().clone();
        match self {
            Self::Interval(join) => config.open(join, opening),
            Self::AsOf(join) => config.open(join, opening),
            Self::Regular(join) => config.open(*join, opening),
        }
    }
}

fn read_expiry(value: &Value) -> Option<[Option<i64>; 2]> {
    let Value::Map(sides) = value else { return micros(value).map(|both| [Some(both); 2]) };
    let mut expiry = [None; 2];
    for (name, value) in sides {
        expiry[SIDES.iter().position(|side| side == name)?] = Some(micros(value)?);
    }
    Some(expiry)
}

fn check_options(options: &mut Options<'_>, join_type: JoinType, is_regular: bool) {
    if is_regular && options.has("late") {
        options.refuse(
            "late",
            "no tuple is late for a join with no interval",
            "add `within: 10m`, or remove `late`",
        );
    } else if !is_regular && options.has("expire") {
        options.refuse(
            "expire",
            "this join forgets its tuples as the watermark moves",
            "remove `expire`",
        );
    }
    if join_type == JoinType::AsOf {
        for name in ["within", "after"] {
            if options.has(name) {
                let help = "to limit how old the right tuple may be, write `before`";
                options.refuse(name, "an `as-of` join only looks back", help);
            }
        }
        return;
    }

    if options.has("missing") {
        options.refuse("missing", "`missing` is for `type: as-of`", "write `type: left` instead");
    }
}

fn check_sides(new: &KeyedProcessConfig, old: &KeyedProcessConfig) -> Result<(), String> {
    match (0..2).all(|side| new.index_of_input(old, side) != side) {
        true => Err("its left and its right input have changed places".into()),
        false => Ok(()),
    }
}
