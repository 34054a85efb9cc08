//! The rows that a key has of one input, among which a delete must find its own.

use gale_operator::{Evolution, StreamKind};
use gale_state::State;
use gale_tuple::{DecodeError, Field, Reader, Row, Value, write};
use xxhash_rust::xxh3::xxh3_128;

use super::sortable;
use crate::field_mapping::FieldMapping;
use crate::inputs::as_value;
use crate::keyed_process::{SortKey, SortedMap, Visit};

pub const NEVER_INSERTED: &str = "it deletes a row that is not there. A delete must have all the values of \
    its row; if it has only a key, give its source `changes: { key: [..] }`";

/// As a stored format this is `matches` in eight little-endian bytes, and then the rest as MessagePack.
#[derive(Clone, Default)]
pub struct StoredRow {
    /// In an outer join, how many partners the row has had.
    pub matches: i64,
    /// How many equal rows this stands for.
    pub count: i64,
    /// When the row came: by the wall clock in a join, and as a serial number in `top`.
    pub arrival: i64,
    pub row: Vec<u8>,
}

impl StoredRow {
    /// The `matches`, the `count` and the row of a stored value, without a copy.
    #[inline]
    pub fn parts(value: &[u8]) -> Result<(i64, i64, &[u8]), DecodeError> {
        let (matches, rest) = value.split_first_chunk().ok_or(DecodeError::Truncated)?;
        let mut reader = Reader::new(rest);
        let (count, _) = (reader.read()?, reader.skip()?);
        Ok((i64::from_le_bytes(*matches), count, reader.rest()))
    }

    /// `value` must have passed `parts`.
    pub fn set_matches(value: &mut [u8], matches: i64) {
        value[..8].copy_from_slice(&matches.to_le_bytes());
    }

    pub fn load(value: &[u8]) -> Result<Self, DecodeError> {
        let (matches, count, row) = Self::parts(value)?;
        let mut reader = Reader::new(&value[8..]);
        Ok(Self {
            matches,
            count,
            arrival: reader.skip().and_then(|_| reader.read())?,
            row: row.into(),
        })
    }

    fn save(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.matches.to_le_bytes());
        write::int(out, self.count);
        write::int(out, self.arrival);
        out.extend_from_slice(&self.row);
    }
}

/// A row's place ends with its key if its stream has one, and otherwise with a hash of all its values.
pub struct RowSet {
    pub map: SortedMap,
    fields: Vec<Field>,
    key: Option<Vec<usize>>,
    buffer: Vec<u8>,
}

impl RowSet {
    pub fn new(id: u8, fields: &[Field], kind: &StreamKind) -> Self {
        let key = kind.key().filter(|_| kind.has_deletes()).map(Vec::from);
        Self { map: SortedMap::new(id, 0), fields: fields.into(), key, buffer: Vec::new() }
    }

    /// Whether a row replaces the one that is at its place.
    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// The place of a row, which begins with `prefix`.
    pub fn place(&mut self, mut prefix: SortKey, row: &[u8]) -> SortKey {
        self.buffer.clear();
        match &self.key {
            Some(key) => {
                key.iter()
                    .for_each(|&field| sortable::write_field(row, field, false, &mut self.buffer));
                prefix.bytes.extend_from_slice(&self.buffer);
            }
            None => {
                values(row).for_each(|value| sortable::write(value, false, &mut self.buffer));
                prefix.bytes.extend_from_slice(&xxh3_128(&self.buffer).to_be_bytes());
            }
        }
        prefix
    }

    pub fn get(&mut self, state: &mut State, key: &[u8], place: &SortKey) -> Option<StoredRow> {
        let is_found = self.map.get(state, key, place, &mut self.buffer);
        is_found
            .then(|| StoredRow::load(&self.buffer))?
            .map_err(|error| state.report_malformed(error))
            .ok()
    }

    /// Stores a row, or removes it if its count is 0.
    pub fn put(&mut self, state: &mut State, key: &[u8], place: &SortKey, row: &StoredRow) {
        if row.count == 0 {
            return self.map.remove(state, key, place);
        }
        self.buffer.clear();
        row.save(&mut self.buffer);
        self.map.put(state, key, place, &self.buffer);
    }

