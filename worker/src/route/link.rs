use std::mem;

use gale_operator::Stamp;
use gale_proto::TaskId;

use crate::batch::Batch;
use crate::message::{Mail, Message};
use crate::track::Parent;

/// A few small tuples: enough for the receiver to learn its pace, and say what it wants.
const FIRST_WINDOW: usize = 512;

/// Past this size a batch gains nothing, and no longer stays in a core's cache.
const BATCH_BYTES: usize = 128 << 10;

/// The sending end of the queue from one task to another.
///
/// It takes a tuple of any size while less than the window is on its way, so an empty link always
/// takes one. Once full it waits until half is free: filling each gap as it opens would make
/// batches ever smaller.
#[derive(Debug)]
pub struct Link {
    pub to: TaskId,
    open: Batch,
    open_cost: usize,
    /// What has not been returned as credit, the open batch included.
    in_flight: usize,
    window: usize,
    is_full: bool,
}

impl Link {
    pub fn new(to: TaskId) -> Self {
        Self {
            to,
            open: Batch::default(),
            open_cost: 0,
            in_flight: 0,
            window: FIRST_WINDOW,
            is_full: false,
        }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        !self.is_full
    }

    /// Adds a tuple, and says whether the link has room for another.
    #[inline(always)]
    pub fn push(
        &mut self,
        input: u32,
        row: &[u8],
        stamp: Option<&Stamp>,
        parents: &mut [Parent],
        mail: &mut Mail,
    ) -> bool {
        let cost = self.open.push(input, row, stamp, parents);
        self.open_cost += cost;
        self.in_flight += cost;
        if self.open_cost >= BATCH_BYTES {
            self.seal(mail);
        }
        self.is_full |= self.in_flight >= self.window;
        self.has_room()
    }

    pub fn credit(&mut self, returned: usize, window: usize) {
        self.in_flight = self.in_flight.saturating_sub(returned);
        self.window = window.max(1);
        let limit = if self.is_full { self.window.div_ceil(2) } else { self.window };
        self.is_full = self.in_flight >= limit;
    }

    #[inline(never)]
    pub fn seal(&mut self, mail: &mut Mail) {
        if !self.open.is_empty() {
            let next = self.open.successor(BATCH_BYTES);
            mail.push((self.to, Message::Batch(mem::replace(&mut self.open, next))));
            self.open_cost = 0;
        }
    }
}
