//! An ordered set that takes little more memory than its items, and is quickest at its two ends.
//!
//! Timers mostly come in order and leave in order. The standard B-tree is left half empty by that, and
//! walks from its root for each one.

use std::collections::VecDeque;

/// A chunk is split at this length, and grows by `GROWTH` items at a time.
const CHUNK_ITEMS: usize = 256;
const GROWTH: usize = 32;

#[derive(Debug)]
pub struct SortedSet<T> {
    /// No chunk is empty.
    chunks: VecDeque<Chunk<T>>,
    /// How many items the chunks have room for.
    capacity: usize,
}

#[derive(Debug)]
struct Chunk<T> {
    /// No item of this chunk is less, and every item of the chunk before is. The first chunk's
    /// bound does not count.
    bound: T,
    items: VecDeque<T>,
}

impl<T> Default for SortedSet<T> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), capacity: 0 }
    }
}

impl<T: Ord + Clone> SortedSet<T> {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.capacity * size_of::<T>() + self.chunks.len() * 2 * size_of::<Chunk<T>>()
    }

    #[inline]
    pub fn first(&self) -> Option<&T> {
        self.chunks.front()?.items.front()
    }

    /// Returns whether the item is new.
    #[inline]
    pub fn insert(&mut self, item: T) -> bool {
        if self.chunks.is_empty() {
            self.chunks.push_back(Chunk { bound: item.clone(), items: VecDeque::new() });
        }
        let index = self.chunk_of(&item);
        let items = &mut self.chunks[index].items;
        let at = match items.back().is_none_or(|last| *last < item) {
            true => items.len(),
            false => match items.binary_search(&item) {
                Ok(_) => return false,
                Err(at) => at,
            },
        };
        if items.len() == items.capacity() {
            self.capacity -= items.capacity();
            items.reserve_exact(GROWTH.min(items.len() + 1));
            self.capacity += items.capacity();
        }
        items.insert(at, item);
        if items.len() == CHUNK_ITEMS {
            self.split(index);
        }
        true
    }

    /// Returns whether the item was there.
    #[inline]
    pub fn remove(&mut self, item: &T) -> bool {
        let (index, at) = match self.first() {
            None => return false,
            Some(first) if first == item => (0, 0),
            Some(_) => {
                let index = self.chunk_of(item);
                let Ok(at) = self.chunks[index].items.binary_search(item) else { return false };
                (index, at)
            }
        };
        let items = &mut self.chunks[index].items;
        items.remove(at);
        if items.is_empty() {
            self.capacity -= items.capacity();
            self.chunks.remove(index);
        } else if index > 0 && items.capacity() > items.len() + 2 * GROWTH {
            self.capacity -= items.capacity();
            items.shrink_to_fit();
            self.capacity += items.capacity();
        }
        true
    }

    /// There must be a chunk.
    #[inline]
    fn chunk_of(&self, item: &T) -> usize {
        match self.chunks.back().is_some_and(|last| last.bound <= *item) {
            true => self.chunks.len() - 1,
            false => self.chunks.partition_point(|chunk| chunk.bound <= *item).saturating_sub(1),
        }
    }

    #[cold]
    fn split(&mut self, index: usize) {
        let Chunk { bound, items } = &mut self.chunks[index];
        self.capacity -= items.capacity();
        let later = items.split_off(CHUNK_ITEMS / 2);
        items.shrink_to_fit();
        self.capacity += items.capacity() + later.capacity();
        // The first chunk may have items below its bound, and the bounds must stay in order.
        *bound = items[0].clone();
        self.chunks.insert(index + 1, Chunk { bound: later[0].clone(), items: later });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_equals_a_b_tree_and_wastes_little_whichever_way_its_items_drift() {
        for (seed, drift) in [-1, 0, 1, 100].into_iter().enumerate() {
            let mut rng = fastrand::Rng::with_seed(seed as u64);
            let (mut set, mut model) = (SortedSet::default(), BTreeSet::new());
            for step in 0..60_000 {
                let item = step * drift + rng.i64(0..20_000);
                match rng.u8(..10) {
                    0..7 => assert_eq!(set.insert(item), model.insert(item)),
                    7..9 => assert_eq!(set.remove(&item), model.remove(&item)),
                    _ => assert!(model.pop_first().is_none_or(|first| set.remove(&first))),
                }
                assert_eq!(set.first(), model.first());
            }
            assert!(set.bytes() < model.len() * 8 * 3 / 2, "{} for {}", set.bytes(), model.len());
            assert!(model.iter().all(|item| set.first() == Some(item) && set.remove(item)));
            assert_eq!((set.is_empty(), set.bytes()), (true, 0));
        }
    }
}
