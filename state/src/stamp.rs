//! The event time that travels with each tuple, and the order that it gives to tuples of one time.

use gale_tuple::{DecodeError, Encode, EncodeRow, Reader, Token};

/// A tuple's place in event time. The spout's task stamps each root, and the root's descendants
/// inherit the stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    /// In microseconds since the Unix epoch, as is `watermark`.
    pub time: i64,
    /// Orders tuples of one time, whichever way they have come, by their roots' places in the split.
    pub sequence: i64,
    /// Orders the descendants of one root.
    pub lineage: Lineage,
    /// The watermark of the tuple's split just before the tuple. Lateness is judged by this, so it
    /// is the same on every run.
    pub watermark: i64,
}

impl Stamp {
    /// The watermark before there is any.
    pub const NEVER: i64 = i64::MIN;

    /// The stamp of a tuple that has no event time.
    pub const NONE: Self =
        Self { time: Self::NEVER, sequence: 0, lineage: Lineage::ROOT, watermark: Self::NEVER };

    #[inline]
    pub fn has_time(&self) -> bool {
        self.time != Self::NEVER
    }

    #[inline]
    pub fn place(&self) -> EventOrder {
        EventOrder { time: self.time, sequence: self.sequence, lineage: self.lineage }
    }
}

/// The part of a [`Stamp`] that orders tuples. State keeps only this part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventOrder {
    pub time: i64,
    pub sequence: i64,
    pub lineage: Lineage,
}

impl EventOrder {
    /// A stamp with no watermark.
    pub fn stamp(self) -> Stamp {
        let Self { time, sequence, lineage } = self;
        Stamp { time, sequence, lineage, watermark: Stamp::NEVER }
    }

    /// Writes a stored format: the time, and then a root's sequence number, or else a list of the
    /// sequence number and the lineage.
    pub fn save(self, out: &mut Vec<u8>) {
        self.time.encode(out);
        match self.lineage {
            Lineage::ROOT => self.sequence.encode(out),
            Lineage(bits) => (self.sequence, bits as i64).encode_row(out),
        }
    }

    pub fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let time = reader.read()?;
        let (sequence, bits) = match reader.token()? {
            Token::Int(sequence) => (sequence, 0),
            Token::List(2) => (reader.read()?, reader.read::<i64>()?),
            _ => return Err(DecodeError::Truncated),
        };
        Ok(Self { time, sequence, lineage: Lineage(bits as u64) })
    }
}

/// The path from a root to one of its descendants: at each bolt, the index of the child among the
/// children of its input. Lineages sort as the leaves of the tree do, from left to right.
///
/// From the top bit down there are 57 bits of steps, 6 bits that count how many of those are used,
/// and one bit that is set if the root is future-dated. Steps that do not fit are cut off, so
/// tuples may tie but never swap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lineage(pub u64);

impl Lineage {
    pub const ROOT: Self = Self(0);
    /// A root that is dated further ahead of the clock than its spout's `max_ahead`.
    pub const FUTURE_ROOT: Self = Self(1);

    const STEP_BITS: u32 = 57;

    #[inline]
    pub fn is_future(self) -> bool {
        self.0 & 1 != 0
    }

    /// A step is Elias's delta code with its unary part inverted, so that codes sort as their
    /// numbers do. A first child takes 1 bit, a thousandth 16 and a millionth 28.
    #[inline]
    pub fn child(self, index: u32) -> Self {
        let number = u64::from(index) + 1;
        let digits = number.ilog2();
        let head_digits = (digits + 1).ilog2();
        let below_top = |value: u64, bits: u32| value & ((1 << bits) - 1);
        let unary = below_top(u64::MAX, head_digits) << 1;
        let head = unary << head_digits | below_top(u64::from(digits + 1), head_digits);
        let (code, width) =
            (head << digits | below_top(number, digits), 2 * head_digits + 1 + digits);

        let used = (self.0 >> 1) as u32 & 63;
        let kept = width.min(Self::STEP_BITS.saturating_sub(used));
        let step = (code >> (width - kept)).unbounded_shl(64 - used - kept);
        Self((self.0 | step) + (u64::from(kept) << 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lineage(steps: &[u32]) -> Lineage {
        steps.iter().fold(Lineage::ROOT, |parent, index| parent.child(*index))
    }

    #[test]
    fn lineages_sort_as_their_steps_do_and_those_too_long_only_tie() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let (depth, most) = (rng.usize(1..8), rng.choice([2, 40, 1000, u32::MAX]).unwrap());
            let a = Vec::from_iter((0..depth).map(|_| rng.u32(..=most)));
            let mut b = a.clone();
            b[rng.usize(..depth)..].fill_with(|| rng.u32(..=most));
            let found = lineage(&a).cmp(&lineage(&b));
            let fits = most == 2 || depth == 1 || (depth <= 3 && most <= 1000);
            assert!(found == a.cmp(&b) || (found.is_eq() && !fits), "{a:?} {b:?}");
        }
        assert!(Lineage::FUTURE_ROOT.child(u32::MAX).child(u32::MAX).is_future());
        assert!(!lineage(&[u32::MAX; 3]).is_future());
    }

    #[test]
    fn a_place_reads_back_and_a_root_is_stored_as_two_numbers() {
        for lineage in [Lineage::ROOT, lineage(&[9, 0])] {
            let (place, mut bytes) = (EventOrder { time: 5, sequence: 7, lineage }, Vec::new());
            place.save(&mut bytes);
            assert_eq!(EventOrder::load(&mut Reader::new(&bytes)), Ok(place));
            assert_eq!(bytes == [5, 7], lineage == Lineage::ROOT);
        }
    }
}
