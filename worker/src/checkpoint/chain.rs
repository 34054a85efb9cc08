//! Incremental checkpoints: which blobs hold a task's state, and when to compact them.

use std::collections::{BTreeMap, BTreeSet};

use gale_proto::{Blob, BlobSegment, Part};
use gale_state::{GroupSize, Segment};

/// The length beyond which a chain is shortened, because a restore reads each part and Nimbus
/// stores the parts' names at each checkpoint. Large state may have one more part for each
/// `BYTES_PER_PART`, since only so much is rewritten at a time.
const PARTS: usize = 48;
const BYTES_PER_PART: usize = 4 << 20;

/// The most that a snapshot rewrites only to shorten a long chain. The task waits meanwhile.
const SHORTENING_BYTES: usize = 8 << 20;

/// Once the blobs take this many times the live state, each byte of change pays for rewriting
/// `REWRITE_RATIO` bytes. Every group is then rewritten before a third more has piled up.
const COMPACT_FROM: f64 = 1.2;
const REWRITE_RATIO: usize = 3;

/// Smaller state is not compacted gradually. It fills so few blobs that none is freed until nearly
/// all of the state is rewritten.
const COMPACT_GRADUALLY_BYTES: usize = 16 * BLOB_BYTES;

/// If the blobs would still pass this many times the live state, the whole state is rewritten. Even
/// while that copy is being written, storage holds less than three times the state.
const REWRITE_ALL_FROM: f64 = 1.75;

/// A blob is copied several times on its way to storage, all in memory.
const BLOB_BYTES: usize = 8 << 20;

type Sizes = BTreeMap<u32, GroupSize>;

/// The blobs that together hold one task's state: for each key group a whole copy, then changes.
#[derive(Debug, Default)]
pub struct BlobChain {
    /// Each part with the size of its blob. A whole blob is stored and read while any group needs
    /// it.
    parts: Vec<(Part, usize)>,
    /// How many bytes of rewriting the changes so far have paid for.
    credit: usize,
}

impl BlobChain {
    pub fn parts(&self) -> Vec<Part> {
        self.parts.iter().map(|(part, _)| part.clone()).collect()
    }

    pub fn inherit(&mut self, part: Part, blob_bytes: usize) {
        self.parts.extend((!part.groups.is_empty()).then_some((part, blob_bytes)));
    }

    /// The groups that the next snapshot should write whole.
    pub fn groups_to_rewrite(&mut self, sizes: &Sizes) -> BTreeSet<u32> {
        // The segments of a group that spills become obsolete by themselves, so they get more slack.
        let live: usize = sizes.values().map(|it| it.whole + it.file_bytes.min(it.whole)).sum();
        let exceeds = |bytes: usize, factor: f64| bytes as f64 > factor * live as f64;
        let changes: usize = sizes.values().map(|it| it.changes).sum();
        let compacts = live >= COMPACT_GRADUALLY_BYTES
            && exceeds(self.bytes_after(&BTreeSet::new(), sizes), COMPACT_FROM);
        self.credit = if compacts { live.min(self.credit + REWRITE_RATIO * changes) } else { 0 };
        let wanted = self.oldest_groups(sizes, live);
        match exceeds(self.bytes_after(&wanted, sizes), REWRITE_ALL_FROM) {
            true => sizes.keys().copied().collect(),
            false => wanted,
        }
    }

    /// How many bytes the chain's blobs would take after a snapshot that rewrote the `wanted`
    /// groups.
    fn bytes_after(&self, wanted: &BTreeSet<u32>, sizes: &Sizes) -> usize {
        let is_whole = |group: &u32| {
            wanted.contains(group) || sizes.get(group).is_some_and(|it| it.changes >= it.whole)
        };
        let kept = self.parts.iter().filter(|(part, _)| !part.groups.iter().all(is_whole));
        let added = sizes.iter().map(|(id, it)| if is_whole(id) { it.whole } else { it.changes });
        kept.map(|(_, bytes)| *bytes).chain(added).sum()
    }

    /// Spends the credit on the groups that keep the oldest blobs alive, so that every group gets
    /// its turn.
    fn oldest_groups(&mut self, sizes: &Sizes, live: usize) -> BTreeSet<u32> {
        let excess = self.parts.len().saturating_sub(PARTS + live / BYTES_PER_PART);
        let (mut wanted, mut rewritten) = (BTreeSet::new(), 0);
        for (age, (part, _)) in self.parts.iter().enumerate() {
            for &group in &part.groups {
                if wanted.contains(&group) {
                    continue;
                }
                let bytes = sizes.get(&group).map_or(0, |it| it.whole);
                let shortens = age < excess && rewritten < SHORTENING_BYTES;
                if bytes > self.credit && !shortens {
                    return wanted;
                }
                (self.credit, rewritten) = (self.credit.saturating_sub(bytes), rewritten + bytes);
                wanted.insert(group);
            }
        }
        wanted
    }

    /// Adds a snapshot's segments to the chain, and returns the new blobs that must be written.
    pub fn extend(
        &mut self,
        segments: Vec<Segment>,
        mut name: impl FnMut() -> String,
    ) -> Vec<Blob> {
        let whole: BTreeSet<u32> =
            segments.iter().filter(|it| it.is_whole).map(|it| it.group).collect();
        self.parts.retain_mut(|(part, _)| {
            part.groups.retain(|group| !whole.contains(group));
            !part.groups.is_empty()
        });

        let (mut blobs, mut bytes) = (Vec::<Blob>::new(), BLOB_BYTES);
        for Segment { group, records, .. } in
            segments.into_iter().filter(|it| !it.records.is_empty())
        {
            if bytes + records.len() > BLOB_BYTES {
                blobs.push(Blob { name: name(), ..Blob::default() });
                bytes = 0;
            }
            bytes += records.len();
            let segment = BlobSegment { group, records: records.into() };
            blobs.last_mut().into_iter().for_each(|blob| blob.segments.push(segment.clone()));
        }
        for Blob { name, segments, .. } in &blobs {
            let groups = segments.iter().map(|it| it.group).collect();
            self.inherit(
                Part { blob: name.clone(), groups, is_list: false },
                record_bytes(segments),
            );
        }
        blobs
    }
}

