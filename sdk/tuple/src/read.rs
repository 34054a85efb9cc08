use std::fmt;

use crate::{Decimal, Decode, Time, Type, Value, decimal};

/// How deeply lists and maps may nest. Readers recurse, so this bounds their stack.
pub const MAX_DEPTH: usize = 128;

pub(crate) const TIME_EXTENSION: u8 = 1;
pub(crate) const DECIMAL_EXTENSION: u8 = 2;

/// How many bytes a value has that begins with this one, if that says so and any such bytes are
/// a value; otherwise 0.
const SIZES: [u8; 256] = {
    let (mut sizes, mut tag) = ([0; 256], 0);
    while tag < 256 {
        sizes[tag] = match tag as u8 {
            0x00..=0x7f | 0xe0..=0xff | 0xc0 | 0xc2 | 0xc3 => 1,
            short @ 0xa0..=0xbf => 1 + (short & 0x1f),
            0xcc | 0xd0 => 2,
            0xcd | 0xd1 => 3,
            0xca | 0xce | 0xd2 => 5,
            0xcb | 0xd3 => 9,
            _ => 0,
        };
        tag += 1;
    }
    sizes
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecodeError {
    Truncated,
    UnknownTag(u8),
    IntOutOfRange,
    NotUtf8,
    NotADecimal,
    TooDeep,
    /// `found` is `None` for null.
    Mismatch {
        expected: Type,
        found: Option<Type>,
    },
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated => write!(f, "the bytes end inside a value"),
            Self::UnknownTag(tag) => write!(f, "byte {tag:#04x} starts no value that Gale knows"),
            Self::IntOutOfRange => write!(f, "an integer is out of range"),
            Self::NotUtf8 => write!(f, "a string is not UTF-8"),
            Self::NotADecimal => write!(f, "a decimal must be a finite number"),
            Self::TooDeep => write!(f, "values nest more than {MAX_DEPTH} deep"),
            Self::Mismatch { expected, found } => {
                write!(f, "expected {expected}, found {}", found.map_or("null", Type::name))
            }
        }
    }
}

impl std::error::Error for DecodeError {}

