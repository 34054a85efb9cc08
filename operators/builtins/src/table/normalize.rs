//! The bolt that Gale adds after a source of changes by key. It remembers each key's row, so that its
//! readers get a delete with all the values of each row that is replaced. Flink calls this
//! `ChangelogNormalize`.
//!
//! Schedule 1 has each key's row, after the generation in which it was last inserted. Each snapshot and
//! each truncation begins a generation, and ends by deleting the rows of the earlier ones.
//!
//! Generations are even. One more marks a row with an [`UNREADABLE`] value. Readers do not have such a row,
//! but a change that repairs it may leave out its other values.

use gale_operator::changes::{OP, log};
use gale_operator::{
    Bolt, Evolution, Fault, Op, OpenContext, Options, Output, StateSchema, StreamKind, key,
};
use gale_state::{State, UNSCHEDULED};
use gale_tuple::abi::Action;
use gale_tuple::{Field, Reader, Row, Token, Value, write};

use super::Cause;
use crate::aggregate::NULL;
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::field_mapping::FieldMapping;
use crate::inputs::{as_value, copy_field, has_null, names};
use crate::keyed_process::{self, Key, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple};
use crate::time::ClosedTime;

const ROWS: u8 = 1;

/// The name of the record, in each key group, that has the generation.
const GENERATION: u8 = 8;

/// Some bytes in MessagePack, which stand for a value that the source could not read.
const UNREADABLE: &[u8] = b"\xc4\x0c\xc1unreadable\xc1";

pub struct Normalize {
    config: KeyedProcessConfig,
    emits: Vec<Field>,
    /// The index in the input of each of `emits`.
    visible: Vec<usize>,
    /// The indexes of those fields of a [`log`] that the input has.
    op: Option<usize>,
    own_key: Option<usize>,
    old_key: Option<usize>,
    unchanged: Option<usize>,
    generation: ClosedTime,
    /// The tuple that has ended a generation, until the rows of the earlier ones are deleted.
    sweep: Option<Cause>,
    has_peers: bool,
    /// Reusable buffers for the records of the new row and the old one.
    new: Vec<u8>,
    old: Vec<u8>,
}

impl BuiltinBolt for Normalize {
    const NAME: &'static str = "normalize";
    const STATE: StateReader = keyed_process::state_reader::<Self>();
    const IS_INTERNAL: bool = true;

    fn read(_: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let fields = &context.inputs[0].fields;
        let [op, own_key, old_key, unchanged] = [OP, log::KEY, log::OLD_KEY, log::UNCHANGED]
            .map(|name| names(fields).position(|it| it == name));
        let visible = Vec::from_iter(
            (0..fields.len()).filter(|&at| !log::HIDDEN.contains(&&*fields[at].name)),
        );
        Some(Self {
            config: KeyedProcessConfig::untimed(context),
            emits: visible.iter().map(|&at| fields[at].clone()).collect(),
            visible,
            op,
            own_key,
            old_key,
            unchanged,
            generation: ClosedTime::in_record(vec![GENERATION], 0),
            sweep: None,
            has_peers: false,
            new: Vec::new(),
            old: Vec::new(),
        })
    }

    fn emits(&self) -> &[Field] {
        &self.emits
    }

    fn kind(&self, inputs: &[StreamKind]) -> StreamKind {
        let kind =
            inputs[0].key().map_or(StreamKind::Retract, |key| StreamKind::Upsert(key.into()));
        kind.through(|field| self.visible.iter().position(|it| *it == field))
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        Some(self.config.state_descriptor("the row of each key".into(), ""))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        self.config.clone().open(Self { has_peers: opening.setup.tasks > 1, ..self }, opening)
    }
}

/// The value of a field, unless it is missing or null.
fn value_of<'a>(values: &[&'a [u8]], index: Option<usize>) -> Option<&'a [u8]> {
    values.get(index?).copied().filter(|it| *it != NULL)
}

/// The row of a record, if readers have it.
fn row_of(record: &[u8]) -> Option<&[u8]> {
    let (generation, row) = record.split_first_chunk()?;
    (i64::from_le_bytes(*generation) % 2 == 0).then_some(row)
}

