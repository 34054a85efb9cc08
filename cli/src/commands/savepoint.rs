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

/// How long a savepoint waits for a sink to commit its checkpoint: briefly if checkpoints have left
/// that sink behind, and otherwise for longer.
const BACKLOG_WAIT: Duration = Duration::from_secs(2);
const COMMIT_WAIT: Duration = Duration::from_secs(30);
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
        let (is_running, mut has_left_out) = (!before.workers.is_empty(), false);
        let mut download = Download::of(client, query, folder, |savepoint| {
            if let Some(checkpoint) = &mut savepoint.checkpoint {
                checkpoint.is_final = false;
                // An ended topology does not know how much of this output it has committed.
                has_left_out = !is_running && !checkpoint.forget_staged().is_empty();
            }
            Ok(())
        })
        .await?;
        if has_left_out {
            log::say(&format!(
                "warning: `{name}` has output that it has not committed, which the savepoint leaves out; \
                 `gale submit --resume` commits it"
            ));
        }
        if let Some(checkpoint) = &mut download.savepoint.checkpoint {
            let committed = forget_committed(client, name, checkpoint).await?;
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

/// Drops the staged output of each sink that commits it soon, and returns the names of its blobs.
async fn forget_committed(
    client: &Client,
    name: &str,
    checkpoint: &mut Checkpoint,
) -> anyhow::Result<BTreeSet<String>> {
    let (began, mut blobs) = (Instant::now(), BTreeSet::new());
    while checkpoint.has_staged() {
        let (status, mut wait) = (status::fetch(client, name).await?, BACKLOG_WAIT);
        for (sink, bolt) in checkpoint.bolts.iter_mut().filter(|(_, it)| !it.staged.is_empty()) {
            match status.sinks_committed.get(sink) {
                Some(id) if *id >= checkpoint.id => {
                    blobs.extend(bolt.staged.drain(..).map(|it| it.blob))
                }
                Some(id) if id + 2 < status.checkpoint => {}
                _ => wait = COMMIT_WAIT,
            }
        }
        if began.elapsed() >= wait {
            break;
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