pub fn record_bytes(segments: &[BlobSegment]) -> usize {
    segments.iter().map(|it| it.records.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use gale_state::{Budget, Call, KeyCursor, KeyState, Scope, State};
    use gale_tuple::abi::Run;
    use gale_tuple::{Encode, EncodeRow, Time};

    use super::*;

    fn state() -> State {
        State::new(0, 1, 16, Budget::unlimited())
    }

    fn keys(state: &mut State) -> Vec<KeyState> {
        let mut cursor = KeyCursor::default();
        std::iter::from_fn(|| state.next_key(&mut cursor, Time(0), &|_| true)).collect()
    }

    fn set(state: &mut State, key: i64, value: Option<i64>) {
        let (mut call, mut rows, mut values) =
            (Call::new(vec![Scope::Keyed(vec![0])]), Vec::new(), Vec::new());
        (key,).encode_row(&mut rows);
        let inputs = gale_state::CallInputs::plain(&[Run { input: 0, count: 1 }], &rows);
        call.begin_with(state, &inputs, Time(0)).unwrap();
        let written: [&dyn Encode; 4] = [&0, &"n", &value, &None::<i64>];
        written.iter().for_each(|part| part.encode(&mut values));
        call.commit(state, None, &values).unwrap();
    }

    #[test]
    fn it_stays_short_writes_little_and_always_restores() {
        let (mut rng, mut live, mut chain) =
            (fastrand::Rng::with_seed(1), state(), BlobChain::default());
        let (mut storage, mut written) = (HashMap::new(), Vec::new());
        (0..5000).for_each(|key| set(&mut live, key, Some(key)));
        for round in 0..400 {
            for _ in 0..rng.u8(..4) {
                set(&mut live, rng.i64(0..5000), rng.bool().then_some(round));
            }
            let wanted = chain.groups_to_rewrite(&live.snapshot_sizes(true));
            let segments = live.snapshot(&wanted, true);
            written.push(segments.iter().map(|it| it.records.len()).sum::<usize>());
            for blob in chain.extend(segments, || round.to_string()) {
                storage.insert(blob.name.clone(), blob);
            }
            assert!(chain.parts().len() <= PARTS + 2);
            if round % 25 == 0 {
                let mut restored = state();
                for Part { blob, groups, .. } in &chain.parts() {
                    for segment in
                        storage[blob].segments.iter().filter(|it| groups.contains(&it.group))
                    {
                        restored.load(segment.group, &segment.records).unwrap();
                    }
                }
                assert!(keys(&mut restored) == keys(&mut live));
            }
        }
        let mean = written[1..].iter().sum::<usize>() / 399;
        assert!(mean < written[0] / 30, "{mean} bytes a snapshot, of {}", written[0]);
    }

    /// Simulates gigabytes of state by their sizes alone.
    #[test]
    fn at_any_rate_of_change_its_blobs_stay_under_twice_the_state_and_few() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (group_bytes, hot) = (1usize << rng.u32(10..25), rng.u32(1..=128));
            let (share, mut chain) = (0.5f64.powi(rng.i32(0..12)), BlobChain::default());
            let (mut changed, mut written) = (0, 0);
            for round in 0..600 {
                // Most of the state expires at once, halfway.
                let whole = if round < 300 { group_bytes } else { group_bytes / 8 };
                let changes = |group| match round {
                    0 => whole,
                    _ => (whole as f64 * share) as usize * usize::from(group < hot),
                };
                let sizes = (0..128)
                    .map(|it| (it, GroupSize { whole, changes: changes(it), file_bytes: 0 }));
                let wanted = chain.groups_to_rewrite(&sizes.collect());
                let is_whole = |group: &u32| wanted.contains(group) || changes(*group) == whole;
                chain.extend(Vec::from_iter((0..128).filter(is_whole).map(emptied)), String::new);
                let bytes = |group: &u32| if is_whole(group) { whole } else { changes(*group) };
                let groups = Vec::from_iter((0..128).filter(|it| bytes(it) > 0));
                let mut filled = 0;
                let fits = |_: &u32, next: &u32| {
                    filled = Some(filled + bytes(next)).filter(|it| *it < BLOB_BYTES).unwrap_or(0);
                    filled > 0
                };
                for groups in groups.chunk_by(fits) {
                    let (size, groups) = (groups.iter().map(bytes).sum(), groups.into());
                    chain.inherit(Part { groups, ..Part::default() }, size);
                    written += size;
                }
                changed += (0..128).map(changes).sum::<usize>();
                let stored: usize = chain.parts.iter().map(|(_, bytes)| bytes).sum();
                assert!(stored <= 2 * 128 * whole, "seed {seed}, round {round}");
                assert!(chain.parts.len() <= 200 + 128 * whole / BYTES_PER_PART, "seed {seed}");
            }
            let for_shortening = 600 * (SHORTENING_BYTES + group_bytes).min(3 * group_bytes);
            assert!(written <= 5 * changed + for_shortening, "seed {seed}");
        }
    }

    fn emptied(group: u32) -> Segment {
        Segment { group, is_whole: true, records: Vec::new() }
    }
}
