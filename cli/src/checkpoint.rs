//! Downloads a topology's latest checkpoint, and uploads a savepoint's blobs to a cluster.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use gale_operator::position_blobs;
use gale_proto::{Blob, BlobQuery, PartList, Savepoint, SavepointQuery, transport};
use gale_storage::{MAX_BLOB_BYTES, decode_blob, savepoint};
use tonic::{Code, Response};

use crate::client::Client;
use crate::exit::Usage;

/// How many checkpoints to try. A running topology may delete a checkpoint's blobs during the
/// download, which then starts again from a newer checkpoint.
const MAX_ATTEMPTS: usize = 20;

/// A checkpoint whose blobs have all been copied to a temporary file on this machine.
pub struct Download {
    pub savepoint: Savepoint,
    /// The savepoint's blobs, in the order of its file.
    pub names: Vec<String>,
    spool: File,
    /// Where each blob is in `spool`.
    offsets: HashMap<String, u64>,
}

impl Download {
    /// Downloads the latest checkpoint into an unnamed file in `folder`. `narrow` may first remove
    /// the parts that the caller does not need.
    pub async fn of(
        client: &Client,
        query: SavepointQuery,
        folder: &Path,
        mut narrow: impl FnMut(&mut Savepoint) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let spool = tempfile::tempfile_in(folder)
            .with_context(|| format!("cannot write in {}", folder.display()))?;
        let ((savepoint, names, offsets), mut missing) = (Default::default(), None);
        let mut download = Self { savepoint, names, spool, offsets };
        for _ in 0..MAX_ATTEMPTS {
            download.savepoint =
                client.call(async |mut it| it.get_savepoint(query.clone()).await).await?;
            narrow(&mut download.savepoint)?;
            let Some(blob) = download.fetch(client, &query.name).await? else {
                return Ok(download);
            };
            if missing.replace(blob.clone()).as_ref() == Some(&blob) {
                bail!("the blob {blob} of its last checkpoint is missing from storage");
            }
        }
        bail!("its state changes faster than it can be read from here; `gale deactivate` it first")
    }

    /// Returns a blob's bytes as they are in storage, not decoded.
    pub fn bytes(&mut self, name: &str) -> anyhow::Result<Bytes> {
        self.spool
            .seek(SeekFrom::Start(*self.offsets.get(name).context("a blob was not fetched")?))?;
        Ok(savepoint::read_piece(&mut self.spool)?)
    }

    pub fn blob(&mut self, name: &str) -> anyhow::Result<Blob> {
        decode_blob(name, &self.bytes(name)?).map_err(|cause| anyhow!(cause))
    }

    /// Fetches the blobs that are still missing. Stops at the first blob that storage no longer
    /// has, and returns its name.
    async fn fetch(&mut self, client: &Client, topology: &str) -> anyhow::Result<Option<String>> {
        let mut order = BlobOrder::of(&self.savepoint);
        self.names.clear();
        while let Some(name) = order.next() {
            self.names.push(name.clone());
            if self.offsets.contains_key(&name) {
                if order.lists.contains_key(&name) {
                    order.note(self.blob(&name)?);
                }
                continue;
            }
            let query = BlobQuery { topology: topology.into(), name: name.clone() };
            let found = client.call(async |mut it| match it.get_blob(query.clone()).await {
                Err(status) if status.code() == Code::NotFound => Ok(Response::new(None)),
                chunks => Ok(Response::new(Some(
                    transport::gather(chunks?.into_inner(), MAX_BLOB_BYTES).await?,
                ))),
            });
            let Some(bytes) = found.await? else { return Ok(Some(name)) };
            order.note(decode_blob(&name, &bytes).map_err(|cause| {
                anyhow!("cannot read the blob {name} of its last checkpoint: {cause}")
            })?);
            self.offsets.insert(name, self.spool.seek(SeekFrom::End(0))?);
            savepoint::write_piece(&mut self.spool, &bytes)
                .context("cannot keep the checkpoint here")?;
        }
        Ok(None)
    }
}

/// The names of a savepoint's blobs in the order of its file: first the checkpoint's, then those
/// that source positions refer to, and then those of each list, which are known once it is read.
struct BlobOrder {
    queue: VecDeque<String>,
    seen: HashSet<String>,
    /// The key groups that are wanted of each list.
    lists: HashMap<String, Vec<u32>>,
}

impl BlobOrder {
    fn of(savepoint: &Savepoint) -> Self {
        let positions = savepoint.positions.values().flat_map(|spout| spout.splits.values());
        let of_positions = BTreeSet::from_iter(positions.flat_map(|it| position_blobs(it)));
        let of_checkpoint = savepoint.checkpoint.iter().flat_map(|it| it.blobs()).map(String::from);
        let bolts = savepoint.checkpoint.iter().flat_map(|it| it.bolts.values());
        let lists = bolts.flat_map(|bolt| &bolt.parts).filter(|part| part.is_list);
        Self {
            queue: of_checkpoint.chain(of_positions).collect(),
            seen: HashSet::new(),
            lists: lists.map(|part| (part.blob.clone(), part.groups.clone())).collect(),
        }
    }

    fn next(&mut self) -> Option<String> {
        std::iter::from_fn(|| self.queue.pop_front()).find(|name| self.seen.insert(name.clone()))
    }

    fn note(&mut self, blob: Blob) {
        if let Some((list, groups)) = blob.list.zip(self.lists.get(&blob.name)) {
            let mut wanted = PartList::default();
            wanted.add(list, groups);
            self.queue.extend(wanted.blobs().map(String::from));
        }
    }
}

/// A savepoint file whose blobs have all been read and verified.
pub struct Upload<'a> {
    pub savepoint: Savepoint,
    path: &'a Path,
    names: Vec<String>,
}

impl<'a> Upload<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Usage> {
        let checked = || {
            let mut file = BufReader::new(File::open(path)?);
            let savepoint = savepoint::read_head(&mut file)?;
            let (mut order, mut names) = (BlobOrder::of(&savepoint), Vec::new());
            while let Some(name) = order.next() {
                let blob = decode_blob(&name, &savepoint::read_piece(&mut file)?);
                order.note(blob.map_err(|cause| anyhow!("in the blob {name}, {cause}"))?);
                names.push(name);
            }
            anyhow::Ok(Self { savepoint, path, names })
        };
        checked().map_err(|error| {
            Usage(format!("cannot read the savepoint {}: {error}", path.display()))
        })
    }

    pub async fn send(&self, client: &Client, topology: &str) -> anyhow::Result<()> {
        let mut file = BufReader::new(File::open(self.path)?);
        savepoint::read_head(&mut file)?;
        for name in &self.names {
            let (name, bytes) = (
                name.parse().map_err(|it: String| anyhow!(it))?,
                savepoint::read_piece(&mut file)?,
            );
            let chunks = || tokio_stream::iter(transport::blob_chunks(topology, name, &bytes));
            client.call(async |mut nimbus| nimbus.put_blob(chunks()).await).await?;
        }
        Ok(())
    }
}