impl Normalize {
    fn apply(
        &mut self,
        state: &mut State,
        tuple: &KeyedTuple<'_>,
        out: &mut Output,
    ) -> Result<(), String> {
        let (cause, mut reader) =
            (Cause::of(tuple), Row(tuple.row).seek(0).map_err(|it| it.to_string())?);
        let values =
            smallvec::SmallVec::<[&[u8]; 24]>::from_iter(std::iter::from_fn(|| reader.skip().ok()));
        let op = match value_of(&values, self.op).and_then(|it| Reader::new(it).token().ok()) {
            None => Op::Insert,
            Some(Token::Str(word)) if self.own_key.is_some() && word == log::FINAL.as_bytes() => {
                state.put_scheduled(ROWS, tuple.key, None);
                return Ok(());
            }
            Some(Token::Str(word))
                if self.own_key.is_some() && !matches!(word, b"insert" | b"delete") =>
            {
                return self.control(word, cause);
            }
            Some(token) => Op::parse(token)?,
        };
        let is_keyless = self.own_key.is_some() && value_of(&values, self.own_key).is_none();
        self.old.clear();
        self.new.clear();
        if is_keyless {
            if op == Op::Insert {
                self.write_record(&values)?;
            }
            value_of(&values, self.old_key)
                .into_iter()
                .for_each(|row| cause.emit(row, Some(Op::Delete), true, out));
            self.new
                .get(8..)
                .into_iter()
                .for_each(|row| cause.emit(row, Some(Op::Insert), true, out));
            return Ok(());
        }
        let mut old_key = Vec::new();
        if let Some(index) = self.old_key.filter(|&it| value_of(&values, Some(it)).is_some()) {
            key::write(tuple.row, &[index], &mut old_key);
        }
        let old_key = if old_key.is_empty() { tuple.key } else { &old_key };
        self.old.extend_from_slice(state.scheduled(ROWS, old_key).unwrap_or_default());
        if op == Op::Insert {
            self.write_record(&values)?;
        } else if self.old.is_empty() && self.own_key.is_none() && has_null(tuple.key) {
            return Err(
                "it is a delete whose key is null; of a tombstone, `pick` the key from `$key`"
                    .into(),
            );
        }
        let [old, new] = [&self.old, &self.new].map(|record| row_of(record));
        // A key that is taken over must lose its row first.
        if old_key != tuple.key {
            state.put_scheduled(ROWS, old_key, None);
            let replaced = state.scheduled(ROWS, tuple.key).and_then(row_of);
            replaced.into_iter().for_each(|row| cause.emit(row, Some(Op::Delete), true, out));
        }
        state.put_scheduled(ROWS, tuple.key, (op == Op::Insert).then_some(&self.new));
        if old != new {
            old.into_iter().for_each(|row| cause.emit(row, Some(Op::Delete), true, out));
            new.into_iter().for_each(|row| cause.emit(row, Some(Op::Insert), true, out));
        }
        Ok(())
    }

    /// Writes the new record, with the values that the source has left out taken from the old one.
    fn write_record(&mut self, values: &[&[u8]]) -> Result<(), String> {
        let unchanged =
            value_of(values, self.unchanged).and_then(|it| Reader::new(it).read::<Vec<i64>>().ok());
        let has = |index: i64| unchanged.as_ref().is_some_and(|it| it.contains(&index));
        let mut is_readable = true;
        // Only a source with a key of its own ends generations, and each scheduled record takes memory.
        let generation = if self.own_key.is_some() { self.generation.get() } else { UNSCHEDULED };
        self.new.extend_from_slice(&generation.to_le_bytes());
        write::list(&mut self.new, self.visible.len());
        for (place, index) in self.visible.iter().enumerate() {
            let start = self.new.len();
            match self.old.get(8..) {
                _ if has(!(*index as i64)) => write::raw(&mut self.new, UNREADABLE),
                _ if !has(*index as i64) => {
                    write::raw(&mut self.new, values.get(*index).unwrap_or(&NULL));
                    continue;
                }
                Some(old) => copy_field(old, Some(place), &mut self.new),
                None => {
                    return Err(format!(
                        "it leaves out `{}`, and its row has not come before",
                        self.emits[place].name
                    ));
                }
            }
            is_readable &= self.new[start..] != *UNREADABLE;
        }
        if !is_readable {
            self.new[..8].copy_from_slice(&(generation | 1).to_le_bytes());
        }
        Ok(())
    }

