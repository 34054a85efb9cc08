//! The queue in which tuples wait for a feedback input. It spills to disk, so it never blocks.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use gale_operator::units::format_size;
use gale_operator::{Lineage, Stamp};
use gale_tuple::{DecodeError, Encode, Reader, write};

use crate::anchor::{Anchor, EdgeId, RootId};

/// The unit in which tuples go to disk and come back, and how many such units stay in memory.
const SEGMENT_BYTES: usize = 1 << 20;
const MEMORY_SEGMENTS: usize = 4;
/// A file's space is freed only when all its segments have been read, so files are kept small.
const FILE_BYTES: u64 = 64 << 20;
const MAX_BYTES: u64 = 4 << 30;

/// One tuple in the queue.
///
/// Checkpoints hold these records, so they are a stored format: a MessagePack list of the fields
/// below in order, with the stamp as its four numbers and the anchors as pairs of numbers in a list.
#[derive(Debug, PartialEq)]
pub struct LoopTuple<'a> {
    pub stream: u32,
    /// The index of the receiving task, if the sender has named one.
    pub task: Option<u32>,
    /// How many loops the tuple will have made when it arrives.
    pub loops: u32,
    pub stamp: Stamp,
    pub anchors: Vec<Anchor>,
    pub row: &'a [u8],
}

impl<'a> LoopTuple<'a> {
    fn write(&self, out: &mut Vec<u8>) {
        let Stamp { time, sequence, lineage, watermark } = self.stamp;
        write::list(out, 9);
        [Some(self.stream), self.task, Some(self.loops)].iter().for_each(|it| it.encode(out));
        [time, sequence, lineage.0 as i64, watermark].iter().for_each(|it| it.encode(out));
        write::list(out, 2 * self.anchors.len());
        let numbers = self.anchors.iter().flat_map(|it| [it.root.0, it.edge.0]);
        numbers.for_each(|it| write::int(out, it as i64));
        write::bytes(out, self.row);
    }

    pub fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.list()?;
        let (stream, task, loops) = (reader.read()?, reader.read()?, reader.read()?);
        let (time, sequence) = (reader.read()?, reader.read()?);
        let lineage = Lineage(reader.read::<i64>()? as u64);
        let stamp = Stamp { time, sequence, lineage, watermark: reader.read()? };
        let mut anchors = Vec::new();
        for _ in 0..reader.list()? / 2 {
            let (root, edge) = (reader.read::<i64>()? as u64, reader.read::<i64>()? as u64);
            anchors.push(Anchor { root: RootId(root), edge: EdgeId(edge) });
        }
        Ok(Self { stream, task, loops, stamp, anchors, row: reader.read()? })
    }
}

/// Whole records, which never change.
#[derive(Clone, Debug)]
pub enum Segment {
    Memory(Bytes),
    Disk { file: Arc<File>, offset: u64, len: usize },
}

impl Segment {
    pub fn read(&self) -> Result<Bytes, String> {
        match self {
            Self::Memory(bytes) => Ok(bytes.clone()),
            Self::Disk { file, offset, len } => {
                let mut bytes = vec![0; *len];
                file.read_exact_at(&mut bytes, *offset).map_err(disk_error)?;
                Ok(bytes.into())
            }
        }
    }
}

/// Invariant: the records are those of `head`, `segments` and `tail` in that order, and take `bytes`.
#[derive(Debug, Default)]
pub struct FeedbackQueue {
    head: Bytes,
    segments: VecDeque<Segment>,
    tail: Vec<u8>,
    bytes: u64,
    /// The file that is being written, and its length. It has no name, so no crash leaves it behind.
    file: Option<(Arc<File>, u64)>,
}

impl FeedbackQueue {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn push(&mut self, tuple: &LoopTuple<'_>) -> Result<(), String> {
        let before = self.tail.len();
        tuple.write(&mut self.tail);
        self.bytes += (self.tail.len() - before) as u64;
        if self.bytes > MAX_BYTES {
            return Err(format!(
                "more than {} of its tuples wait to go round a loop\n  \
                 help: see that the loop makes fewer tuples than it takes, or lower `max_loops`",
                format_size(MAX_BYTES)
            ));
        }
        if self.tail.len() >= SEGMENT_BYTES {
            let records = std::mem::take(&mut self.tail);
            let segment = match self.segments.len() < MEMORY_SEGMENTS {
                true => Segment::Memory(records.into()),
                false => self.spill(&records).map_err(disk_error)?,
            };
            self.segments.push_back(segment);
        }
        Ok(())
    }

