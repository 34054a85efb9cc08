use std::collections::BTreeSet;

use gale_operator::state::Segment;
use gale_proto::{Blob, BlobSegment, Part};

/// A restore reads each part, and Nimbus stores their names at each checkpoint. Large state has
/// one more for each `BYTES_PER_PART`, since only so much is rewritten at a time.
const PARTS: usize = 48;
const BYTES_PER_PART: u64 = 4 << 20;

const BLOB_BYTES: usize = 32 << 20;

/// The blobs that together hold one task's state: for each key group a whole copy, then changes.
#[derive(Debug, Default)]
pub struct Chain(Vec<Part>);

impl Chain {
    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    pub fn inherit(&mut self, part: Part) {
        self.0.extend(Some(part).filter(|part| !part.groups.is_empty()));
    }

    /// Those that keep its oldest parts alive, if it has grown too long.
    pub fn groups_to_rewrite(&self, state_bytes: u64) -> BTreeSet<u32> {
        let excess = self.0.len().saturating_sub(PARTS + (state_bytes / BYTES_PER_PART) as usize);
        self.0[..excess].iter().flat_map(|part| part.groups.iter().copied()).collect()
    }

    /// Gives the blobs that must be written for it to be whole.
    pub fn extend(
        &mut self,
        segments: Vec<Segment>,
        mut name: impl FnMut() -> String,
    ) -> Vec<Blob> {
        let whole: BTreeSet<u32> =
            segments.iter().filter(|it| it.is_whole).map(|it| it.group).collect();
        self.0.iter_mut().for_each(|part| part.groups.retain(|group| !whole.contains(group)));
        self.0.retain(|part| !part.groups.is_empty());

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
        let part = |blob: &Blob| Part {
            blob: blob.name.clone(),
            groups: blob.segments.iter().map(|it| it.group).collect(),
        };
        self.0.extend(blobs.iter().map(part));
        blobs
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use gale_operator::Inputs;
    use gale_operator::state::{Budget, Call, Scope, State};
    use gale_tuple::abi::Run;
    use gale_tuple::{Encode, EncodeRow, Time};

    use super::*;

    fn state() -> State {
        State::new(0, 1, 16, Budget::unlimited())
    }

    fn set(state: &mut State, key: i64, value: Option<i64>) {
        let (mut call, mut rows, mut values) =
            (Call::new(vec![Scope::Keyed(vec![0])]), Vec::new(), Vec::new());
        (key,).encode_row(&mut rows);
        let inputs = Inputs::plain(&[Run { input: 0, count: 1 }], &rows);
        call.begin_with(state, &inputs, Time(0)).unwrap();
        let written: [&dyn Encode; 4] = [&0, &"n", &value, &None::<i64>];
        written.iter().for_each(|part| part.encode(&mut values));
        call.commit(state, None, &values).unwrap();
    }

    #[test]
    fn it_stays_short_writes_little_and_always_restores() {
        let (mut rng, mut live, mut chain) =
            (fastrand::Rng::with_seed(1), state(), Chain::default());
        let (mut storage, mut written) = (HashMap::new(), Vec::new());
        (0..5000).for_each(|key| set(&mut live, key, Some(key)));
        for round in 0..400 {
            for _ in 0..rng.u8(..4) {
                set(&mut live, rng.i64(0..5000), rng.bool().then_some(round));
            }
            let segments = live.snapshot(&chain.groups_to_rewrite(0), true);
            written.push(segments.iter().map(|it| it.records.len()).sum::<usize>());
            for blob in chain.extend(segments, || round.to_string()) {
                storage.insert(blob.name.clone(), blob);
            }
            assert!(chain.parts().len() <= PARTS + 2);
            if round % 25 == 0 {
                let mut restored = state();
                for Part { blob, groups } in chain.parts() {
                    for segment in
                        storage[blob].segments.iter().filter(|it| groups.contains(&it.group))
                    {
                        restored.load(segment.group, &segment.records).unwrap();
                    }
                }
                assert!(restored.keys(Time(0), &|_| true).eq(live.keys(Time(0), &|_| true)));
            }
        }
        let mean = written[1..].iter().sum::<usize>() / 399;
        assert!(mean < written[0] / 30, "{mean} bytes a snapshot, of {}", written[0]);
    }
}
