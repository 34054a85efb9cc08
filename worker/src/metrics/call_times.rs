//! Measures the length of an operator's calls.

use std::time::{Duration, Instant};

use gale_proto::Calls;

/// How long a task's calls take, which tells a task that hangs from a task that is always slow.
#[derive(Debug, Default)]
pub struct CallTimes {
    began: Option<Instant>,
    /// The call that ended last. It counts towards `longest` only if it turns out not to have
    /// crashed.
    last: Duration,
    longest: Duration,
    last_crashed: Duration,
}

impl CallTimes {
    pub fn begin(&mut self, now: Instant) {
        (self.began, self.longest) = (Some(now), self.longest.max(self.last));
    }

    pub fn end(&mut self, now: Instant) {
        self.last = self.began.take().map_or(Duration::ZERO, |began| now - began);
    }

    pub fn note_crash(&mut self) {
        self.last_crashed = std::mem::take(&mut self.last);
    }

    pub fn read(&self, now: Instant) -> Calls {
        let present = self.began.map_or(Duration::ZERO, |began| now - began);
        let [present, longest, last_crashed] =
            [present, self.longest, self.last_crashed].map(|time| time.as_micros() as u64);
        Calls { present, longest, last_crashed }
    }
}
