//! The messages that tasks send each other.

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
    /// A receiver has processed `returned` bytes, and wants at most `window` bytes on the way.
    Credit {
        returned: usize,
        window: usize,
    },
    /// Acks from a bolt, to the task that made the roots.
    Acks(Acks),
    /// A failure from a bolt, to the task that made the roots.
    Failure(Box<Failure>),
    /// A timeout check from the task that made the roots, to every task that its tuples can reach.
    Sweep(Arc<Sweep>),
    /// Tells every task upstream that this much time is back-pressure, and counts towards no
    /// timeout.
    Stalled(Duration),
    /// An answer to `Sweep`: these trees may only be stuck behind another tuple.
    Excused(Vec<RootId>),
    /// From a bolt, to the task that made the roots: these trees get their whole timeout again.
    Extended(Vec<RootId>),
    Loop(gale_proto::LoopSignal),
    /// From any bolt, to the spout task that took a request.
    Reply(gale_operator::Reply),
}

impl Message {
    /// Whether the message keeps its place among the tuples. A loop's signals do, since each undoes
    /// the one before. Other messages must never wait behind tuples.
    pub fn is_in_band(&self) -> bool {
        matches!(self, Self::Batch(_) | Self::Marker(_) | Self::Loop(_))
    }
}

/// A control event that travels on every link in order with the tuples, and needs no credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamMarker {
    /// Asks bolts to flush, because the task `origin` is waiting for tuples that some bolt holds.
    Flush {
        origin: TaskId,
        round: u64,
    },
    /// The sender's spouts have nothing new. Replays, and what ticks emit, may still follow.
    Drained,
    /// The checkpoint with this id covers every tuple before the barrier, and no tuple after the
    /// barrier.
    Barrier(u64),
    Watermark(Watermark),
    /// The sender is in the receiver's loop, and has answered the loop's latest probe.
    LoopProbe,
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
    /// The index of the bolt's input that the tuple came from. This and `row` are kept in case the
    /// tuple becomes a dead letter.
    pub input: u32,
    pub row: Bytes,
    pub trees: Vec<Parent>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sweep {
    /// No tree of the sender's with a lower sequence number is open.
    pub floor: u64,
    /// The trees that are past their deadline, in ascending order. A bolt task that holds an input
    /// of such a tree fails that input.
    pub overdue: Vec<RootId>,
}