    /// Offers the tuples to `take` in order, and removes them until `take` returns false.
    pub fn pop_while(&mut self, mut take: impl FnMut(LoopTuple<'_>) -> bool) -> Result<(), String> {
        while self.bytes > 0 {
            if self.head.is_empty() {
                self.head = match self.segments.pop_front() {
                    Some(segment) => segment.read()?,
                    None => std::mem::take(&mut self.tail).into(),
                };
            }
            let mut reader = Reader::new(&self.head);
            let tuple =
                LoopTuple::read(&mut reader).map_err(|it| disk_error(io::Error::other(it)))?;
            let length = self.head.len() - reader.rest().len();
            if !take(tuple) {
                return Ok(());
            }
            self.head.advance(length);
            self.bytes -= length as u64;
        }
        self.file = None;
        Ok(())
    }

    /// All the records as they are now, without reading any from disk.
    pub fn snapshot(&self) -> Vec<Segment> {
        let ends = [self.head.clone(), Bytes::copy_from_slice(&self.tail)];
        let [head, tail] = ends.map(|it| (!it.is_empty()).then_some(Segment::Memory(it)));
        head.into_iter().chain(self.segments.iter().cloned()).chain(tail).collect()
    }

    fn spill(&mut self, records: &[u8]) -> io::Result<Segment> {
        let (file, offset) = match self.file.take().filter(|(_, length)| *length < FILE_BYTES) {
            Some(open) => open,
            None => (Arc::new(tempfile::tempfile()?), 0),
        };
        file.write_all_at(records, offset)?;
        self.file = Some((file.clone(), offset + records.len() as u64));
        Ok(Segment::Disk { file, offset, len: records.len() })
    }
}

fn disk_error(error: io::Error) -> String {
    format!("cannot keep the tuples of a loop in {}: {error}", std::env::temp_dir().display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tuple(loops: u32, row: &[u8]) -> LoopTuple<'_> {
        let stamp = Stamp { time: 5, sequence: 6, lineage: Lineage(7), watermark: -1 };
        let anchors = vec![Anchor { root: RootId(8), edge: EdgeId(u64::MAX) }];
        LoopTuple { stream: 1, task: None, loops, stamp, anchors, row }
    }

    #[test]
    fn a_stored_record_is_still_read() {
        let stored = b"\x99\x01\xc0\x03\x05\x06\x07\xff\x92\x08\xff\xc4\x02\x91\x2a";
        assert_eq!(LoopTuple::read(&mut Reader::new(stored)), Ok(tuple(3, b"\x91\x2a")));
    }

    #[test]
    fn tuples_keep_their_order_through_the_disk_and_a_snapshot_has_just_those_that_wait() {
        let (mut rng, mut queue) = (fastrand::Rng::with_seed(1), FeedbackQueue::default());
        let (mut pushed, mut popped, mut spills) = (0, 0, 0);
        for _ in 0..30 {
            for _ in 0..rng.u32(..400) {
                queue.push(&tuple(pushed, &vec![0; rng.usize(..40_000)])).unwrap();
                pushed += 1;
            }
            let snapshot = queue.snapshot();
            spills += snapshot.iter().filter(|it| matches!(it, Segment::Disk { .. })).count();
            let (first, end) = (popped, popped + rng.u32(..400));
            let take = |found: LoopTuple<'_>| {
                assert_eq!(found.loops, popped);
                popped += u32::from(found.loops < end);
                found.loops < end
            };
            queue.pop_while(take).unwrap();

            let records = Vec::from_iter(snapshot.iter().map(|it| it.read().unwrap())).concat();
            let mut reader = Reader::new(&records);
            let saved = std::iter::from_fn(|| LoopTuple::read(&mut reader).ok());
            assert!(saved.map(|it| it.loops).eq(first..pushed));
        }
        assert!(spills > 0);
    }
}
