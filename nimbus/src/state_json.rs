//! Writes a bolt's state as JSON Lines, one line for each key, and holds no line of a user's bolt whole
//! in memory.

use std::io::{self, Write};
use std::sync::Arc;

use gale_operator::{Catalogue, Kind, Role, StateSchema, json, key, suggest};
use gale_proto::{Checkpoint, Topology};
use gale_state::{Cell, Items, KeyCursor, KeyState, State};
use gale_tuple::{Encode, EncodeRow, Field, Reader, Time, Type, Value};

use crate::RequestError;
use crate::evolution::typed_fields;

const BUFFER_BYTES: usize = 64 << 10;

/// Each field with no type doubles the keys to try, so a key that is looked up has at most this many.
const MAX_UNTYPED_FIELDS: usize = 8;

/// What it takes to find and to show the state of one bolt.
#[derive(Clone)]
pub struct StatefulBolt {
    id: String,
    key: Vec<Field>,
    /// Present for a built-in.
    built_in: Option<(Arc<dyn Kind>, StateSchema)>,
}

struct Printer<'a, W> {
    state: &'a mut State,
    out: &'a mut W,
    text: Vec<u8>,
}

impl StatefulBolt {
    pub fn find(
        topology: &Topology,
        checkpoint: &Checkpoint,
        id: &str,
        catalogue: &Catalogue,
    ) -> Result<Self, RequestError> {
        let Some(bolt) = topology.component(id).filter(|it| it.is_stateful) else {
            let ids = Vec::from_iter(
                topology.components.iter().filter(|it| it.is_stateful).map(|it| &it.id),
            );
            let help = if ids.is_empty() {
                String::new()
            } else {
                format!("\n  help: {}", suggest(id, &ids))
            };
            let name = &topology.name;
            return Err(RequestError::NotFound(format!(
                "`{name}` has no stateful bolt `{id}`{help}"
            )));
        };
        let schema = checkpoint.bolts.get(id).and_then(|saved| StateSchema::decode(&saved.schema));
        let built_in = catalogue.built_in(Role::Bolt, bolt.source_name()).cloned().zip(schema);
        Ok(Self { id: id.into(), key: typed_fields(&topology.key_of(bolt)), built_in })
    }

    pub fn key_length(&self) -> usize {
        self.key.len()
    }

    /// Every encoded key that these words may mean, since `7` can be a string or an int.
    pub fn keys(&self, words: &[String]) -> Result<Vec<Vec<u8>>, RequestError> {
        let (id, names) =
            (&self.id, Vec::from_iter(self.key.iter().map(|it| &*it.name)).join(", "));
        if words.len() != self.key.len() {
            return Err(RequestError::Invalid(format!(
                "the key of `{id}` is [{names}]; give a value for each field"
            )));
        }
        if self.key.iter().filter(|it| it.holds == Type::Any).count() > MAX_UNTYPED_FIELDS {
            return Err(RequestError::Invalid(format!(
                "the key of `{id}` has more than {MAX_UNTYPED_FIELDS} fields with no type"
            )));
        }
        let mut rows = vec![Vec::new()];
        for (word, field) in words.iter().zip(&self.key) {
            let values = meanings(word, field.holds);
            let longer = rows.iter().flat_map(|row| {
                values.iter().map(move |it| [&row[..], std::slice::from_ref(it)].concat())
            });
            rows = longer.take(1 << MAX_UNTYPED_FIELDS).collect();
        }
        let as_key = |values: Vec<Value>| {
            let (mut row, mut key) = (Vec::new(), Vec::new());
            values.encode_row(&mut row);
            key::write(&row, &Vec::from_iter(0..values.len()), &mut key);
            key
        };
        Ok(rows.into_iter().map(as_key).collect())
    }

