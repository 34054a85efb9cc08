//! Reads a call's missing records from the files together, on several threads if the disk is slow.
//!
//! A read that the operating system has cached only takes CPU, and other threads would add to that.
//! A read that reaches the disk mostly waits, and a disk serves many at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use lsm_tree::Slice;

use crate::files::GroupFiles;
use crate::{State, layout};

/// Reads that take longer than this on average are taken to wait for the disk.
const SLOW_READ: Duration = Duration::from_micros(50);

const THREADS: usize = 16;
const READS_PER_THREAD: usize = 2;

/// No further record is read once the values have this many bytes.
const FETCHED_BYTES: usize = 4 << 20;

/// The average time of the latest reads from the files.
#[derive(Debug, Default)]
pub(crate) struct ReadTime(Duration);

impl ReadTime {
    pub fn note(&mut self, took: Duration) {
        // One read that lost its turn on the CPU must not make the disk look slow.
        self.0 = (self.0 * 63 + took.min(SLOW_READ * 8)) / 64;
    }
}

type Wanted = (usize, Arc<GroupFiles>, Vec<u8>);
type Fetched<'a> = (&'a Wanted, io::Result<Option<Slice>>, Duration);

impl State {
    /// Whether it pays to [prefetch](Self::prefetch_scheduled).
    #[inline]
    pub fn has_slow_files(&self) -> bool {
        self.read_time.0 > SLOW_READ
    }

    /// Brings these keys' records in these schedules into memory, as far as that is cheap.
    pub fn prefetch_scheduled<'a>(
        &mut self,
        schedules: &[u8],
        keys: impl Iterator<Item = &'a [u8]>,
    ) {
        let mut records = Vec::new();
        for key in keys {
            let Some(group) = self.index_of(self.group_of(key)) else { continue };
            let name = |id: &u8| [&[layout::BUILTIN, Self::schedule_prefix(*id)], key].concat();
            records.extend(schedules.iter().map(|id| (group, name(id))));
        }
        self.prefetch(records.iter().map(|(group, record)| (*group, &record[..])));
    }

    /// Each record comes with the index of its group.
    pub(crate) fn prefetch<'a>(&mut self, records: impl Iterator<Item = (usize, &'a [u8])>) {
        let missing = records.filter_map(|(index, record)| {
            let group = Some(&self.groups[index]).filter(|it| !it.table.knows(record))?;
            Some((index, group.files.clone()?, record.to_vec()))
        });
        let (wanted, next, bytes) =
            (Vec::from_iter(missing), AtomicUsize::new(0), AtomicUsize::new(0));
        let read = || {
            let mut fetched = Vec::<Fetched<'_>>::new();
            while bytes.load(Relaxed) < FETCHED_BYTES
                && let Some(one @ (_, files, record)) = wanted.get(next.fetch_add(1, Relaxed))
            {
                let (began, value) = (Instant::now(), files.get(record));
                bytes.fetch_add(value.iter().flatten().map(|it| it.len()).sum(), Relaxed);
                fetched.push((one, value, began.elapsed()));
            }
            fetched
        };
        let fetched = thread::scope(|scope| {
            let others = (1..THREADS.min(wanted.len() / READS_PER_THREAD))
                .filter_map(|_| thread::Builder::new().spawn_scoped(scope, read).ok());
            let (others, mut fetched) = (Vec::from_iter(others), read());
            fetched.extend(others.into_iter().filter_map(|thread| thread.join().ok()).flatten());
            fetched
        });
        for ((index, _, record), value, took) in fetched {
            if !self.groups[*index].table.knows(record) {
                self.cache_fetched(*index, record, value, took);
            }
        }
    }
}
