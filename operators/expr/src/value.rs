//! What an expression computes with: Gale's values, borrowed from their rows, and durations.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use gale_tuple::{
    Decimal, DecodeError, Field, MAX_DEPTH, MAX_ROW_BYTES, Reader, Time, Token, Type, decimal,
    write,
};

#[derive(Clone, Debug)]
pub enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The text of a JSON number, which may be too wide to compute with.
    Decimal(Cow<'a, str>),
    Str(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Times and durations are in microseconds.
    Time(i64),
    Duration(i64),
    List(Arc<[Val<'a>]>),
    Map(Arc<[(Cow<'a, str>, Val<'a>)]>),
}

/// The static type of an expression. A value of any type may also turn out null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExprType {
    Null,
    Duration,
    Of(Type),
}

impl ExprType {
    pub const ANY: Self = Self::Of(Type::Any);
    pub const BOOL: Self = Self::Of(Type::Bool);
    pub const DECIMAL: Self = Self::Of(Type::Decimal);

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Duration => "duration",
            Self::Of(holds) => holds.name(),
        }
    }

    pub fn is_unknown(self) -> bool {
        matches!(self, Self::Null | Self::ANY)
    }

    pub fn may_be(self, holds: Type) -> bool {
        self.is_unknown() || self == Self::Of(holds)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Of(Type::Int | Type::Float | Type::Decimal))
    }

    /// The type that can hold values of both types, if there is one.
    pub fn common_type(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Null, expr_type) | (expr_type, Self::Null) => Some(expr_type),
            (Self::ANY, _) | (_, Self::ANY) => Some(Self::ANY),
            _ if self == other => Some(self),
            _ if !self.is_number() || !other.is_number() => None,
            (Self::DECIMAL, _) | (_, Self::DECIMAL) => Some(Self::DECIMAL),
            _ => Some(Self::Of(Type::Float)),
        }
    }
}

impl<'a> Val<'a> {
    /// Decodes a value. An int in a `float` or `decimal` field takes the field's type, so that it
    /// divides as that type does.
    #[inline]
    pub fn read(reader: &mut Reader<'a>, holds: Type) -> Result<Self, DecodeError> {
        Ok(match reader.token()? {
            Token::Null => Self::Null,
            Token::Bool(value) => Self::Bool(value),
            Token::Int(value) if holds == Type::Float => Self::Float(value as f64),
            Token::Int(value) if holds == Type::Decimal => Self::decimal(value),
            Token::Int(value) => Self::Int(value),
            Token::Float(value) => Self::Float(value),
            Token::Decimal(text) => Self::Decimal(text.into()),
            Token::Str(bytes) => Self::Str(String::from_utf8_lossy(bytes)),
            Token::Bytes(bytes) => Self::Bytes(bytes.into()),
            Token::Time(time) => Self::Time(time.0),
            Token::List(len) => Self::List(
                (0..len).map(|_| Self::read(reader, Type::Any)).collect::<Result<_, _>>()?,
            ),
            Token::Map(len) => {
                let entry = |_| Ok((reader.read::<&str>()?.into(), Self::read(reader, Type::Any)?));
                Self::Map((0..len).map(entry).collect::<Result<_, _>>()?)
            }
        })
    }

    /// A tuple as a map.
    pub fn of_row(row: &'a [u8], fields: &'a [Field]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(row);
        reader.list()?;
        let entry =
            |field: &'a Field| Ok(((&*field.name).into(), Self::read(&mut reader, field.holds)?));
        Ok(Self::Map(fields.iter().map(entry).collect::<Result<_, _>>()?))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Str(Cow::Owned(text.into()))
    }

    pub fn decimal(number: impl Into<Decimal>) -> Self {
        Self::Decimal(Cow::Owned(number.into().into()))
    }

    /// The same value with floats in place of its decimals, including those in a list.
    pub fn with_floats(&self) -> Self {
        match self {
            Self::Decimal(text) => Self::Float(decimal::to_float(text)),
            Self::List(items) => Self::List(items.iter().map(Self::with_floats).collect()),
            other => other.clone(),
        }
    }

