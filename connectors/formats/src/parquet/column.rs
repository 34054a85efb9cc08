//! Reads one leaf column of a Parquet file as Gale's values.

use gale_operator::time;
use gale_tuple::{MAX_ROW_BYTES, Time, Type, write};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, civil};
use parquet::basic::{ConvertedType as Converted, LogicalType as Logical, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType, Decimal};
use parquet::errors::Result as Read;
use parquet::record::Field;
use parquet::schema::types::ColumnDescriptor;

use crate::numeral;
use crate::text::{TextDecoder, ascii};

const MICROS_IN_DAY: i64 = 86_400_000_000;

/// Printing a number takes the square of its length. The widest in use, Arrow's, have 32 bytes.
const MAX_DECIMAL_BYTES: usize = 128;

/// The number of digits that `MAX_DECIMAL_BYTES` hold.
const MAX_SCALE: i32 = 308;

/// What a column's physical values stand for.
#[derive(Clone, Copy, PartialEq)]
enum LogicalKind {
    Plain,
    Unsigned { bits: u32 },
    Text,
    Json,
    Uuid,
    Half,
    Decimal { scale: usize },
    Date,
    TimeOfDay { nanos: i64 },
    Instant { nanos: i64, is_local: bool },
}

enum Values {
    Bools(Vec<bool>),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Bytes(Vec<ByteArray>),
}

pub struct Column {
    reader: ColumnReader,
    kind: LogicalKind,
    /// The type that the column's field declares, if the column is a field by itself.
    pub wanted: Type,
    /// Whether decimals stay decimals even where a float would keep their digits. A `decimal` field
    /// that is picked from a group around this column needs their scale.
    pub keeps_decimals: bool,
    zone: TimeZone,
    text: TextDecoder,
    values: Values,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The index of the next level, and of the next value.
    next: (usize, usize),
}

impl Column {
    pub fn new(
        reader: ColumnReader,
        column: &ColumnDescriptor,
        zone: TimeZone,
        text: TextDecoder,
    ) -> Self {
        let kind = match reader {
            ColumnReader::Int96ColumnReader(_) => {
                LogicalKind::Instant { nanos: 1000, is_local: false }
            }
            ColumnReader::Int32ColumnReader(_) => kind_of(column, 32),
            _ => kind_of(column, 64),
        };
        let (values, (definitions, repetitions, next)) =
            (Values::Ints(Vec::new()), Default::default());
        Self {
            reader,
            kind,
            wanted: Type::Any,
            keeps_decimals: false,
            zone,
            text,
            values,
            definitions,
            repetitions,
            next,
        }
    }

    /// The type of all the column's values, if they share one and need no check.
    pub fn holds(&self) -> Option<Type> {
        use ColumnReader::*;
        Some(match (self.kind, &self.reader) {
            (LogicalKind::Text, ByteArrayColumnReader(_)) => Type::String,
            (
                LogicalKind::Date | LogicalKind::Instant { .. },
                Int32ColumnReader(_) | Int64ColumnReader(_) | Int96ColumnReader(_),
            ) => Type::Time,
            (LogicalKind::Plain, Int32ColumnReader(_) | Int64ColumnReader(_)) => Type::Int,
            (_, FloatColumnReader(_) | DoubleColumnReader(_)) => Type::Float,
            (_, BoolColumnReader(_)) => Type::Bool,
            _ => return None,
        })
    }

    /// Loads up to `rows` rows, and returns how many there were.
    pub fn load(&mut self, rows: usize) -> Read<usize> {
        fn load<T: DataType, V>(
            reader: &mut ColumnReaderImpl<T>,
            (rows, levels): (usize, [&mut Vec<i16>; 2]),
            convert: impl Fn(T::T) -> V,
            wrap: fn(Vec<V>) -> Values,
        ) -> Read<(usize, Values)> {
            let ([definitions, repetitions], mut values) = (levels, Vec::with_capacity(rows));
            let (rows, ..) =
                reader.read_records(rows, Some(definitions), Some(repetitions), &mut values)?;
            Ok((rows, wrap(values.into_iter().map(convert).collect())))
        }
        (self.next, _, _) = ((0, 0), self.definitions.clear(), self.repetitions.clear());
        let into = (rows, [&mut self.definitions, &mut self.repetitions]);
        // A 32-bit float is widened through its digits, so that 1.1 does not become
        // 1.100000023841858.
        let widen = |float: f32| float.to_string().parse().unwrap_or(float.into());
        let rows;
        (rows, self.values) = match &mut self.reader {
            ColumnReader::BoolColumnReader(it) => load(it, into, |it| it, Values::Bools),
            ColumnReader::Int32ColumnReader(it) => load(it, into, i64::from, Values::Ints),
            ColumnReader::Int64ColumnReader(it) => load(it, into, |it| it, Values::Ints),
            ColumnReader::Int96ColumnReader(it) => {
                load(it, into, |it| it.to_micros(), Values::Ints)
            }
            ColumnReader::FloatColumnReader(it) => load(it, into, widen, Values::Floats),
            ColumnReader::DoubleColumnReader(it) => load(it, into, |it| it, Values::Floats),
            ColumnReader::ByteArrayColumnReader(it) => load(it, into, |it| it, Values::Bytes),
            ColumnReader::FixedLenByteArrayColumnReader(it) => {
                load(it, into, Into::into, Values::Bytes)
            }
        }?;
        Ok(rows)
    }

