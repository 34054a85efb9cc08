//! Joins tuples with a table that is too large for memory, by MESHJOIN (Polyzotis et al., ICDE
//! 2007).
//!
//! The table is scanned in a loop, and each block serves all the waiting tuples. A tuple is
//! finished when it has met every block, so tuples finish in order.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};

use gale_tuple::abi::InputId;

use super::matches::{Candidates, Matches};
use super::table::{Entry, entries};

/// The memory that a waiting tuple takes beyond two copies of its row, one here and one in the
/// engine.
const TUPLE_BYTES: usize = 768;

struct Waiting {
    id: InputId,
    row: Box<[u8]>,
    hash: u64,
    /// How many blocks had been scanned when the tuple began to be served.
    since: u64,
}

/// The matches found so far for all the served tuples with one hash.
struct KeyMatches {
    tuples: usize,
    since: u64,
    /// Copies of the matching entries: those before the block at which the round began, and those
    /// from that block on.
    found: [Vec<u8>; 2],
}

/// Call `admit` for each tuple. Then repeatedly `scan` the `next_block`, and call `pop_finished`
/// after each scan.
#[derive(Default)]
pub struct DiskJoin {
    waiting: VecDeque<Waiting>,
    /// How many of the oldest tuples are in `by_hash`. The others begin their round once those have
    /// finished.
    served: usize,
    by_hash: HashMap<u64, KeyMatches, BuildHasherDefault<IdentityHasher>>,
    scanned: u64,
    /// The memory that the waiting tuples take, which is 0 only if there are none.
    pub bytes: usize,
    found_bytes: usize,
    most_found_bytes: usize,
    /// Whether the oldest tuple's matches alone exceed `most_found_bytes`, so that it gets a scan
    /// of its own.
    is_crowded: bool,
    /// Whether all the rows of a key are wanted, and not only the first.
    keeps_all: bool,
}

impl DiskJoin {
    pub fn new(most_found_bytes: usize, keeps_all: bool) -> Self {
        Self { most_found_bytes, keeps_all, ..Self::default() }
    }

    pub fn admit(&mut self, id: InputId, row: &[u8], hash: u64) {
        let is_next = self.served == self.waiting.len();
        self.bytes += TUPLE_BYTES + 2 * row.len();
        self.waiting.push_back(Waiting { id, row: row.into(), hash, since: 0 });
        if is_next {
            self.serve_the_rest();
        }
    }

    /// The index of the block to pass to `scan` next, in a table of `blocks` blocks.
    pub fn next_block(&self, blocks: usize) -> usize {
        (self.scanned % blocks as u64) as usize
    }

    pub fn scan(&mut self, block: &[u8], blocks: usize) {
        if self.served == 0 {
            self.serve_the_rest();
        }
        let (now, round) = (self.scanned, blocks as u64);
        for (hash, entry) in entries(block) {
            let by_hash = self.by_hash.get_mut(&hash).filter(|it| now - it.since < round);
            let Some(KeyMatches { since, found, .. }) = by_hash else { continue };
            let found = &mut found[usize::from(now % round >= *since % round)];
            let is_same = |(_, other)| Entry::of(other).key == Entry::of(entry).key;
            if self.keeps_all || !entries(found).any(is_same) {
                self.found_bytes -= found.capacity();
                found.extend_from_slice(entry);
                self.found_bytes += found.capacity();
            }
        }
        self.scanned += 1;
        // If the matches take too much memory, the youngest tuples drop theirs and begin again
        // later.
        while self.found_bytes > self.most_found_bytes && self.served > 0 {
            self.stop_serving(self.waiting[self.served - 1].hash);
            self.is_crowded = self.served == 0;
        }
    }

    /// Takes the oldest tuple, if it has met every block.
    pub fn pop_finished(&mut self, blocks: usize) -> Option<Matches<'static>> {
        let oldest = self.waiting.front()?;
        let rest = if std::mem::take(&mut self.is_crowded) {
            Candidates::Copied { bytes: Vec::new(), at: 0, blocks: 0..blocks }
        } else if self.served > 0 && self.scanned - oldest.since >= blocks as u64 {
            let bytes = self.by_hash.get(&oldest.hash)?.found.concat();
            self.stop_serving(oldest.hash);
            Candidates::Copied { bytes, at: 0, blocks: 0..0 }
        } else {
            return None;
        };
        let Waiting { id, row, .. } = self.waiting.pop_front()?;
        self.bytes -= TUPLE_BYTES + 2 * row.len();
        Some(Matches::of_held(id, row, rest))
    }

    fn serve_the_rest(&mut self) {
        let since = self.scanned;
        for tuple in self.waiting.range_mut(self.served..) {
            tuple.since = since;
            let fresh = KeyMatches { tuples: 0, since, found: Default::default() };
            self.by_hash.entry(tuple.hash).or_insert(fresh).tuples += 1;
        }
        self.served = self.waiting.len();
    }

    fn stop_serving(&mut self, hash: u64) {
        self.served -= 1;
        let Some(by_hash) = self.by_hash.get_mut(&hash) else { return };
        by_hash.tuples -= 1;
        if by_hash.tuples == 0 {
            self.found_bytes -= by_hash.found.iter().map(Vec::capacity).sum::<usize>();
            self.by_hash.remove(&hash);
        }
    }
}

/// A hasher for keys that are hashes already.
#[derive(Default)]
struct IdentityHasher(u64);

impl Hasher for IdentityHasher {
    fn finish(&self) -> u64 {
        // The tuples of one task may share their high bits, by which the map tells keys apart.
        self.0.rotate_right(16)
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| hash << 8 | u64::from(*byte));
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}
