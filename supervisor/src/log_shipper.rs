//! Sends what one worker writes to its log on to Nimbus.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Locator, LogChunk, LogLine, WorkerSlot, wall_micros};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::LOG_FILE;

const INTERVAL: Duration = Duration::from_millis(200);

/// The most that is sent in one interval. If a worker writes more, the oldest lines are skipped.
const CHUNK_BYTES: u64 = 256 << 10;
const LINE_CHARS: usize = 8000;

/// How long the last lines of a worker that has gone may wait for Nimbus.
const LAST_TRY: Duration = Duration::from_secs(5);

/// Ships a worker's log until `is_wanted` closes. Then sends the rest, and removes the worker's
/// folder.
pub async fn ship(
    folder: PathBuf,
    worker_slot: WorkerSlot,
    supervisor: String,
    nimbus: Locator,
    mut is_wanted: watch::Receiver<()>,
) {
    let source = format!("{supervisor}:{}", worker_slot.slot);
    let mut reader =
        LogReader { path: folder.join(LOG_FILE), source, file: None, offset: 0, leader: 0 };
    loop {
        tokio::select! {
            () = async { reader.send(&worker_slot, &nimbus).await; sleep(INTERVAL).await } => {}
            _ = is_wanted.changed() => break,
        }
    }
    timeout(LAST_TRY, reader.send(&worker_slot, &nimbus)).await.ok();
    if let Err(error) = fs::remove_dir_all(&folder) {
        tracing::warn!("cannot remove {}: {error}", folder.display());
    }
}

struct LogReader {
    path: PathBuf,
    source: String,
    file: Option<File>,
    /// How many bytes of the file have been sent. `leader` numbers the connection that they were
    /// sent over.
    offset: u64,
    leader: u64,
}

impl LogReader {
    async fn send(&mut self, worker_slot: &WorkerSlot, nimbus: &Locator) {
        let mut client = CoordinationClient::new(nimbus.leader().await);
        // A new leader has no logs, so the file is sent from its start. A leader that has the lines
        // already recognises the repeats.
        if std::mem::replace(&mut self.leader, nimbus.connections()) != self.leader {
            self.offset = 0;
        }
        let Ok(chunk) = self.read() else { return };
        match chunk.ends.last().copied() {
            Some(end) => {
                if client
                    .put_logs(LogChunk { worker_slot: Some(worker_slot.clone()), ..chunk })
                    .await
                    .is_ok()
                {
                    self.offset = end;
                }
            }
            None if is_at(&self.path, chunk.file) => {}
            None => (self.file, self.offset) = (None, 0),
        }
    }

    fn read(&mut self) -> io::Result<LogChunk> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::open(&self.path)?),
        };
        let (length, inode) = file.metadata().map(|it| (it.len(), it.ino()))?;
        let wanted = if self.offset > length { 0 } else { self.offset };
        let start = wanted.max(length.saturating_sub(CHUNK_BYTES));
        let mut bytes = vec![0; (length - start) as usize];
        file.read_exact_at(&mut bytes, start)?;

        let mut chunk = LogChunk { file: inode, ..LogChunk::default() };
        let (mut end, mut time) = (start, wall_micros() as i64);
        for line in
            bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
        {
            let is_cut = end == start && start > wanted;
            end += line.len() as u64;
            let text = match String::from_utf8_lossy(line).trim_end_matches('\n') {
                _ if is_cut => format!("({} bytes of the log are left out here)", end - wanted),
                text => match stamped(text) {
                    Some((stamp, rest)) => {
                        time = stamp;
                        format!("{rest:.LINE_CHARS$}")
                    }
                    None => format!("{text:.LINE_CHARS$}"),
                },
            };
            chunk.lines.push(LogLine { time, source: self.source.clone(), text });
            chunk.ends.push(end);
        }
        // Lines with no time of their own must not be sorted after those that follow them.
        let mut latest = i64::MAX;
        for line in chunk.lines.iter_mut().rev() {
            latest = latest.min(line.time);
            line.time = latest;
        }
        Ok(chunk)
    }
}

fn is_at(path: &Path, inode: u64) -> bool {
    fs::metadata(path).is_ok_and(|file| file.ino() == inode)
}

/// Splits a line into its time and its text. Gale's own lines begin with a time, and what a bolt
/// writes to the console does not.
fn stamped(line: &str) -> Option<(i64, &str)> {
    let (stamp, rest) = line.split_once(' ')?;
    Some((stamp.parse::<jiff::Timestamp>().ok()?.as_microsecond(), rest))
}
