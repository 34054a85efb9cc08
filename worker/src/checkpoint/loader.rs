//! Brings one task's state up to a checkpoint, from nothing or from an earlier checkpoint.
//!
//! A later checkpoint mostly adds segments to a key group, and then only those are loaded. A group that
//! has been rewritten or has spilled in between is loaded afresh.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use gale_proto::{Checkpoint, GroupFiles, Part, PartList};
use gale_state::{FileSet, SHARED_GROUP, TaskState};
use tokio::task::{JoinSet, yield_now};

use super::blob_store::{self, BlobStore};
use super::{chain, files, keep_within_budget, total_bytes};
use crate::blocking;
use crate::error::TaskError;
use crate::status::SharedStatus;

/// How many blobs a task reads at once. Each is in memory up to three times meanwhile.
const READS: usize = 3;

pub struct StateLoader {
    pub state: TaskState,
    component: String,
    groups: BTreeMap<u32, LoadedGroup>,
    /// The task's parts in the checkpoint that was last loaded.
    parts: Vec<Part>,
    /// The size of the records in each of their blobs.
    blob_bytes: HashMap<String, usize>,
    /// Whether the state came from other key groups, so that no later checkpoint can add to it.
    is_regrouped: bool,
}

/// What the state has of one key group.
#[derive(Default)]
struct LoadedGroup {
    files: Option<(GroupFiles, Arc<FileSet>)>,
    /// The blobs whose segments lie on the files, in order.
    blobs: Vec<String>,
}

/// Counts the blobs of one load in a task's status. Those that a failed load leaves count as done.
struct Progress<'a> {
    status: &'a SharedStatus,
    left: usize,
}

impl Progress<'_> {
    fn note_done(&mut self, blobs: usize) {
        self.status.note_restored(blobs);
        self.left -= blobs;
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.note_done(self.left);
    }
}

impl StateLoader {
    pub fn new(state: TaskState, component: &str) -> Self {
        let (groups, parts, blob_bytes, is_regrouped) = Default::default();
        Self { state, component: component.into(), groups, parts, blob_bytes, is_regrouped }
    }

    /// The parts that were last loaded, each with the size of its blob.
    pub fn parts(&self) -> impl Iterator<Item = (Part, usize)> {
        let bytes = |part: &Part| self.blob_bytes.get(&part.blob).copied().unwrap_or(0);
        self.parts.iter().map(move |part| (part.clone(), bytes(part)))
    }

    pub fn files(&self) -> impl Iterator<Item = &(GroupFiles, Arc<FileSet>)> {
        self.groups.values().filter_map(|group| group.files.as_ref())
    }

    /// After a failure, a later call goes on from what has been loaded.
    pub async fn load(
        &mut self,
        checkpoint: &Checkpoint,
        blob_store: &Arc<BlobStore>,
        status: &SharedStatus,
    ) -> Result<(), TaskError> {
        let has_parts =
            checkpoint.bolts.get(&self.component).is_some_and(|it| !it.parts.is_empty());
        let regroups = has_parts && checkpoint.key_groups != self.state.lock().key_groups();
        if std::mem::replace(&mut self.is_regrouped, regroups) || regroups {
            self.unload_all();
        }
        if !regroups {
            return self.load_groups(checkpoint, blob_store, status).await;
        }
        // Nothing of the old groups' blobs is of use to the new groups, so the next snapshot is whole.
        let old = TaskState::new(self.state.lock().to_regroup_from(checkpoint.key_groups));
        Self::new(old.clone(), &self.component).load_groups(checkpoint, blob_store, status).await?;
        let bytes = total_bytes(&old);
        let groups = old.lock().key_group_range();
        for group in groups.chain([SHARED_GROUP]) {
            blocking::run(bytes, || self.state.lock().regroup(&mut old.lock(), group));
            old.lock().check()?;
            keep_within_budget(&self.state)?;
            yield_now().await;
        }
        Ok(())
    }

    fn unload_all(&mut self) {
        let mut state = self.state.lock();
        state.key_group_range().chain([SHARED_GROUP]).for_each(|group| state.unload(group));
        (self.groups, self.parts, self.blob_bytes) = Default::default();
    }

    async fn load_groups(
        &mut self,
        checkpoint: &Checkpoint,
        blob_store: &Arc<BlobStore>,
        status: &SharedStatus,
    ) -> Result<(), TaskError> {
        let own = self.own_parts(checkpoint, blob_store, status).await?;
        let missing = self.keep_what_counts(&own);
        let mut progress = Progress { status, left: missing.blobs().count() };
        status.add_to_restore(progress.left);

        let backend = self.state.lock().backend().clone();
        let mut reads = ReadAhead::new(missing.files.into_iter().map(|listed| {
            let (backend, blob_store, status) =
                (backend.clone(), blob_store.clone(), status.clone());
            async move {
                Ok((files::fetch(&listed.tables, &backend, &blob_store, &status).await?, listed))
            }
        }));
        while let Some((fetched, listed)) = reads.next().await? {
            let GroupFiles { group, manifest, tables, next_expiry } = &listed;
            let set = self.state.lock().load_files(*group, fetched, manifest, *next_expiry)?;
            progress.note_done(tables.iter().map(|it| it.blobs.len()).sum());
            let loaded = self.groups.entry(*group).or_default();
            loaded.files = Some((listed, set));
            yield_now().await;
        }

        let mut reads = ReadAhead::new(missing.parts.into_iter().map(|part| {
            let (blob_store, status) = (blob_store.clone(), status.clone());
            async move {
                Ok((blob_store.get(&part.blob, &status).await.map_err(TaskError::Fatal)?, part))
            }
        }));
        while let Some((blob, part)) = reads.next().await? {
            self.blob_bytes.insert(part.blob.clone(), chain::record_bytes(&blob.segments));
            for &group in &part.groups {
                let segment = blob.segments.iter().find(|it| it.group == group);
                self.load_segment(&part.blob, group, segment.map(|it| &*it.records))?;
                yield_now().await;
            }
            progress.note_done(1);
        }
        self.blob_bytes.retain(|blob, _| own.parts.iter().any(|part| part.blob == *blob));
        self.parts = own.parts;
        Ok(keep_within_budget(&self.state)?)
    }

