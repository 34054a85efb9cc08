//! Tells a bolt task which trees have ended, so that it can drop their tuples.

use gale_proto::TaskId;

use crate::anchor::RootId;

/// For each task that makes roots, the sequence number below which none of its trees is open.
#[derive(Debug, Default)]
pub struct RootFloors(Vec<u64>);

impl RootFloors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn raise(&mut self, owner: TaskId, floor: u64) {
        if self.0.len() <= owner.index() {
            self.0.resize(owner.index() + 1, 0);
        }
        self.0[owner.index()] = self.0[owner.index()].max(floor);
    }

    /// Whether the tree of `root` is known to have ended. Once any floor is known, a trace or a
    /// replay mark counts as ended, so that such a mark alone keeps no tuple alive.
    #[inline]
    pub fn has_ended(&self, root: RootId) -> bool {
        match self.0.get(root.owner().index()) {
            Some(&floor) => root.sequence() < floor,
            None => !self.is_empty() && !root.is_tracked(),
        }
    }
}
