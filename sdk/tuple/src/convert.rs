//! Rust types to and from encoded values.

use std::collections::{BTreeMap, HashMap};

use crate::abi::InputId;
use crate::{Decimal, DecodeError, MAX_DEPTH, Reader, Time, Token, Type, Value, write};

/// A Rust value that can be one field of a tuple.
///
/// `u64` and `usize` are left out because an int is signed: convert them, so that an overflow
/// is the caller's decision.
pub trait Encode {
    fn encode(&self, out: &mut Vec<u8>);
}

/// A Rust value that one field of a tuple can be read as.
pub trait Decode<'a>: Sized {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
}

/// A whole tuple: a Rust tuple, array, slice or vector of fields.
pub trait EncodeRow {
    fn field_count(&self) -> usize;

    fn encode_fields(&self, out: &mut Vec<u8>);

    /// The input that it is, if any, which can then be sent on without a copy.
    #[doc(hidden)]
    #[inline(always)]
    fn as_input(&self) -> Option<InputId> {
        None
    }

    #[inline(always)]
    fn encode_row(&self, out: &mut Vec<u8>) {
        write::list(out, self.field_count());
        self.encode_fields(out);
    }
}

macro_rules! encode {
    ($($type:ty),* => |$value:ident, $out:ident| $body:expr) => {$(
        impl Encode for $type {
            #[inline(always)]
            fn encode(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $body
            }
        }
    )*};
}

encode!(bool => |value, out| write::bool(out, *value));
encode!(i8, i16, i32, u16, u32 => |value, out| write::int(out, i64::from(*value)));
encode!(i64 => |value, out| write::int(out, *value));
encode!(f32 => |value, out| write::float(out, f64::from(*value)));
encode!(f64 => |value, out| write::float(out, *value));
encode!(str, String, Box<str>, std::borrow::Cow<'_, str> => |value, out| write::str(out, value));
encode!([u8], Vec<u8> => |value, out| write::bytes(out, value));
encode!(Decimal => |value, out| write::decimal(out, value.as_str()));
encode!(Time => |value, out| write::time(out, *value));

impl Encode for Value {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => write::null(out),
            Self::Bool(value) => value.encode(out),
            Self::Int(value) => value.encode(out),
            Self::Float(value) => value.encode(out),
            Self::Decimal(value) => value.encode(out),
            Self::String(value) => value.encode(out),
            Self::Bytes(value) => value.encode(out),
            Self::Time(value) => value.encode(out),
            Self::List(items) => items.encode(out),
            Self::Map(entries) => encode_map(entries.iter().map(|(k, v)| (k, v)), out),
        }
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) {
        (**self).encode(out);
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.encode(out),
            None => write::null(out),
        }
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self, out: &mut Vec<u8>) {
        self.encode_row(out);
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.encode_row(out);
    }
}

impl<K: AsRef<str>, V: Encode> Encode for BTreeMap<K, V> {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_map(self.iter(), out);
    }
}

impl<K: AsRef<str>, V: Encode, S> Encode for HashMap<K, V, S> {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_map(self.iter(), out);
    }
}

fn encode_map(
    entries: impl ExactSizeIterator<Item = (impl AsRef<str>, impl Encode)>,
    out: &mut Vec<u8>,
) {
    write::map(out, entries.len());
    for (key, value) in entries {
        write::str(out, key.as_ref());
        value.encode(out);
    }
}

macro_rules! decode {
    ($type:ty, $expected:ident, $($pattern:pat => $value:expr),+) => {
        impl<'a> Decode<'a> for $type {
            #[inline(always)]
            fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
                reader.slowly(|reader| match reader.token()? {
                    $($pattern => $value,)+
                    other => Err(other.mismatch(Type::$expected)),
                })
            }
        }
    };
}

decode!(
    f64,
    Float,
    Token::Float(value) => Ok(value),
    Token::Int(value) => Ok(value as f64),
    Token::Decimal(text) => Ok(crate::decimal::to_float(text))
);
decode!(&'a [u8], Bytes, Token::Bytes(bytes) => Ok(bytes));
decode!(Vec<u8>, Bytes, Token::Bytes(bytes) => Ok(bytes.to_vec()));
decode!(
    Decimal,
    Decimal,
    Token::Decimal(text) => Ok(Decimal(text.into())),
    Token::Int(value) => Ok(value.into()),
    Token::Float(value) => Decimal::from_f64(value).ok_or(DecodeError::NotADecimal)
);
decode!(Time, Time, Token::Time(time) => Ok(time));

impl Decode<'_> for bool {
    #[inline(always)]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let is_true = reader.pass(0xc3);
        if is_true || reader.pass(0xc2) {
            return Ok(is_true);
        }
        Err(reader.slowly(Reader::token)?.mismatch(Type::Bool))
    }
}

impl<'a> Decode<'a> for &'a str {
    #[inline(always)]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.str()
    }
}

impl Decode<'_> for String {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.str().map(str::to_owned)
    }
}

macro_rules! decode_int {
    ($($type:ty),*) => {$(
        impl Decode<'_> for $type {
            #[inline(always)]
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.int()?.try_into().map_err(|_| DecodeError::IntOutOfRange)
            }
        }
    )*};
}

decode_int!(i64, i32, u32, u64, usize);

impl Decode<'_> for Value {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        // Messages and dead letters wrap values of the greatest depth in a few more levels.
        reader.value(MAX_DEPTH + 4)
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    #[inline(always)]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        if reader.pass(0xc0) { Ok(None) } else { T::decode(reader).map(Some) }
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Vec<T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        (0..reader.list()?).map(|_| reader.read()).collect()
    }
}

impl<T: Encode> EncodeRow for [T] {
    fn field_count(&self) -> usize {
        self.len()
    }

    fn encode_fields(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|field| field.encode(out));
    }
}

macro_rules! row_like {
    ([$($generics:tt)*] $type:ty => |$row:ident| $inner:expr) => {
        impl<$($generics)*> EncodeRow for $type {
            #[inline]
            fn field_count(&self) -> usize {
                let $row = self;
                $inner.field_count()
            }

            #[inline]
            fn encode_fields(&self, out: &mut Vec<u8>) {
                let $row = self;
                $inner.encode_fields(out);
            }

            #[inline(always)]
            fn as_input(&self) -> Option<InputId> {
                let $row = self;
                $inner.as_input()
            }
        }
    };
}

row_like!([T: Encode] Vec<T> => |row| row.as_slice());
row_like!([T: Encode, const N: usize] [T; N] => |row| row.as_slice());
row_like!([T: EncodeRow + ?Sized] &T => |row| (**row));

/// Implements `EncodeRow` for the tuple of these types and for each shorter one.
macro_rules! tuple_rows {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Encode, $($rest: Encode),*> EncodeRow for ($first, $($rest,)*) {
            #[inline]
            fn field_count(&self) -> usize {
                [stringify!($first), $(stringify!($rest)),*].len()
            }

            #[inline(always)]
            #[allow(non_snake_case)]
            fn encode_fields(&self, out: &mut Vec<u8>) {
                let ($first, $($rest,)*) = self;
                $first.encode(out);
                $($rest.encode(out);)*
            }
        }
        tuple_rows!($($rest)*);
    };
}

tuple_rows!(A B C D E F G H I J K L M N O P);