/// One scalar, or the start of a list or map with its length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The text of a JSON number, which has been checked.
    Decimal(&'a str),
    /// Not yet checked to be UTF-8, since routing and skipping have no need to.
    Str(&'a [u8]),
    Bytes(&'a [u8]),
    Time(Time),
    List(usize),
    Map(usize),
}

impl Token<'_> {
    #[inline]
    pub fn type_of(&self) -> Option<Type> {
        Some(match self {
            Self::Null => return None,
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

    pub fn mismatch(&self, expected: Type) -> DecodeError {
        DecodeError::Mismatch { expected, found: self.type_of() }
    }
}

/// Reads values from a slice without copying. It never panics, whatever the bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
    /// Whether its strings are known to be UTF-8.
    is_checked: bool,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, is_checked: false }
    }

    /// A reader that does not check strings a second time.
    ///
    /// # Safety
    /// `bytes` must start at a value, and every string from there on must be UTF-8, as in rows
    /// that have passed [`check_row`](crate::check_row).
    #[inline]
    pub unsafe fn of_checked(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, is_checked: true }
    }

    /// Moves from the start of a row to the field with this index.
    #[inline(always)]
    pub fn seek(mut self, index: usize) -> Result<Self, DecodeError> {
        if index >= self.list()? {
            return Err(DecodeError::Truncated);
        }
        for _ in 0..index {
            self.skip()?;
        }
        Ok(self)
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline(always)]
    pub fn read<T: Decode<'a>>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    /// The length of the list that starts here.
    #[inline(always)]
    pub fn list(&mut self) -> Result<usize, DecodeError> {
        if let [tag @ 0x90..=0x9f, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(usize::from(tag & 0x0f));
        }
        self.slowly(|reader| match reader.token()? {
            Token::List(len) => Ok(len),
            other => Err(other.mismatch(Type::List)),
        })
    }

    /// The bytes of a string of fewer than 32, if one is next.
    #[inline(always)]
    pub fn short_str(&mut self) -> Option<&'a [u8]> {
        let [tag @ 0xa0..=0xbf, rest @ ..] = self.rest else { return None };
        let (bytes, rest) = rest.split_at_checked(usize::from(tag & 0x1f))?;
        self.rest = rest;
        Some(bytes)
    }

    #[inline(always)]
    pub(crate) fn str(&mut self) -> Result<&'a str, DecodeError> {
        let bytes = match self.short_str().or_else(|| self.medium_str()) {
            Some(bytes) => bytes,
            None => self.slowly(|reader| match reader.token()? {
                Token::Str(bytes) => Ok(bytes),
                other => Err(other.mismatch(Type::String)),
            })?,
        };
        // SAFETY: the caller of `of_checked` vouched for every string.
        if self.is_checked { Ok(unsafe { str::from_utf8_unchecked(bytes) }) } else { utf8(bytes) }
    }

    #[inline(always)]
    pub(crate) fn int(&mut self) -> Result<i64, DecodeError> {
        let (value, rest) = match self.rest {
            [small @ 0x00..=0x7f, rest @ ..] => (i64::from(*small), rest),
            [0xcd, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]).into(), rest),
            [0xcc, byte, rest @ ..] => (i64::from(*byte), rest),
            [0xce, a, b, c, d, rest @ ..] => (u32::from_be_bytes([*a, *b, *c, *d]).into(), rest),
            _ => {
                return self.slowly(|reader| match reader.token()? {
                    Token::Int(value) => Ok(value),
                    other => Err(other.mismatch(Type::Int)),
                });
            }
        };
        self.rest = rest;
        Ok(value)
    }

    /// Passes over this byte, if it is next.
    #[inline(always)]
    pub(crate) fn pass(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    /// The bytes of a string of 32 to 255, if one is next.
    #[inline(always)]
    fn medium_str(&mut self) -> Option<&'a [u8]> {
        let [0xd9, len, rest @ ..] = self.rest else { return None };
        let (bytes, rest) = rest.split_at_checked(usize::from(*len))?;
        self.rest = rest;
        Some(bytes)
    }

    /// Passes over a value whose first byte gives its size, or a time, if one is next.
    #[inline(always)]
    fn pass_sized(&mut self) -> bool {
        let size = match self.rest.first().map_or(0, |tag| SIZES[usize::from(*tag)]) {
            0 if matches!(self.rest, [0xd7, TIME_EXTENSION, ..]) => 10,
            0 => return false,
            size => size,
        };
        self.rest.get(usize::from(size)..).map(|rest| self.rest = rest).is_some()
    }

    /// Passes over one whole value, and returns its bytes.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<&'a [u8], DecodeError> {
        let (start, mut left) = (self.rest, 1);
        if let [tag @ 0x90..=0x9f, rest @ ..] = self.rest {
            (self.rest, left) = (rest, u64::from(tag & 0x0f));
        }
        while left > 0 {
            left -= 1;
            if !self.pass_sized() && self.medium_str().is_none() {
                left = left.saturating_add(self.slowly(|reader| {
                    Ok(match reader.token()? {
                        Token::List(len) => len as u64,
                        Token::Map(len) => 2 * len as u64,
                        _ => 0,
                    })
                })?);
            }
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Reads out of line, on a copy. The commonest forms are read without it, because a `Token`
    /// passes through memory and would drag the reader out of its registers too.
    #[inline(always)]
    pub fn slowly<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        #[inline(never)]
        fn out_of_line<'a, T>(
            reader: &mut Reader<'a>,
            read: impl FnOnce(&mut Reader<'a>) -> T,
        ) -> T {
            read(reader)
        }
        let mut copy = *self;
        let result = out_of_line(&mut copy, read);
        self.rest = copy.rest;
        result
    }

    /// Checks one whole value, and returns its bytes.
    #[inline(always)]
    pub fn checked(&mut self) -> Result<&'a [u8], DecodeError> {
        let start = self.rest;
        if matches!(start, [0xa0..=0xbf, ..]) || !self.pass_sized() {
            self.check(Type::Any, MAX_DEPTH)?;
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Checks one whole value, and passes over it.
    #[inline(always)]
    pub(crate) fn check(&mut self, holds: Type, depth: usize) -> Result<(), DecodeError> {
        if matches!(holds, Type::Any | Type::String) {
            if self.pass_short_ascii() {
                return Ok(());
            }
            if let Some(bytes) = self.short_str().or_else(|| self.medium_str()) {
                return utf8(bytes).map(drop);
            }
        }
        let found = match self.rest {
            [0x00..=0x7f | 0xcc..=0xce | 0xd0..=0xd3 | 0xe0..=0xff, ..] => Some(Type::Int),
            [0xcb, ..] => Some(Type::Float),
            [0xd7, ..] => Some(Type::Time),
            _ => None,
        };
        if found.is_some_and(|found| holds.admits(found)) && self.pass_sized() {
            return Ok(());
        }
        self.slowly(|reader| {
            let token = reader.token()?;
            if token.type_of().is_some_and(|found| !holds.admits(found)) {
                return Err(token.mismatch(holds));
            }
            match token {
                Token::Str(bytes) => utf8(bytes).map(drop),
                Token::List(len) => reader.check_items(len, false, depth),
                Token::Map(len) => reader.check_items(len, true, depth),
                _ => Ok(()),
            }
        })
    }

    /// Passes over an ASCII string of up to 16 bytes, if one is next. It looks at all 16 at once,
    /// since a loop's end would be mispredicted on nearly every word.
    #[inline(always)]
    fn pass_short_ascii(&mut self) -> bool {
        const HIGH_BITS: u128 = u128::from_ne_bytes([0x80; 16]);
        let Some([tag @ 0xa0..=0xb0, ahead @ ..]) = self.rest.first_chunk::<17>() else {
            return false;
        };
        let len = usize::from(tag & 0x1f);
        let is_ascii =
            (u128::from_le_bytes(*ahead) & HIGH_BITS).trailing_zeros() as usize >= 8 * len;
        if is_ascii {
            self.rest = &self.rest[1 + len..];
        }
        is_ascii
    }

    fn check_items(&mut self, len: usize, keyed: bool, depth: usize) -> Result<(), DecodeError> {
        let depth = depth.checked_sub(1).ok_or(DecodeError::TooDeep)?;
        for _ in 0..len {
            if keyed {
                self.read::<&str>()?;
            }
            self.check(Type::Any, depth)?;
        }
        Ok(())
    }

    pub(crate) fn value(&mut self, depth: usize) -> Result<Value, DecodeError> {
        let deeper = || depth.checked_sub(1).ok_or(DecodeError::TooDeep);
        Ok(match self.token()? {
            Token::Null => Value::Null,
            Token::Bool(value) => Value::Bool(value),
            Token::Int(value) => Value::Int(value),
            Token::Float(value) => Value::Float(value),
            Token::Decimal(text) => Value::Decimal(Decimal(text.into())),
            Token::Str(bytes) => Value::String(utf8(bytes)?.to_owned()),
            Token::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
            Token::Time(time) => Value::Time(time),
            Token::List(len) => {
                let depth = deeper()?;
                Value::List((0..len).map(|_| self.value(depth)).collect::<Result<_, _>>()?)
            }
            Token::Map(len) => {
                let depth = deeper()?;
                let entry = |_| Ok((self.read()?, self.value(depth)?));
                Value::Map((0..len).map(entry).collect::<Result<_, _>>()?)
            }
        })
    }

    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>, DecodeError> {
        let [tag] = self.array()?;
        Ok(match tag {
            0x00..=0x7f => Token::Int(tag.into()),
            0x80..=0x8f => Token::Map(usize::from(tag & 0x0f)),
            0x90..=0x9f => Token::List(usize::from(tag & 0x0f)),
            0xa0..=0xbf => Token::Str(self.take(usize::from(tag & 0x1f))?),
            0xc0 => Token::Null,
            0xc2 | 0xc3 => Token::Bool(tag == 0xc3),
            0xc4..=0xc6 => Token::Bytes(self.sized(tag - 0xc4)?),
            0xc7 | 0xc8 => Token::Decimal(self.slowly(|reader| reader.decimal(tag))?),
            0xca => Token::Float(f32::from_be_bytes(self.array()?).into()),
            0xcb => Token::Float(f64::from_be_bytes(self.array()?)),
            0xcc..=0xce => Token::Int(self.length(tag - 0xcc)? as i64),
            0xcf => {
                let value = u64::from_be_bytes(self.array()?);
                Token::Int(value.try_into().map_err(|_| DecodeError::IntOutOfRange)?)
            }
            0xd0 => Token::Int(i8::from_be_bytes(self.array()?).into()),
            0xd1 => Token::Int(i16::from_be_bytes(self.array()?).into()),
            0xd2 => Token::Int(i32::from_be_bytes(self.array()?).into()),
            0xd3 => Token::Int(i64::from_be_bytes(self.array()?)),
            0xd7 if self.array()? == [TIME_EXTENSION] => {
                Token::Time(Time(i64::from_be_bytes(self.array()?)))
            }
            0xd9..=0xdb => Token::Str(self.sized(tag - 0xd9)?),
            0xdc | 0xdd => Token::List(self.length(tag - 0xdb)?),
            0xde | 0xdf => Token::Map(self.length(tag - 0xdd)?),
            0xe0..=0xff => Token::Int((tag as i8).into()),
            _ => return Err(DecodeError::UnknownTag(tag)),
        })
    }

    /// Reads what follows the tag of an `ext 8` or an `ext 16`.
    fn decimal(&mut self, tag: u8) -> Result<&'a str, DecodeError> {
        let len = self.length(tag - 0xc7)?;
        if self.array()? != [DECIMAL_EXTENSION] {
            return Err(DecodeError::UnknownTag(tag));
        }
        let text = str::from_utf8(self.take(len)?).ok();
        text.filter(|text| decimal::is_valid(text)).ok_or(DecodeError::NotADecimal)
    }

    /// An unsigned number of `1 << width` bytes.
    #[inline(always)]
    fn length(&mut self, width: u8) -> Result<usize, DecodeError> {
        Ok(match width {
            0 => u8::from_be_bytes(self.array()?).into(),
            1 => u16::from_be_bytes(self.array()?).into(),
            _ => u32::from_be_bytes(self.array()?) as usize,
        })
    }

    #[inline(always)]
    fn sized(&mut self, width: u8) -> Result<&'a [u8], DecodeError> {
        let len = self.length(width)?;
        self.take(len)
    }

    #[inline(always)]
    fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        let (taken, rest) = self.rest.split_at_checked(len).ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*taken)
    }
}

#[inline]
fn utf8(bytes: &[u8]) -> Result<&str, DecodeError> {
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8. Testing for it takes far fewer branches than the full check.
        return Ok(unsafe { str::from_utf8_unchecked(bytes) });
    }
    str::from_utf8(bytes).map_err(|_| DecodeError::NotUtf8)
}
