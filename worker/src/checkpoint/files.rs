//! Copies the files of spilled state to storage and back. A file never changes, so it is uploaded
//! once, and a restore uses this machine's copy if there is one.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use gale_proto::{Blob, BlobName, GroupFiles, StoredTable};
use gale_state::{FileSet, FilesSnapshot, RestoredFiles, StateBackend, StateError};
use xxhash_rust::xxh3::Xxh3Default;

use super::blob_store::{self, BlobStore};
use crate::blocking;
use crate::error::TaskError;
use crate::status::SharedStatus;

/// A file is stored in blobs of this size, so that it is never whole in memory.
const CHUNK_BYTES: u64 = 8 << 20;

/// The files of one task's state that are in storage, or on their way there.
#[derive(Default)]
pub struct StoredFiles {
    /// The blobs of each file, by its key group and its number.
    blobs: HashMap<(u32, u64), Vec<String>>,
    /// The files of the last two snapshots, one of which is in the last complete checkpoint. They
    /// stay on disk even if a compaction has replaced them, so that a restore finds them there.
    held: VecDeque<Vec<Arc<FileSet>>>,
}

/// A file that has yet to be written to its blobs.
pub struct Upload {
    files: Arc<FileSet>,
    /// The file's index in `files`.
    index: usize,
    blobs: Vec<String>,
}

impl StoredFiles {
    /// Lists a snapshot's files, and returns the list with the files that storage lacks.
    pub fn snapshot(
        &mut self,
        groups: Vec<FilesSnapshot>,
        mut name: impl FnMut() -> String,
    ) -> io::Result<(Vec<GroupFiles>, Vec<Upload>)> {
        let (mut known, mut list, mut uploads) =
            (std::mem::take(&mut self.blobs), Vec::new(), Vec::new());
        for FilesSnapshot { group, files, next_expiry } in &groups {
            let mut tables = Vec::new();
            for (index, table) in files.tables.iter().enumerate() {
                let (id, mut blobs) = ((*group, table.number()), Vec::new());
                if let Some(stored) = known.remove(&id) {
                    blobs = stored;
                } else {
                    let chunks = fs::metadata(table.path())?.len().div_ceil(CHUNK_BYTES);
                    blobs.resize_with(chunks.max(1) as usize, &mut name);
                    uploads.push(Upload { files: files.clone(), index, blobs: blobs.clone() });
                }
                self.blobs.insert(id, blobs.clone());
                tables.push(StoredTable { number: table.number(), blobs });
            }
            let manifest = files.manifest.clone().into();
            list.push(GroupFiles { group: *group, manifest, tables, next_expiry: *next_expiry });
        }
        self.held.truncate(1);
        self.held.push_front(groups.into_iter().map(|it| it.files).collect());
        Ok((list, uploads))
    }

    /// Notes the files that a task has restored, which storage has already.
    pub fn inherit(&mut self, listed: &GroupFiles, files: Arc<FileSet>) {
        let tables = listed.tables.iter();
        self.blobs.extend(tables.map(|it| ((listed.group, it.number), it.blobs.clone())));
        self.held.resize_with(1, Vec::new);
        self.held[0].push(files);
    }
}

/// Gathers one key group's files in a folder of their own, from this machine or else from storage.
pub async fn fetch(
    tables: &[StoredTable],
    backend: &StateBackend,
    blob_store: &BlobStore,
    status: &SharedStatus,
) -> Result<RestoredFiles, TaskError> {
    let restored = RestoredFiles::new(backend).map_err(|error| backend.error(error))?;
    for StoredTable { number, blobs } in tables {
        let (path, local_name) = (restored.path_of(*number), local_name(blobs)?);
        if !backend.link_uploaded(&local_name, &path) {
            download(blobs, &path, backend, blob_store, status).await?;
            backend.note_uploaded(&path, &local_name);
        }
    }
    Ok(restored)
}

impl Upload {
    /// Fails if the file is not as it was written, so that damage never reaches a checkpoint.
    pub async fn send(
        self,
        backend: &StateBackend,
        blob_store: &BlobStore,
        status: &SharedStatus,
    ) -> Result<(), StateError> {
        let (table, mut hasher) = (&self.files.tables[self.index], Xxh3Default::new());
        let mut file = File::open(table.path()).map_err(|error| backend.error(error))?;
        let size = file.metadata().map_or(0, |it| it.len());
        for name in &self.blobs {
            let mut chunk = Vec::with_capacity(size.min(CHUNK_BYTES) as usize);
            blocking::run(size, || (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk))
                .map_err(|error| backend.error(error))?;
            hasher.update(&chunk);
            let blob = Blob { name: name.clone(), file_chunk: chunk.into(), ..Blob::default() };
            blob_store.put(blob, status).await;
        }
        if hasher.digest128() != table.checksum() {
            return Err(backend.error(io::Error::other("a file is damaged")));
        }
        backend.note_uploaded(table.path(), &self.blobs[0]);
        Ok(())
    }
}

async fn download(
    blobs: &[String],
    path: &Path,
    backend: &StateBackend,
    blob_store: &BlobStore,
    status: &SharedStatus,
) -> Result<(), TaskError> {
    let mut file = File::create(path).map_err(|error| backend.error(error))?;
    for name in blobs {
        let chunk = blob_store.get(name, status).await.map_err(TaskError::Fatal)?.file_chunk;
        blocking::run(chunk.len() as u64, || file.write_all(&chunk))
            .map_err(|error| backend.error(error))?;
    }
    Ok(())
}

/// A file is known on its machine by its first blob. The name is parsed because it becomes a path.
fn local_name(blobs: &[String]) -> Result<String, TaskError> {
    let first = blobs.first().map_or("", |it| it);
    let name = first.parse::<BlobName>().map(|name| name.to_string());
    name.map_err(|cause| TaskError::Fatal(blob_store::damaged(first, &cause)))
}
