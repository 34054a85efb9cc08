//! The `aggregate` bolt, which keeps one row of running aggregates for each key.
//!
//! Each key has a [`Group`] in schedule 1, and the values of its [cells](super::cell) in map 2.

use gale_operator::{
    Bolt, EventOrder, Evolution, Fault, Op, OpenContext, Options, Output, Problem, Stamp,
    StateSchema, StreamKind, Takes, key,
};
use gale_state::{State, UNSCHEDULED};
use gale_tuple::abi::Action;
use gale_tuple::{DecodeError, Field, Reader, Value, write};
use hashbrown::HashMap;

use super::cell::{Cell, CellType, Values};
use super::expiry::KeyExpiry;
use super::{Cause, NEVER_INSERTED};
use crate::aggregate::{Aggregate, Function, read_aggregates};
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::emit::{dead_letter, emit_at};
use crate::field_mapping::FieldMapping;
use crate::inputs::{as_value, names};
use crate::keyed_process::{
    self, Key, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple, SortedMap,
};

const GROUPS: u8 = 1;

/// The key of a bolt that is not grouped by fields.
const NO_KEY: &[u8] = &[0x90];

pub struct GroupAggregate {
    config: KeyedProcessConfig,
    fields: Vec<Field>,
    /// The key's fields, and then one for each column.
    emits: Vec<Field>,
    /// Each aggregate, with the index of its cell. Those that are written the same share one.
    columns: Vec<(Aggregate, usize)>,
    cells: Vec<CellType>,
    values: SortedMap,
    expiry: KeyExpiry,
    /// The groups that the present batch has changed, and where each key is among them.
    changed: Vec<(Key, Group, Cause)>,
    places: HashMap<Key, usize>,
    /// What the present tuple contributes to each cell.
    arguments: Vec<Vec<u8>>,
}

/// As a stored format this is [`UNSCHEDULED`], and then its fields in order.
struct Group {
    rows: i64,
    /// The row that readers have, or nothing.
    emitted: Vec<u8>,
    cells: Vec<Cell>,
}

impl BuiltinBolt for GroupAggregate {
    const NAME: &'static str = "aggregate";
    const STATE: StateReader = keyed_process::state_reader::<Self>();

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let (fields, mut emits, expiry) =
            (context.fields(options), context.key_fields(), KeyExpiry::read(options));
        let named =
            read_aggregates(options, Self::NAME, &fields, |parser, text| parser.parse(text))?;
        let (mut columns, mut cells) = (Vec::new(), Vec::<CellType>::new());
        for (name, aggregate) in named {
            let path = ["with", "aggregates", &name];
            if names(&emits).any(|it| it == name) {
                options.add(
                    Problem::at(&path, format!("its key has a field `{name}`"), "rename this one")
                        .in_key(),
                );
            } else if let Some(help) =
                CellType::alternative(aggregate.function).filter(|_| context.has_deletes())
            {
                options.add(Problem::at(
                    &path,
                    format!("`{aggregate}` cannot take back a row that is deleted"),
                    help,
                ));
            }
            emits.push(Field::new(&name, aggregate.result_type()));
            let known = cells.iter().position(|it| it.aggregate.is_same_as(&aggregate));
            columns.push((aggregate.clone(), known.unwrap_or(cells.len())));
            cells.extend(known.is_none().then(|| CellType::new(aggregate, context.has_deletes())));
        }
        Some(Self {
            config: KeyedProcessConfig::untimed(context),
            fields,
            emits,
            columns,
            arguments: vec![Vec::new(); cells.len()],
            cells,
            values: SortedMap::new(2, 0),
            expiry,
            changed: Vec::new(),
            places: HashMap::new(),
        })
    }

    fn emits(&self) -> &[Field] {
        &self.emits
    }

    fn takes(_: &Value) -> Vec<Takes> {
        vec![Takes::Table]
    }

    fn kind(&self, _: &[StreamKind]) -> StreamKind {
        StreamKind::Upsert((0..self.key_fields().len()).collect())
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        let cells = Vec::from_iter(self.cells.iter().map(|it| it.aggregate.to_string()));
        Some(self.config.state_descriptor(format!("aggregate {}", cells.join(", ")), ""))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        self.config.clone().open(self, opening)
    }
}

impl Group {
    fn empty(cells: &[CellType]) -> Self {
        Self { rows: 0, emitted: Vec::new(), cells: cells.iter().map(CellType::empty).collect() }
    }

    fn load(cells: &[CellType], record: &[u8]) -> Result<Self, DecodeError> {
        let reader = &mut Reader::new(record.get(8..).unwrap_or_default());
        let (rows, emitted) = (reader.read()?, reader.read::<&[u8]>()?.into());
        Ok(Self {
            rows,
            emitted,
            cells: cells.iter().map(|it| it.load(reader)).collect::<Result<_, _>>()?,
        })
    }

