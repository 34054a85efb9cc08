//! `gale query`: prints a stateful bolt's state from the last checkpoint.

use std::fs::File;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, anyhow};
use gale_nimbus::state_json::StatefulBolt;
use gale_operator::key;
use gale_proto::{Checkpoint, GroupFiles, PartList, Savepoint, SavepointQuery};
use gale_state::{Budget, RestoredFiles, State, StateBackend};
use tempfile::TempDir;

use super::TopologyArgs;
use crate::checkpoint::Download;
use crate::exit::Usage;
use crate::{log, report};

/// The memory that state may take in this command. The rest spills to a temporary folder.
const MEMORY_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    topology: TopologyArgs,
    /// The id of a `stateful` bolt, or of a built-in that keeps state
    bolt: String,
    /// The key to look up: a value for each of its fields, as text or as JSON [default: every key,
    /// and shared state]
    #[arg(allow_negative_numbers = true, num_args = ..=8)]
    key: Vec<String>,
}

/// Prints JSON Lines, with or without `--json`.
pub fn execute(args: &Args) -> anyhow::Result<()> {
    let (TopologyArgs { name, nimbus, json }, catalogue) =
        (&args.topology, gale_catalogue::built_ins());
    nimbus.run(async |client| {
        let (query, mut found) = (SavepointQuery { name: name.clone(), oldest: 0 }, None);
        let narrow = |savepoint: &mut Savepoint| {
            let (topology, checkpoint) = savepoint
                .topology
                .as_ref()
                .zip(savepoint.checkpoint.as_ref())
                .context("Nimbus gave no checkpoint")?;
            let bolt = StatefulBolt::find(topology, checkpoint, &args.bolt, &catalogue)
                .map_err(|it| Usage(it.to_string()))?;
            let wanted = (!args.key.is_empty()).then(|| bolt.keys(&args.key)).transpose();
            let wanted = wanted.map_err(|it| Usage(format!("{it}, or none")))?;
            keep_only(savepoint, &args.bolt, wanted.as_deref());
            found = Some((bolt, wanted));
            // The blobs of source positions would be downloaded for nothing.
            savepoint.positions.clear();
            Ok(())
        };
        let mut download = Download::of(client, query, &std::env::temp_dir(), narrow).await?;
        let checkpoint = download.savepoint.checkpoint.take().unwrap_or_default();
        let scratch = TempDir::with_prefix("gale-").context("cannot make a temporary folder")?;
        let budget =
            Budget { backend: StateBackend::new(scratch.path().into()), limit: MEMORY_BYTES };
        let mut state = restore(&checkpoint, &mut download, budget)?;
        let (bolt, wanted) = found.context("Nimbus gave no checkpoint")?;
        let count = match bolt.write(&mut state, wanted.as_deref(), &mut io::stdout()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            written => written?,
        };
        if !json {
            log::say(&format!("{} at checkpoint {}", report::counted(count, "key"), checkpoint.id));
        }
        Ok(())
    })
}

/// Loads the state of a checkpoint that has only one bolt.
fn restore(
    checkpoint: &Checkpoint,
    download: &mut Download,
    budget: Budget,
) -> anyhow::Result<State> {
    let (mut state, mut all) =
        (State::new(0, 1, checkpoint.key_groups, budget), PartList::default());
    for part in checkpoint.bolts.values().flat_map(|bolt| &bolt.parts) {
        match part.is_list {
            true => {
                let list = download.blob(&part.blob)?.list;
                let list = list.ok_or_else(|| anyhow!("the blob {} is not a list", part.blob))?;
                all.add(list, &part.groups);
            }
            false => all.parts.push(part.clone()),
        }
    }
    for GroupFiles { group, manifest, tables, next_expiry } in all.files {
        let failed = |error| state.backend().error(error);
        let restored = RestoredFiles::new(state.backend()).map_err(failed)?;
        for table in tables {
            let mut file = File::create(restored.path_of(table.number)).map_err(failed)?;
            for name in table.blobs {
                file.write_all(&download.blob(&name)?.file_chunk).map_err(failed)?;
            }
        }
        state.load_files(group, restored, &manifest, next_expiry)?;
    }
    for part in all.parts {
        let blob = download.blob(&part.blob)?;
        for segment in blob.segments.iter().filter(|it| part.groups.contains(&it.group)) {
            state
                .load(segment.group, &segment.records)
                .map_err(|cause| anyhow!("in the blob {}, {cause}", part.blob))?;
            state.check_budget()?;
        }
    }
    Ok(state)
}

/// Removes from the checkpoint all but the key groups of bolt `id` that may hold `keys`.
fn keep_only(savepoint: &mut Savepoint, id: &str, keys: Option<&[Vec<u8>]>) {
    let Some(checkpoint) = &mut savepoint.checkpoint else { return };
    checkpoint.forget_staged();
    checkpoint.bolts.retain(|other, _| other == id);
    let Some(keys) = keys else { return };
    let groups: Vec<u32> =
        keys.iter().map(|it| key::scale(key::hash_all(it), checkpoint.key_groups) as u32).collect();
    for bolt in checkpoint.bolts.values_mut() {
        bolt.parts.iter_mut().for_each(|part| part.groups.retain(|group| groups.contains(group)));
        bolt.parts.retain(|part| !part.groups.is_empty());
    }
}
