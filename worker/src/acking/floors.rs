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

    /// Whether a tuple with these roots has trees, and all of them are known to have ended. Marks
    /// do not count.
    #[inline]
    pub fn have_ended(&self, roots: impl Iterator<Item = RootId>) -> bool {
        let mut trees = roots.filter(|root| root.is_tracked()).peekable();
        let has_ended =
            |root: RootId| self.0.get(root.owner().index()).is_some_and(|it| root.sequence() < *it);
        trees.peek().is_some() && trees.all(has_ended)
    }
}