    fn store(&self, state: &mut State, key: &[u8], record: &mut Vec<u8>) {
        record.clear();
        record.extend_from_slice(&UNSCHEDULED.to_le_bytes());
        write::int(record, self.rows);
        write::bytes(record, &self.emitted);
        self.cells.iter().for_each(|cell| cell.save(record));
        state.put_scheduled(
            GROUPS,
            key,
            Some(&record[..]).filter(|_| self.rows > 0 || !self.emitted.is_empty()),
        );
    }
}

impl GroupAggregate {
    fn key_fields(&self) -> &[Field] {
        &self.emits[..self.emits.len() - self.columns.len()]
    }

    fn load(&self, state: &mut State, key: &[u8]) -> Group {
        let found = state.scheduled(GROUPS, key).map(|record| Group::load(&self.cells, record));
        let found = found.and_then(|it| it.map_err(|error| state.report_malformed(error)).ok());
        found.unwrap_or_else(|| Group::empty(&self.cells))
    }

    fn apply(&mut self, state: &mut State, tuple: &KeyedTuple<'_>) -> Result<(), String> {
        let KeyedTuple { op, row, key, event_stamp, .. } = *tuple;
        for (cell, argument) in self.cells.iter().zip(&mut self.arguments) {
            cell.aggregate.write_argument(row, &self.fields, argument)?;
        }
        let at = match self.places.get(key) {
            Some(&at) => at,
            None => {
                let group = self.load(state, key);
                if op == Op::Delete && group.rows == 0 {
                    return self.missing_row();
                }
                self.places.insert(key.into(), self.changed.len());
                self.changed.push((key.into(), group, Cause::of(tuple)));
                self.changed.len() - 1
            }
        };
        let (_, group, cause) = &mut self.changed[at];
        if op == Op::Delete && group.rows == 0 {
            return self.missing_row();
        }
        (group.rows, *cause) = (group.rows + op.sign(), Cause::of(tuple));
        let by_arrival =
            EventOrder { time: Stamp::NEVER, sequence: group.rows, ..EventOrder::default() };
        let order = if event_stamp.has_time() { event_stamp.place() } else { by_arrival };
        for ((own, cell), argument) in self.cells.iter().zip(&mut group.cells).zip(&self.arguments)
        {
            own.apply(cell, (op, argument, order), Values { map: &mut self.values, state, key });
        }
        if group.rows == 0 {
            group.cells = Group::empty(&self.cells).cells;
            self.values.clear(state, key);
        }
        Ok(())
    }

    /// The row of a delete may have expired, and is otherwise a mistake in the input.
    fn missing_row(&self) -> Result<(), String> {
        if self.expiry.is_on() { Ok(()) } else { Err(NEVER_INSERTED.into()) }
    }

    /// Replaces `row` by the group's row. As in SQL, a group with no rows has one only if there is no key.
    fn write_row(
        &mut self,
        state: &mut State,
        key: &[u8],
        group: &Group,
        row: &mut Vec<u8>,
        out: &mut Output,
    ) {
        row.clear();
        if group.rows == 0 && key != NO_KEY {
            return;
        }
        let key_row = key::restore(key, self.key_fields());
        let mut key_values = Reader::new(&key_row);
        let length = key_values.list().unwrap_or(0);
        write::list(row, self.emits.len());
        row.extend_from_slice(key_values.rest());
        for ((aggregate, cell), field) in self.columns.iter().zip(&self.emits[length..]) {
            let values = Values { map: &mut self.values, state, key };
            if let Err(error) =
                self.cells[*cell].finish(aggregate, &group.cells[*cell], values, row)
            {
                let error =
                    format!("`{}`: {error}. The key has no row while that is so", field.name);
                dead_letter(&key_row, self.key_fields(), "the row of this key".into(), error, out);
                return row.clear();
            }
        }
    }

    /// For each cell, the index of the one in `old` whose state it takes over.
    fn sources(&self, old: &Self) -> Result<Vec<Option<usize>>, String> {
        let source = |CellType { aggregate, .. }: &CellType| {
            let is_whole = aggregate.function == Function::Collect && aggregate.field.is_none();
            let found = old.cells.iter().position(|it| it.aggregate.is_same_as(aggregate));
            let Some(index) = found.filter(|_| !is_whole || self.fields == old.fields) else {
                return Ok(None);
            };
            let (was, now) = (old.cells[index].aggregate.input_type(), aggregate.input_type());
            match now.admits(was) {
                true => Ok(Some(index)),
                false => Err(format!("it has `{aggregate}` as {was}, and would have it as {now}")),
            }
        };
        self.cells.iter().map(source).collect()
    }

