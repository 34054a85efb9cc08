//! The inputs that a bolt task gives itself under `exactly-once`.

use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use gale_operator::Stamp;

use crate::batch::Batch;

const BATCH_BYTES: usize = 64 << 10;

/// The failed inputs to try again, and the timers that have fired.
///
/// The task takes no other input while any of these is waiting, which keeps the queue short and
/// keeps the order of inputs.
#[derive(Debug, Default)]
pub struct RetryQueue(VecDeque<QueuedInput>);

#[derive(Debug)]
pub struct QueuedInput {
    pub input: u32,
    pub row: Bytes,
    pub stamp: Stamp,
    /// The marks that count the input's loops and name its request.
    pub marks: Vec<crate::anchor::Parent>,
    /// How many failed tries have been counted against this input.
    pub tries: u32,
    pub due: Instant,
    /// Whether this input is suspected of a crash, and so must come in a call of its own.
    pub is_suspect: bool,
}

impl RetryQueue {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn due(&self) -> Option<Instant> {
        self.0.front().map(|first| first.due)
    }

    pub fn push(&mut self, input: QueuedInput) {
        self.0.push_back(input);
    }

    /// A batch of the next inputs that are due and have had the same number of tries, and that
    /// number. The inputs stay queued until `pass` is called.
    pub fn peek(&self, now: Instant) -> Option<(Batch, u32)> {
        let (first, mut batch) =
            (self.0.front().filter(|first| first.due <= now)?, Batch::default());
        for next in self.0.iter().take_while(|it| it.due <= now && it.tries == first.tries) {
            batch.push(next.input, (&next.row).into(), Some(&next.stamp), &mut next.marks.clone());
            if first.is_suspect || batch.rows.len() >= BATCH_BYTES {
                break;
            }
        }
        Some((batch, first.tries))
    }

    pub fn pass(&mut self, count: usize) {
        self.0.drain(..count.min(self.0.len()));
    }

    pub fn isolate(&mut self, count: usize) {
        self.0.iter_mut().take(count).for_each(|input| input.is_suspect = true);
    }
}
