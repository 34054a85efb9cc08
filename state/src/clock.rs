//! The wall clock that state and its timers go by. `gale test` can stop it and move it.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use gale_tuple::Time;

const RUNNING: i64 = i64::MIN;

static STOPPED_AT: AtomicI64 = AtomicI64::new(RUNNING);

#[inline]
pub fn now() -> Time {
    match STOPPED_AT.load(Relaxed) {
        RUNNING => Time::now(),
        micros => Time(micros),
    }
}

/// Stops the clock at `time` for the whole process, or lets it run again.
pub fn set(time: Option<Time>) {
    STOPPED_AT.store(time.map_or(RUNNING, |time| time.0), Relaxed);
}
