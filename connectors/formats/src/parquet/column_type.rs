//! The types of the columns that Gale writes, and how values go into them.

use std::fs::File;
use std::sync::Arc;

use gale_tuple::decimal::{self, MAX_DIGITS};
use gale_tuple::{Decimal, Field, MAX_DEPTH, Reader, Token, Type, write};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::reader::ColumnReader;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::reader::RowGroupReader;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::{Type as Schema, TypePtr};

use super::Fallible;
use crate::json_read;

/// The types that have a column of their own, whatever their values are.
const PLAIN: [Type; 6] =
    [Type::Bool, Type::Int, Type::Float, Type::String, Type::Bytes, Type::Time];

/// A decimal column gets the smallest of these precisions that fits. A reader that combines files
/// of two scales needs digits to spare, or it rounds.
const PRECISIONS: [u8; 2] = [18, MAX_DIGITS];

#[derive(Clone, Copy, PartialEq)]
pub enum ColumnType {
    Plain(Type),
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// Any value, as JSON text.
    Json,
}

/// How many digits numbers have before and after their point.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    whole: u8,
    scale: u8,
}

impl Digits {
    /// Widens the digits to hold this value too.
    pub fn take(&mut self, json: &str) {
        let (whole, scale) = match decimal::parts(json) {
            Some((units, scale)) => {
                let digits = units.unsigned_abs().checked_ilog10().map_or(0, |it| it as u8 + 1);
                (digits.saturating_sub(scale), scale)
            }
            None if json == "null" => return,
            None => (MAX_DIGITS + 1, 0),
        };
        *self = Self { whole: self.whole.max(whole), scale: self.scale.max(scale) };
    }

    pub fn covers(self, other: Self) -> bool {
        self.whole >= other.whole && self.scale >= other.scale
    }
}

impl ColumnType {
    /// The column type for a field of this type, before its values are known.
    pub fn of(holds: Type) -> Self {
        match holds {
            Type::Decimal => Self::holding(Digits::default()),
            _ if PLAIN.contains(&holds) => Self::Plain(holds),
            _ => Self::Json,
        }
    }

    /// The column type for decimals with these digits. Parquet has one scale for a whole column, so
    /// if no scale suits every value, the column is JSON text.
    pub fn holding(Digits { whole, scale }: Digits) -> Self {
        let precision = PRECISIONS.into_iter().find(|it| whole + scale <= *it);
        precision.map_or(Self::Json, |precision| Self::Decimal { precision, scale })
    }

    /// The type of a file's column, if Gale could have written it for this field.
    pub fn found(field: &Field, column: &TypePtr) -> Option<Self> {
        let candidates = match (field.holds, &**column) {
            (Type::Any, _) => PLAIN.map(Self::Plain).into_iter().chain([Self::Json]).collect(),
            (Type::Decimal, &Schema::PrimitiveType { scale, .. }) => {
                let scale = scale.try_into().unwrap_or(0);
                let decimals = PRECISIONS.map(|precision| Self::Decimal { precision, scale });
                decimals.into_iter().chain([Self::Json]).collect()
            }
            (holds, _) => vec![Self::of(holds)],
        };
        candidates.into_iter().find(|it| it.schema(&field.name).is_ok_and(|it| it == *column))
    }

    /// The digits that a column of decimals has room for.
    pub fn room(self) -> Option<Digits> {
        let Self::Decimal { precision, scale } = self else { return None };
        Some(Digits { whole: precision - scale, scale })
    }

    pub fn schema(self, name: &str) -> Fallible<TypePtr> {
        let of = |physical| Schema::primitive_type_builder(name, physical);
        let column = match self {
            Self::Plain(Type::Bool) => of(Physical::BOOLEAN),
            Self::Plain(Type::Int) => of(Physical::INT64),
            Self::Plain(Type::Float) => of(Physical::DOUBLE),
            Self::Plain(Type::Time) => of(Physical::INT64)
                .with_logical_type(Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
            Self::Plain(Type::Bytes) => of(Physical::BYTE_ARRAY),
            Self::Plain(_) => of(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)),
            Self::Decimal { precision, scale } => of(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(size_of::<i128>() as i32)
                .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
                .with_precision(precision.into())
                .with_scale(scale.into()),
            Self::Json => of(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::Json)),
        };
        Ok(Arc::new(column.with_repetition(Repetition::OPTIONAL).build()?))
    }

