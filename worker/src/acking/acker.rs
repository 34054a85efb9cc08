//! The table of open tuple trees, which Storm calls the acker.

use gale_proto::TaskId;

use crate::anchor::{EdgeSum, RootId};

/// The open tuple trees of one task. A tree is complete when its edge ids XOR to zero.
///
/// Call `next_id` and `open` for each root, and `ack` as bolts report. A root's sequence number is
/// also its slot, and numbers whose slots are taken are skipped, so there is no hashing, and a
/// tree that stays open for long holds one slot and nothing more.
#[derive(Debug)]
pub struct Acker<T> {
    owner: TaskId,
    /// The length is a power of two, and at most half the slots are in use. Most acks touch only
    /// this table.
    sums: Vec<Sum>,
    trees: Vec<Option<T>>,
    open: usize,
    next: u64,
}

#[derive(Clone, Copy, Debug)]
struct Sum {
    root: RootId,
    edges: EdgeSum,
}

/// Sequence numbers start at 1, so no tree has this id.
const FREE: Sum = Sum { root: RootId(0), edges: EdgeSum(0) };

impl<T> Acker<T> {
    pub fn new(owner: TaskId) -> Self {
        Self { owner, sums: vec![FREE; 2], trees: vec![None, None], open: 0, next: 1 }
    }

    pub fn len(&self) -> usize {
        self.open
    }

    /// No id that is yet to be used has a lower sequence number.
    pub fn next_sequence(&self) -> u64 {
        self.next
    }

    /// Returns an id that has never been used, for the next call of `open`.
    #[inline]
    pub fn next_id(&mut self) -> RootId {
        if self.open * 2 >= self.sums.len() {
            self.grow();
        }
        loop {
            let root = RootId::new(self.owner, self.next);
            self.next += 1;
            if self.sums[self.slot(root)].root == FREE.root {
                return root;
            }
        }
    }

    /// `edges` is the sum of the root's deliveries, of which there is at least one.
    #[inline]
    pub fn open(&mut self, root: RootId, edges: EdgeSum, tree: T) {
        let slot = self.slot(root);
        self.sums[slot] = Sum { root, edges };
        self.trees[slot] = Some(tree);
        self.open += 1;
    }

    /// Returns the tree if this ack completes the tree. An ack for a tree that has ended does
    /// nothing.
    #[inline]
    pub fn ack(&mut self, root: RootId, edges: EdgeSum) -> Option<T> {
        let slot = self.find(root)?;
        self.sums[slot].edges ^= edges;
        if self.sums[slot].edges == EdgeSum(0) { self.vacate(slot) } else { None }
    }

    pub fn remove(&mut self, root: RootId) -> Option<T> {
        self.vacate(self.find(root)?)
    }

    /// Takes out every open tree. Sequence numbers go on from where they were, under `owner`.
    pub fn restart(&mut self, owner: TaskId) -> Vec<(RootId, T)> {
        let old = std::mem::replace(self, Self { next: self.next, ..Self::new(owner) });
        let slots = old.sums.into_iter().zip(old.trees);
        slots.filter_map(|(sum, tree)| Some((sum.root, tree?))).collect()
    }

    pub fn get_mut(&mut self, root: RootId) -> Option<&mut T> {
        let slot = self.find(root)?;
        self.trees[slot].as_mut()
    }

    pub fn is_open(&self, root: RootId) -> bool {
        self.find(root).is_some()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (RootId, &mut T)> {
        let slots = self.sums.iter().zip(&mut self.trees);
        slots.filter_map(|(sum, tree)| Some((sum.root, tree.as_mut()?)))
    }

    /// The lowest sequence number that is open or yet to be used.
    pub fn floor(&self) -> u64 {
        let open = self.sums.iter().filter(|sum| sum.root != FREE.root);
        open.map(|sum| sum.root.sequence()).min().unwrap_or(self.next)
    }

    #[inline]
    fn slot(&self, root: RootId) -> usize {
        root.0 as usize & (self.sums.len() - 1)
    }

    #[inline]
    fn find(&self, root: RootId) -> Option<usize> {
        let slot = self.slot(root);
        (self.sums[slot].root == root && root != FREE.root).then_some(slot)
    }

    #[inline]
    fn vacate(&mut self, slot: usize) -> Option<T> {
        self.sums[slot] = FREE;
        self.open -= 1;
        self.trees[slot].take()
    }

    /// Doubles the table. Ids that differ in their low bits still differ in one bit more, so no two
    /// trees collide.
    #[cold]
    fn grow(&mut self) {
        let old = self.sums.len();
        self.sums.resize(old * 2, FREE);
        self.trees.resize_with(old * 2, || None);
        for from in 0..old {
            let to = self.slot(self.sums[from].root);
            if self.trees[from].is_some() {
                self.sums.swap(from, to);
                self.trees.swap(from, to);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashSet};

    use super::*;

    #[test]
    fn it_agrees_with_a_map_and_never_reuses_an_id() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut acker, mut model) = (Acker::new(TaskId(seed as u32)), BTreeMap::new());
            let (mut used, mut seen) = (Vec::new(), HashSet::new());
            for step in 0..3000 {
                if used.is_empty() || rng.u8(..10) < 3 {
                    let (root, edges) = (acker.next_id(), rng.u64(1..4));
                    assert!(seen.insert(root), "seed {seed}");
                    acker.open(root, EdgeSum(edges), step);
                    model.insert(root, (edges, step));
                    used.push(root);
                    continue;
                }
                let (root, edges) = (used[rng.usize(..used.len())], rng.u64(1..4));
                model.entry(root).and_modify(|(sum, _)| *sum ^= edges);
                let complete = model.get(&root).is_some_and(|(sum, _)| *sum == 0);
                let expected = complete.then(|| model.remove(&root).unwrap().1);
                assert_eq!(acker.ack(root, EdgeSum(edges)), expected, "seed {seed}");
                assert_eq!(acker.len(), model.len());
            }
            assert_eq!(acker.floor(), model.keys().next().unwrap().sequence());
        }
    }

    #[test]
    fn a_tree_that_stays_open_does_not_make_it_grow() {
        let mut acker = Acker::new(TaskId(0));
        let stuck = acker.next_id();
        acker.open(stuck, EdgeSum(1), ());
        for _ in 0..10_000 {
            let root = acker.next_id();
            acker.open(root, EdgeSum(1), ());
            assert_eq!(acker.ack(root, EdgeSum(1)), Some(()));
        }
        assert!(acker.is_open(stuck));
        assert_eq!(acker.sums.len(), 4);
    }
}
