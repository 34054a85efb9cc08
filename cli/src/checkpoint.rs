//! Downloads a topology's latest checkpoint, and uploads a savepoint's blobs to a cluster.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use gale_operator::position_blobs;
use gale_proto::{BlobQuery, Savepoint, SavepointQuery, transport};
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
        let (mut download, mut missing) =
            (Self { savepoint: Savepoint::default(), spool, offsets: HashMap::new() }, None);
        for _ in 0..MAX_ATTEMPTS {
            download.savepoint =
                client.call(async |mut it| it.get_savepoint(query.clone()).await).await?;
            narrow(&mut download.savepoint)?;
            if let Some(blob) = missing.filter(|blob| blobs_of(&download.savepoint).contains(blob))
            {
                bail!("the blob {blob} of its last checkpoint is missing from storage");
            }
            missing = download.fetch(client, &query.name).await?;
            if missing.is_none() {
                return Ok(download);
            }
        }
        bail!("its state changes faster than it can be read from here; `gale deactivate` it first")
    }

    /// Returns a blob's bytes as they are in storage, not decoded.
    pub fn blob(&mut self, name: &str) -> anyhow::Result<Bytes> {
        self.spool
            .seek(SeekFrom::Start(*self.offsets.get(name).context("a blob was not fetched")?))?;
        Ok(savepoint::read_piece(&mut self.spool)?)
    }

    /// Fetches the blobs that are still missing. Stops at the first blob that storage no longer
    /// has, and returns its name.
    async fn fetch(&mut self, client: &Client, topology: &str) -> anyhow::Result<Option<String>> {
        for name in blobs_of(&self.savepoint) {
            if self.offsets.contains_key(&name) {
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
            decode_blob(&name, &bytes).map_err(|cause| {
                anyhow!("cannot read the blob {name} of its last checkpoint: {cause}")
            })?;
            self.offsets.insert(name, self.spool.stream_position()?);
            savepoint::write_piece(&mut self.spool, &bytes)
                .context("cannot keep the checkpoint here")?;
        }
        Ok(None)
    }
}

/// The names of a savepoint's blobs in the order of its file: first the checkpoint's, and then
/// those that source positions refer to.
pub fn blobs_of(savepoint: &Savepoint) -> Vec<String> {
    let positions = savepoint.positions.values().flat_map(|spout| spout.splits.values());
    let of_positions = BTreeSet::from_iter(positions.flat_map(|it| position_blobs(it)));
    let of_checkpoint = savepoint.checkpoint.iter().flat_map(|it| it.blobs()).map(String::from);
    of_checkpoint.chain(of_positions).collect()
}

/// A savepoint file whose blobs have all been read and verified.
pub struct Upload<'a> {
    pub savepoint: Savepoint,
    path: &'a Path,
}

impl<'a> Upload<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Usage> {
        let checked = || {
            let mut file = BufReader::new(File::open(path)?);
            let savepoint = savepoint::read_head(&mut file)?;
            for name in blobs_of(&savepoint) {
                decode_blob(&name, &savepoint::read_piece(&mut file)?)
                    .map_err(|cause| anyhow!("in the blob {name}, {cause}"))?;
            }
            anyhow::Ok(Self { savepoint, path })
        };
        checked().map_err(|error| {
            Usage(format!("cannot read the savepoint {}: {error}", path.display()))
        })
    }

    pub async fn send(&self, client: &Client, topology: &str) -> anyhow::Result<()> {
        let mut file = BufReader::new(File::open(self.path)?);
        for name in blobs_of(&savepoint::read_head(&mut file)?) {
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
