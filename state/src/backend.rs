//! What the state of all of one worker's tasks shares: a folder on local disk, a cache of the blocks
//! of its files, and a thread that compacts them.
//!
//! | In the folder | What it is |
//! |---|---|
//! | `groups/RANDOM/` | The files of one key group of a running task. |
//! | `uploaded/BLOB` | A hard link to a file that a checkpoint has, so that a restore need not fetch it. |
//!
//! Nothing here is a stored format. The folder may be deleted whenever no worker uses it.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use lsm_tree::{Cache, DescriptorTable};
use tempfile::TempDir;

use crate::budget::Usage;
use crate::files::GroupFiles;
use crate::{StateError, lock};

const GROUPS: &str = "groups";
const UPLOADED: &str = "uploaded";

/// How many files are kept open. Many systems allow a process 1,024 in all.
const OPEN_FILES: usize = 384;

/// Damage that recurs this often within `DAMAGE_PERIOD` is taken for a failing disk. Finds that
/// follow each other within `SAME_DAMAGE` are those of several tasks before one restore.
const MAX_DAMAGES: usize = 3;
const DAMAGE_PERIOD: Duration = Duration::from_secs(600);
const SAME_DAMAGE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct StateBackend {
    folder: PathBuf,
    pub(crate) usage: Usage,
    block_cache: Mutex<Option<Arc<Cache>>>,
    descriptors: OnceLock<Arc<DescriptorTable>>,
    /// A key group is in this queue at most once. It is `None` if the thread could not be started.
    compactions: OnceLock<Option<Sender<Weak<GroupFiles>>>>,
    damages: Mutex<Vec<Instant>>,
}

/// The totals of all the state on a worker.
#[derive(Clone, Copy, Debug, Default)]
pub struct StateMetrics {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    /// How many records have been looked up so far, and how many of those were not in memory.
    pub lookups: u64,
    pub misses: u64,
}

impl StateMetrics {
    /// The share of the lookups that found their record in memory, if there have been any.
    pub fn hit_rate_since(&self, earlier: &Self) -> Option<f64> {
        let (lookups, misses) = (self.lookups - earlier.lookups, self.misses - earlier.misses);
        (lookups > 0).then(|| lookups.saturating_sub(misses) as f64 / lookups as f64)
    }
}

impl StateBackend {
    /// `folder` is made when state first spills.
    pub fn new(folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { folder, ..Self::default() })
    }

    /// Deletes the files that the tasks of an earlier process were using. Call this before any task starts.
    pub fn clear_leftovers(folder: &Path) {
        fs::remove_dir_all(folder.join(GROUPS)).ok();
    }

    pub fn metrics(&self) -> StateMetrics {
        let Usage { spillable, cached, filters, disk, lookups, misses, .. } = &self.usage;
        let blocks = lock(&self.block_cache).as_ref().map_or(0, |cache| cache.size());
        StateMetrics {
            memory_bytes: spillable.load(Relaxed)
                + cached.load(Relaxed)
                + filters.load(Relaxed)
                + blocks,
            disk_bytes: disk.load(Relaxed),
            lookups: lookups.load(Relaxed),
            misses: misses.load(Relaxed),
        }
    }

    /// Notes that `file` is in storage as `blob`. A failure only means that a restore fetches the file.
    pub fn note_uploaded(&self, file: &Path, blob: &str) {
        let uploaded = self.folder.join(UPLOADED);
        fs::create_dir_all(&uploaded).and_then(|()| fs::hard_link(file, uploaded.join(blob))).ok();
    }

    /// Links `file` to this machine's copy of `blob`, and returns whether there was one.
    pub fn link_uploaded(&self, blob: &str, file: &Path) -> bool {
        fs::hard_link(self.folder.join(UPLOADED).join(blob), file).is_ok()
    }

    /// Deletes the copies that no task has a link to. Call this only when every task has restored.
    pub fn drop_unused_uploads(&self) {
        for entry in fs::read_dir(self.folder.join(UPLOADED)).into_iter().flatten().flatten() {
            if entry.metadata().is_ok_and(|file| file.nlink() == 1) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }

    /// Says what a failure to read or write a local file means for the task.
    pub fn error(&self, error: io::Error) -> StateError {
        let cause = format!("cannot keep state in {}: {error}", self.folder.display());
        let is_unwritable = matches!(
            error.kind(),
            ErrorKind::StorageFull
                | ErrorKind::QuotaExceeded
                | ErrorKind::FileTooLarge
                | ErrorKind::PermissionDenied
                | ErrorKind::ReadOnlyFilesystem
                | ErrorKind::NotADirectory
        );
        if is_unwritable || self.is_damaged_too_often() {
            return StateError::Fatal(format!(
                "{cause}. The last checkpoint is whole: fix that disk or raise `state_memory`, and resume"
            ));
        }
        // The error does not say which file it is, so the restore fetches them all.
        fs::remove_dir_all(self.folder.join(UPLOADED)).ok();
        StateError::Damaged(cause)
    }

    fn is_damaged_too_often(&self) -> bool {
        let mut damages = lock(&self.damages);
        damages.retain(|at| at.elapsed() < DAMAGE_PERIOD);
        if damages.last().is_none_or(|last| last.elapsed() >= SAME_DAMAGE) {
            damages.push(Instant::now());
        }
        damages.len() > MAX_DAMAGES
    }

    pub(crate) fn new_folder(&self) -> io::Result<TempDir> {
        TempDir::with_prefix_in("", self.groups_folder()?)
    }

    pub(crate) fn new_file(&self) -> io::Result<fs::File> {
        tempfile::tempfile_in(self.groups_folder()?)
    }

    fn groups_folder(&self) -> io::Result<PathBuf> {
        let groups = self.folder.join(GROUPS);
        fs::create_dir_all(&groups).map(|()| groups)
    }

    /// The cache is replaced when `state_memory` changes, which also reopens every stateful task.
    pub(crate) fn block_cache(&self, bytes: u64) -> Arc<Cache> {
        let mut cache = lock(&self.block_cache);
        cache.take_if(|cache| cache.capacity() != bytes);
        cache.get_or_insert_with(|| Arc::new(Cache::with_capacity_bytes(bytes))).clone()
    }

    pub(crate) fn descriptors(&self) -> &Arc<DescriptorTable> {
        self.descriptors.get_or_init(|| Arc::new(DescriptorTable::new(OPEN_FILES)))
    }

    /// Returns whether the thread will compact the files. The thread ends with the backend.
    pub(crate) fn compact_later(&self, files: Weak<GroupFiles>) -> bool {
        let queue = self.compactions.get_or_init(|| {
            let (queue, queued) = mpsc::channel::<Weak<GroupFiles>>();
            let compact = move || {
                queued.iter().filter_map(|it| it.upgrade()).for_each(|it| it.compact_queued())
            };
            thread::Builder::new().name("gale-compaction".into()).spawn(compact).ok().map(|_| queue)
        });
        queue.as_ref().is_some_and(|queue| queue.send(files).is_ok())
    }
}

impl fmt::Debug for StateBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StateBackend").field(&self.folder).finish()
    }
}