    fn control(&mut self, word: &[u8], cause: Cause) -> Result<(), String> {
        let (begins, ends) = match str::from_utf8(word).unwrap_or_default() {
            log::HEARTBEAT => return Ok(()),
            log::BEGIN_SNAPSHOT => (true, false),
            log::END_SNAPSHOT => (false, true),
            log::TRUNCATE => (true, true),
            _ => return Op::parse(Token::Str(word)).map(drop),
        };
        if self.has_peers {
            return Err("it empties the table, which needs a spout with `parallelism: 1`".into());
        }
        self.generation.advance_to(self.generation.get() + 2 * i64::from(begins));
        self.sweep = ends.then_some(cause);
        Ok(())
    }

    fn primary_key(&self) -> String {
        let (key, fields) = (self.config.kinds[0].key(), &self.config.inputs[0].fields);
        Vec::from_iter(key.unwrap_or_default().iter().map(|&at| &*fields[at].name)).join(", ")
    }

    fn mapping(&self, old: &Self) -> Result<FieldMapping, String> {
        let [was, now] = [old, self]
            .map(|it| it.config.keys[0].iter().map(|&at| &*it.config.inputs[0].fields[at].name));
        FieldMapping::new(
            &old.emits,
            &self.emits,
            &Vec::from_iter(was.zip(now).map(<[&str; 2]>::from)),
        )
    }
}

impl KeyedProcessFunction for Normalize {
    fn of_state(schema: &StateSchema) -> Option<Self> {
        Self::of_schema(schema)
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, out: &mut Output) {
        if let Err(error) = self.apply(state, &tuple, out) {
            out.actions.push(Action::Reject(tuple.id, error.into()));
        }
    }

    fn is_full(&self) -> bool {
        self.sweep.is_some()
    }

    fn emit_gathered(&mut self, state: &mut State, has_inputs: bool, out: &mut Output) -> bool {
        while let Some(cause) = self.sweep.filter(|_| !out.is_full()) {
            let first = state
                .first_scheduled(ROWS)
                .filter(|(generation, _)| *generation < self.generation.get());
            let Some(key) = first.map(|(_, key)| Key::from_slice(key)) else {
                self.sweep = None;
                break;
            };
            let row = state.scheduled(ROWS, &key).and_then(row_of);
            row.into_iter().for_each(|row| cause.emit(row, Some(Op::Delete), has_inputs, out));
            state.put_scheduled(ROWS, &key, None);
        }
        self.sweep.is_some()
    }

    fn upgrade(&mut self, state: &mut State) {
        self.generation.load(state);
    }

    fn save(&mut self, state: &mut State) {
        self.generation.save(state);
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        let (mut evolution, [was, now]) =
            (Evolution::default(), [old, self].map(Self::primary_key));
        if self.own_key.is_some() && was != now {
            return Err(format!("its `primary_key` was [{was}], and would be [{now}]"));
        }
        self.mapping(old)?.describe("the rows of the table", &mut evolution);
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        let (mapping, prefix) = (self.mapping(old)?, State::schedule_prefix(ROWS));
        for group in state.key_group_range().filter(|_| !mapping.is_identity) {
            state.scan_builtin_records(group, prefix..=prefix, |state, name, record| {
                let (generation, row) = record.split_at(record.len().min(8));
                generation.clone_into(&mut self.new);
                mapping.write(row, &mut self.new);
                state.put_scheduled(ROWS, &name[1..], Some(&self.new));
            });
        }
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let row = state.scheduled(ROWS, key).and_then(row_of);
        vec![("rows", Vec::from_iter(row.map(|row| as_value(row, &self.emits))))]
    }
}
