//! The ids of tasks, epochs and the edges of tuple trees.

/// One task of a topology. Ids count up from 0 through the topology's components.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub u32);

impl TaskId {
    /// The id of a root tuple carries its task's id in 16 bits, and Gale reserves a few ids for
    /// itself.
    pub const MAX_TASKS: u32 = 65_000;

    /// A reserved id, which is no task's. It owns the roots that mark traced tuples.
    pub const TRACER: Self = Self(0xffff);

    /// A reserved id, which is no task's. It owns the roots that mark replayed tuples with their
    /// first attempt.
    pub const REPLAY_MARK: Self = Self(0xfffe);
    /// A reserved id, which is no task's. It owns the roots that count a tuple's loops.
    pub const LOOP_MARK: Self = Self(0xfffd);
    /// The lowest reserved id. It owns the roots that say which request a tuple descends from.
    pub const REQUEST_MARK: Self = Self(0xfffc);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One plan of one topology. A later plan has a greater epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u64);

/// The edge id of a tuple's child. `parent` is the tuple's own edge id, and `place` counts its
/// deliveries from 1. The function is one step of SplitMix64.
#[inline(always)]
pub fn child_edge(parent: u64, place: u64) -> u64 {
    let mut bits = parent.wrapping_add(place.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
