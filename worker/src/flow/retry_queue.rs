use std::collections::VecDeque;
use std::time::Instant;

use bytes::Bytes;
use gale_operator::Stamp;

use crate::batch::Batch;

const BATCH_BYTES: usize = 64 << 10;

/// Under `exactly-once`, the inputs that a bolt task gives itself: those to try again, and timers.
///
/// It takes no other input while any is waiting, which keeps them few and keeps their order.
#[derive(Debug, Default)]
pub struct RetryQueue(VecDeque<QueuedInput>);

#[derive(Debug)]
pub struct QueuedInput {
    pub input: u32,
    pub row: Bytes,
    pub stamp: Stamp,
    /// How many tries it has been charged.
    pub tries: u32,
    pub due: Instant,
    /// Whether it is suspected of a crash, and so must come in a call of its own.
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

    /// The next few that are due and have had equally many tries, and that number. They stay until
    /// they are passed.
    pub fn peek(&self, now: Instant) -> Option<(Batch, u32)> {
        let (first, mut batch) =
            (self.0.front().filter(|first| first.due <= now)?, Batch::default());
        for next in self.0.iter().take_while(|it| it.due <= now && it.tries == first.tries) {
            batch.push(next.input, (&next.row).into(), Some(&next.stamp), &mut []);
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
