//! The positions of a spout that reads many files: the latest changes to their entries, and the
//! blobs that have all earlier changes. So positions stay small however many files there are.
//!
//! Each shard's position is a map of `version`, `changes` and, under [`POSITION_BLOBS`], the blobs
//! to apply before the changes, oldest first. A single followed file has one position, which also
//! says how far the file that now has its name has been read. This is a stored format.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use gale_operator::POSITION_BLOBS;
use gale_operator::Positions;
use gale_tuple::Value;

use super::entry::{self, Change, Entry, FileId, FileStatus, Key, family_of};
use super::{FilePosition, SHARDS, ShardAssignment, StripedPosition, damaged};

/// Version 1 has no `version`. For each file it lists the hash of the name and the position, under
/// `files`.
const VERSION: i64 = 2;

/// How many bytes of changes the positions of all of a spout's tasks may hold together.
const CHANGES_BYTES: usize = 32 << 10;

/// Roughly the size of one change without a real path, and of a change that forgets a file.
const ENTRY_BYTES: usize = 64;
const FORGOTTEN_BYTES: usize = 12;

/// What one task knows of its files, as changes on top of the stored blobs.
#[derive(Clone, Debug)]
pub struct Journal {
    pub assignment: ShardAssignment,
    /// For a single followed file, the position in the file that now has its name. All entries are
    /// then in shard 0.
    named: Option<FilePosition>,
    /// Each shard's blobs. The lists of other tasks' shards stay as they were at the start.
    pub blobs: [Vec<String>; SHARDS],
    pub changes: BTreeMap<Key, Option<Entry>>,
    pub others_changes: Vec<Change>,
    bytes: usize,
}

impl Journal {
    fn new(assignment: ShardAssignment, named: Option<FilePosition>) -> Self {
        let (blobs, changes, others_changes) = Default::default();
        Self { assignment, named, blobs, changes, others_changes, bytes: 0 }
    }

    pub fn of_file(split: &str, path: &Path, saved: &Positions) -> io::Result<Self> {
        let assignment = ShardAssignment { task: 0, tasks: 1 };
        if let Some(stored) = saved.get(split).filter(|it| it.get("version").is_some()) {
            let mut journal = Self::new(assignment, None);
            journal.restore_shard(0, stored)?;
            return Ok(Self { named: Some(FilePosition::restore(stored)?), ..journal });
        }
        // The file has not been read yet, was read without `follow`, or was read by version 1.
        let position = StripedPosition::restore(split, assignment, saved)?.position;
        let mut journal = Self::new(assignment, Some(position));
        journal.apply(by_name_alone(family_of(path), position));
        Ok(journal)
    }

    pub fn of_folder(
        split: &str,
        assignment: ShardAssignment,
        saved: &Positions,
    ) -> io::Result<Self> {
        let mut journal = Self::new(assignment, None);
        for shard in 0..SHARDS {
            if let Some(stored) = saved.get(&format!("{split}#{shard}")) {
                journal.restore_shard(shard, stored)?;
            }
        }
        Ok(journal)
    }

    fn restore_shard(&mut self, shard: usize, stored: &Value) -> io::Result<()> {
        let changes: io::Result<Vec<Change>> = match stored.get("version").map(Value::as_int) {
            None => {
                let files = stored.get("files").and_then(Value::as_list).ok_or_else(damaged)?;
                files.iter().map(change_of_version_1).collect()
            }
            Some(Some(VERSION)) => {
                let blobs = stored.get(POSITION_BLOBS).and_then(Value::as_list);
                let names = blobs.ok_or_else(damaged)?.iter().map(|it| it.as_str().map(Into::into));
                self.blobs[shard] = names.collect::<Option<_>>().ok_or_else(damaged)?;
                let Some(Value::Bytes(changes)) = stored.get("changes") else {
                    return Err(damaged());
                };
                entry::split(changes).map(|change| change?.decode()).collect()
            }
            Some(_) => Err(io::Error::other("its position was saved by a later release of Gale")),
        };
        match self.assignment.has(shard) {
            true => changes?.into_iter().for_each(|change| self.insert(change)),
            false => self.others_changes.extend(changes?),
        }
        Ok(())
    }

    pub fn shard_of(&self, key: Key) -> usize {
        if self.named.is_some() { 0 } else { key.shard() }
    }

    pub fn own_shards(&self) -> impl Iterator<Item = usize> + use<> {
        self.assignment.shards().take(if self.named.is_some() { 1 } else { SHARDS })
    }

    pub fn apply(&mut self, (key, entry): Change) {
        if let Some((named, entry)) = self.named.as_mut().zip(entry.as_ref())
            && entry.status == FileStatus::Named
        {
            *named = entry.position;
        }
        if entry.is_none() && self.blobs[self.shard_of(key)].is_empty() {
            self.bytes -= self.changes.remove(&key).map_or(0, |it| size_of_change(&it));
        } else {
            self.insert((key, entry));
        }
    }

    fn insert(&mut self, (key, entry): Change) {
        self.bytes += size_of_change(&entry);
        self.bytes -= self.changes.insert(key, entry).map_or(0, |it| size_of_change(&it));
    }

    pub fn is_full(&self) -> bool {
        self.bytes > CHANGES_BYTES / self.assignment.tasks.min(SHARDS)
    }

    /// Drops the changes, because these blobs now hold everything for each of the task's shards.
    pub fn replace_with(&mut self, blobs: &[String]) {
        self.own_shards().for_each(|shard| self.blobs[shard] = blobs.into());
        (self.changes, self.bytes) = Default::default();
    }

    pub fn save(&self, split: &str) -> Positions {
        let mut changes = vec![Vec::new(); SHARDS];
        for (key, entry) in &self.changes {
            entry::encode(*key, entry.as_ref(), &mut changes[self.shard_of(*key)]);
        }
        let save = |shard: usize| {
            let blobs = self.blobs[shard].iter().map(|name| name.as_str().into()).collect();
            let fields = [
                ("version", Value::Int(VERSION)),
                ("changes", Value::Bytes(std::mem::take(&mut changes[shard]))),
                (POSITION_BLOBS, Value::List(blobs)),
            ];
            match &self.named {
                Some(position) => (split.into(), Value::map(position.fields().chain(fields))),
                None => (format!("{split}#{shard}"), Value::map(fields)),
            }
        };
        self.own_shards().map(save).collect()
    }
}

fn size_of_change(entry: &Option<Entry>) -> usize {
    let real_path = |entry: &Entry| entry.real_path.as_ref().map_or(0, |it| it.as_os_str().len());
    entry.as_ref().map_or(FORGOTTEN_BYTES, |entry| ENTRY_BYTES + real_path(entry))
}

fn by_name_alone(family: i64, position: FilePosition) -> Change {
    (Key { family, serial: 0 }, Some(Entry { position, ..Entry::new(FileId::UNKNOWN) }))
}

fn change_of_version_1(file: &Value) -> io::Result<Change> {
    let number = |index: usize| file.as_list()?.get(index)?.as_int();
    Ok(by_name_alone(
        number(0).ok_or_else(damaged)?,
        FilePosition::of_numbers(|it| number(it + 1))?,
    ))
}
