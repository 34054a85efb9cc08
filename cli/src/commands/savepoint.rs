//! `gale savepoint`: writes a topology's state and source positions to a file.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use gale_proto::SavepointQuery;
use gale_storage::savepoint;
use serde_json::json;

use super::{TopologyArgs, status};
use crate::checkpoint::Download;
use crate::{log, report};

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
        let (query, mut has_staged) = (SavepointQuery { name: name.clone(), oldest: before.checkpoint + 1 }, false);
        // Staged output is left out, because only the topology that produced it may commit it.
        let mut download = Download::of(client, query, folder, |savepoint| {
            has_staged = savepoint.checkpoint.as_mut().is_some_and(|it| !it.forget_staged().is_empty());
            savepoint.checkpoint.iter_mut().for_each(|it| it.is_final = false);
            Ok(())
        })
        .await?;
        if has_staged && before.workers.is_empty() {
            log::say(&format!(
                "warning: `{name}` has output that it has not committed, which the savepoint leaves out; \
                 `gale submit --resume` commits it"
            ));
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
