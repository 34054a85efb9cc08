//! One task's keyed state in checkpoints: restoring it, and taking its snapshots.

use std::collections::BTreeSet;
use std::sync::Arc;

use gale_proto::{Blob, BlobName, Part, PartList};
use gale_state::{SHARED_GROUP, StateBackend, StateError, TaskState};
use gale_tuple::Time;
use prost::Message;
use tokio::task::yield_now;

use super::blob_store::{self, BlobStore};
use super::chain::{self, BlobChain};
use super::files::{StoredFiles, Upload};
use super::unique;
use crate::blocking;
use crate::error::TaskError;
use crate::status::SharedStatus;

/// What the parts of all of a topology's tasks may take in Nimbus's store. A task whose parts would
/// take more than its share puts them in a list in storage.
const INLINE_BYTES: usize = 64 << 10;

pub struct StateSaver {
    pub state: TaskState,
    /// Only the first task saves shared state.
    keeps_shared: bool,
    chain: BlobChain,
    files: StoredFiles,
    /// The last list and its blob, which is used again while nothing changes.
    list: Option<(PartList, String)>,
}

/// What must be in storage before a snapshot counts.
pub struct StateUploads {
    blobs: Vec<Blob>,
    files: Vec<Upload>,
    backend: Arc<StateBackend>,
}

impl StateSaver {
    /// Loads the task's key groups from its bolt's `parts`.
    pub async fn restore(
        state: TaskState,
        task: u32,
        parts: Vec<Part>,
        blob_store: &BlobStore,
        status: &SharedStatus,
    ) -> Result<Self, TaskError> {
        let own = own_parts(&state, parts, blob_store, status).await?;
        status.begin_restore(own.blobs().count());
        let (chain, files, list) = Default::default();
        let mut saver = Self { state, keeps_shared: task == 0, chain, files, list };
        for group in own.files {
            saver.files.restore(group, &saver.state, blob_store, status).await?;
            yield_now().await;
        }
        for part in own.parts {
            saver.load(part, blob_store, status).await?;
            status.note_restored(1);
        }
        let mut state = saver.state.lock();
        blocking::run(state.bytes() + state.disk_bytes(), || state.loaded())?;
        drop(state);
        Ok(saver)
    }

    async fn load(
        &mut self,
        mut part: Part,
        blob_store: &BlobStore,
        status: &SharedStatus,
    ) -> Result<(), TaskError> {
        let segments = blob_store.get(&part.blob, status).await.map_err(TaskError::Fatal)?.segments;
        for &group in &part.groups {
            let segment = segments.iter().find(|it| it.group == group);
            let loaded = segment.ok_or_else(|| format!("it lacks key group {group}"));
            let loaded = loaded.and_then(|it| self.state.lock().load(group, &it.records));
            loaded.map_err(|cause| TaskError::Fatal(blob_store::damaged(&part.blob, &cause)))?;
            self.keep_within_budget()?;
            yield_now().await;
        }
        part.groups.retain(|&group| group != SHARED_GROUP || self.keeps_shared);
        self.chain.inherit(part, chain::record_bytes(&segments));
        Ok(())
    }

    /// Spills state if the worker has too much in memory, and fails if the state has met an error.
    pub fn keep_within_budget(&self) -> Result<(), StateError> {
        let mut state = self.state.lock();
        if state.recount() {
            blocking::run(state.backend().metrics().memory_bytes, || state.make_room());
        }
        state.check()
    }

    /// Copies what has changed. Returns the task's parts for the checkpoint `name`, and what to
    /// write. `tasks` is how many tasks the topology has.
    pub fn snapshot(
        &mut self,
        name: BlobName,
        tasks: usize,
    ) -> Result<(Vec<Part>, StateUploads), StateError> {
        let mut state = self.state.lock();
        blocking::run(state.disk_bytes(), || state.expire(Time::now()));
        state.check()?;
        let wanted = self.chain.groups_to_rewrite(&state.snapshot_sizes(self.keeps_shared));
        let segments = state.snapshot(&wanted, self.keeps_shared);
        let (groups, backend) = (state.snapshot_files(self.keeps_shared), state.backend().clone());
        drop(state);

        let blobs = self.chain.extend(segments, || unique(name));
        let (listed, files) =
            self.files.snapshot(groups, || unique(name)).map_err(|error| backend.error(error))?;
        let mut uploads = StateUploads { blobs, files, backend };
        let list = PartList { parts: self.chain.parts(), files: listed };
        if list.files.is_empty() && list.encoded_len() <= INLINE_BYTES / tasks.max(1) {
            self.list = None;
            return Ok((list.parts, uploads));
        }
        let groups = list.parts.iter().flat_map(|part| part.groups.iter().copied());
        let groups = BTreeSet::from_iter(groups.chain(list.files.iter().map(|it| it.group)));
        self.list.take_if(|(last, _)| *last != list);
        let (_, blob) = self.list.get_or_insert_with(|| {
            let name = unique(name);
            uploads.blobs.push(Blob {
                name: name.clone(),
                list: Some(list.clone()),
                ..Blob::default()
            });
            (list, name)
        });
        let part = Part { blob: blob.clone(), groups: groups.into_iter().collect(), is_list: true };
        Ok((vec![part], uploads))
    }
}

impl StateUploads {
    pub async fn send(
        self,
        blob_store: &BlobStore,
        status: &SharedStatus,
    ) -> Result<(), StateError> {
        for blob in self.blobs {
            blob_store.put(blob, status).await;
        }
        for file in self.files {
            file.send(&self.backend, blob_store, status).await?;
        }
        Ok(())
    }
}

/// The parts and files that have the task's key groups, with every list read.
async fn own_parts(
    state: &TaskState,
    parts: Vec<Part>,
    blob_store: &BlobStore,
    status: &SharedStatus,
) -> Result<PartList, TaskError> {
    let mut own = PartList::default();
    for mut part in parts {
        part.groups.retain(|&group| state.lock().has_group(group));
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
