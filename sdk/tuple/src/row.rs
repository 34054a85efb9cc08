use std::fmt;

use crate::{
    Decimal, Decode, DecodeError, Encode, EncodeRow, Field, MAX_DEPTH, Reader, Token, Type, Value,
    decimal, write,
};

/// One encoded tuple, borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a>(pub &'a [u8]);

impl<'a> Row<'a> {
    /// A reader placed at the field with this index.
    #[inline(always)]
    pub fn seek(self, index: usize) -> Result<Reader<'a>, DecodeError> {
        Reader::new(self.0).seek(index)
    }

    #[inline(always)]
    pub fn get<T: Decode<'a>>(self, index: usize) -> Result<T, DecodeError> {
        self.seek(index)?.read()
    }

    pub fn values(self) -> Result<Vec<Value>, DecodeError> {
        Reader::new(self.0).read()
    }
}

/// Passes a tuple on without decoding it.
impl EncodeRow for Row<'_> {
    #[inline]
    fn field_count(&self) -> usize {
        Reader::new(self.0).list().unwrap_or(0)
    }

    #[inline]
    fn encode_fields(&self, out: &mut Vec<u8>) {
        let mut reader = Reader::new(self.0);
        if reader.list().is_ok() {
            crate::write::raw(out, reader.rest());
        }
    }
}

/// Why a row does not fit its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowError {
    NotARow(DecodeError),
    FieldCount(usize),
    Field(usize, DecodeError),
}

impl RowError {
    /// The error in words, given the fields that the row was checked against.
    pub fn explain(self, fields: &[Field]) -> impl fmt::Display {
        let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
        match self {
            Self::NotARow(cause) => format!("not a row: {cause}"),
            Self::FieldCount(found) => {
                format!("{found} values, but the stream's fields are [{}]", names.join(", "))
            }
            Self::Field(index, cause) => {
                format!("field `{}`: {cause}", names.get(index).unwrap_or(&"?"))
            }
        }
    }
}

/// Checks every byte of the row at the start of `bytes` against `fields`, and gives its length.
#[inline(always)]
pub fn check_row(bytes: &[u8], fields: &[Field]) -> Result<usize, RowError> {
    let mut reader = Reader::new(bytes);
    let count = reader.list().map_err(RowError::NotARow)?;
    if count != fields.len() {
        return Err(RowError::FieldCount(count));
    }
    for (index, field) in fields.iter().enumerate() {
        reader.check(field.holds, MAX_DEPTH).map_err(|cause| RowError::Field(index, cause))?;
    }
    Ok(bytes.len() - reader.rest().len())
}

/// What an encoded value becomes in a field of this type, if it must change: a decimal in a `float`
/// field is the nearest float, and a finite float in a `decimal` field is its shortest decimal.
#[inline]
pub fn convert_number(value: &[u8], holds: Type) -> Option<Value> {
    if !matches!(holds, Type::Float | Type::Decimal) {
        return None;
    }
    match (Reader::new(value).token().ok()?, holds) {
        (Token::Decimal(text), Type::Float) => Some(decimal::to_float(text).into()),
        (Token::Float(float), Type::Decimal) => Decimal::from_f64(float).map(Value::from),
        _ => None,
    }
}

/// Appends the next row of `rows`, with [`convert_number`] applied to each of its fields.
pub fn convert_numbers(
    rows: &mut Reader<'_>,
    fields: &[Field],
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let count = rows.list()?;
    write::list(out, count);
    for index in 0..count {
        let value = rows.skip()?;
        match fields.get(index).and_then(|field| convert_number(value, field.holds)) {
            Some(converted) => converted.encode(out),
            None => write::raw(out, value),
        }
    }
    Ok(())
}
