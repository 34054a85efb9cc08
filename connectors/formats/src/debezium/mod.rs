//! Reads Debezium's change events as the rows of a [log](gale_operator::changes::log).

mod logical;

use std::borrow::Cow;
use std::collections::BTreeMap;

use gale_operator::Op;
use gale_operator::changes::log;
use gale_tuple::{Encode, Field, MAX_DEPTH, Reader, Time, Type, write};
use serde::Deserialize;
use serde_json::value::RawValue;

use self::logical::Schema;
use crate::json::read::{self as json_read, bad_json};
use crate::{Decoder, Decoding, Extras};

/// What Debezium writes for a large value that an update has not changed: as text, and as bytes.
const UNAVAILABLE: [&str; 2] =
    ["__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="];

type Columns<'a> = BTreeMap<String, &'a RawValue>;

/// A message's key or value, which Kafka Connect wraps if `schemas.enable` is on.
#[derive(Deserialize)]
struct Wrapped<'a> {
    schema: Option<Schema>,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize)]
struct Event<'a> {
    op: Option<String>,
    #[serde(borrow)]
    before: Option<Columns<'a>>,
    #[serde(borrow)]
    after: Option<Columns<'a>>,
    source: Option<Source>,
    ts_ms: Option<i64>,
}

#[derive(Deserialize)]
struct Source {
    ts_ms: Option<i64>,
}

/// The values of a log's row, each encoded, or empty for null.
#[derive(Default)]
struct Change {
    row: Vec<u8>,
    key: Vec<u8>,
    old_key: Vec<u8>,
    unchanged: Vec<i64>,
    time: Option<i64>,
    op: &'static str,
}

pub struct DebeziumDecoder {
    fields: Vec<Field>,
    rows: Decoder,
    /// Reads the fields of `primary_key`. Without it, a message's own key is that of its row.
    keys: Option<Decoder>,
}

