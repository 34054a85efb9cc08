//! Checks a task's input when the task opens, and decides which part of the input the task reads.

use std::io;
use std::ops::ControlFlow;

use super::config::ReadConfig;
use super::input::Source;
use super::listing::Listing;
use super::position::{SHARDS, ShardAssignment};
use crate::{NO_FILE, STANDARD_STREAM};

/// Opens what there is to open, and settles the task's share of it. `None` if it has none.
pub fn prepare(mut config: ReadConfig, has_format: bool) -> io::Result<Option<ReadConfig>> {
    let ShardAssignment { task, tasks } = config.assignment;
    let path = match &config.listing {
        _ if config.name == NO_FILE => return Ok(None),
        Listing::Folder(..) => {
            // A followed file can be renamed into any lane, so one task has them all.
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
    // Each task would have to decompress all of any other.
    let is_shared = match &config.source {
        Some(source @ Source::Regular(..)) => config.input(source, false)?.is_plain,
        _ => false,
    };
    config.assignment.tasks = if is_shared { tasks } else { 1 };
    Ok((task < config.assignment.tasks.min(SHARDS)).then_some(config))
}

/// Refuses a folder with no file unless it is followed, and one of tables unless the format is given.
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
