//! Keeps an index on local disk of some key groups of one bolt's latest checkpoint.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use gale_operator::key;
use gale_proto::{Blob, BlobName, GroupFiles, Part, PartList};
use gale_state::{Budget, IndexedFiles, IndexedSegment, KeyRecords, RestoredFiles, StateBackend};
use gale_storage::{Storage, StorageError, decode_blob};
use tempfile::TempDir;
use tokio::task::spawn_blocking;
use tonic::{Code, Result, Status};

use super::BoltId;
use crate::cluster::Cluster;
use crate::error::{RequestError, storage_status};
use crate::leader::LeaderTerm;
use crate::server::Nimbus;
use crate::state_json::StatefulBolt;

/// A third of this is the cache of the blocks of spilled state.
const MEMORY_BYTES: u64 = 48 << 20;

/// Where a bolt's state is in the last checkpoint.
pub struct Source {
    pub bolt: StatefulBolt,
    pub checkpoint: u64,
    /// The plan's epoch, since a plan may change a checkpoint without a new id.
    epoch: u64,
    pub key_groups: u32,
    parts: Vec<Part>,
}

/// Some key groups of one checkpoint. A view never changes, and keeps the files that it needs.
pub struct View {
    pub source: Source,
    groups: HashMap<u32, Layers>,
}

#[derive(Default)]
struct Layers {
    files: Option<Arc<IndexedFiles>>,
    segments: Vec<Arc<IndexedSegment>>,
}

pub struct Indexer {
    wanted: BTreeSet<u32>,
    lists: HashMap<String, PartList>,
    /// By blob, and then by key group.
    segments: HashMap<String, HashMap<u32, Arc<IndexedSegment>>>,
    files: HashMap<u32, (GroupFiles, Arc<IndexedFiles>)>,
    budget: Budget,
    _folder: TempDir,
}

impl Source {
    /// Returns `None` if the source is still the `known` one.
    pub async fn of(
        nimbus: &Nimbus,
        term: &LeaderTerm,
        (name, id): &BoltId,
        known: Option<&Self>,
    ) -> Result<Option<Self>> {
        let find = |cluster: &mut Cluster| {
            let (lifecycle, none) = (cluster.topology(name)?, Default::default());
            let (checkpoint, epoch) = (lifecycle.checkpoint().unwrap_or(&none), lifecycle.epoch());
            if known.is_some_and(|it| (it.checkpoint, it.epoch) == (checkpoint.id, epoch)) {
                return Ok(None);
            }
            Ok::<_, RequestError>(Some(Self {
                bolt: StatefulBolt::find(
                    lifecycle.topology(),
                    checkpoint,
                    id,
                    &nimbus.0.settings.catalogue,
                )?,
                checkpoint: checkpoint.id,
                epoch,
                key_groups: checkpoint.key_groups.max(1),
                parts: checkpoint.bolts.get(id).map(|bolt| bolt.parts.clone()).unwrap_or_default(),
            }))
        };
        Ok(term.inspect(find).await??)
    }
}

impl View {
    pub fn has(&self, groups: &[u32]) -> bool {
        groups.iter().all(|group| self.groups.contains_key(group))
    }

    /// The key's line of JSON, if it has state.
    pub fn look_up(&self, key: &Vec<u8>, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let (Source { bolt, key_groups, .. }, mut records) =
            (&self.source, KeyRecords::new(key, limit));
        for Layers { files, segments } in
            self.groups.get(&(key::scale(key::hash_all(key), *key_groups) as u32)).into_iter()
        {
            files.iter().try_for_each(|files| records.add_files(files))?;
            segments.iter().try_for_each(|segment| records.add_segment(segment))?;
        }
        let mut json = Vec::new();
        let count = bolt.write(
            &mut records.into_state(*key_groups)?,
            Some(std::slice::from_ref(key)),
            &mut json,
        )?;
        Ok((count > 0).then_some(json))
    }
}

