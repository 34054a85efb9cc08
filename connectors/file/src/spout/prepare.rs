//! Checks a task's input when the task opens, and decides which part of the input the task reads.

use std::io;
use std::ops::ControlFlow;

use super::config::Job;
use super::input::Source;
use super::listing::Listing;
use super::position::{LANES, Share};
use crate::{NO_FILE, STANDARD_STREAM};

/// Opens what there is to open, and settles the task's share of it. `None` if it has none.
pub fn prepare(mut job: Job, has_format: bool) -> io::Result<Option<Job>> {
    let Share { task, tasks } = job.share;
    let path = match &job.listing {
        _ if job.name == NO_FILE => return Ok(None),
        Listing::Folder(..) => {
            // A followed file can be renamed into any lane, so one task has them all.
            job.share.tasks = if job.follows { 1 } else { tasks };
            if task >= job.share.tasks.min(LANES) {
                return Ok(None);
            }
            return check_folder(&job, has_format || task > 0).map(|()| Some(job));
        }
        Listing::File(path) => path.clone(),
    };
    let is_regular = job.gate.absolute(&path).metadata().is_ok_and(|it| it.is_file());
    let is_stream =
        job.name == STANDARD_STREAM || (!is_regular && job.gate.absolute(&path).exists());
    job.follows &= !is_stream;
    job.source = match job.name == STANDARD_STREAM {
        _ if task > 0 && is_stream => return Ok(None),
        true => Some(Source::Stdin),
        false if job.follows => job.listing.root(&job.gate)?.read_dir().map(|_| None)?,
        false => Some(job.open(&path)?),
    };
    // Each task would have to decompress all of any other.
    let is_shared = match &job.source {
        Some(source @ Source::Regular(..)) => job.input(source, false)?.is_plain,
        _ => false,
    };
    job.share.tasks = if is_shared { tasks } else { 1 };
    Ok((task < job.share.tasks.min(LANES)).then_some(job))
}

/// Refuses a folder with no file unless it is followed, and one of tables unless the format is given.
fn check_folder(job: &Job, has_format: bool) -> io::Result<()> {
    let (mut has_file, mut table) = (false, None);
    job.listing.walk(&job.gate, job.follows, None, |found| {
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
        None if has_file || job.follows => Ok(()),
        None => Err(io::Error::other("it names no file; `follow: true` waits for some")),
    }
}
