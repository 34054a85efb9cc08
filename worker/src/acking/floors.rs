use gale_proto::TaskId;

use crate::anchor::RootId;

/// For each task, the sequence number below which it has said that no tree is open.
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

    /// A mark keeps no tuple alive, where there are trees to do so.
    #[inline]
    pub fn has_ended(&self, root: RootId) -> bool {
        match self.0.get(root.owner().index()) {
            Some(&floor) => root.sequence() < floor,
            None => !self.is_empty() && !root.is_tracked(),
        }
    }
}
