//! The `over` bolt, which adds to each row the aggregates of that row and those before it.
//!
//! By event time, rows wait for the watermark in map 1, as [`Event`]s.

mod column;
mod frames;

use gale_operator::{Bolt, Evolution, Fault, OpenContext, Options, Output, Problem, StateSchema};
use gale_state::State;
use gale_tuple::abi::{Action, Anchors};
use gale_tuple::{DecodeError, Field, Reader, Value, write};

use self::column::{Argument, Column};
use self::frames::{Frames, Size};
use crate::aggregate::{Function, read_aggregates};
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::emit::{dead_letter_at, emit_at};
use crate::inputs::{as_value, describe_fields, names};
use crate::keyed_process::{
    self, Event, ExpiringMap, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple, Place,
};
use crate::time::TimeDomain;
use crate::time::duration::{micros, seconds};

pub struct Over {
    config: KeyedProcessConfig,
    /// The input's fields, and then one for each column.
    emits: Vec<Field>,
    waiting: ExpiringMap,
    frames: Frames,
}

impl BuiltinBolt for Over {
    const NAME: &'static str = "over";
    const STATE: StateReader = keyed_process::state_reader::<Self>();

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let expected = "`all`, a time such as `10m`, or a number of rows";
        let size = options.typed("size", expected, |value| match value {
            Value::Int(rows) => Some(Size::Rows(*rows)).filter(|_| *rows > 0),
            _ if value.as_str() == Some("all") => Some(Size::All),
            _ => micros(value).map(Size::Time),
        });
        let domain = TimeDomain::read(options).unwrap_or(TimeDomain::Event);
        let (config, mut emits) =
            (KeyedProcessConfig::read(options, domain, context), context.fields(options));
        let named = read_aggregates(options, Self::NAME, &emits, Column::parse)?;
        if named.iter().any(|(_, it)| it.lag.is_none()) {
            options.require("size");
        }
        for (name, column) in &named {
            let path = ["with", "aggregates", name];
            if names(&emits).any(|it| it == name) {
                let message = format!("its input already has a field `{name}`");
                options.add(Problem::at(&path, message, "rename this one").in_key());
            } else if size == Some(Size::All) && column.keeps_values() {
                let message = "over all rows, this would keep every value for ever";
                options.add(Problem::at(
                    &path,
                    message,
                    "limit `size`, or use a sketch such as `approx_distinct`",
                ));
            }
            emits.push(Field::new(name, column.aggregate.result_type()));
        }
        let frames =
            Frames::new(size.unwrap_or(Size::All), named.into_iter().map(|it| it.1).collect());
        Some(Self { config, emits, waiting: ExpiringMap::new(1, 1), frames })
    }

    fn emits(&self) -> &[Field] {
        &self.emits
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        let size = match self.frames.size {
            Size::Rows(rows) => rows.to_string(),
            Size::Time(length) => seconds(length),
            Size::All => "all".into(),
        };
        let columns = Vec::from_iter(self.frames.columns.iter().map(Column::shape)).join(", ");
        let shape = format!("over {size}, {columns} of {}", describe_fields(self.fields()));
        Some(self.config.state_descriptor(shape, ", or write `time: arrival`"))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        self.config.clone().open(self, opening)
    }
}

impl Over {
    fn fields(&self) -> &[Field] {
        &self.emits[..self.emits.len() - self.frames.columns.len()]
    }

    fn arguments(&self, row: &[u8]) -> Result<Vec<Argument>, String> {
        let argument = |column: &Column| {
            let mut value = Vec::new();
            column.aggregate.write_argument(row, self.fields(), &mut value).map(|()| Some(value))
        };
        self.frames.columns.iter().map(argument).collect()
    }

    /// Adds the row to its key's frame, and appends it to `rows` with its columns.
    fn extend(
        &mut self,
        state: &mut State,
        key: &[u8],
        Event { stamp, row }: Event<'_>,
        rows: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut values = Reader::new(row);
        values.list().map_err(|error| error.to_string())?;
        let results = self
            .frames
            .push(state, key, (stamp, self.config.domain), self.arguments(row)?)
            .unwrap_or_else(|error| {
                state.report_malformed(error);
                Err("its key's state is damaged".into())
            })?;
        write::list(rows, self.emits.len());
        rows.extend_from_slice(values.rest());
        rows.extend_from_slice(&results);
        Ok(())
    }