    /// Appends a value that Gale wrote as JSON, in the form that [`write_column`] takes.
    pub fn encode(self, json: &str, values: &mut Vec<u8>) -> Result<(), String> {
        match self {
            _ if json == "null" => write::null(values),
            Self::Json => write::str(values, json),
            // A bolt may put an int in a `float` field, and means the nearest float by it.
            Self::Plain(Type::Float) if let Ok(float) = json.parse() => write::float(values, float),
            Self::Plain(holds) => json_read::value(json, holds, MAX_DEPTH, values)?,
            Self::Decimal { scale, .. } => {
                let units = crate::binary::units(json, scale.into());
                let units = units.ok_or_else(|| format!("{json:.80} does not fit its column"))?;
                write::bytes(values, &units.to_be_bytes());
            }
        }
        Ok(())
    }
}

/// Writes the next column of a group. `values` are encoded one after another.
pub fn write_column(
    values: &[u8],
    group: &mut SerializedRowGroupWriter<'_, &File>,
) -> Fallible<()> {
    let (mut reader, mut levels) = (Reader::new(values), Vec::new());
    let (mut bools, mut ints, mut floats, mut bytes) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    while !reader.rest().is_empty() {
        let token = reader.token()?;
        levels.push(i16::from(!matches!(token, Token::Null)));
        match token {
            Token::Bool(value) => bools.push(value),
            Token::Int(value) => ints.push(value),
            Token::Time(time) => ints.push(time.0),
            Token::Float(value) => floats.push(value),
            Token::Str(value) | Token::Bytes(value) => bytes.push(ByteArray::from(value)),
            _ => {}
        }
    }
    let mut column = group.next_column()?.ok_or("a column is missing")?;
    match column.untyped() {
        ColumnWriter::BoolColumnWriter(it) => it.write_batch(&bools, Some(&levels), None),
        ColumnWriter::Int64ColumnWriter(it) => it.write_batch(&ints, Some(&levels), None),
        ColumnWriter::DoubleColumnWriter(it) => it.write_batch(&floats, Some(&levels), None),
        ColumnWriter::ByteArrayColumnWriter(it) => it.write_batch(&bytes, Some(&levels), None),
        ColumnWriter::FixedLenByteArrayColumnWriter(it) => {
            it.write_batch(&Vec::from_iter(bytes.into_iter().map(Into::into)), Some(&levels), None)
        }
        _ => return Err("a column has a type that Gale does not write".into()),
    }?;
    Ok(column.close()?)
}

/// Calls `take` with each value of a [`ColumnType::Decimal`] column, as JSON.
pub fn each_decimal(
    group: &dyn RowGroupReader,
    column: usize,
    mut take: impl FnMut(&str) -> Fallible<()>,
) -> Fallible<()> {
    const DAMAGED: &str = "a column of decimals is damaged";
    let scale = group.metadata().column(column).column_descr().type_scale().try_into()?;
    let ColumnReader::FixedLenByteArrayColumnReader(mut reader) =
        group.get_column_reader(column)?
    else {
        return Err(DAMAGED.into());
    };
    let (rows, mut levels, mut values) = (group.metadata().num_rows(), Vec::new(), Vec::new());
    reader.read_records(rows.try_into()?, Some(&mut levels), None, &mut values)?;
    let mut values = values.iter();
    levels.iter().try_for_each(|level| match level {
        0 => take("null"),
        _ => {
            let units = i128::from_be_bytes(values.next().ok_or(DAMAGED)?.data().try_into()?);
            take(Decimal::new(units, scale).as_str())
        }
    })
}
