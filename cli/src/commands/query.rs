//! `gale query`: prints a stateful bolt's state from the last checkpoint.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, anyhow};
use gale_operator::{key, suggest};
use gale_proto::{Checkpoint, GroupFiles, PartList, Savepoint, SavepointQuery};
use gale_state::{Budget, RestoredFiles, State, StateBackend};
use gale_tuple::{EncodeRow, Time, Value};
use tempfile::TempDir;

use super::TopologyArgs;
use crate::checkpoint::Download;
use crate::exit::Usage;
use crate::{log, report, state_json};

/// The memory that state may take in this command. The rest spills to a temporary folder.
const MEMORY_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    topology: TopologyArgs,
    /// The id of a `stateful` bolt
    bolt: String,
    /// The key to look up: a value for each of its fields, as text or as JSON [default: every key,
    /// and shared state]
    #[arg(allow_negative_numbers = true, num_args = ..=8)]
    key: Vec<String>,
}

/// Prints JSON Lines, with or without `--json`.
pub fn execute(args: &Args) -> anyhow::Result<()> {
    let (TopologyArgs { name, nimbus, json }, wanted) = (&args.topology, spellings(&args.key));
    nimbus.run(async |client| {
        let (query, mut fields) = (SavepointQuery { name: name.clone(), oldest: 0 }, Vec::new());
        let narrow = |savepoint: &mut Savepoint| {
            fields = key_fields(savepoint, args)?;
            keep_only(savepoint, &args.bolt, wanted.as_deref());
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
        let is_wanted =
            |key: &[u8]| wanted.as_ref().is_none_or(|all| all.iter().any(|it| it == key));
        let printed = state_json::print(&mut state, &is_wanted, &fields)?;
        if let Some(count) = printed.filter(|_| !json) {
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

/// Every encoded key that the arguments may mean, since `7` can be a string or an int. Returns
/// `None`, meaning all keys, if there are no arguments.
fn spellings(words: &[String]) -> Option<Vec<Vec<u8>>> {
    let mut rows = vec![Vec::new()];
    for word in Some(words).filter(|words| !words.is_empty())? {
        let time = word.parse().ok().map(|it: jiff::Timestamp| Time(it.as_microsecond()).into());
        let json = serde_json::from_str(word).ok().map(from_json);
        let values: Vec<Value> =
            [Some(word.as_str().into()), time.or(json)].into_iter().flatten().collect();
        rows = rows
            .iter()
            .flat_map(|row| {
                values.iter().map(move |it| [&row[..], std::slice::from_ref(it)].concat())
            })
            .collect();
    }
    let as_key = |values: Vec<Value>| {
        let (mut row, mut key) = (Vec::new(), Vec::new());
        values.encode_row(&mut row);
        key::write(&row, &Vec::from_iter(0..values.len()), &mut key);
        key
    };
    Some(rows.into_iter().map(as_key).collect())
}

fn from_json(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => value.into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::Int),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::List(items.into_iter().map(from_json).collect()),
        Json::Object(entries) => {
            Value::map(entries.into_iter().map(|(name, it)| (name, from_json(it))))
        }
    }
}

fn key_fields(
    savepoint: &Savepoint,
    Args { bolt: id, key, .. }: &Args,
) -> anyhow::Result<Vec<String>> {
    let topology = savepoint.topology.as_ref().context("Nimbus gave no topology")?;
    let stateful = topology.components.iter().filter(|it| it.is_stateful);
    let Some(bolt) = stateful.clone().find(|it| it.id == *id) else {
        let ids: Vec<&str> = stateful.map(|it| &*it.id).collect();
        let help =
            if ids.is_empty() { String::new() } else { format!("\n  help: {}", suggest(id, &ids)) };
        return Err(Usage(format!("`{}` has no stateful bolt `{id}`{help}", topology.name)).into());
    };
    if !bolt.is_users_own() {
        let help = "`gale tap` shows what it emits, and a `window` with `output: update` emits its open windows";
        return Err(
            Usage(format!("`{id}` is a built-in, whose state is its own\n  help: {help}")).into()
        );
    }
    let fields: Vec<String> = topology.key_of(bolt).into_iter().map(|field| field.name).collect();
    if !key.is_empty() && key.len() != fields.len() {
        return Err(Usage(format!(
            "the key of `{id}` is [{}]; give a value for each field, or none",
            fields.join(", ")
        ))
        .into());
    }
    Ok(fields)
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
