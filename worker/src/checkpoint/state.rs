//! Takes the snapshots of one task's keyed state.

use std::collections::BTreeSet;
use std::sync::Arc;

use gale_proto::{Blob, BlobName, Part, PartList};
use gale_state::{SHARED_GROUP, StateBackend, StateError, TaskState};
use prost::Message;

use super::blob_store::BlobStore;
use super::chain::BlobChain;
use super::files::{StoredFiles, Upload};
use super::loader::StateLoader;
use super::unique;
use crate::blocking;
use crate::status::SharedStatus;

/// What the parts of all of a topology's tasks may take in Nimbus's store. A task whose parts would
/// take more than its share puts them in a list in storage.
const INLINE_BYTES: usize = 64 << 10;

/// State of less than this size is gone through in no time.
const QUICK_BYTES: u64 = 1 << 20;

pub struct StateSaver {
    pub state: TaskState,
    /// Only the first task saves shared state.
    keeps_shared: bool,
    chain: BlobChain,
    files: StoredFiles,
    /// The last list and its blob, which is used again while nothing changes.
    list: Option<(PartList, String)>,
    has_snapshot: bool,
}

/// What must be in storage before a snapshot counts.
pub struct StateUploads {
    blobs: Vec<Blob>,
    files: Vec<Upload>,
    backend: Arc<StateBackend>,
}

impl StateSaver {
    /// Goes on from the checkpoint that `loader` has loaded last.
    pub fn new(loader: StateLoader, task: u32) -> Self {
        let (mut chain, mut files) = (BlobChain::default(), StoredFiles::default());
        for (mut part, blob_bytes) in loader.parts() {
            part.groups.retain(|&group| group != SHARED_GROUP || task == 0);
            chain.inherit(part, blob_bytes);
        }
        loader.files().for_each(|(listed, set)| files.inherit(listed, set.clone()));
        Self {
            state: loader.state,
            keeps_shared: task == 0,
            chain,
            files,
            list: None,
            has_snapshot: false,
        }
    }

    /// Copies what has changed. Returns the task's parts for the checkpoint `name`, and what to
    /// write. `tasks` is how many tasks the topology has. A change of plan waits for a snapshot that
    /// `is_final`, so that one leaves expiry and rewriting to the next plan, unless it is the only one.
    pub fn snapshot(
        &mut self,
        name: BlobName,
        tasks: usize,
        is_final: bool,
    ) -> Result<(Vec<Part>, StateUploads), StateError> {
        let mut state = self.state.lock();
        let mut wanted = BTreeSet::new();
        let is_first = !std::mem::replace(&mut self.has_snapshot, true);
        if !is_final || is_first || state.bytes() + state.disk_bytes() < QUICK_BYTES {
            blocking::run(state.disk_bytes(), || state.expire(gale_state::clock::now()));
            wanted = self.chain.groups_to_rewrite(&state.snapshot_sizes(self.keeps_shared));
        }
        state.check()?;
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
