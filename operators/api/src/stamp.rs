/// A tuple's place in event time. Its spout stamps it, and what descends from it inherits that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    /// In microseconds since the Unix epoch, as is `watermark`.
    pub time: i64,
    /// Its place in its split, which orders tuples of one time whichever way they have come.
    pub sequence: i64,
    /// That of its split just before it. Lateness is judged by this, so it is the same on every run.
    pub watermark: i64,
}

impl Stamp {
    /// The watermark before there is any.
    pub const NEVER: i64 = i64::MIN;

    /// For a tuple that has no event time.
    pub const NONE: Self = Self { time: Self::NEVER, sequence: 0, watermark: Self::NEVER };

    #[inline]
    pub fn has_time(&self) -> bool {
        self.time != Self::NEVER
    }
}
