//! Assigns times to windows and slices. A time is in microseconds of a
//! [`Zone`](super::zone::Zone)'s local time, or is a position in a count.

use std::ops::Range;

/// Times lie within this distance of 0, some 70,000 years, so that no sum overflows.
pub const TIME_LIMIT: i64 = 1 << 61;

/// A time before every window. Checkpoints hold this value, so it must not change.
pub const MIN_TIME: i64 = -2 * TIME_LIMIT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowAssigner {
    /// A window starts at each multiple of `slide`. Windows are tumbling if `slide` equals `size`.
    Sliding {
        size: i64,
        slide: i64,
    },
    Session {
        gap: i64,
    },
}

impl WindowAssigner {
    /// The slice that holds `time`, or the session that a lone tuple at `time` would make.
    #[inline]
    pub fn slice_of(self, time: i64) -> Range<i64> {
        match self {
            Self::Sliding { size, slide } => {
                let start = time - time.rem_euclid(slide);
                let cut = start + size % slide;
                if time < cut { start..cut } else { cut..start + slide }
            }
            Self::Session { gap } => time..time + gap,
        }
    }

    /// The earliest end of any window that holds `time` or reaches past it.
    #[inline]
    pub fn first_end(self, time: i64) -> i64 {
        match self {
            Self::Sliding { size, slide } => time - (time - size).rem_euclid(slide) + slide,
            Self::Session { .. } => time + 1,
        }
    }
}