impl Indexer {
    pub fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("gale-state-").map_err(local)?;
        let budget =
            Budget { backend: StateBackend::new(folder.path().into()), limit: MEMORY_BYTES };
        let (wanted, lists, segments, files) = Default::default();
        Ok(Self { wanted, lists, segments, files, budget, _folder: folder })
    }

    /// Makes a view with `groups` and all that earlier views had. Returns `None` if a blob is gone.
    pub async fn index(
        &mut self,
        source: Source,
        groups: &[u32],
        blobs: Blobs<'_>,
    ) -> Result<Option<Arc<View>>> {
        self.wanted.extend(groups);
        match self.layers(&source.parts, blobs).await {
            Ok(groups) => Ok(Some(Arc::new(View { source, groups }))),
            Err(status) if status.code() == Code::NotFound => Ok(None),
            Err(status) => Err(status),
        }
    }

    async fn layers(&mut self, parts: &[Part], blobs: Blobs<'_>) -> Result<HashMap<u32, Layers>> {
        let mut all = PartList::default();
        self.lists.retain(|name, _| parts.iter().any(|part| part.blob == *name));
        for part in parts {
            let groups =
                Vec::from_iter(part.groups.iter().copied().filter(|it| self.wanted.contains(it)));
            if part.is_list && !groups.is_empty() && !self.lists.contains_key(&part.blob) {
                self.lists.insert(
                    part.blob.clone(),
                    get(blobs, &part.blob).await?.list.unwrap_or_default(),
                );
            }
            match self.lists.get(&part.blob) {
                Some(list) => all.add(list.clone(), &groups),
                None => {
                    all.parts.extend((!groups.is_empty()).then(|| Part { groups, ..part.clone() }))
                }
            }
        }
        self.segments.retain(|name, _| all.parts.iter().any(|part| part.blob == *name));
        self.files.retain(|group, _| all.files.iter().any(|files| files.group == *group));
        let mut layers =
            HashMap::from_iter(self.wanted.iter().map(|group| (*group, Layers::default())));
        // The newest blobs come first, since they are the first to be replaced.
        for part in all.parts.iter().rev() {
            if !self.segments.contains_key(&part.blob) {
                let indexed = self.index_blob(get(blobs, &part.blob).await?).await?;
                self.segments.insert(part.blob.clone(), indexed);
            }
        }
        for listed in all.files {
            if self.files.get(&listed.group).is_none_or(|(own, _)| *own != listed) {
                let indexed = self.index_files(&listed, blobs).await?;
                self.files.insert(listed.group, (listed.clone(), indexed));
            }
            layers.entry(listed.group).or_default().files =
                Some(self.files[&listed.group].1.clone());
        }
        for (part, group) in
            all.parts.iter().flat_map(|part| part.groups.iter().map(move |it| (part, it)))
        {
            let lacking =
                || Status::data_loss(format!("the blob {} lacks key group {group}", part.blob));
            let segment = self.segments[&part.blob].get(group).ok_or_else(lacking)?;
            layers.entry(*group).or_default().segments.push(segment.clone());
        }
        let backend = self.budget.backend.clone();
        spawn_blocking(move || backend.drop_unused_uploads());
        Ok(layers)
    }

    async fn index_blob(&self, blob: Blob) -> Result<HashMap<u32, Arc<IndexedSegment>>> {
        let backend = self.budget.backend.clone();
        on_disk(move || {
            let records = Vec::from_iter(blob.segments.iter().map(|it| &it.records[..]));
            let indexed = IndexedSegment::all(&records, &backend)?.into_iter().map(Arc::new);
            Ok(blob.segments.iter().map(|it| it.group).zip(indexed).collect())
        })
        .await
    }

    async fn index_files(
        &self,
        listed: &GroupFiles,
        blobs: Blobs<'_>,
    ) -> Result<Arc<IndexedFiles>> {
        let (budget, manifest) = (self.budget.clone(), listed.manifest.clone());
        let restored = RestoredFiles::new(&budget.backend).map_err(local)?;
        for table in &listed.tables {
            let first = table
                .blobs
                .first()
                .map_or("", |it| it)
                .parse::<BlobName>()
                .map_err(Status::data_loss)?;
            let path = restored.path_of(table.number);
            if !budget.backend.link_uploaded(&first.to_string(), &path) {
                let mut file = File::create(&path).map_err(local)?;
                for name in &table.blobs {
                    let chunk = get(blobs, name).await?.file_chunk;
                    file = on_disk(move || file.write_all(&chunk).map(|()| file)).await?;
                }
                budget.backend.note_uploaded(&path, &first.to_string());
            }
        }
        on_disk(move || IndexedFiles::open(restored, &manifest, &budget).map(Arc::new)).await
    }
}

/// A storage, and the topology whose blobs are meant.
type Blobs<'a> = (&'a Storage, &'a str);

async fn get((storage, topology): Blobs<'_>, name: &str) -> Result<Blob> {
    let bytes = storage.get_blob(topology, name.parse().map_err(Status::data_loss)?).await;
    let (bytes, name) = (bytes.map_err(storage_status)?, name.to_owned());
    let decode =
        move || Ok(decode_blob(&name, &bytes).map_err(|cause| StorageError::Damaged(name, cause)));
    on_disk(decode).await?.map_err(storage_status)
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into())).map_err(local)
}

fn local(error: io::Error) -> Status {
    let folder = std::env::temp_dir();
    Status::unavailable(format!(
        "cannot keep a copy of the checkpoint in {}: {error}",
        folder.display()
    ))
}
