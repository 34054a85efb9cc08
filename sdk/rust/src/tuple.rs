use std::fmt;

use gale_tuple::abi::{Input, InputId};
use gale_tuple::{Field, Reader, Row};

use crate::{Decode, EncodeRow, Error, Result, Value};

/// One input of a bolt. Its fields are decoded only when asked for.
///
/// It is also a row, so `out.emit(tuple)` passes it on as it is.
#[derive(Clone, Copy, Debug)]
pub struct Tuple<'a> {
    pub(crate) id: InputId,
    pub(crate) input: &'a Input,
    pub(crate) row: Row<'a>,
}

/// Names a field: by its name, or by its position from 0.
pub trait FieldKey: fmt::Display + Copy {
    #[doc(hidden)]
    fn position(self, fields: &[Field]) -> Option<usize>;
}

impl FieldKey for &str {
    #[inline(always)]
    fn position(self, fields: &[Field]) -> Option<usize> {
        // Byte by byte, which unrolls for a literal name; `==` would call `memcmp` on each tuple.
        let is_named = |field: &Field| {
            field.name.len() == self.len()
                && self.bytes().zip(field.name.bytes()).all(|(a, b)| a == b)
        };
        fields.iter().position(is_named)
    }
}

impl FieldKey for usize {
    #[inline(always)]
    fn position(self, fields: &[Field]) -> Option<usize> {
        (self < fields.len()).then_some(self)
    }
}

impl<'a> Tuple<'a> {
    /// A field, as `&str`, `i64`, `f64`, `Decimal`, `bool`, `&[u8]`, `Time` or `Value`, or as a
    /// `Vec` or `Option` of those. `f64` and `Decimal` take any number.
    #[inline(always)]
    pub fn get<T: Decode<'a>>(&self, field: impl FieldKey) -> Result<T> {
        let Some(index) = field.position(&self.input.fields) else {
            return Err(self.no_such_field(&field));
        };
        let value = self.reader().seek(index).and_then(|mut reader| reader.read());
        value.map_err(|cause| unreadable(&field, &cause))
    }

    pub fn values(&self) -> Result<Vec<Value>> {
        Ok(self.row.values()?)
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.input.fields.iter().map(|field| field.name.as_str())
    }

    /// The component that emitted it.
    pub fn source(&self) -> &'a str {
        &self.input.source
    }

    /// The stream that it came on; `default` unless the source named one.
    pub fn stream(&self) -> &'a str {
        &self.input.stream
    }

    #[inline(always)]
    fn reader(&self) -> Reader<'a> {
        match cfg!(target_arch = "wasm32") {
            // SAFETY: in a guest every row comes from the host, which has checked it.
            true => unsafe { Reader::of_checked(self.row.0) },
            false => Reader::new(self.row.0),
        }
    }

    #[cold]
    fn no_such_field(&self, field: &dyn fmt::Display) -> Error {
        let (source, fields) = (self.source(), self.fields().collect::<Vec<_>>().join(", "));
        Error::fail(format_args!("`{source}` emits no field `{field}`, only [{fields}]"))
    }
}

#[cold]
fn unreadable(field: &dyn fmt::Display, cause: &dyn fmt::Display) -> Error {
    Error::fail(format_args!("field `{field}`: {cause}"))
}

impl EncodeRow for Tuple<'_> {
    #[inline(always)]
    fn as_input(&self) -> Option<InputId> {
        Some(self.id)
    }

    #[inline]
    fn field_count(&self) -> usize {
        self.input.fields.len()
    }

    #[inline]
    fn encode_fields(&self, out: &mut Vec<u8>) {
        self.row.encode_fields(out);
    }
}
