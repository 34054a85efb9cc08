//! Runs steps that go through all of a task's state without yielding, or that wait for its files.
//!
//! The runtime moves its other work to another thread meanwhile. Otherwise a few large restores
//! would take every thread, and peers would give up on links that answer no pings.

use std::future::poll_fn;
use std::pin::pin;

use tokio::task::block_in_place;

/// Less state than this takes too short a time to be worth another thread.
const LARGE_STATE_BYTES: u64 = 1 << 20;

pub fn run<T>(state_bytes: u64, step: impl FnOnce() -> T) -> T {
    if state_bytes < LARGE_STATE_BYTES { step() } else { block_in_place(step) }
}

pub async fn drive<T>(state_bytes: u64, step: impl Future<Output = T>) -> T {
    let mut step = pin!(step);
    poll_fn(|context| run(state_bytes, || step.as_mut().poll(context))).await
}