    #[inline]
    pub fn borrowed(&self) -> Val<'_> {
        match self {
            Self::Decimal(text) => Val::Decimal(Cow::Borrowed(text)),
            Self::Str(text) => Val::Str(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    pub fn owned(&self) -> Val<'static> {
        match self {
            Self::Null => Val::Null,
            Self::Bool(value) => Val::Bool(*value),
            Self::Int(value) => Val::Int(*value),
            Self::Float(value) => Val::Float(*value),
            Self::Decimal(text) => Val::Decimal(text.to_string().into()),
            Self::Str(text) => Val::text(&**text),
            Self::Bytes(bytes) => Val::Bytes(bytes.to_vec().into()),
            Self::Time(micros) => Val::Time(*micros),
            Self::Duration(micros) => Val::Duration(*micros),
            Self::List(items) => Val::List(items.iter().map(Self::owned).collect()),
            Self::Map(entries) => Val::Map(
                entries.iter().map(|(name, it)| (name.to_string().into(), it.owned())).collect(),
            ),
        }
    }

    pub fn expr_type(&self) -> ExprType {
        ExprType::Of(match self {
            Self::Null => return ExprType::Null,
            Self::Duration(_) => return ExprType::Duration,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::Decimal(_) => Type::Decimal,
            Self::Str(_) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::Time(_) => Type::Time,
            Self::List(_) => Type::List,
            Self::Map(_) => Type::Map,
        })
    }

    /// About how many bytes were allocated for the value, not counting what it shares with others.
    pub fn weight(&self) -> usize {
        match self {
            Self::Str(text) | Self::Decimal(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(items) => size_of_val(&**items),
            Self::Map(entries) => size_of_val(&**entries),
            _ => 0,
        }
    }

    #[inline]
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(int) => Some(*int as f64),
            Self::Float(float) => Some(*float),
            Self::Decimal(text) => Some(decimal::to_float(text)),
            _ => None,
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        entries.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn equals(&self, other: &Val<'_>) -> bool {
        match (self, other) {
            (Self::Null, Val::Null) => true,
            (Self::List(own), Val::List(others)) => {
                own.len() == others.len() && own.iter().zip(others.iter()).all(|(a, b)| a.equals(b))
            }
            (Self::Map(own), Val::Map(others)) => {
                own.len() == others.len()
                    && own.iter().all(|(name, a)| other.entry(name).is_some_and(|b| a.equals(b)))
            }
            _ => self.order(other) == Some(Some(Ordering::Equal)),
        }
    }

    /// `None` for two types that have no order, and `Some(None)` for NaN.
    #[inline]
    pub fn order(&self, other: &Val<'_>) -> Option<Option<Ordering>> {
        Some(Some(match (self, other) {
            (Self::Int(a), Val::Int(b))
            | (Self::Time(a), Val::Time(b))
            | (Self::Duration(a), Val::Duration(b)) => a.cmp(b),
            (Self::Decimal(a), Val::Decimal(b)) => decimal::compare(a, b),
            (Self::Decimal(a), Val::Int(b)) => decimal::compare(a, &b.to_string()),
            (Self::Int(a), Val::Decimal(b)) => decimal::compare(&a.to_string(), b),
            (Self::Str(a), Val::Str(b)) => (**a).cmp(b),
            (Self::Bytes(a), Val::Bytes(b)) => (**a).cmp(b),
            (Self::Bool(a), Val::Bool(b)) => a.cmp(b),
            _ => return Some(self.as_float()?.partial_cmp(&other.as_float()?)),
        }))
    }

    /// Appends the value as a field of the row that began at `start`.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, start: usize) -> Result<(), String> {
        self.write_at(out, start, 1)
    }

    fn write_at(&self, out: &mut Vec<u8>, start: usize, depth: usize) -> Result<(), String> {
        if depth >= MAX_DEPTH || out.len() - start > MAX_ROW_BYTES {
            return Err("its value is too large or too deep for a tuple".into());
        }
        match self {
            Self::Null => write::null(out),
            Self::Bool(value) => write::bool(out, *value),
            Self::Int(value) => write::int(out, *value),
            Self::Float(value) => write::float(out, *value),
            Self::Decimal(text) => write::decimal(out, text),
            Self::Str(text) => write::str(out, text),
            Self::Bytes(bytes) => write::bytes(out, bytes),
            Self::Time(micros) => write::time(out, Time(*micros)),
            Self::Duration(_) => return Err("a field cannot hold a duration".into()),
            Self::List(items) => {
                write::list(out, items.len());
                items.iter().try_for_each(|item| item.write_at(out, start, depth + 1))?;
            }
            Self::Map(entries) => {
                write::map(out, entries.len());
                for (name, value) in entries.iter() {
                    write::str(out, name);
                    value.write_at(out, start, depth + 1)?;
                }
            }
        }
        Ok(())
    }
}
