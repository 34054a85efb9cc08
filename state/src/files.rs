//! The records of one key group that have spilled to local disk, in an LSM tree.
//!
//! The group's [`Table`](crate::table::Table) is the tree's memtable, and checkpoints are its log.
//! So the tree only ever takes whole sorted files. Checkpoints hold those files, which makes
//! version 3 of `lsm-tree`'s format, and the keys and values below, a stored format.
//!
//! A record is filed under its own key. The tree limits the length of a key, so a longer one is cut
//! to `LONG_KEY` bytes and followed by its SHA-256. Its value then begins with the whole key, after
//! that key's length in four big-endian bytes.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fmt, fs, io};

use lsm_tree::compaction::Leveled;
use lsm_tree::config::{BlockSizePolicy, PinningPolicy};
use lsm_tree::file::{CURRENT_VERSION_FILE, TABLES_FOLDER};
use lsm_tree::{
    AbstractTree, AnyTree, Config, Guard, InternalValue, SeqNo, SequenceNumberCounter, Slice,
    ValueType,
};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{Budget, StateBackend, StateError, lock};

const LONG_KEY: usize = 1000;

/// A lookup that misses the cache reads and checks one block of this size.
const BLOCK_BYTES: u32 = 2 << 10;

/// The size of the files that a compaction makes.
const FILE_BYTES: u64 = 16 << 20;

/// A tree that is smaller than this is compacted sooner than another thread could be told to.
const SMALL_TREE_BYTES: u64 = 256 << 10;

/// With this many runs awaiting compaction, the writer compacts them itself, which is back-pressure.
const MAX_RUNS: usize = 8;

pub struct GroupFiles {
    tree: AnyTree,
    backend: Arc<StateBackend>,
    /// Held while the tree changes, so that `latest` is always one version of it.
    writing: Mutex<()>,
    latest: Mutex<Arc<FileSet>>,
    seqno: SequenceNumberCounter,
    bytes: AtomicU64,
    memory: AtomicU64,
    is_queued: AtomicBool,
    compaction_failure: OnceLock<StateError>,
    folder: Arc<TempDir>,
}

/// One version of a key group's files. The files stay on disk for as long as this does.
pub struct FileSet {
    /// How the files form a tree: one byte with the length of the tree's `current` file, that file,
    /// and the version file that it names.
    pub manifest: Vec<u8>,
    pub tables: Vec<TableFile>,
    _folder: Arc<TempDir>,
}

/// An immutable file. Its number is never used again by the same task and key group.
pub struct TableFile(lsm_tree::Table);

/// A folder that takes the files of a [`FileSet`], before they are opened.
#[derive(Debug)]
pub struct RestoredFiles(TempDir);

/// A record as the tree has it.
pub struct FiledRecord {
    key: Slice,
    value: Slice,
}

impl GroupFiles {
    pub fn create(budget: &Budget) -> io::Result<Arc<Self>> {
        Self::open(budget.backend.new_folder()?, budget)
    }

    pub fn restore(
        RestoredFiles(folder): RestoredFiles,
        manifest: &[u8],
        budget: &Budget,
    ) -> io::Result<Arc<Self>> {
        let parts = || {
            let (length, rest) = manifest.split_first()?;
            let (current, version) = rest.split_at_checked(usize::from(*length))?;
            Some((current, u64::from_le_bytes(*current.first_chunk()?), version))
        };
        let (current, id, version) = parts().ok_or_else(damaged)?;
        fs::write(folder.path().join(CURRENT_VERSION_FILE), current)?;
        fs::write(version_path(folder.path(), id), version)?;
        Self::open(folder, budget)
    }