    /// The next value's definition level: how many of the groups around the value are present,
    /// counting the value itself.
    #[inline]
    pub fn definition(&self) -> i16 {
        self.definitions.get(self.next.0).copied().unwrap_or(0)
    }

    /// The next value's repetition level: the depth of the list that the value continues.
    #[inline]
    pub fn repetition(&self) -> i16 {
        self.repetitions.get(self.next.0).copied().unwrap_or(0)
    }

    pub fn skip_null(&mut self) {
        self.next.0 += 1;
    }

    #[inline(always)]
    pub fn write_next(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        let at = self.next.1;
        self.next = (self.next.0 + 1, at + 1);
        let written = match &self.values {
            Values::Bools(all) => all.get(at).map(|value| (write::bool(out, *value), Ok(())).1),
            Values::Floats(all) => all.get(at).map(|value| (write::float(out, *value), Ok(())).1),
            Values::Ints(all) => all.get(at).map(|value| self.int(*value, out)),
            Values::Bytes(all) => all.get(at).map(|value| self.bytes(value.data(), out)),
        };
        written.unwrap_or_else(|| Err("its column is damaged".into()))
    }

    /// Writes the value that `write_next` has just refused, unconverted, for its dead letter.
    pub fn write_refused(&self, out: &mut Vec<u8>) {
        let (at, room) = (self.next.1.wrapping_sub(1), MAX_ROW_BYTES.saturating_sub(out.len()));
        let fits = |bytes: &&ByteArray| bytes.len() < room;
        match &self.values {
            Values::Ints(all) if let Some(int) = all.get(at) => write::int(out, *int),
            Values::Bytes(all) if let Some(bytes) = all.get(at).filter(fits) => {
                write::bytes(out, bytes.data())
            }
            _ => write::null(out),
        }
    }

    #[inline(always)]
    fn int(&self, int: i64, out: &mut Vec<u8>) -> Result<(), String> {
        match self.kind {
            LogicalKind::Plain => write::int(out, int),
            LogicalKind::Instant { nanos: 1000, is_local: false } => write::time(out, Time(int)),
            _ => return self.other_int(int, out),
        }
        Ok(())
    }

    fn other_int(&self, int: i64, out: &mut Vec<u8>) -> Result<(), String> {
        let beyond = || format!("{int} is beyond the times that can be read");
        match self.kind {
            LogicalKind::Unsigned { bits: 64 } if int < 0 => {
                return self.decimal(&(int as u64).to_string(), 0, out);
            }
            LogicalKind::Unsigned { bits: 32 } => write::int(out, (int as u32).into()),
            LogicalKind::Decimal { scale } => return self.decimal(&int.to_string(), scale, out),
            LogicalKind::Date => {
                let midnight = int.checked_mul(MICROS_IN_DAY).and_then(|it| self.local(it));
                write::time(out, midnight.ok_or_else(beyond)?)
            }
            LogicalKind::TimeOfDay { nanos } => {
                let since = SignedDuration::from_nanos(int.saturating_mul(nanos));
                match civil::Time::midnight().checked_add(since) {
                    Ok(clock) => write::str(out, &clock.to_string()),
                    // SQL allows 24:00:00 for the end of a day.
                    Err(_) if since == SignedDuration::from_hours(24) => {
                        write::str(out, "24:00:00")
                    }
                    Err(_) => return Err(format!("{int} is not a time of day")),
                }
            }
            LogicalKind::Instant { nanos, is_local } => {
                let micros = if nanos == 1 {
                    Some(int.div_euclid(1000))
                } else {
                    int.checked_mul(nanos / 1000)
                };
                let time =
                    if is_local { micros.and_then(|it| self.local(it)) } else { micros.map(Time) };
                write::time(out, time.ok_or_else(beyond)?);
            }
            _ => write::int(out, int),
        }
        Ok(())
    }