fn unwrap(json: &[u8]) -> Result<(Option<Schema>, &str), String> {
    let text = str::from_utf8(json).map_err(|_| "it is not UTF-8")?;
    // An event or a key that is not wrapped may have a column named `payload`, but not both names.
    let wrapped = (text.contains("\"schema\"") && text.contains("\"payload\""))
        .then(|| serde_json::from_str::<Wrapped<'_>>(text).ok());
    Ok(wrapped.flatten().map_or((None, text), |it| (it.schema, it.payload.get())))
}

impl DebeziumDecoder {
    /// `fields` are those of the table, and `key` has indexes into them.
    pub fn new(decoding: &Decoding, fields: &[Field], key: Option<&[usize]>) -> Self {
        let keys = key
            .map(|key| decoding.decoder(&Vec::from_iter(key.iter().map(|&at| fields[at].clone()))));
        Self { fields: fields.into(), rows: decoding.decoder(fields), keys }
    }

    /// Appends the row of one message, or nothing on an error. `time` is the message's own, in
    /// milliseconds.
    pub fn message(
        &mut self,
        (key, payload): (Option<&[u8]>, Option<&[u8]>),
        time: Option<i64>,
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let framing = self.rows.framing;
        let [key, payload] =
            [key, payload].map(|it| it.map(|bytes| framing.payload(bytes, true)).transpose());
        let (key, payload) = (key?, payload?.map(unwrap).transpose()?);
        let change = match payload.filter(|(_, json)| json.trim() != "null") {
            Some((schema, json)) => {
                let change = self.event(key, schema.as_ref(), json, extras)?;
                Change { time: change.time.or(time), ..change }
            }
            // A tombstone is written long after its delete if the connector lags, so it gets no time.
            None => self.tombstone(key, extras),
        };
        let time = change.time.map(|millis| Time(millis.saturating_mul(1000)));
        write::list(out, self.fields.len() + log::HIDDEN.len());
        let mut values = Reader::new(&change.row);
        match values.list() {
            Ok(_) => out.extend_from_slice(values.rest()),
            Err(_) => self.fields.iter().for_each(|_| write::null(out)),
        }
        for value in [&change.key, &change.old_key] {
            if value.is_empty() { write::null(out) } else { out.extend_from_slice(value) }
        }
        Some(change.unchanged).filter(|it| !it.is_empty()).encode(out);
        time.encode(out);
        write::str(out, change.op);
        Ok(())
    }

    /// Compaction may have removed the delete that came before a tombstone. One whose key says nothing
    /// of a row changes nothing.
    fn tombstone(&mut self, key: Option<&[u8]>, extras: &impl Extras) -> Change {
        let found = key.and_then(|key| match self.keys.is_some() {
            false => Some(message_key(key)),
            true => {
                let (schema, json) = unwrap(key).ok()?;
                self.key_of(&serde_json::from_str(json).ok()?, schema.as_ref(), extras).ok()
            }
        });
        let op = if found.is_some() { Op::Delete.name() } else { log::HEARTBEAT };
        Change { key: found.unwrap_or_default(), op, ..Change::default() }
    }

    fn event(
        &mut self,
        key: Option<&[u8]>,
        schema: Option<&Schema>,
        json: &str,
        extras: &impl Extras,
    ) -> Result<Change, String> {
        let Event { op, before, after, source, ts_ms } =
            serde_json::from_str(json).map_err(bad_json)?;
        let schema = schema.and_then(|it| it.field("after"));
        let mut change = Change {
            time: source.and_then(|it| it.ts_ms).or(ts_ms),
            op: Op::Insert.name(),
            ..Change::default()
        };
        let after =
            match op.as_deref() {
                Some("c" | "r" | "u") => Some(after.ok_or("it has no `after`")?),
                Some("d") => None,
                Some("t") => return Ok(Change { op: log::TRUNCATE, ..change }),
                Some("m") => return Ok(Change { op: log::HEARTBEAT, ..change }),
                Some(other) => {
                    return Err(format!(
                        "its `op` is {:?}, which Debezium does not write",
                        format!("{other:.20}")
                    ));
                }
                None => return Err(
                    "it has no `op`, so it is not a change event; `format: json` reads plain rows"
                        .into(),
                ),
            };
        match &after {
            Some(after) => {
                change.unchanged = self.row_of(after, schema, extras, &mut change.row)?
            }
            None => change.op = Op::Delete.name(),
        }
        let has_old_row = matches!(op.as_deref(), Some("u" | "d"));
        match (self.keys.is_some(), key, before.as_ref().filter(|_| has_old_row)) {
            (true, Some(_), None) if after.is_none() => {
                change.key = self.tombstone(key, extras).key;
                if change.key.is_empty() {
                    return Err("it has no `before`, and its key lacks `primary_key`".into());
                }
            }
            (true, _, before) => {
                change.key = self.key_of(
                    after.as_ref().or(before).ok_or("it has no `before`")?,
                    schema,
                    extras,
                )?;
                let old_key = before.and_then(|it| self.key_of(it, schema, extras).ok());
                change.old_key = old_key.filter(|it| *it != change.key).unwrap_or_default();
            }
            (false, Some(key), _) => change.key = message_key(key),
            (false, None, Some(before)) if self.has_all(before) => {
                _ = self.row_of(before, schema, extras, &mut change.old_key)?
            }
            (false, None, _) if has_old_row => {
                return Err("it has neither a key nor all of its old row; name the table's key under `primary_key`".into());
            }
            (false, None, _) => {}
        }
        Ok(change)
    }

    fn has_all(&self, columns: &Columns<'_>) -> bool {
        self.rows
            .wanted
            .iter()
            .filter_map(|it| it.source.column())
            .all(|name| columns.contains_key(name))
    }

    /// Returns the indexes of the fields whose values Debezium has left out.
    fn row_of(
        &mut self,
        columns: &Columns<'_>,
        schema: Option<&Schema>,
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<Vec<i64>, String> {
        self.rows.message(Some(plain(columns, schema)?.as_bytes()), extras, out).map_err(|error| match schema {
            None if error.contains("expected decimal") || error.contains("expected float") => {
                format!("{error}; if that is base64, give Debezium `decimal.handling.mode=string`, or turn on its schemas")
            }
            _ => error,
        })?;
        let is_left_out = |name: &str| columns.get(name).is_some_and(|it| is_unavailable(it));
        let fields = (0..).zip(&self.rows.wanted);
        Ok(fields
            .filter(|(_, it)| it.source.column().is_some_and(is_left_out))
            .map(|(index, _)| index)
            .collect())
    }

    fn key_of(
        &mut self,
        columns: &Columns<'_>,
        schema: Option<&Schema>,
        extras: &impl Extras,
    ) -> Result<Vec<u8>, String> {
        let mut key = Vec::new();
        if let Some(decoder) = &mut self.keys {
            let mut names = decoder.wanted.iter().filter_map(|it| it.source.column());
            if let Some(name) = names.find(|name| !columns.contains_key(*name)) {
                return Err(format!("it lacks `{name}`, which is under `primary_key`"));
            }
            decoder.message(Some(plain(columns, schema)?.as_bytes()), extras, &mut key)?;
        }
        Ok(key)
    }
}

fn is_unavailable(json: &RawValue) -> bool {
    UNAVAILABLE.contains(&json.get().trim_matches(['"', '[', ']', ' ']))
}

/// The row as an object of ordinary JSON values.
fn plain(columns: &Columns<'_>, schema: Option<&Schema>) -> Result<String, String> {
    let entry = |(name, json): (&String, &&RawValue)| {
        let value = match schema.and_then(|it| it.field(name)) {
            _ if is_unavailable(json) => Cow::from("null"),
            Some(schema) => {
                schema.to_plain(json.get()).map_err(|error| format!("field `{name}`: {error}"))?
            }
            None => json.get().into(),
        };
        Ok(format!("{}:{value}", serde_json::Value::from(&**name)))
    };
    Ok(format!("{{{}}}", columns.iter().map(entry).collect::<Result<Vec<_>, String>>()?.join(",")))
}

/// A key that is JSON counts by its value, since its schema changes as its table does.
fn message_key(bytes: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    let json =
        unwrap(bytes).ok().and_then(|(_, json)| serde_json::from_str::<&RawValue>(json).ok());
    let json = json.filter(|it| it.get() != "null");
    if json.is_none_or(|it| json_read::value(it.get(), Type::Any, MAX_DEPTH - 1, &mut key).is_err())
    {
        key.clear();
        write::bytes(&mut key, bytes);
    }
    key
}