    fn open(folder: TempDir, budget: &Budget) -> io::Result<Arc<Self>> {
        let (backend, seqno) = (budget.backend.clone(), SequenceNumberCounter::default());
        // Every lookup asks the newest files, which are few, so their filters and indexes stay in memory.
        // Those of the others are read in parts through the cache, so that memory does not grow with them.
        let [newest, others] = [[true, false], [false, true]].map(PinningPolicy::new);
        let config = Config::new(folder.path(), seqno.clone(), SequenceNumberCounter::default())
            .use_cache(backend.block_cache(budget.block_cache_bytes()))
            .use_descriptor_table(Some(backend.descriptors().clone()))
            .data_block_size_policy(BlockSizePolicy::all(BLOCK_BYTES))
            .filter_block_partitioning_policy(others.clone())
            .index_block_partitioning_policy(others)
            .filter_block_pinning_policy(newest.clone())
            .index_block_pinning_policy(newest);
        let (tree, folder) = (config.open().map_err(as_io)?, Arc::new(folder));
        seqno.set(tree.get_highest_persisted_seqno().map_or(1, |highest| highest + 1));
        let (writing, is_queued, compaction_failure) = Default::default();
        Ok(Arc::new(Self {
            latest: Mutex::new(FileSet::of(&tree, &folder)?),
            seqno,
            bytes: tree.disk_space().into(),
            memory: memory_of(&tree).into(),
            tree,
            backend,
            writing,
            is_queued,
            compaction_failure,
            folder,
        }))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// The memory that the files take apart from the cache of blocks.
    pub fn memory(&self) -> u64 {
        self.memory.load(Relaxed)
    }

    pub fn latest(&self) -> Arc<FileSet> {
        lock(&self.latest).clone()
    }

    pub fn compaction_failure(&self) -> Option<StateError> {
        self.compaction_failure.get().cloned()
    }

    pub fn get(&self, key: &[u8]) -> io::Result<Option<Slice>> {
        let found = self.tree.get(filed_key(key), SeqNo::MAX).map_err(as_io)?;
        let skipped = if key.len() > LONG_KEY { 4 + key.len() } else { 0 };
        Ok(found.map(|value| {
            if skipped == 0 { value } else { value.get(skipped..).unwrap_or_default().into() }
        }))
    }

    /// The records from the one that is filed as `from` on, in the tree's order.
    pub fn scan(&self, from: &[u8]) -> impl Iterator<Item = io::Result<FiledRecord>> + use<> {
        let all = self.tree.range(Slice::from(from).., SeqNo::MAX, None);
        all.map(|it| it.into_inner().map(|(key, value)| FiledRecord { key, value }).map_err(as_io))
    }

    /// Adds records and removals, which must have distinct keys and be in the order of [`compare`].
    pub fn write<'a>(
        self: &Arc<Self>,
        sorted: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    ) -> io::Result<()> {
        let mut sorted = sorted.peekable();
        if sorted.peek().is_none() {
            return Ok(());
        }
        let writing = lock(&self.writing);
        let seqno = self.seqno.next();
        let filed = sorted.map(|(key, value)| {
            let kind = if value.is_some() { ValueType::Value } else { ValueType::Tombstone };
            let value: Slice = match value.unwrap_or_default() {
                value if key.len() <= LONG_KEY || kind == ValueType::Tombstone => value.into(),
                value => [&(key.len() as u32).to_be_bytes()[..], key, value].concat().into(),
            };
            Ok(InternalValue::from_components(&*filed_key(key), value, seqno, kind))
        });
        let (tables, _) = self.tree.flush_to_tables(filed).map_err(as_io)?.unwrap_or_default();
        self.tree.register_tables(&tables, None, None, &[], SeqNo::MAX).map_err(as_io)?;
        self.publish()?;
        drop(writing);
        let may_wait = self.bytes() >= SMALL_TREE_BYTES && self.tree.l0_run_count() < MAX_RUNS;
        if may_wait
            && (self.is_queued.swap(true, Relaxed)
                || self.backend.compact_later(Arc::downgrade(self)))
        {
            return Ok(());
        }
        self.compact()
    }

    pub fn compact_queued(&self) {
        self.is_queued.store(false, Relaxed);
        if let Err(error) = self.compact() {
            self.compaction_failure.set(self.backend.error(error)).ok();
        }
    }

