//! Reads one key's records out of a checkpoint, without loading the key group that has them.
//!
//! A segment is not in any order. So it is copied once to a local file, with its records in buckets by
//! the hash of their key, and a lookup then reads one bucket of each segment.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use crate::files::{self, GroupFiles};
use crate::table::{self, Table};
use crate::{Budget, RestoredFiles, State, StateBackend, key, layout};

/// The usual size of a bucket. Memory has four bytes for each.
const BUCKET_BYTES: usize = 2 << 10;

const FILE: &str = "segments";

pub struct IndexedSegment {
    /// The file is opened for each lookup, since a checkpoint may have more blobs than a process may
    /// have open files.
    folder: Arc<TempDir>,
    start: u64,
    /// Where each bucket begins after `start`, and last where the segment ends.
    bounds: Box<[u32]>,
    /// The few records that belong to the whole key group.
    of_group: Vec<u8>,
}

/// The files of one key group.
pub struct IndexedFiles {
    files: Arc<GroupFiles>,
    /// Files have timers in the order of their times, so the timers are indexed as a segment.
    timers: IndexedSegment,
}

/// The records of one key, gathered from its group's files and then from each of its segments in order.
pub struct KeyRecords<'a> {
    key: &'a [u8],
    /// The records and removals so far, as a segment.
    records: Vec<u8>,
    limit: usize,
}

impl IndexedSegment {
    /// Indexes segments into one new file.
    pub fn all(segments: &[&[u8]], backend: &StateBackend) -> io::Result<Vec<Self>> {
        let folder = Arc::new(backend.new_folder()?);
        let (mut file, mut start) = (File::create(folder.path().join(FILE))?, 0);
        let index = |records: &&[u8]| {
            let (count, mut of_group) = (records.len().div_ceil(BUCKET_BYTES).max(1), Vec::new());
            let mut buckets = vec![Vec::new(); count];
            for (name, record) in table::split_snapshot(records) {
                match layout::owner(name) {
                    Some(key) => buckets[bucket_of(key, count)].extend_from_slice(record),
                    None => of_group.extend_from_slice(record),
                }
            }
            let ends = buckets.iter().scan(0, |end, bucket| {
                *end += bucket.len() as u32;
                Some(*end)
            });
            let (bounds, bytes) = ([0].into_iter().chain(ends).collect(), buckets.concat());
            file.write_all(&bytes)?;
            let indexed = Self { folder: folder.clone(), start, bounds, of_group };
            start += bytes.len() as u64;
            Ok(indexed)
        };
        segments.iter().map(index).collect()
    }

    fn bucket(&self, key: &[u8]) -> io::Result<Vec<u8>> {
        let at = bucket_of(key, self.bounds.len() - 1);
        let mut bytes = vec![0; (self.bounds[at + 1] - self.bounds[at]) as usize];
        let file = File::open(self.folder.path().join(FILE))?;
        file.read_exact_at(&mut bytes, self.start + u64::from(self.bounds[at])).map(|()| bytes)
    }
}

fn bucket_of(key: &[u8], count: usize) -> usize {
    key::scale(xxh3_64(key), count as u32)
}

impl IndexedFiles {
    pub fn open(restored: RestoredFiles, manifest: &[u8], budget: &Budget) -> io::Result<Self> {
        let (files, mut timers) =
            (GroupFiles::restore(restored, manifest, budget)?, Table::default());
        for record in files.scan(&[]) {
            let record = record?;
            let (name, value) = record.split();
            if !layout::is_timer(name) {
                break;
            }
            timers.put(name, value);
        }
        let timers = IndexedSegment::all(&[&timers.take_whole()], &budget.backend)?.pop();
        Ok(Self { files, timers: timers.ok_or_else(files::damaged)? })
    }
}

impl<'a> KeyRecords<'a> {
    /// Gathering fails with [`io::ErrorKind::FileTooLarge`] once the records pass `limit` bytes.
    pub fn new(key: &'a [u8], limit: usize) -> Self {
        Self { key, records: Vec::new(), limit }
    }

    pub fn add_files(&mut self, IndexedFiles { files, timers }: &IndexedFiles) -> io::Result<()> {
        let mut found = Table::default();
        let mut prefixes = Vec::from_iter((1..=3).map(|kind| [&[kind], self.key].concat()));
        prefixes.push(self.key.into());
        // Each step finds the next record of the whole group, or the next first byte that keys follow.
        let mut from = vec![layout::BUILTIN];
        while let Some(record) = files.scan(&from).next().transpose()?
            && let (name @ [layout::BUILTIN, tag, ..], value) = record.split()
        {
            if layout::owner(name).is_none() {
                found.put(name, value);
                from = [name, &[0]].concat();
            } else {
                prefixes.push([&name[..2], self.key].concat());
                from = vec![layout::BUILTIN, *tag, u8::MAX];
            }
        }
        for prefix in &prefixes {
            let prefix = files::filed_prefix(prefix);
            for record in files.scan(prefix) {
                let record = record?;
                let (name, value) = record.split();
                if !name.starts_with(prefix) {
                    break;
                }
                if layout::owner(name) == Some(self.key) {
                    found.put(name, value);
                    self.check_size(found.whole_bytes())?;
                }
            }
        }
        self.records.extend(found.take_whole());
        self.add_segment(timers)
    }

    pub fn add_segment(&mut self, segment: &IndexedSegment) -> io::Result<()> {
        self.records.extend_from_slice(&segment.of_group);
        for (name, record) in table::split_snapshot(&segment.bucket(self.key)?) {
            if layout::owner(name) == Some(self.key) {
                self.records.extend_from_slice(record);
            }
        }
        self.check_size(self.records.len())
    }

    /// State that has only this key, in its one group out of `key_groups`.
    pub fn into_state(self, key_groups: u32) -> io::Result<State> {
        let group = key::scale(key::hash_all(self.key), key_groups) as u32;
        let mut state = State::of_groups(group..group + 1, key_groups, Budget::unlimited());
        state.load(group, &self.records).map(|()| state).map_err(io::Error::other)
    }

    fn check_size(&self, bytes: usize) -> io::Result<()> {
        (bytes <= self.limit).then_some(()).ok_or_else(|| io::ErrorKind::FileTooLarge.into())
    }
}
