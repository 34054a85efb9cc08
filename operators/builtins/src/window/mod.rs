//! The `window` bolt.
//!
//! Each key's [open windows](key_windows::KeyWindows) are held as slices: the pieces of time that
//! no window boundary cuts, also known as panes. A tuple is added to one slice, however many
//! windows share that slice. After an update has changed the windows' size, the earlier
//! [rules](rules) finish their windows beside the present one.

mod assigner;
mod batch_keys;
mod bolt;
mod cache;
mod evolution;
mod key_windows;
mod length;
mod months;
mod reorder;
mod report;
mod rules;
mod runs;
mod settings;
mod slot;
mod store;
mod stored;
mod two_stacks;
mod upgrade;
mod versions;
mod zone;

use gale_operator::changes::log;
use gale_operator::{
    Declaration, Description, Evolution, Fault, Kind, OpenContext, Operator, Options, Problem,
    StateInspector, StateSchema, async_trait,
};
use gale_state::Scope;
use gale_tuple::abi::Stream;
use gale_tuple::{Field, Type};

use self::bolt::WindowBolt;
use self::rules::Rules;
use self::settings::{Measure, OutputMode, Settings};
use crate::inputs::{common_fields, have_same_names};
use crate::time::LATE;

pub struct WindowKind;

#[async_trait]
impl Kind for WindowKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let advice =
            "use `aggregate`, by a field such as `minute: \"truncate(at, '1m')\"` from a `select`";
        let takes = vec![gale_operator::Takes::Appends(Some(advice.into()))];
        let keeps_state =
            Description { state_shape: Some(String::new()), takes, ..Description::default() };
        if declared.inputs.is_empty() {
            return keeps_state;
        }
        let (mut options, fields) =
            (Options::new("window", declared.options), common_fields(declared.inputs));
        let is_timed = declared.groupings.iter().all(|grouping| grouping.has_event_time);
        let settings = Settings::read(&mut options, &fields, is_timed);
        let mut problems = options.finish();
        check_inputs(declared, &mut problems);
        let Some(settings) = settings else { return Description { problems, ..keeps_state } };
        check_needs(declared, &settings, &mut problems);
        Description {
            emits: Some(output_fields(declared, &fields, &settings, &mut problems)),
            streams: vec![Stream::new(LATE, fields)],
            state_shape: Some(settings.state_shape()),
            kinds: vec![output_kind(&settings)],
            problems,
            ..keeps_state
        }
    }

    fn evolve(&self, old: &StateSchema, new: &StateSchema) -> Result<Evolution, String> {
        evolution::Change::between(old, new).map(|change| change.describe())
    }

    fn inspector(&self, schema: &StateSchema) -> Option<Box<dyn StateInspector>> {
        Some(Box::new(Rules::new(schema.clone(), Vec::new())?))
    }

    async fn open(
        &self,
        OpenContext { setup, state, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let lacking = || Fault::Fatal("it was opened with no state or no options".into());
        // The last input of a stateful bolt carries its timers, which `window` does not use.
        let (stateful, (_, inputs)) =
            state.as_ref().zip(setup.inputs.split_last()).ok_or_else(lacking)?;
        let by = |scope: &Scope| if let Scope::Keyed(by) = scope { by.clone() } else { Vec::new() };
        let schema = StateSchema {
            options: setup.options.clone(),
            inputs: inputs.into(),
            keys: stateful.scopes.iter().take(inputs.len()).map(by).collect(),
            kinds: Vec::new(),
            is_timed: !stateful.timed_inputs.contains(&false),
            shape: stateful.shape.clone(),
        };
        let mut options = Options::new("window", &setup.options);
        Settings::read(&mut options, &common_fields(inputs), schema.is_timed);
        options.finish_opening()?;
        let emits = setup.streams.first().ok_or_else(lacking)?.fields.clone();
        let mut rules = Rules::new(schema, emits).ok_or_else(lacking)?;
        let log = setup.streams.iter().position(|it| it.name == log::VERSIONS);
        rules.current.settings.log_stream = log.map(|index| index as u32);
        Ok(Operator::Bolt(Box::new(WindowBolt::new(rules, setup, stateful.state.clone()))))
    }
}

/// A window is known by its key and its start, but a session's start moves.
fn output_kind(settings: &Settings) -> gale_operator::StreamKind {
    let has_log = !matches!(settings.assigner, assigner::WindowAssigner::Session { .. });
    match settings.output_mode {
        OutputMode::Append => gale_operator::StreamKind::Append,
        _ => gale_operator::StreamKind::Versions { has_log },
    }
}

fn check_inputs(declared: &Declaration<'_>, problems: &mut Vec<Problem>) {
    let mut refuse =
        |message: &str, help: &str| problems.push(Problem::at(&["inputs"], message, help));
    let groupings = declared.groupings;
    if !have_same_names(declared.inputs) {
        refuse(
            "the inputs of a window must have the same fields",
            "give them the same `emits`, in the same order",
        );
    } else if groupings.windows(2).any(|pair| pair[0].by != pair[1].by) {
        refuse("the inputs of a window must have the same key", "give each the same `by`");
    } else if groupings.iter().any(|it| it.grouping == "partial-key") {
        refuse(
            "`partial-key` would divide a key's window between two tasks",
            "write `grouping: fields`",
        );
    } else if declared.tasks > 1
        && groupings.iter().any(|it| !matches!(it.grouping, "fields" | "global"))
    {
        let help = "remove `parallelism`, or read with `grouping: fields` and `by`";
        problems.push(Problem::at(&["parallelism"], "a window over all tuples has one task", help));
    }
}

fn check_needs(declared: &Declaration<'_>, settings: &Settings, problems: &mut Vec<Problem>) {
    let mut inputs = declared.inputs.iter().zip(declared.groupings);
    if settings.uses_event_time
        && let Some((input, _)) = inputs.find(|(_, grouping)| !grouping.has_event_time)
    {
        let message = format!("the window goes by event time, but `{}` has none", input.source);
        let help =
            "add `event_time: { field: at, lag: 5s }` to the spout, or write `time: arrival`";
        problems.push(Problem::at(&["inputs"], message, help));
    }
    if settings.output_mode != OutputMode::Append && !declared.has_tick {
        problems.push(Problem::at(
            &["with", "output"],
            "this `output` is given on each tick",
            "add `tick: 1s` to the bolt",
        ));
    }
    if declared.emits.is_some() {
        let message = "a window works out its own fields";
        problems.push(Problem::at(&["emits"], message, "remove `emits`").in_key());
    }
}

fn output_fields(
    declared: &Declaration<'_>,
    input: &[Field],
    settings: &Settings,
    problems: &mut Vec<Problem>,
) -> Vec<Field> {
    let mut fields: Vec<Field> =
        declared.groupings[0].by.iter().map(|&it| input[it].clone()).collect();
    // A window that reads another window may have the bounds of that upstream window in its key.
    for field in fields.iter_mut().filter(|it| ["window_start", "window_end"].contains(&&*it.name))
    {
        field.name.insert_str(0, "input_");
    }
    let bound = if settings.measure == Measure::Count { Type::Int } else { Type::Time };
    fields.extend(["window_start", "window_end"].map(|name| Field::new(name, bound)));
    for (name, aggregate) in settings.names.iter().zip(&settings.aggregates) {
        if fields.iter().any(|field| field.name == *name) {
            let message = format!("the window already emits a field `{name}`");
            problems.push(
                Problem::at(&["with", "aggregates", name], message, "rename this one").in_key(),
            );
        }
        fields.push(Field::new(name, aggregate.result_type()));
    }
    fields
}
