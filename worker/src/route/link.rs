//! Credit-based flow control between two tasks.

use std::mem;
use std::ops::Range;

use gale_operator::Stamp;
use gale_proto::TaskId;

use crate::anchor::Parent;
use crate::batch::{Batch, PaddedRow};
use crate::message::{Message, Outbox};

/// The first window holds a few small tuples: enough for the receiver to measure its speed and ask
/// for a better window.
const FIRST_WINDOW: usize = 512;

/// Past this size a batch gains nothing, and no longer stays in a core's cache.
const BATCH_BYTES: usize = 128 << 10;

/// Consecutive inputs that a bolt forwards unchanged. There is at least one, and they have no
/// stamps.
pub struct ForwardedRun<'a> {
    pub batch: &'a Batch,
    pub tuples: Range<usize>,
    /// One parent for each anchor of `tuples`. Any further parents are ignored.
    pub parents: &'a mut [Parent],
}

/// The sending end of the queue from one task to another.
///
/// A link takes a tuple of any size while less than the window is on its way, so an empty link
/// always takes a tuple. A full link waits until half the window is free: filling each gap as it
/// opens would make batches ever smaller.
#[derive(Debug)]
pub struct TaskLink {
    pub to: TaskId,
    open: Batch,
    open_cost: usize,
    /// The bytes that have not been returned as credit, including the open batch.
    in_flight: usize,
    window: usize,
    is_full: bool,
    /// All the bytes that have come back as credit.
    credited: u64,
}

impl TaskLink {
    pub fn new(to: TaskId) -> Self {
        Self {
            to,
            open: Batch::default(),
            open_cost: 0,
            in_flight: 0,
            window: FIRST_WINDOW,
            is_full: false,
            credited: 0,
        }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        !self.is_full
    }

    /// Adds a tuple, and returns whether the link has room for another.
    #[inline(always)]
    pub fn push(
        &mut self,
        input: u32,
        row: PaddedRow<'_>,
        stamp: Option<&Stamp>,
        parents: &mut [Parent],
        outbox: &mut Outbox,
    ) -> bool {
        let cost = self.open.push(input, row, stamp, parents);
        self.charge(cost, outbox)
    }

    pub fn push_anchored(
        &mut self,
        input: u32,
        row: &[u8],
        stamp: Option<&Stamp>,
        anchors: &[crate::anchor::Anchor],
        outbox: &mut Outbox,
    ) -> bool {
        let cost = self.open.push_anchored(input, row, stamp, anchors);
        self.charge(cost, outbox)
    }

    /// How many bytes have ever been sent, if the receiver has processed them all.
    pub fn processed(&self) -> Option<u64> {
        (self.in_flight == 0).then_some(self.credited)
    }

    /// Sends a marker behind the tuples that have been added.
    pub fn send_marker(&mut self, marker: crate::message::StreamMarker, outbox: &mut Outbox) {
        self.seal(outbox);
        outbox.push((self.to, Message::Marker(marker)));
    }

    /// Adds about as many tuples of the run as the link has room for, and returns how many.
    pub fn push_run(&mut self, input: u32, run: ForwardedRun<'_>, outbox: &mut Outbox) -> usize {
        let room = self.window.saturating_sub(self.in_flight).min(BATCH_BYTES);
        let tuples = run.tuples.start..run.batch.end_within(run.tuples, room);
        let parents = &mut run.parents[..run.batch.anchor_range(tuples.clone()).len()];
        self.open.push_run(input, run.batch, tuples.clone(), parents);
        self.charge(run.batch.cost(tuples.clone()), outbox);
        tuples.len()
    }

    #[inline(always)]
    fn charge(&mut self, cost: usize, outbox: &mut Outbox) -> bool {
        self.open_cost += cost;
        self.in_flight += cost;
        if self.open_cost >= BATCH_BYTES {
            self.seal(outbox);
        }
        self.is_full |= self.in_flight >= self.window;
        self.has_room()
    }

    pub fn credit(&mut self, returned: usize, window: usize) {
        self.in_flight = self.in_flight.saturating_sub(returned);
        self.credited += returned as u64;
        self.window = window.max(1);
        let limit = if self.is_full { self.window.div_ceil(2) } else { self.window };
        self.is_full = self.in_flight >= limit;
    }

    #[inline(never)]
    pub fn seal(&mut self, outbox: &mut Outbox) {
        if !self.open.is_empty() {
            let next = self.open.successor(BATCH_BYTES);
            outbox.push((self.to, Message::Batch(mem::replace(&mut self.open, next))));
            self.open_cost = 0;
        }
    }
}