    /// Writes the `wanted` keys, or else all keys and shared state. Returns how many keys there were.
    pub fn write(
        &self,
        state: &mut State,
        wanted: Option<&[Vec<u8>]>,
        out: &mut impl Write,
    ) -> io::Result<u64> {
        let is_wanted = |key: &[u8]| wanted.is_none_or(|all| all.iter().any(|it| it == key));
        let (mut printer, mut count) = (Printer { state, out, text: Vec::new() }, 0);
        let mut print = |printer: &mut Printer<'_, _>, found: KeyState| {
            count += u64::from(found.key.is_some());
            printer.key(found, &self.key)
        };
        if let Some((kind, schema)) = &self.built_in {
            let unreadable = || io::Error::other("the schema of its state cannot be read");
            let mut inspector = kind.inspector(schema).ok_or_else(unreadable)?;
            inspector.start(printer.state);
            for group in printer.state.key_group_range() {
                for key in
                    printer.state.scheduled_keys(group).into_iter().filter(|it| is_wanted(it))
                {
                    let cells = inspector.key(printer.state, &key).into_iter();
                    let cells =
                        Vec::from_iter(cells.map(|(name, it)| (name, Cell::Value(encoded(&it)))));
                    if !cells.is_empty() {
                        let key = Reader::new(&key::restore(&key, &self.key)).read().ok();
                        print(&mut printer, KeyState { key, cells, ..KeyState::default() })?;
                    }
                }
            }
        } else {
            let (mut cursor, now) = (KeyCursor::default(), Time::now());
            while let Some(found) = printer.state.next_key(&mut cursor, now, &is_wanted) {
                print(&mut printer, found)?;
            }
        }
        printer.flush_from(0).map(|()| count)
    }
}

/// The values that a word may stand for in a field of this type.
fn meanings(word: &str, holds: Type) -> Vec<Value> {
    let time = gale_operator::time::parse(word).map(|micros| Time(micros).into());
    let parsed = time.or_else(|| serde_json::from_str(word).ok().map(from_json));
    let exact =
        word.parse().ok().filter(|_| matches!(parsed, Some(Value::Float(_)))).map(Value::Decimal);
    let all = [Some(word.into()), exact.filter(|_| holds != Type::Float).or(parsed)];
    let fits = |value: &Value| value.type_of().is_none_or(|found| key::can_be_equal(holds, found));
    all.into_iter().flatten().filter(fits).collect()
}

fn from_json(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => value.into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::Int),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::List(items.into_iter().map(from_json).collect()),
        Json::Object(entries) => {
            Value::map(entries.into_iter().map(|(name, it)| (name, from_json(it))))
        }
    }
}

fn encoded(value: &impl Encode) -> Vec<u8> {
    let mut encoded = Vec::new();
    value.encode(&mut encoded);
    encoded
}

impl<W: Write> Printer<'_, W> {
    fn key(&mut self, found: KeyState, fields: &[Field]) -> io::Result<()> {
        let KeyState { key, cells, timers, event_timers } = found;
        let key = key.map(|values| Value::map(fields.iter().map(|it| &it.name).zip(values)));
        self.value(r#"{"key":"#, &encoded(&key))?;
        self.text.extend(br#","state":{"#);
        for (index, (name, cell)) in cells.into_iter().enumerate() {
            self.value(if index == 0 { "" } else { "," }, &encoded(&name))?;
            match cell {
                Cell::Value(value) => self.value(":", &value)?,
                Cell::List(items) => self.items(items, false)?,
                Cell::Map(items) => self.items(items, true)?,
            }
        }
        self.value(r#"},"timers":"#, &encoded(&timers))?;
        if !event_timers.is_empty() {
            self.value(r#","event_timers":"#, &encoded(&event_timers))?;
        }
        self.text.extend(b"}\n");
        self.flush_from(BUFFER_BYTES)
    }

    fn items(&mut self, mut items: Items, is_map: bool) -> io::Result<()> {
        self.text.extend(if is_map { b":{" } else { b":[" });
        let mut before = "";
        while let Some([first, second]) = self.state.next_item(&mut items) {
            self.value(std::mem::replace(&mut before, ","), &first)?;
            if is_map {
                self.value(":", &second)?;
            }
            self.flush_from(BUFFER_BYTES)?;
        }
        self.text.push(if is_map { b'}' } else { b']' });
        Ok(())
    }

    fn value(&mut self, before: &str, value: &[u8]) -> io::Result<()> {
        self.text.extend(before.as_bytes());
        json::value(&mut Reader::new(value), &mut self.text).map_err(io::Error::other)
    }

    /// Writes what there is, once it has this many bytes. Nothing that follows a failed read is written.
    fn flush_from(&mut self, bytes: usize) -> io::Result<()> {
        if self.text.len() >= bytes {
            self.state.check().map_err(io::Error::other)?;
            self.out.write_all(&std::mem::take(&mut self.text))?;
        }
        Ok(())
    }
}
