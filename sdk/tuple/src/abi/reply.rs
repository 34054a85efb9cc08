use super::{AbiError, Elements};
use crate::{Decode, DecodeError, Encode, EncodeRow, Reader, Value, write};

/// Names one input of one task, for as long as the task runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InputId(pub u64);

/// What emitted tuples descend from.
#[derive(Clone, Debug, PartialEq)]
pub enum Anchors {
    /// Nothing: each is the root of a tree.
    None,
    One(InputId),
    Many(Box<[InputId]>),
    /// Roots that a spout wants to hear of again, under this id and those that follow it.
    Tagged(i64),
}

impl Anchors {
    pub fn inputs(&self) -> &[InputId] {
        match self {
            Self::One(id) => std::slice::from_ref(id),
            Self::Many(ids) => ids,
            Self::None | Self::Tagged(_) => &[],
        }
    }
}

/// Sends the next `count` rows of the reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Emit {
    pub stream: u32,
    pub count: u32,
    pub anchors: Anchors,
    /// The receiving task, on a direct stream.
    pub task: Option<u32>,
}

/// Sends the next rows on one stream, as children of consecutive inputs. It stands for an [`Emit`]
/// for each of them, at one byte apiece.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offspring {
    pub stream: u32,
    pub first: InputId,
    /// How many rows each input has, from `first` on, or [`ITSELF`](Self::ITSELF).
    pub counts: Vec<u8>,
}

impl Offspring {
    /// The input is sent on as it is, and takes no row of the reply.
    pub const ITSELF: u8 = u8::MAX;

    /// This many rows, for the input at this place.
    #[inline(always)]
    pub fn emit(&self, place: usize, count: u8) -> Emit {
        let anchors = Anchors::One(self.input(place));
        Emit { stream: self.stream, count: count.into(), anchors, task: None }
    }

    #[inline(always)]
    pub fn input(&self, place: usize) -> InputId {
        InputId(self.first.0.wrapping_add(place as u64))
    }

    pub fn rows(&self) -> usize {
        self.counts
            .iter()
            .map(|&count| if count == Self::ITSELF { 0 } else { usize::from(count) })
            .sum()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        (11, self.stream, self.first, &self.counts).encode_row(out);
    }
}

/// A record that a spout could not parse.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub error: String,
    pub origin: Option<String>,
    pub raw: Vec<u8>,
}

/// One effect of a call. Inputs of the call that no action names are acked when it returns.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Emit(Emit),
    Offspring(Box<Offspring>),
    Hold(InputId),
    Ack(InputId),
    Fail(InputId, Box<str>),
    Reject(InputId, Box<str>),
    /// Gives an input back, to come again with no try counted.
    Release(InputId),
    Unreadable(Box<Unreadable>),
    /// A map of where a spout's splits stand after this call.
    Positions(Box<Value>),
    /// Asks for a wake after this many microseconds, in place of any earlier wish.
    WakeAfter(u64),
    /// A list, encoded: for each value that has changed, its slot, name, value and lifetime.
    Values(Box<[u8]>),
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It dealt with its first `taken` inputs; the rest come in the next call.
    Done {
        taken: u32,
    },
    /// The same, but what came next must wait.
    Retry {
        taken: u32,
        error: String,
    },
    /// A call other than `Process` failed.
    Failed(String),
    /// A spout has nothing now, and may know for how many microseconds.
    Idle(Option<u32>),
    Ended,
}

/// One message of a reply: any number of actions, then the outcome.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Action(Action),
    Outcome(Outcome),
}

impl Emit {
    /// The spout's id for the row at this place.
    #[inline]
    pub fn tag(&self, place: u32) -> Option<i64> {
        let Anchors::Tagged(first) = self.anchors else { return None };
        Some(first.wrapping_add(place.into()))
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let code = if matches!(self.anchors, Anchors::Tagged(_)) { 1 } else { 0 };
        let (stream, count, anchors) = (self.stream, self.count, &self.anchors);
        match self.task {
            None => (code, stream, count, anchors).encode_row(out),
            Some(task) => (code, stream, count, anchors, task).encode_row(out),
        }
    }
}

