//! The messages between host and guest, as docs/abi.md gives them.
//!
//! Each is a list that starts with a code. Readers pass over elements that they do not know at the
//! end of a list, so a message can grow; codes are never reused.

mod event;
mod reply;
mod setup;
mod state;

use std::fmt;

pub use event::{Event, Run};
pub use reply::{Action, Anchors, Emit, InputId, Offspring, Outcome, Step, Unreadable};
pub use setup::{Input, Setup, Stream};
pub use state::{NO_BATCHES, NO_HOLDING, NO_KEY, NOT_OPEN, NOT_SHARING, NOT_STATEFUL, StateOp};

use crate::{Decode, DecodeError, Reader};

/// A guest whose manifest lacks this feature is sent floats in place of decimals.
pub const DECIMAL_FEATURE: &str = "decimal";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbiError {
    Decode(DecodeError),
    UnknownCode(u32),
    Missing(&'static str),
}

impl From<DecodeError> for AbiError {
    fn from(error: DecodeError) -> Self {
        Self::Decode(error)
    }
}

impl fmt::Display for AbiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decode(cause) => cause.fmt(f),
            Self::UnknownCode(code) => write!(f, "no message has the code {code}"),
            Self::Missing(what) => write!(f, "a message lacks {what}"),
        }
    }
}

impl std::error::Error for AbiError {}

/// The elements of one message that have not been read yet.
struct Elements<'r, 'a> {
    reader: &'r mut Reader<'a>,
    left: usize,
}

impl<'r, 'a> Elements<'r, 'a> {
    #[inline]
    fn start(reader: &'r mut Reader<'a>) -> Result<Self, AbiError> {
        let left = reader.list()?;
        Ok(Self { reader, left })
    }

    #[inline]
    fn next<T: Decode<'a>>(&mut self) -> Result<T, AbiError> {
        self.left = self.left.checked_sub(1).ok_or(AbiError::Missing("an element"))?;
        Ok(self.reader.read()?)
    }

    fn raw(&mut self) -> Result<&'a [u8], AbiError> {
        self.left = self.left.checked_sub(1).ok_or(AbiError::Missing("an element"))?;
        Ok(self.reader.skip()?)
    }

    /// An element that may be null, or absent at the end.
    #[inline]
    fn optional<T: Decode<'a>>(&mut self) -> Result<Option<T>, AbiError> {
        if self.left == 0 { Ok(None) } else { self.next() }
    }

    #[inline]
    fn end(self) -> Result<(), AbiError> {
        for _ in 0..self.left {
            self.reader.skip()?;
        }
        Ok(())
    }
}
