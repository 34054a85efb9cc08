//! The `lookup` bolt whose table is a stream, which is its last input.
//!
//! Map 1 has the rows of the table. Until the table's first snapshot has come, tuples wait in map 2, as
//! [`Event`]s.

use gale_operator::{
    Bolt, Evolution, Fault, Op, OpenContext, Options, Output, Problem, StateSchema, StreamKind,
    Takes, suggest,
};
use gale_state::State;
use gale_tuple::abi::{Action, Anchors};
use gale_tuple::{Field, Reader, Value, write};
use hashbrown::HashMap;

use super::{NEVER_INSERTED, RowSet, StoredRow};
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::emit::{dead_letter, emit_at};
use crate::field_mapping::FieldMapping;
use crate::inputs::{as_value, copy_field, has_null, names};
use crate::keyed_process::{
    self, Event, ExpiringMap, Key, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple, SortKey,
};

/// How much of the rows that were just deleted is kept.
const DELETED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Missing {
    DeadLetter,
    Keep,
    Drop,
}

pub struct StreamLookup {
    config: KeyedProcessConfig,
    /// For each input, the fields under `match`.
    keys: Vec<Vec<usize>>,
    /// The indexes of the table's fields that are added to a tuple.
    added: Vec<usize>,
    emits: Vec<Field>,
    missing: Missing,
    takes_first: bool,
    rows: RowSet,
    waiting: ExpiringMap,
    is_loaded: bool,
    /// The rows that were deleted since the last checkpoint. Each may be half of an update, and a tuple
    /// that comes between the halves must not find its row missing.
    deleted: HashMap<Key, Vec<u8>>,
    deleted_bytes: usize,
}

/// Reads a name, a list of names, or a map of names.
fn pairs(value: &Value) -> Option<Vec<(&str, &str)>> {
    let all: Option<Vec<_>> = match value {
        Value::Map(all) => all.iter().map(|(name, it)| Some((&**name, it.as_str()?))).collect(),
        Value::List(all) => all.iter().map(|it| it.as_str().map(|it| (it, it))).collect(),
        _ => value.as_str().map(|it| vec![(it, it)]),
    };
    all.filter(|it| !it.is_empty())
}

impl BuiltinBolt for StreamLookup {
    const NAME: &'static str = "lookup-stream";
    const STATE: StateReader = keyed_process::state_reader::<Self>();
    const IS_INTERNAL: bool = true;
    const TELLS_INPUTS_APART: bool = true;

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        options.text("table");
        let missing = [
            ("dead-letter", Missing::DeadLetter),
            ("keep", Missing::Keep),
            ("drop", Missing::Drop),
        ];
        let missing = options.choice("missing", &missing).unwrap_or(Missing::DeadLetter);
        let takes_first =
            options.choice("duplicates", &[("error", false), ("first", true)]) == Some(true);
        ["match", "fields"].into_iter().for_each(|name| options.require(name));
        let matched = options.typed(
            "match",
            "a field of the table for each field of the key, as in `{ customer: id }`",
            pairs,
        );
        let expected =
            "fields of the table, as in `[country]`; a `select` can give them other names";
        let wanted = options
            .typed("fields", expected, |it| pairs(it).filter(|_| !matches!(it, Value::Map(_))));
        let [tuples, table] = context.inputs else {
            options.add(Problem::at(
                &["inputs"],
                "with a stream as its table, `lookup` has one other input",
                "join the others in a `select`",
            ));
            return None;
        };
        let mut index_in = |option, input: &gale_tuple::abi::Input, name: &str| {
            let index = names(&input.fields).position(|it| it == name);
            if index.is_none() {
                let help = suggest(name, &Vec::from_iter(names(&input.fields)));
                options.refuse(option, format!("`{}` emits no field `{name}`", input.source), help);
            }
            index
        };
        let keys = matched?.into_iter().map(|(own, other)| {
            index_in("match", tuples, own).zip(index_in("match", table, other))
        });
        let (by, key): (Vec<_>, Vec<_>) = keys.collect::<Option<_>>()?;
        let added: Vec<usize> = wanted?
            .into_iter()
            .map(|(name, _)| index_in("fields", table, name))
            .collect::<Option<_>>()?;
        let mut emits = tuples.fields.clone();
        for field in added.iter().map(|&at| &table.fields[at]) {
            if names(&emits).any(|it| it == field.name) {
                options.refuse(
                    "fields",
                    format!("the tuples have a field `{}` already", field.name),
                    "rename one of them with a `select`",
                );
            }
            emits.push(field.clone());
        }
        // Of a table that only appends, the latest row of each key counts.
        let kind = Some(context.kinds[1].clone())
            .filter(StreamKind::has_deletes)
            .unwrap_or(StreamKind::Upsert(key.clone()));
        Some(Self {
            config: KeyedProcessConfig::untimed(context),
            keys: vec![by, key],
            added,
            emits,
            missing,
            takes_first,
            rows: RowSet::new(1, &table.fields, &kind),
            waiting: ExpiringMap::new(2, 0),
            is_loaded: false,
            deleted: HashMap::new(),
            deleted_bytes: 0,
        })
    }

    fn emits(&self) -> &[Field] {
        &self.emits
    }

    fn takes(_: &Value) -> Vec<Takes> {
        vec![
            Takes::Appends(Some("use `join` with no interval, which follows both sides".into())),
            Takes::Table,
        ]
    }

    fn group_by(&self) -> Vec<Vec<usize>> {
        self.keys.clone()
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        Some(self.config.state_descriptor("the table of a lookup".into(), ""))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        self.config.clone().open(self, opening)
    }
}