    fn load_segment(
        &mut self,
        blob: &str,
        group: u32,
        records: Option<&[u8]>,
    ) -> Result<(), TaskError> {
        let records = records.ok_or_else(|| format!("it lacks key group {group}"));
        let loaded = records.and_then(|records| {
            blocking::run(records.len() as u64, || self.state.lock().load(group, records))
        });
        if let Err(cause) = loaded {
            self.groups.remove(&group);
            self.state.lock().unload(group);
            return Err(TaskError::Fatal(blob_store::damaged(blob, &cause)));
        }
        self.groups.entry(group).or_default().blobs.push(blob.into());
        Ok(keep_within_budget(&self.state)?)
    }

    /// Unloads each group that `wanted` does not merely add to, and returns what is left to load.
    fn keep_what_counts(&mut self, wanted: &PartList) -> PartList {
        let files = HashMap::<_, _>::from_iter(wanted.files.iter().map(|it| (it.group, it)));
        let mut blobs = HashMap::<u32, Vec<&String>>::new();
        for part in &wanted.parts {
            part.groups.iter().for_each(|group| blobs.entry(*group).or_default().push(&part.blob));
        }
        let mut state = self.state.lock();
        self.groups.retain(|group, loaded| {
            let blobs = blobs.get(group).map_or(&[][..], |it| it);
            let is_prefix = loaded.blobs.iter().eq(blobs.iter().copied().take(loaded.blobs.len()));
            let counts = match (&loaded.files, files.get(group)) {
                (None, None) => is_prefix,
                (Some((own, _)), Some(files)) if own == *files => is_prefix,
                // A spill ends a group's segments, so with the same segments only a compaction has
                // changed the files.
                (Some(_), Some(_)) => {
                    is_prefix && !loaded.blobs.is_empty() && !state.has_spilled(*group)
                }
                _ => false,
            };
            if !counts {
                state.unload(*group);
            }
            counts
        });

        let has_files = |it: &GroupFiles| {
            let own = self.groups.get(&it.group).and_then(|group| group.files.as_ref());
            own.is_some_and(|(own, _)| own == it)
        };
        let parts = wanted.parts.iter().cloned().map(|mut part| {
            let has_blob = |it: &LoadedGroup| it.blobs.contains(&part.blob);
            part.groups.retain(|group| !self.groups.get(group).is_some_and(has_blob));
            part
        });
        PartList {
            parts: parts.filter(|part| !part.groups.is_empty()).collect(),
            files: wanted.files.iter().filter(|it| !has_files(it)).cloned().collect(),
        }
    }

    /// The parts and files that have the task's key groups, with every list read.
    async fn own_parts(
        &self,
        checkpoint: &Checkpoint,
        blob_store: &BlobStore,
        status: &SharedStatus,
    ) -> Result<PartList, TaskError> {
        let mut own = PartList::default();
        let parts = checkpoint.bolts.get(&self.component).map_or(&[][..], |bolt| &bolt.parts);
        for mut part in parts.iter().cloned() {
            part.groups.retain(|&group| self.state.lock().has_group(group));
            if part.groups.is_empty() {
                continue;
            }
            if !part.is_list {
                own.parts.push(part);
                continue;
            }
            let list = blob_store.get(&part.blob, status).await.map_err(TaskError::Fatal)?.list;
            let list = list.ok_or_else(|| blob_store::damaged(&part.blob, "it is not a list"));
            own.add(list.map_err(TaskError::Fatal)?, &part.groups);
        }
        Ok(own)
    }
}

/// Runs `READS` reads at a time, each as a task of its own, and gives their results in order.
struct ReadAhead<I, T> {
    waiting: I,
    /// A set for each read, so that dropping it ends the read.
    running: VecDeque<JoinSet<Result<T, TaskError>>>,
}

impl<I, T> ReadAhead<I, T>
where
    I: Iterator<Item: Future<Output = Result<T, TaskError>> + Send + 'static>,
    T: Send + 'static,
{
    fn new(waiting: I) -> Self {
        Self { waiting, running: VecDeque::new() }
    }

    async fn next(&mut self) -> Result<Option<T>, TaskError> {
        let more = self.waiting.by_ref().take(READS - self.running.len());
        self.running.extend(more.map(|read| JoinSet::from_iter([read])));
        let Some(mut first) = self.running.pop_front() else { return Ok(None) };
        first.join_next().await.map(|joined| joined.unwrap_or_else(|it| Err(it.into()))).transpose()
    }
}
