//! Writes a checkpoint of a table's log: one Parquet file that lists every live file.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;

use gale_formats::parquet::{ParquetReader, SparseWriter};
use gale_formats::{Decoding, Format};
use gale_operator::{Fault, Options};
use gale_tuple::{Field, Value};
use serde_json::{Value as Json, json};

use super::entry::State;
use super::log::{LAST_CHECKPOINT, Log, name_of};
use crate::store::off_thread;

const SCHEMA: &str = "
message checkpoint {
  optional group add {
    required binary path (STRING);
    required group partitionValues (MAP) {
      repeated group key_value { required binary key (STRING); optional binary value (STRING); }
    }
    required int64 size;
    required int64 modificationTime;
    required boolean dataChange;
    optional binary stats (STRING);
  }
  optional group remove {
    required binary path (STRING);
    optional int64 deletionTimestamp;
    required boolean dataChange;
  }
  optional group metaData {
    required binary id (STRING);
    required group format {
      required binary provider (STRING);
      required group options (MAP) {
        repeated group key_value { required binary key (STRING); optional binary value (STRING); }
      }
    }
    required binary schemaString (STRING);
    required group partitionColumns (LIST) { repeated group list { required binary element (STRING); } }
    required group configuration (MAP) {
      repeated group key_value { required binary key (STRING); optional binary value (STRING); }
    }
    optional int64 createdTime;
  }
  optional group protocol { required int32 minReaderVersion; required int32 minWriterVersion; }
}";

/// The last action for each path since the earlier checkpoint. `None` removes the file.
type Changes = BTreeMap<String, Option<Json>>;

/// Writes the checkpoint of `version`, from the one of `earlier` and the entries since.
pub async fn write(
    log: &Log,
    earlier: Option<u64>,
    version: u64,
    state: &State,
) -> Result<(), Fault> {
    let (mut changes, path_of) =
        (Changes::new(), |action: &Json| action["path"].as_str().unwrap_or_default().to_owned());
    for version in earlier.map_or(0, |it| it + 1)..=version {
        let entry = log.known_entry(version).await?;
        if entry.adds.iter().any(|it| !it["deletionVector"].is_null()) {
            return Err(log.fatal("it has deletion vectors"));
        }
        changes.extend(entry.removes.iter().map(|it| (path_of(it), None)));
        changes.extend(entry.adds.into_iter().map(|it| (path_of(&it), Some(it))));
    }
    let base = match earlier.map(|it| name_of(it, "checkpoint.parquet")) {
        Some(name) => Some(
            log.store.file(&name).await?.ok_or_else(|| log.fatal(format!("{name} is missing")))?,
        ),
        None => None,
    };
    let (own, metadata) = (log.clone(), state.metadata());
    let (bytes, size) =
        off_thread(move || merge(base, changes, metadata).map_err(|it| own.fatal(it))).await?;
    log.store.put_new(&name_of(version, "checkpoint.parquet"), bytes.into()).await?;
    log.store
        .replace(LAST_CHECKPOINT, json!({ "version": version, "size": size }).to_string().into())
        .await
}

/// Returns the new checkpoint, and how many actions it has.
fn merge(
    base: Option<File>,
    changes: Changes,
    metadata: Json,
) -> Result<(Vec<u8>, u64), Box<dyn Error + Send + Sync>> {
    let (file, mut count) = (tempfile::tempfile()?, 0);
    let mut writer = SparseWriter::new(SCHEMA, &file)?;
    let mut add = |action: Json| (count += 1, writer.add(action)).1;
    add(json!({ "protocol": State::protocol() }))?;
    add(json!({ "metaData": metadata }))?;
    if let Some(base) = base {
        let decoding =
            Decoding::read(&mut Options::new("file", &Value::Null), Format::Parquet, &[]);
        let base = ParquetReader::open(base, decoding.decoder(&[Field::any("add")]), None)?;
        for (group, count) in base.groups().into_iter().enumerate() {
            let mut rows = base.rows(group)?;
            for _ in 0..count {
                rows.advance()?;
                let action: Json = serde_json::from_slice(&rows.json())?;
                if action["add"]["path"].as_str().is_some_and(|path| !changes.contains_key(path)) {
                    add(action)?;
                }
            }
        }
    }
    changes.into_values().flatten().try_for_each(|action| add(json!({ "add": action })))?;
    writer.close()?;
    Ok((crate::bolt::parquet::contents(file)?, count))
}
