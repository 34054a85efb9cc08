//! The ids that tie a tuple to its trees: roots, edges and anchors.

use std::ops::BitXorAssign;

use gale_proto::TaskId;

/// The id of one attempt at one root. The top 16 bits are the root's task, and the rest are a
/// sequence number that only goes up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RootId(pub u64);

impl RootId {
    const SEQUENCE_BITS: u32 = 48;
    pub const MAX_SEQUENCE: u64 = (1 << Self::SEQUENCE_BITS) - 1;

    #[inline]
    pub fn new(owner: TaskId, sequence: u64) -> Self {
        Self(u64::from(owner.0) << Self::SEQUENCE_BITS | sequence)
    }

    #[inline]
    pub fn owner(self) -> TaskId {
        TaskId((self.0 >> Self::SEQUENCE_BITS) as u32)
    }

    /// Whether this id only marks the tuples of a trace. No task tracks such an id.
    #[inline]
    pub fn is_trace(self) -> bool {
        self.owner() == TaskId::TRACER
    }

    /// Whether this id only marks a replay. The sequence number is then that of the root's first
    /// attempt.
    pub fn is_replay_mark(self) -> bool {
        self.owner() == TaskId::REPLAY_MARK
    }

    /// The mark of a tuple that, with its ancestors, has gone round this many loops.
    pub fn loop_mark(loops: u32) -> Self {
        Self::new(TaskId::LOOP_MARK, loops.into())
    }

    pub fn loops(self) -> Option<u32> {
        (self.owner() == TaskId::LOOP_MARK).then_some(self.sequence() as u32)
    }

    /// The mark of the tuples that descend from the request which `spout` emitted with this tag.
    pub fn request_mark(spout: TaskId, tag: u32) -> Self {
        Self::new(TaskId::REQUEST_MARK, u64::from(spout.0) << 32 | u64::from(tag))
    }

    pub fn request(self) -> Option<(TaskId, u32)> {
        let (spout, tag) = (TaskId((self.sequence() >> 32) as u32), self.sequence() as u32);
        (self.owner() == TaskId::REQUEST_MARK).then_some((spout, tag))
    }

    /// Whether a task tracks this root, which is so unless the id is only a mark.
    #[inline]
    pub fn is_tracked(self) -> bool {
        self.owner() < TaskId::REQUEST_MARK
    }

    #[inline]
    pub fn sequence(self) -> u64 {
        self.0 & Self::MAX_SEQUENCE
    }
}

/// One delivery within one tree.
///
/// A root's id is random, and each other id is a hash of its parent's and of its place among that
/// parent's children. So ids are as good as random within a tree, yet a replay gives the same
/// tuple the same id, which is how its tries are told from those of its siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EdgeId(pub u64);

impl EdgeId {
    #[inline(always)]
    pub fn child(self, place: u64) -> Self {
        Self(gale_proto::child_edge(self.0, place))
    }
}

/// Edge ids, XORed together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EdgeSum(pub u64);

impl From<EdgeId> for EdgeSum {
    #[inline]
    fn from(edge: EdgeId) -> Self {
        Self(edge.0)
    }
}

impl BitXorAssign for EdgeSum {
    #[inline]
    fn bitxor_assign(&mut self, other: Self) {
        self.0 ^= other.0;
    }
}

/// A delivered tuple's place in one tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub root: RootId,
    pub edge: EdgeId,
}

/// An input's place in one tree, while tuples may still be anchored to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parent {
    pub root: RootId,
    pub edge: EdgeId,
    /// What the input's ack must carry: the XOR of its own edge and its children's edges. They
    /// travel as one number, so the acker cannot see the input acked without also seeing the
    /// children begun.
    pub owed: EdgeSum,
    pub children: u64,
}

impl Parent {
    #[inline(always)]
    pub fn child(&mut self) -> Anchor {
        self.children += 1;
        let edge = self.edge.child(self.children);
        self.owed ^= edge.into();
        Anchor { root: self.root, edge }
    }
}

impl From<Anchor> for Parent {
    #[inline]
    fn from(Anchor { root, edge }: Anchor) -> Self {
        Self { root, edge, owed: edge.into(), children: 0 }
    }
}