    /// Takes the first rows that have one key, time and root, whose order of arrival must not show.
    fn release(&mut self, state: &mut State, out: &mut Output) -> Result<(), DecodeError> {
        let (mut value, mut values) = (Vec::new(), Vec::new());
        let Some((key, first)) = self.waiting.take_next(state, &mut value) else { return Ok(()) };
        let is_sibling = |it: &Place| (it.time, it.sequence) == (first.time, first.sequence);
        values.push(value.clone());
        while self.waiting.take_first(state, &key, is_sibling, &mut value).is_some() {
            values.push(value.clone());
        }
        let mut events = values.iter().map(|it| Event::read(it)).collect::<Result<Vec<_>, _>>()?;
        events.sort_by_key(|it| (it.stamp.place(), it.row));
        for event in events {
            match self.extend(state, &key, event, &mut out.rows) {
                Ok(()) => emit_at(event.stamp, 0, out),
                Err(error) => {
                    dead_letter_at(event.row, self.fields(), event.stamp.time, error, out)
                }
            }
        }
        Ok(())
    }

    /// For each column, the index of the one in `old` whose state it takes over.
    fn sources(&self, old: &Self) -> Result<Vec<Option<usize>>, String> {
        let source = |column: &Column| {
            // A column that collects whole tuples has them with the fields that they had.
            let is_stale = column.aggregate.function == Function::Collect
                && column.aggregate.field.is_none()
                && names(self.fields()).ne(names(old.fields()));
            let found = old.frames.columns.iter().enumerate().filter(|(_, it)| {
                it.lag.is_some() == column.lag.is_some()
                    && it.aggregate.is_same_as(&column.aggregate)
            });
            let Some((index, found)) = found.max_by_key(|(_, it)| it.lag).filter(|_| !is_stale)
            else {
                return Ok(None);
            };
            column.aggregate.check_successor_of(&found.aggregate).map(|()| Some(index))
        };
        self.frames.columns.iter().map(source).collect()
    }
}

impl KeyedProcessFunction for Over {
    const MAPS: &'static [u8] = &[1, 2, 3];

    fn of_state(schema: &StateSchema) -> Option<Self> {
        Self::of_schema(schema)
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, out: &mut Output) {
        let KeyedTuple { id, row, key, stamp, .. } = tuple;
        let result = match self.config.domain {
            // A row that will fail is refused now, while it can still be replayed.
            TimeDomain::Event => self.arguments(row).map(|_| {
                let mut value = Vec::new();
                Event { stamp, row }.save(&mut value);
                self.waiting.push(state, key, (stamp.time, stamp.sequence), &value);
            }),
            _ => self
                .extend(state, key, Event { stamp, row }, &mut out.rows)
                .map(|()| out.cover_last_row(0, Anchors::One(id))),
        };
        result.unwrap_or_else(|error| out.actions.push(Action::Reject(id, error.into())));
    }

    fn max_delay(&self) -> i64 {
        // A row that expires causes nothing.
        1
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.waiting.next_due(state).into_iter().chain(self.frames.next_due(state)).min()
    }

    fn fire_next(&mut self, state: &mut State, out: &mut Output) {
        match self.waiting.next_due(state) == self.next_due(state) {
            true => self.fire_next_at_end(state, out),
            false => self.frames.expire_next(state),
        }
    }

    fn fires_at_end_of_input(&self) -> bool {
        true
    }

    fn next_due_at_end(&self, state: &mut State) -> Option<i64> {
        self.waiting.next_due(state)
    }

    fn fire_next_at_end(&mut self, state: &mut State, out: &mut Output) {
        self.release(state, out).unwrap_or_else(|error| state.report_malformed(error));
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        let has_frames = |it: &Self| it.frames.columns.iter().any(|it| it.lag.is_none());
        match (old.frames.size, self.frames.size) {
            _ if !has_frames(self) => {}
            (Size::Rows(was), Size::Rows(now)) | (Size::Time(was), Size::Time(now))
                if now <= was && has_frames(old) => {}
            (was, now) if was == now && (has_frames(old) || now == Size::All) => {}
            _ => return Err("it has not kept the rows that the new `size` covers".into()),
        }
        let mut evolution = Evolution::default();
        self.config.mapping(&old.config, None)?.describe("the rows that wait", &mut evolution);
        let added = self.emits[self.fields().len()..]
            .iter()
            .zip(self.sources(old)?)
            .filter(|it| it.1.is_none());
        let describe = |(field, _): (&Field, _)| {
            format!("`{}`, null while it would cover earlier rows", field.name)
        };
        evolution.starts_empty.extend(added.map(describe));
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        let mapping = self.config.mapping(&old.config, None)?;
        if !mapping.is_identity {
            self.waiting.rewrite(state, |value, out| Event::remap(value, &mapping, out));
        }
        let sources = self.sources(old)?;
        if sources.iter().copied().ne((0..old.frames.columns.len()).map(Some)) {
            self.frames.migrate(&old.frames, &sources, state);
        }
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let waiting = self.waiting.values(state, key).into_iter();
        let waiting =
            waiting.filter_map(|(_, it)| Some(as_value(Event::read(&it).ok()?.row, self.fields())));
        let waiting = waiting.collect();
        let rows = self.frames.count(state, key).map(Value::Int);
        vec![("waiting", waiting), ("rows", rows.into_iter().collect())]
    }
}
