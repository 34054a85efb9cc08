//! Checks a task's input when the task opens, and decides which part of the input the task reads.

use std::io;
use std::ops::ControlFlow;

use super::config::ReadConfig;
use super::input::Source;
use super::listing::Listing;
use super::position::{SHARDS, ShardAssignment};
use crate::{NO_FILE, STANDARD_STREAM};

/// Opens the input if it is a single file, and works out the task's shards. Returns `None` if the
/// task has nothing to read.
pub fn prepare(mut config: ReadConfig, has_format: bool) -> io::Result<Option<ReadConfig>> {
    let ShardAssignment { task, tasks } = config.assignment;
    let path = match &config.listing {
        _ if config.name == NO_FILE => return Ok(None),
        _ if config.objects.is_some() => return Ok((task < tasks.min(SHARDS)).then_some(config)),
        Listing::Folder(..) => {
            // A followed file can be renamed into any shard, so one task owns all the shards.
            config.assignment.tasks = if config.follows { 1 } else { tasks };
            if task >= config.assignment.tasks.min(SHARDS) {
                return Ok(None);
            }
            return check_folder(&config, has_format || task > 0).map(|()| Some(config));
        }
        Listing::File(path) => path.clone(),
    };
    let is_regular = config.gate.absolute(&path).metadata().is_ok_and(|it| it.is_file());
    let is_stream =
        config.name == STANDARD_STREAM || (!is_regular && config.gate.absolute(&path).exists());
    config.follows &= !is_stream;
    config.source = match config.name == STANDARD_STREAM {
        _ if task > 0 && is_stream => return Ok(None),
        true => Some(Source::Stdin),
        false if config.follows => config.listing.root(&config.gate)?.read_dir().map(|_| None)?,
        false => Some(config.open(&path)?),
    };
    // Only a plain file is shared, since each task would have to decompress or convert all of any
    // other file.
    let is_shared = match &config.source {
        Some(source @ Source::Regular(..)) => config.input(source, false)?.is_plain,
        _ => false,
    };
    config.assignment.tasks = if is_shared { tasks } else { 1 };
    Ok((task < config.assignment.tasks.min(SHARDS)).then_some(config))
}

/// Refuses an empty folder unless it is followed, and a folder of CSV, JSON or Parquet unless
/// `format` is given.
fn check_folder(config: &ReadConfig, has_format: bool) -> io::Result<()> {
    let (mut has_file, mut table) = (false, None);
    config.listing.walk(&config.gate, config.follows, None, |found| {
        let name = found.name().to_string_lossy();
        has_file = true;
        if !has_format && crate::format_of(crate::uncompressed(&name)).is_some() {
            table = Some(name.into_owned());
        }
        if has_format || table.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    match table {
        Some(name) => {
            Err(io::Error::other(format!("{name} would be read as plain lines; set `format`")))
        }
        None if has_file || config.follows => Ok(()),
        None => Err(io::Error::other("it names no file; `follow: true` waits for some")),
    }
}