impl StreamLookup {
    fn change_table(
        &mut self,
        state: &mut State,
        KeyedTuple { op, row, key, .. }: KeyedTuple<'_>,
    ) -> Result<(), String> {
        let prefix = SortKey::of(&[]);
        let (place, mut stored) = match op {
            Op::Delete => self.rows.find(state, key, &prefix, row).ok_or(NEVER_INSERTED)?,
            Op::Insert => {
                let place = self.rows.place(prefix, row);
                let equal =
                    if self.rows.has_key() { None } else { self.rows.get(state, key, &place) };
                (
                    place,
                    equal.unwrap_or_else(|| StoredRow { row: row.into(), ..StoredRow::default() }),
                )
            }
        };
        stored.count += op.sign();
        self.rows.put(state, key, &place, &stored);
        if op == Op::Delete {
            if self.deleted_bytes > DELETED_BYTES {
                self.save(state);
            }
            self.deleted_bytes += key.len() + stored.row.len();
            self.deleted.insert(key.into(), stored.row);
        }
        Ok(())
    }

    /// Appends the tuple with the fields of its row, and returns whether it has.
    fn extend(
        &mut self,
        state: &mut State,
        key: &[u8],
        row: &[u8],
        rows: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let found = if has_null(key) {
            Vec::new()
        } else {
            self.rows.first(state, key, &SortKey::of(&[]), 2)
        };
        let table = &self.config.inputs[1].source;
        if !self.takes_first && found.iter().map(|(_, it)| it.count).sum::<i64>() > 1 {
            return Err(format!(
                "`{table}` has several rows for its key. To take any, write `duplicates: first`"
            ));
        }
        let found = found
            .first()
            .map(|(_, it)| &it.row)
            .or(self.deleted.get(key).filter(|_| !has_null(key)));
        match (found, self.missing) {
            (None, Missing::DeadLetter) => {
                return Err(format!(
                    "`{table}` has no row for its key. To go on, write `missing: keep` or `drop`"
                ));
            }
            (None, Missing::Drop) => return Ok(false),
            _ => {}
        }
        let mut values = Reader::new(row);
        values.list().map_err(|error| error.to_string())?;
        write::list(rows, self.emits.len());
        rows.extend_from_slice(values.rest());
        self.added
            .iter()
            .for_each(|&field| copy_field(found.map_or(&[], |it| it), Some(field), rows));
        Ok(true)
    }

    fn mappings(&self, old: &Self) -> Result<[FieldMapping; 2], String> {
        Ok([self.config.mapping(&old.config, Some(0))?, self.config.mapping(&old.config, Some(1))?])
    }
}

impl KeyedProcessFunction for StreamLookup {
    fn of_state(schema: &StateSchema) -> Option<Self> {
        Self::of_schema(schema)
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, out: &mut Output) {
        let KeyedTuple { id, input, row, key, event_stamp: stamp, .. } = tuple;
        let result = match input {
            1 => self.change_table(state, tuple),
            _ if self.is_loaded => self.extend(state, key, row, &mut out.rows).map(|is_kept| {
                is_kept.then(|| out.cover_last_row(0, Anchors::One(id)));
            }),
            _ => {
                let mut value = Vec::new();
                Event { stamp, row }.save(&mut value);
                self.waiting.push(
                    state,
                    key,
                    (if stamp.has_time() { stamp.time } else { 0 }, 0),
                    &value,
                );
                Ok(())
            }
        };
        result.unwrap_or_else(|error| out.actions.push(Action::Reject(id, error.into())));
    }

    fn awaited_table(&self) -> Option<usize> {
        (!self.is_loaded).then_some(1)
    }

    fn table_loaded(&mut self) {
        self.is_loaded = true;
    }

    fn is_overdue(&self, state: &mut State) -> bool {
        self.is_loaded && self.waiting.next_due(state).is_some()
    }

    fn emit_gathered(&mut self, state: &mut State, _: bool, out: &mut Output) -> bool {
        let mut value = Vec::new();
        for _ in 0..4096 {
            let is_due = self.is_loaded && !out.is_full();
            let Some((key, _)) =
                is_due.then(|| self.waiting.take_next(state, &mut value)).flatten()
            else {
                break;
            };
            let Ok(Event { stamp, row }) =
                Event::read(&value).map_err(|error| state.report_malformed(error))
            else {
                break;
            };
            match self.extend(state, &key, row, &mut out.rows) {
                Ok(is_kept) => _ = is_kept.then(|| emit_at(stamp, 0, out)),
                Err(error) => dead_letter(
                    row,
                    &self.config.inputs[0].fields,
                    "a tuple that waited for the table".into(),
                    error,
                    out,
                ),
            }
        }
        self.is_overdue(state)
    }

    fn save(&mut self, _: &mut State) {
        self.deleted.clear();
        self.deleted_bytes = 0;
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        let ([_, table], mut evolution) = (self.mappings(old)?, Evolution::default());
        self.rows
            .describe(&old.rows, &table, "the rows of the table", &mut evolution)
            .map(|()| evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        let [tuples, table] = self.mappings(old)?;
        self.rows.migrate(&table, state);
        self.waiting.rewrite(state, |value, out| Event::remap(value, &tuples, out));
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let waiting = self.waiting.values(state, key).into_iter();
        let waiting = waiting.filter_map(|(_, it)| {
            Some(as_value(Event::read(&it).ok()?.row, &self.config.inputs[0].fields))
        });
        vec![("waiting", waiting.collect()), ("rows", self.rows.show(state, key))]
    }
}