    /// Readers match the rows that they have by name, and a delete must have what they then hold.
    fn emitted_mapping(&self, old: &Self) -> Result<FieldMapping, String> {
        let renamed = names(old.key_fields()).zip(names(self.key_fields())).map(<[&str; 2]>::from);
        FieldMapping::new(&old.emits, &self.emits, &Vec::from_iter(renamed))
    }
}

impl KeyedProcessFunction for GroupAggregate {
    fn of_state(schema: &StateSchema) -> Option<Self> {
        Self::of_schema(schema)
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, out: &mut Output) {
        if let Err(error) = self.apply(state, &tuple) {
            out.actions.push(Action::Reject(tuple.id, error.into()));
        }
    }

    fn emit_gathered(&mut self, state: &mut State, has_inputs: bool, out: &mut Output) -> bool {
        if has_inputs {
            self.places.clear();
            self.changed.reverse();
        }
        let (mut row, mut record) = (Vec::new(), Vec::new());
        while let Some((key, mut group, cause)) = self.changed.pop_if(|_| !out.is_full()) {
            self.write_row(state, &key, &group, &mut row, out);
            if row != group.emitted {
                for (row, op) in [(&group.emitted, Op::Delete), (&row, Op::Insert)] {
                    if !row.is_empty() {
                        cause.emit(row, Some(op), has_inputs, out);
                    }
                }
                std::mem::swap(&mut group.emitted, &mut row);
            }
            group.store(state, &key, &mut record);
            self.expiry.touch(state, &key, group.rows > 0);
        }
        !self.changed.is_empty()
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.expiry.next_due(state)
    }

    fn fire_next(&mut self, state: &mut State, _: &mut Output) {
        if let Some(key) = KeyExpiry::take_next(state) {
            state.put_scheduled(GROUPS, &key, None);
            self.values.clear(state, &key);
        }
    }

    /// Emits the one row of a bolt with no key that has had no input.
    fn finish(&mut self, state: &mut State, out: &mut Output) {
        let is_owner = self.key_fields().is_empty() && state.has_group(state.group_of(NO_KEY));
        if is_owner && !self.expiry.is_on() && state.scheduled(GROUPS, NO_KEY).is_none() {
            let (mut group, mut row) = (Group::empty(&self.cells), Vec::new());
            self.write_row(state, NO_KEY, &group, &mut row, out);
            out.rows.extend_from_slice(&row);
            Op::Insert.append_to(&mut out.rows, 0);
            emit_at(Stamp::NONE, 0, out);
            group.emitted = row;
            group.store(state, NO_KEY, &mut Vec::new());
        }
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        let (sources, mut evolution) = (self.sources(old)?, Evolution::default());
        self.emitted_mapping(old)?;
        self.expiry.describe(old.expiry, &mut evolution);
        let columns = self.columns.iter().zip(&self.emits[self.key_fields().len()..]);
        let added = columns.filter(|((_, cell), _)| sources[*cell].is_none());
        evolution.starts_empty.extend(
            added.map(|(_, it)| format!("`{}`, null for the keys that have rows", it.name)),
        );
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        self.expiry.migrate(old.expiry, GROUPS, state);
        let (sources, mapping) = (self.sources(old)?, self.emitted_mapping(old)?);
        if mapping.is_identity && sources.iter().copied().eq((0..old.cells.len()).map(Some)) {
            return Ok(false);
        }
        let (prefix, mut record) = (State::schedule_prefix(GROUPS), Vec::new());
        for key_group in state.key_group_range() {
            state.scan_builtin_records(key_group, prefix..=prefix, |state, name, _| {
                let (key, mut emitted) = (&name[1..], Vec::new());
                let was = old.load(state, key);
                for (_, gone) in
                    old.cells.iter().enumerate().filter(|(at, _)| !sources.contains(&Some(*at)))
                {
                    gone.clear(Values { map: &mut self.values, state, key });
                }
                if !was.emitted.is_empty() {
                    mapping.write(&was.emitted, &mut emitted);
                }
                let cells = sources.iter().zip(&self.cells).map(|(source, own)| match source {
                    Some(index) => was.cells[*index].clone(),
                    None if was.rows == 0 => own.empty(),
                    None => Cell::UNKNOWN,
                });
                Group { rows: was.rows, emitted, cells: cells.collect() }.store(
                    state,
                    key,
                    &mut record,
                );
            });
        }
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let row = Some(self.load(state, key).emitted).filter(|it| !it.is_empty());
        vec![("rows", Vec::from_iter(row.map(|row| as_value(&row, &self.emits))))]
    }
}