    /// Finds the row that a delete means. A row from before its stream's fields changed has another
    /// hash, and null in each new field, so it has to be searched for.
    pub fn find(
        &mut self,
        state: &mut State,
        key: &[u8],
        prefix: &SortKey,
        row: &[u8],
    ) -> Option<(SortKey, StoredRow)> {
        let mut place = Some(self.place(prefix.clone(), row));
        if let Some(stored) = self.get(state, key, place.as_ref()?) {
            return place.zip(Some(stored));
        }
        place.take().filter(|_| !self.has_key())?;
        self.map.scan_prefix(state, key, prefix, |own, value| {
            let is_it =
                StoredRow::parts(value).is_ok_and(|(.., stored)| is_older_form(stored, row));
            place = is_it.then(|| own.clone());
            if is_it { Visit::Stop } else { Visit::Next }
        });
        let stored = self.get(state, key, place.as_ref()?);
        place.zip(stored)
    }

    /// The key's first `most` rows whose places begin with `prefix`. Equal rows count one by one.
    pub fn first(
        &mut self,
        state: &mut State,
        key: &[u8],
        prefix: &SortKey,
        mut most: i64,
    ) -> Vec<(SortKey, StoredRow)> {
        let (mut found, mut malformed) = (Vec::new(), None);
        self.map.scan_prefix(state, key, prefix, |place, value| {
            let Ok(mut stored) = StoredRow::load(value).map_err(|error| malformed = Some(error))
            else {
                return Visit::Stop;
            };
            stored.count = stored.count.min(most);
            most -= stored.count;
            found.push((place.clone(), stored));
            if most > 0 { Visit::Next } else { Visit::Stop }
        });
        malformed.into_iter().for_each(|error| state.report_malformed(error));
        found
    }

    /// Says what becomes of the rows of `old`, which `what` names, or why they cannot be found again.
    pub fn describe(
        &self,
        old: &Self,
        mapping: &FieldMapping,
        what: &str,
        evolution: &mut Evolution,
    ) -> Result<(), String> {
        let [was, now] = [old, self].map(|it| {
            let names = it
                .key
                .as_ref()
                .map(|key| Vec::from_iter(key.iter().map(|&at| &*it.fields[at].name)));
            names.map_or("all their values".into(), |names| format!("[{}]", names.join(", ")))
        });
        if was != now {
            return Err(format!("it knows {what} by {was}, and would know them by {now}"));
        }
        mapping.describe(what, evolution);
        Ok(())
    }

    pub fn migrate(&mut self, mapping: &FieldMapping, state: &mut State) {
        if !mapping.is_identity {
            self.map.rewrite(state, |value, out| {
                let (.., row) = StoredRow::parts(value)?;
                out.extend_from_slice(&value[..value.len() - row.len()]);
                mapping.write(row, out);
                Ok(())
            });
        }
    }

    /// The first rows of a key, for `gale query`.
    pub fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<Value> {
        const SHOWN: usize = 10_000;
        let mut shown = Vec::new();
        self.map.scan(state, key, &SortKey::of(&[]), |_, value| {
            if let Ok((_, count, row)) = StoredRow::parts(value) {
                shown.extend(std::iter::repeat_n(
                    as_value(row, &self.fields),
                    (count as usize).min(SHOWN - shown.len()),
                ));
            }
            if shown.len() < SHOWN { Visit::Next } else { Visit::Stop }
        });
        shown
    }
}

fn values(row: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut reader = Row(row).seek(0).unwrap_or(Reader::new(&[]));
    std::iter::from_fn(move || reader.skip().ok())
}

fn is_older_form(stored: &[u8], row: &[u8]) -> bool {
    let sorted = |value| {
        let mut bytes = Vec::new();
        sortable::write(value, false, &mut bytes);
        bytes
    };
    values(stored)
        .zip(values(row))
        .all(|(old, new)| old == new || old == [0xc0] || sorted(old) == sorted(new))
}
