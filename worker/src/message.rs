//! What one task says to another.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_proto::{Cause, TaskId};

use crate::anchor::{EdgeSum, Parent, RootId};
use crate::batch::Batch;
use crate::time::Watermark;

/// Messages to send, and to whom.
pub type Outbox = Vec<(TaskId, Message)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    Batch(Batch),
    Marker(StreamMarker),
    /// From a receiver, which has dealt with `returned` and wants at most `window` on its way.
    Credit {
        returned: usize,
        window: usize,
    },
    /// To the task that made the roots.
    Acks(Acks),
    /// To the task that made the roots.
    Failure(Box<Failure>),
    /// From the task that made the roots, to every task that its tuples can reach.
    Sweep(Arc<Sweep>),
    /// To every task upstream: this much time is back-pressure, and counts towards no timeout.
    Stalled(Duration),
    /// An answer to `Sweep`: these trees may only be stuck behind another tuple.
    Excused(Vec<RootId>),
}

impl Message {
    /// Whether it keeps its place among the tuples. The rest must never wait behind them.
    pub fn is_in_band(&self) -> bool {
        matches!(self, Self::Batch(_) | Self::Marker(_))
    }
}

/// Travels on every link in order with the tuples, and needs no credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamMarker {
    /// `origin` is waiting for tuples that some bolt holds.
    Flush {
        origin: TaskId,
        round: u64,
    },
    /// The sender's spouts have nothing new. Replays, and what ticks emit, may still follow.
    Drained,
    /// All before it is in the checkpoint with this id, and nothing after it.
    Barrier(u64),
    Watermark(Watermark),
    /// Nothing follows. `input_ended` is false if a spout was stopped before its end.
    End {
        input_ended: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acks {
    pub sums: Vec<(RootId, EdgeSum)>,
    /// How many inputs from these roots the bolt has begun to hold.
    pub newly_held: u32,
}

/// An input that a bolt did not ack.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub cause: Cause,
    pub error: String,
    /// Which of the bolt's inputs it came from, and its row, in case it becomes a dead letter.
    pub input: u32,
    pub row: Bytes,
    pub trees: Vec<Parent>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sweep {
    /// No tree of the sender's with a lower sequence number is open.
    pub floor: u64,
    /// Trees past their deadline, in ascending order. A bolt that holds one should own up.
    pub overdue: Vec<RootId>,
}
