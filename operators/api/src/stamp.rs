/// A tuple's place in event time. Its spout stamps it, and what descends from it inherits that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    /// In microseconds since the Unix epoch, as is `watermark`.
    pub time: i64,
    /// Orders tuples of one time, whichever way they have come: by their roots' places in the split,
    /// and then by their own among their siblings.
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
