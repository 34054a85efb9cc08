//! One leaf column of a Parquet file, as Gale's values.

use gale_tuple::{MAX_DEPTH, Time, Type, write};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use parquet::basic::{ConvertedType as Converted, LogicalType as Logical, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::Result as Read;
use parquet::schema::types::ColumnDescriptor;

use crate::format::json_read;
use crate::format::text::ascii;

const MICROS_IN_DAY: i64 = 86_400_000_000;

/// A float keeps any decimal of 15 digits.
const EXACT_IN_FLOAT: u128 = 10u128.pow(15);

/// What a column's plain values stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned { bits: u32 },
    Text,
    Json,
    Uuid,
    Half,
    Decimal { scale: usize },
    Date,
    Clock { nanos: i64 },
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
    meaning: Meaning,
    /// The type that its field declares, if it is a field by itself.
    pub wanted: Type,
    zone: TimeZone,
    values: Values,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The next of the levels, and of the values.
    next: (usize, usize),
}

impl Column {
    pub fn new(reader: ColumnReader, column: &ColumnDescriptor, zone: TimeZone) -> Self {
        let meaning = match reader {
            ColumnReader::Int96ColumnReader(_) => Meaning::Instant { nanos: 1000, is_local: false },
            ColumnReader::Int32ColumnReader(_) => meaning_of(column, 32),
            _ => meaning_of(column, 64),
        };
        let (values, (definitions, repetitions, next)) =
            (Values::Ints(Vec::new()), Default::default());
        Self { reader, meaning, wanted: Type::Any, zone, values, definitions, repetitions, next }
    }

    /// The type of all its values, if they have one and need no check.
    pub fn holds(&self) -> Option<Type> {
        use ColumnReader::*;
        Some(match (self.meaning, &self.reader) {
            (Meaning::Text, ByteArrayColumnReader(_)) => Type::String,
            (
                Meaning::Date | Meaning::Instant { .. },
                Int32ColumnReader(_) | Int64ColumnReader(_) | Int96ColumnReader(_),
            ) => Type::Time,
            (Meaning::Plain, Int32ColumnReader(_) | Int64ColumnReader(_)) => Type::Int,
            (_, FloatColumnReader(_) | DoubleColumnReader(_)) => Type::Float,
            (_, BoolColumnReader(_)) => Type::Bool,
            _ => return None,
        })
    }

    /// Loads the next `rows`, and says how many there were.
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
        // By its digits, so that 1.1 does not become 1.100000023841858.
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

    /// How many of the groups around the next value are there, itself counted.
    #[inline]
    pub fn definition(&self) -> i16 {
        self.definitions.get(self.next.0).copied().unwrap_or(0)
    }

    /// The depth of the list that the next value continues.
    #[inline]
    pub fn repetition(&self) -> i16 {
        self.repetitions.get(self.next.0).copied().unwrap_or(0)
    }