    fn compact(&self) -> io::Result<()> {
        let strategy = Arc::new(Leveled::default().with_table_target_size(FILE_BYTES));
        loop {
            let (_writing, before) = (lock(&self.writing), self.tree.current_version().id());
            // Nothing reads an older version of a record, so none is kept.
            self.tree.compact(strategy.clone(), SeqNo::MAX).map_err(as_io)?;
            if self.tree.current_version().id() == before {
                return Ok(());
            }
            self.publish()?;
        }
    }

    fn publish(&self) -> io::Result<()> {
        // The tree keeps its earlier versions, and their files, until it is told to drop them.
        let dropped =
            self.tree.get_version_history_lock().maintenance(self.folder.path(), SeqNo::MAX);
        dropped.map_err(as_io)?;
        *lock(&self.latest) = FileSet::of(&self.tree, &self.folder)?;
        self.bytes.store(self.tree.disk_space(), Relaxed);
        self.memory.store(memory_of(&self.tree), Relaxed);
        Ok(())
    }
}

impl Drop for GroupFiles {
    /// A deleted file takes room on disk for as long as it is open.
    fn drop(&mut self) {
        for table in self.tree.current_version().iter_tables() {
            self.backend.descriptors().remove_for_table(&(self.tree.id(), table.id()).into());
        }
    }
}

impl fmt::Debug for GroupFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GroupFiles").field(&self.folder.path()).finish()
    }
}

impl FileSet {
    fn of(tree: &AnyTree, folder: &Arc<TempDir>) -> io::Result<Arc<Self>> {
        let version = tree.current_version();
        let current = fs::read(folder.path().join(CURRENT_VERSION_FILE))?;
        let listing = fs::read(version_path(folder.path(), version.id()))?;
        Ok(Arc::new(Self {
            manifest: [vec![current.len() as u8], current, listing].concat(),
            tables: version.iter_tables().cloned().map(TableFile).collect(),
            _folder: folder.clone(),
        }))
    }
}

impl TableFile {
    pub fn number(&self) -> u64 {
        self.0.id()
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The XXH3-128 of the bytes that were written to the file.
    pub fn checksum(&self) -> u128 {
        self.0.checksum().into_u128()
    }
}

impl RestoredFiles {
    pub fn new(backend: &StateBackend) -> io::Result<Self> {
        let folder = backend.new_folder()?;
        fs::create_dir(folder.path().join(TABLES_FOLDER)).map(|()| Self(folder))
    }

    pub fn path_of(&self, number: u64) -> PathBuf {
        self.0.path().join(TABLES_FOLDER).join(number.to_string())
    }
}

impl FiledRecord {
    /// Where a [scan](GroupFiles::scan) finds this record.
    pub fn filed_key(&self) -> &[u8] {
        &self.key
    }

    /// The record's own key and value.
    pub fn split(&self) -> (&[u8], &[u8]) {
        let long = self.value.split_first_chunk().filter(|_| self.key.len() > LONG_KEY);
        long.and_then(|(length, rest)| rest.split_at_checked(u32::from_be_bytes(*length) as usize))
            .unwrap_or((&self.key, &self.value))
    }
}

#[inline]
pub fn filed_key(key: &[u8]) -> Cow<'_, [u8]> {
    match key.len() {
        ..=LONG_KEY => key.into(),
        _ => [&key[..LONG_KEY], &Sha256::digest(key)[..]].concat().into(),
    }
}

/// As much of a prefix as the filed keys of the records with that prefix have.
pub fn filed_prefix(prefix: &[u8]) -> &[u8] {
    &prefix[..prefix.len().min(LONG_KEY)]
}

/// Orders the keys of records as the tree does.
#[inline]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    filed_key(a).cmp(&filed_key(b))
}

fn memory_of(tree: &AnyTree) -> u64 {
    (tree.pinned_filter_size() + tree.pinned_block_index_size()) as u64
}

fn version_path(folder: &Path, id: u64) -> PathBuf {
    folder.join(format!("v{id}"))
}

fn as_io(error: lsm_tree::Error) -> io::Error {
    match error {
        lsm_tree::Error::Io(error) => error,
        _ => damaged(),
    }
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a file is damaged")
}