impl Action {
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Emit(emit) => emit.write(out),
            Self::Offspring(offspring) => offspring.write(out),
            Self::Hold(id) => (2, id).encode_row(out),
            Self::Ack(id) => (3, id).encode_row(out),
            Self::Fail(id, error) => (4, id, error).encode_row(out),
            Self::Reject(id, error) => (5, id, error).encode_row(out),
            Self::Release(id) => (6, id).encode_row(out),
            Self::Unreadable(bad) => (7, &bad.error, &bad.origin, &bad.raw).encode_row(out),
            Self::Positions(positions) => (8, &**positions).encode_row(out),
            Self::WakeAfter(micros) => (9, *micros as i64).encode_row(out),
            Self::Values(list) => {
                write::list(out, 2);
                write::int(out, 10);
                out.extend_from_slice(list);
            }
        }
    }
}

impl Outcome {
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Done { taken } => (64, taken).encode_row(out),
            Self::Retry { taken, error } => (65, taken, error).encode_row(out),
            Self::Failed(error) => (66, error).encode_row(out),
            Self::Idle(micros) => (67, micros).encode_row(out),
            Self::Ended => (68,).encode_row(out),
        }
    }
}

impl Step {
    #[inline]
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, AbiError> {
        let mut elements = Elements::start(reader)?;
        let step = match elements.next()? {
            code @ 0..64 => Self::Action(read_action(code, &mut elements)?),
            code => Self::Outcome(read_outcome(code, &mut elements)?),
        };
        elements.end()?;
        Ok(step)
    }
}

#[inline]
fn read_action(code: u32, elements: &mut Elements<'_, '_>) -> Result<Action, AbiError> {
    Ok(match code {
        0 | 1 => Action::Emit(Emit {
            stream: elements.next()?,
            count: elements.next()?,
            anchors: if code == 0 { elements.next()? } else { Anchors::Tagged(elements.next()?) },
            task: elements.optional()?,
        }),
        2 => Action::Hold(elements.next()?),
        3 => Action::Ack(elements.next()?),
        4 => Action::Fail(elements.next()?, elements.next::<&str>()?.into()),
        5 => Action::Reject(elements.next()?, elements.next::<&str>()?.into()),
        6 => Action::Release(elements.next()?),
        7 => Action::Unreadable(Box::new(Unreadable {
            error: elements.next()?,
            origin: elements.next()?,
            raw: elements.next()?,
        })),
        8 => Action::Positions(Box::new(elements.next()?)),
        9 => Action::WakeAfter(elements.next()?),
        10 => Action::Values(elements.raw()?.into()),
        11 => Action::Offspring(Box::new(Offspring {
            stream: elements.next()?,
            first: elements.next()?,
            counts: elements.next()?,
        })),
        _ => return Err(AbiError::UnknownCode(code)),
    })
}

fn read_outcome(code: u32, elements: &mut Elements<'_, '_>) -> Result<Outcome, AbiError> {
    Ok(match code {
        64 => Outcome::Done { taken: elements.next()? },
        65 => Outcome::Retry { taken: elements.next()?, error: elements.next()? },
        66 => Outcome::Failed(elements.next()?),
        67 => Outcome::Idle(elements.optional()?),
        68 => Outcome::Ended,
        _ => return Err(AbiError::UnknownCode(code)),
    })
}

impl Encode for InputId {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        write::int(out, self.0 as i64);
    }
}

impl Decode<'_> for InputId {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.read().map(Self)
    }
}

impl Encode for Anchors {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::None => write::null(out),
            Self::One(id) => id.encode(out),
            Self::Many(ids) => ids.encode(out),
            Self::Tagged(id) => id.encode(out),
        }
    }
}

impl Decode<'_> for Anchors {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match reader.rest().first() {
            Some(0xc0) => reader.skip().map(|_| Self::None),
            Some(0x90..=0x9f | 0xdc | 0xdd) => {
                reader.read::<Vec<_>>().map(|ids| Self::Many(ids.into()))
            }
            _ => reader.read().map(Self::One),
        }
    }
}