    pub fn pass_absent(&mut self) {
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

    #[inline(always)]
    fn int(&self, int: i64, out: &mut Vec<u8>) -> Result<(), String> {
        match self.meaning {
            Meaning::Plain => write::int(out, int),
            Meaning::Instant { nanos: 1000, is_local: false } => write::time(out, Time(int)),
            _ => return self.other_int(int, out),
        }
        Ok(())
    }

    fn other_int(&self, int: i64, out: &mut Vec<u8>) -> Result<(), String> {
        let beyond = || format!("{int} is beyond the times that can be read");
        match self.meaning {
            Meaning::Unsigned { bits: 64 } if int < 0 => {
                return self.decimal((int as u64).into(), 0, out);
            }
            Meaning::Unsigned { bits: 32 } => write::int(out, (int as u32).into()),
            Meaning::Decimal { scale } => return self.decimal(int.into(), scale, out),
            Meaning::Date => {
                write::time(out, self.local(int.saturating_mul(MICROS_IN_DAY)).ok_or_else(beyond)?)
            }
            Meaning::Clock { nanos } => {
                let time = Timestamp::from_nanosecond(i128::from(int) * i128::from(nanos))
                    .map_err(|_| beyond())?;
                write::str(out, &Offset::UTC.to_datetime(time).time().to_string());
            }
            Meaning::Instant { nanos, is_local } => {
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

    /// A time on a wall clock, counted as if that were UTC.
    fn local(&self, micros: i64) -> Option<Time> {
        if self.zone == TimeZone::UTC {
            return Some(Time(micros));
        }
        let civil = Offset::UTC.to_datetime(Timestamp::from_microsecond(micros).ok()?);
        Some(Time(self.zone.to_timestamp(civil).ok()?.as_microsecond()))
    }

    #[inline(always)]
    fn bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        match ascii(bytes).filter(|_| self.meaning == Meaning::Text) {
            Some(text) => write::str(out, text),
            None => return self.other_bytes(bytes, out),
        }
        Ok(())
    }

    fn other_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let text = || simdutf8::basic::from_utf8(bytes).map_err(|_| "its text is not UTF-8");
        match (self.meaning, bytes) {
            (Meaning::Json, _) if self.wanted != Type::String => {
                let json: &serde_json::value::RawValue =
                    serde_json::from_str(text()?).map_err(json_read::bad_json)?;
                json_read::value(json.get(), Type::Any, MAX_DEPTH, out)?;
            }
            (Meaning::Text | Meaning::Json, _) => write::str(out, text()?),
            (Meaning::Uuid, _) if let Ok(bytes) = bytes.try_into() => {
                let hex = format!("{:032x}", u128::from_be_bytes(bytes));
                write::str(
                    out,
                    &[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"),
                );
            }
            (Meaning::Decimal { scale }, [first, rest @ ..]) => {
                let digits = rest.iter().try_fold(i128::from(*first as i8), |sum, byte| {
                    Some(sum.checked_mul(256)? | i128::from(*byte))
                });
                self.decimal(digits.ok_or("it has more than 38 digits")?, scale, out)?;
            }
            (Meaning::Half, _) if self.wanted != Type::Bytes => {
                return Err("floats of 16 bits can be read only as `bytes`".into());
            }
            _ => write::bytes(out, bytes),
        }
        Ok(())
    }

    fn decimal(&self, digits: i128, scale: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let mut text = format!("{:01$}", digits.unsigned_abs(), scale + 1);
        if scale > 0 {
            text.insert(text.len() - scale, '.');
        }
        text.insert_str(0, if digits < 0 { "-" } else { "" });
        let significant = || text.trim_end_matches('0').replace(['.', '-'], "").parse::<u128>();
        match self.wanted {
            Type::String => write::str(out, &text),
            Type::Int | Type::Float => json_read::number(&text, self.wanted, out)?,
            _ if scale > 0 && significant().is_ok_and(|digits| digits >= EXACT_IN_FLOAT) => {
                return Err(format!(
                    "{text} does not fit a float; declare it `string`, or `float` to round it"
                ));
            }
            _ => json_read::number(&text, Type::Any, out)?,
        }
        Ok(())
    }
}

fn meaning_of(column: &ColumnDescriptor, bits: u32) -> Meaning {
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(Logical::Timestamp(it)), _) => {
            Meaning::Instant { nanos: nanos(&it.unit), is_local: !it.is_adjusted_to_u_t_c }
        }
        (Some(Logical::Time(it)), _) => Meaning::Clock { nanos: nanos(&it.unit) },
        (Some(Logical::Uuid), _) => Meaning::Uuid,
        (Some(Logical::Float16), _) => Meaning::Half,
        (_, Converted::TIMESTAMP_MILLIS) => Meaning::Instant { nanos: 1_000_000, is_local: false },
        (_, Converted::TIMESTAMP_MICROS) => Meaning::Instant { nanos: 1000, is_local: false },
        (_, Converted::TIME_MILLIS) => Meaning::Clock { nanos: 1_000_000 },
        (_, Converted::TIME_MICROS) => Meaning::Clock { nanos: 1000 },
        (_, Converted::DATE) => Meaning::Date,
        (_, Converted::DECIMAL) => {
            Meaning::Decimal { scale: column.type_scale().clamp(0, 100) as usize }
        }
        (_, Converted::UINT_32 | Converted::UINT_64) => Meaning::Unsigned { bits },
        (_, Converted::UTF8 | Converted::ENUM) => Meaning::Text,
        (_, Converted::JSON) => Meaning::Json,
        _ => Meaning::Plain,
    }
}
