//! `gale savepoint`: writes a topology's state and source positions to a file.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use gale_proto::{Checkpoint, SavepointQuery};
use gale_storage::savepoint;
use serde_json::json;

use super::{TopologyArgs, status};
use crate::checkpoint::Download;
use crate::client::Client;
use crate::{log, report};

/// How long a savepoint waits for the sinks to commit its checkpoint, and how often it asks.
const COMMIT_WAIT: Duration = Duration::from_secs(5);
const COMMIT_POLL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    topology: TopologyArgs,
    /// The file to write [default: NAME-CHECKPOINT.savepoint]
    file: Option<PathBuf>,
}

pub fn execute(
    Args { topology: TopologyArgs { name, nimbus, json }, file }: &Args,
) -> anyhow::Result<()> {
    let folder =
        file.as_deref().and_then(Path::parent).filter(|it| *it != "").unwrap_or(Path::new("."));
    nimbus.run(async |client| {
        let before = status::fetch(client, name).await?;
        let query = SavepointQuery { name: name.clone(), oldest: before.checkpoint + 1 };
        let (is_running, mut left_out) = (!before.workers.is_empty(), BTreeSet::new());
        let mut download = Download::of(client, query, folder, |savepoint| {
            left_out.clear();
            savepoint.checkpoint.iter_mut().for_each(|checkpoint| checkpoint.is_final = false);
            for (sink, bolt) in savepoint.checkpoint.iter_mut().flat_map(|it| &mut it.bolts) {
                if bolt.staged.extract_if(.., |it| !it.is_portable).count() > 0 {
                    left_out.insert(sink.clone());
                }
            }
            Ok(())
        })
        .await?;
        for sink in left_out.iter().filter(|_| !is_running) {
            log::say(&format!(
                "warning: `{sink}` has output that it may not have committed, which the savepoint leaves out; \
                 `gale submit --resume` commits it"
            ));
        }
        if let Some(checkpoint) = &mut download.savepoint.checkpoint {
            let wait = if is_running { COMMIT_WAIT } else { Duration::ZERO };
            let committed = forget_committed(client, name, checkpoint, wait).await?;
            download.names.retain(|blob| !committed.contains(blob));
            for (sink, _) in checkpoint.bolts.iter().filter(|(_, bolt)| !bolt.staged.is_empty()) {
                log::say(&format!(
                    "warning: `{sink}` has output that it has yet to commit; the savepoint has that \
                     output, and a topology that starts from it commits it"
                ));
            }
        }
        let id = download.savepoint.checkpoint.as_ref().map_or(0, |it| it.id);
        let path = file.clone().unwrap_or_else(|| format!("{name}-{id}.savepoint").into());
        let bytes = write(&mut download, folder, &path).with_context(|| format!("cannot write {}", path.display()))?;
        match json {
            true => report::print_json(&json!({ "file": path.to_string_lossy(), "checkpoint": id, "bytes": bytes })),
            false => report::print(&format!("saved checkpoint {id} of {name} in {} ({})\n", path.display(), report::size(bytes))),
        }
    })
}

/// Drops the staged output of each sink that commits it within `wait`, and returns the names of its blobs.
async fn forget_committed(
    client: &Client,
    name: &str,
    checkpoint: &mut Checkpoint,
    wait: Duration,
) -> anyhow::Result<BTreeSet<String>> {
    let (began, mut blobs) = (Instant::now(), BTreeSet::new());
    while checkpoint.has_staged() && began.elapsed() < wait {
        let committed = status::fetch(client, name).await?.sinks_committed;
        for (sink, bolt) in &mut checkpoint.bolts {
            if committed.get(sink).is_some_and(|id| *id >= checkpoint.id) {
                blobs.extend(bolt.staged.drain(..).map(|it| it.blob));
            }
        }
        tokio::time::sleep(COMMIT_POLL).await;
    }
    Ok(blobs)
}

/// Writes the savepoint file atomically, and returns its size.
fn write(download: &mut Download, folder: &Path, path: &Path) -> anyhow::Result<u64> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    savepoint::write_head(&mut file, &download.savepoint)?;
    for name in std::mem::take(&mut download.names) {
        savepoint::write_piece(&mut file, &download.bytes(&name)?)?;
    }
    file.flush()?;
    file.as_file().sync_all()?;
    Ok(file.persist(path)?.metadata()?.len())
}
