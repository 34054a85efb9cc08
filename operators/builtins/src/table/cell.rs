//! What `aggregate` keeps of one function for one key.
//!
//! Values that cannot be summed up are kept in a sorted map. A value's place there is a hash of the
//! aggregate's text and then the value's [sortable](super::sortable) bytes. Its entry is how often the key
//! has the value, and then the value.

use gale_operator::{EventOrder, Op};
use gale_state::State;
use gale_tuple::{DecodeError, Reader, Token, write};
use xxhash_rust::xxh3::xxh3_64;

use super::sortable;
use crate::aggregate::{Accumulator, Aggregate, Function, NULL};
use crate::keyed_process::{SortKey, SortedMap, Visit};

/// Larger floats are kept one by one, since a sum or a square that has overflowed cannot be taken back.
const LARGEST_SUMMED: f64 = 1e140;

/// How one function keeps its values.
pub struct CellType {
    pub aggregate: Aggregate,
    has_deletes: bool,
    prefix: SortKey,
}

/// As a stored format this is its fields in order.
#[derive(Clone)]
pub struct Cell {
    accumulator: Accumulator,
    /// How many different values the sorted map has.
    distinct: i64,
}

/// One key's part of the sorted map.
pub struct Values<'a> {
    pub map: &'a mut SortedMap,
    pub state: &'a mut State,
    pub key: &'a [u8],
}

impl Cell {
    /// The cell of a function that was added after its key had had rows.
    pub const UNKNOWN: Self = Self { accumulator: Accumulator::Unknown, distinct: 0 };

    pub fn save(&self, out: &mut Vec<u8>) {
        self.accumulator.save(out);
        write::int(out, self.distinct);
    }
}

impl CellType {
    pub fn new(aggregate: Aggregate, has_deletes: bool) -> Self {
        let prefix = SortKey::of(&xxh3_64(aggregate.canonical_text().as_bytes()).to_be_bytes());
        Self { aggregate, has_deletes, prefix }
    }

    /// What to write instead, if the function cannot take a row back.
    pub fn alternative(function: Function) -> Option<&'static str> {
        Some(match function {
            Function::First => "write `min_by(value, at)`",
            Function::Last => "write `max_by(value, at)`",
            Function::ApproxDistinct => "write `count(distinct value)`",
            Function::ApproxQuantile(_) => "write `quantile`",
            Function::TopK(_) => "count with `aggregate`, and read that with `top`",
            _ => return None,
        })
    }

    pub fn empty(&self) -> Cell {
        Cell { accumulator: Accumulator::new(self.aggregate.function), distinct: 0 }
    }

    pub fn load(&self, reader: &mut Reader<'_>) -> Result<Cell, DecodeError> {
        Ok(Cell {
            accumulator: Accumulator::load(self.aggregate.function, reader)?,
            distinct: reader.read()?,
        })
    }

    fn is_kept(&self, value: &[u8]) -> bool {
        use Function::{
            Avg, Collect, DecimalQuantile, Distinct, Max, MaxBy, Min, MinBy, Quantile, Stddev, Sum,
        };
        match self.aggregate.function {
            Collect | Distinct | Quantile(_) | DecimalQuantile(_) => true,
            Min | Max | MinBy | MaxBy => self.has_deletes,
            Sum | Avg | Stddev if self.has_deletes => match Reader::new(value).token() {
                Ok(Token::Float(float)) => float.is_nan() || float.abs() > LARGEST_SUMMED,
                Ok(Token::Decimal(text)) => text.contains(['e', 'E']) || text.len() > 100,
                _ => false,
            },
            _ => false,
        }
    }

    /// Adds what a row contributes, or takes it back.
    pub fn apply(
        &self,
        cell: &mut Cell,
        (op, value, order): (Op, &[u8], EventOrder),
        values: Values<'_>,
    ) {
        match op {
            _ if value == NULL || matches!(cell.accumulator, Accumulator::Unknown) => {}
            _ if self.is_kept(value) => cell.distinct += self.keep(op, value, values),
            Op::Insert => _ = cell.accumulator.add(self.aggregate.function, value, order),
            Op::Delete => cell.accumulator.retract(value),
        }
    }

    /// Returns the change in the number of different values.
    fn keep(&self, op: Op, value: &[u8], Values { map, state, key }: Values<'_>) -> i64 {
        let (function, mut bytes) = (self.aggregate.function, self.prefix.bytes.to_vec());
        let is_descending = matches!(function, Function::Max | Function::MaxBy);
        if matches!(function, Function::MinBy | Function::MaxBy) {
            sortable::write_field(value, 0, is_descending, &mut bytes);
            sortable::write_field(value, 1, false, &mut bytes);
        } else {
            sortable::write(value, is_descending, &mut bytes);
        }
        let (place, mut old) = (SortKey::of(&bytes), Vec::new());
        let found = map.get(state, key, &place, &mut old).then(|| split(&old));
        let (before, value) = found.unwrap_or((0, value));
        let after = (before + op.sign()).max(0);
        bytes.clear();
        write::int(&mut bytes, after);
        // Of the values that are only counted, nothing more than their places is needed.
        bytes.extend_from_slice(if function == Function::Distinct { &[] } else { value });
        match after {
            0 => map.remove(state, key, &place),
            _ => map.put(state, key, &place, &bytes),
        }
        after.signum() - before.signum()
    }

    /// Appends the result of `aggregate`, which is this cell's own or differs from it only in its share.
    pub fn finish(
        &self,
        aggregate: &Aggregate,
        cell: &Cell,
        values: Values<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let function = aggregate.function;
        let mut whole = std::borrow::Cow::Borrowed(&cell.accumulator);
        if function == Function::Distinct && !matches!(cell.accumulator, Accumulator::Unknown) {
            write::int(out, cell.distinct);
            return Ok(());
        } else if cell.distinct > 0 {
            let (whole, mut order) = (whole.to_mut(), EventOrder::default());
            let (needs_one, mut bytes) = (matches!(whole, Accumulator::Selected(..)), 0);
            values.map.scan_prefix(values.state, values.key, &self.prefix, |_, entry| {
                let (count, value) = split(entry);
                for _ in 0..if needs_one { 1 } else { count } {
                    order.sequence += 1;
                    whole.add(function, value, order);
                    bytes += if function == Function::Collect { value.len() } else { 0 };
                    if bytes > gale_tuple::MAX_ROW_BYTES {
                        return Visit::Stop;
                    }
                }
                if needs_one { Visit::Stop } else { Visit::Next }
            });
            if bytes > gale_tuple::MAX_ROW_BYTES {
                return Err("it has more values than a tuple can hold".into());
            }
        }
        whole.finish(aggregate, std::iter::once(&*whole), &mut |_| (), out)
    }

    /// Removes the values of a function that is no longer there.
    pub fn clear(&self, Values { map, state, key }: Values<'_>) {
        loop {
            let mut places = Vec::new();
            map.scan_prefix(state, key, &self.prefix, |place, _| {
                places.push(place.clone());
                if places.len() < 4096 { Visit::Next } else { Visit::Stop }
            });
            places.iter().for_each(|place| map.remove(state, key, place));
            if places.is_empty() || state.check().is_err() {
                return;
            }
        }
    }
}

fn split(entry: &[u8]) -> (i64, &[u8]) {
    let mut reader = Reader::new(entry);
    (reader.read().unwrap_or(0), reader.rest())
}
