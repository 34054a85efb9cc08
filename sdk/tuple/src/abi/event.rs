use super::{AbiError, Elements, InputId, Setup};
use crate::{Decode, DecodeError, Encode, EncodeRow, Reader, Value, write};

/// Consecutive rows that came from one of a bolt's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub input: u32,
    pub count: u32,
}

/// What the host asks of a guest in one call.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Open(Box<Setup>),
    /// The call's rows, which have the ids `first`, `first + 1` and so on.
    Process {
        first: InputId,
        runs: Vec<Run>,
    },
    /// The same for a stateful bolt.
    ProcessKeyed {
        first: InputId,
        runs: Vec<Run>,
        /// Two encoded lists: the slot of each row, and the names and values of each slot.
        state: Vec<u8>,
    },
    Tick,
    Flush,
    Finish,
    Next {
        max: u32,
    },
    Settled {
        acked: Vec<i64>,
        failed: Vec<i64>,
    },
    /// Before a spout's first `Next`: a map of saved positions.
    Resume(Value),
    /// The time of an [`Action::WakeAfter`](super::Action::WakeAfter) has come.
    Wake,
}

impl Event {
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Open(setup) => (0, setup.to_value()).encode_row(out),
            Self::Process { first, runs } => (1, first, runs).encode_row(out),
            Self::ProcessKeyed { first, runs, state } => {
                write::list(out, 5);
                (1, first, runs).encode_fields(out);
                out.extend_from_slice(state);
            }
            Self::Tick => (2,).encode_row(out),
            Self::Flush => (3,).encode_row(out),
            Self::Finish => (4,).encode_row(out),
            Self::Next { max } => (5, max).encode_row(out),
            Self::Settled { acked, failed } => (6, acked, failed).encode_row(out),
            Self::Resume(positions) => (7, positions).encode_row(out),
            Self::Wake => (8,).encode_row(out),
        }
    }

    pub fn read(bytes: &[u8]) -> Result<Self, AbiError> {
        let mut reader = Reader::new(bytes);
        let mut elements = Elements::start(&mut reader)?;
        Ok(match elements.next()? {
            0 => Self::Open(Box::new(Setup::from_value(&elements.next::<Value>()?)?)),
            1 if elements.left < 4 => {
                Self::Process { first: elements.next()?, runs: elements.next()? }
            }
            1 => {
                let (first, runs) = (elements.next()?, elements.next()?);
                Self::ProcessKeyed { first, runs, state: reader.rest().to_vec() }
            }
            2 => Self::Tick,
            3 => Self::Flush,
            4 => Self::Finish,
            5 => Self::Next { max: elements.next()? },
            6 => Self::Settled { acked: elements.next()?, failed: elements.next()? },
            7 => Self::Resume(elements.next()?),
            8 => Self::Wake,
            code => return Err(AbiError::UnknownCode(code)),
        })
    }
}

impl Encode for Run {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.input, self.count).encode_row(out);
    }
}

impl Decode<'_> for Run {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let row = crate::Row(reader.skip()?);
        Ok(Self { input: row.get(0)?, count: row.get(1)? })
    }
}