    /// Converts a wall-clock time in `zone`, which Parquet counts as if it were UTC.
    fn local(&self, micros: i64) -> Option<Time> {
        if self.zone == TimeZone::UTC {
            return Some(Time(micros));
        }
        time::from_local(micros, &self.zone).map(Time)
    }

    #[inline(always)]
    fn bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        match ascii(bytes).filter(|_| self.kind == LogicalKind::Text) {
            Some(text) => write::str(out, text),
            None => return self.other_bytes(bytes, out),
        }
        Ok(())
    }

    fn other_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let text = || self.text.utf8(bytes);
        match (self.kind, bytes) {
            (LogicalKind::Json, _) if self.wanted != Type::String => {
                // Read with no type, 7.50 would become a float and lose its scale.
                let wanted = if self.wanted == Type::Decimal { self.wanted } else { Type::Any };
                if !self.text.json_cell(&text()?, wanted, out)? {
                    return Err("it is not JSON; declare it `string`".into());
                }
            }
            (LogicalKind::Text | LogicalKind::Json, _) => write::str(out, &text()?),
            (LogicalKind::Uuid, _) if let Ok(bytes) = bytes.try_into() => {
                let hex = format!("{:032x}", u128::from_be_bytes(bytes));
                write::str(
                    out,
                    &[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"),
                );
            }
            (LogicalKind::Decimal { .. }, _) if bytes.len() > MAX_DECIMAL_BYTES => {
                return Err(format!("it is a decimal of more than {MAX_DECIMAL_BYTES} bytes"));
            }
            (LogicalKind::Decimal { scale }, [first, rest @ ..])
                if bytes.len() <= size_of::<i128>() =>
            {
                let units = rest
                    .iter()
                    .fold(i128::from(*first as i8), |sum, byte| sum << 8 | i128::from(*byte));
                self.decimal(&units.to_string(), scale, out)?;
            }
            (LogicalKind::Decimal { scale }, [_, ..]) => {
                let units = Field::Decimal(Decimal::from_bytes(bytes.into(), 0, 0)).to_string();
                self.decimal(units.trim_end_matches('.'), scale, out)?;
            }
            (LogicalKind::Half, _) if self.wanted != Type::Bytes => {
                return Err("floats of 16 bits can be read only as `bytes`".into());
            }
            _ => write::bytes(out, bytes),
        }
        Ok(())
    }

    /// Writes the decimal `units` / 10^`scale`, where `units` is the text of an integer.
    fn decimal(&self, units: &str, scale: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let (sign, digits) = units.split_at(usize::from(units.starts_with('-')));
        let mut text = format!("{sign}{digits:0>0$}", scale + 1);
        if scale > 0 {
            text.insert(text.len() - scale, '.');
        }
        match self.wanted {
            Type::String => write::str(out, &text),
            Type::Int | Type::Float | Type::Decimal => numeral::write(&text, self.wanted, out)?,
            _ if self.keeps_decimals => write::decimal(out, &text),
            _ => numeral::write(&text, Type::Any, out)?,
        }
        Ok(())
    }
}

fn kind_of(column: &ColumnDescriptor, bits: u32) -> LogicalKind {
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(Logical::Timestamp(it)), _) => {
            LogicalKind::Instant { nanos: nanos(&it.unit), is_local: !it.is_adjusted_to_u_t_c }
        }
        (Some(Logical::Time(it)), _) => LogicalKind::TimeOfDay { nanos: nanos(&it.unit) },
        (Some(Logical::Uuid), _) => LogicalKind::Uuid,
        (Some(Logical::Float16), _) => LogicalKind::Half,
        (_, Converted::TIMESTAMP_MILLIS) => {
            LogicalKind::Instant { nanos: 1_000_000, is_local: false }
        }
        (_, Converted::TIMESTAMP_MICROS) => LogicalKind::Instant { nanos: 1000, is_local: false },
        (_, Converted::TIME_MILLIS) => LogicalKind::TimeOfDay { nanos: 1_000_000 },
        (_, Converted::TIME_MICROS) => LogicalKind::TimeOfDay { nanos: 1000 },
        (_, Converted::DATE) => LogicalKind::Date,
        (_, Converted::DECIMAL) => {
            LogicalKind::Decimal { scale: column.type_scale().clamp(0, MAX_SCALE) as usize }
        }
        (_, Converted::UINT_32 | Converted::UINT_64) => LogicalKind::Unsigned { bits },
        (_, Converted::UTF8 | Converted::ENUM) => LogicalKind::Text,
        (_, Converted::JSON) => LogicalKind::Json,
        _ => LogicalKind::Plain,
    }
}
