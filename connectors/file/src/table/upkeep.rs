//! Expires a table's old entries, and keeps its log quick for other readers to open.
//!
//! Files are first removed from the log, and deleted only in the next round. So a query that began
//! before they expired can finish.

use std::time::Duration;

use gale_operator::Fault;
use serde_json::json;

use super::checkpoint;
use super::entry::{Entry, State, file_of};
use super::log::{Head, Log, name_of, now};

/// The time between rounds is a tenth of `retention`, within these bounds.
const SHORTEST_ROUND: Duration = Duration::from_millis(200);
const LONGEST_ROUND: Duration = Duration::from_secs(60);

/// The most entries that one entry expires.
const EXPIRED_AT_ONCE: u64 = 1000;

/// A checkpoint is due after this many entries, or after a tenth as many as it has files if that is
/// more. So all checkpoints together take about ten times the size of the last.
const CHECKPOINT_ENTRIES: u64 = 100;

pub struct Upkeep {
    log: Log,
    retention: Option<Duration>,
    /// The entries before this one had expired at the end of the last round.
    expired: u64,
}

impl Upkeep {
    pub fn new(log: Log, retention: Option<Duration>) -> Self {
        Self { log, retention, expired: 0 }
    }

    pub async fn run(mut self) {
        let interval = self
            .retention
            .map_or(LONGEST_ROUND, |it| (it / 10).clamp(SHORTEST_ROUND, LONGEST_ROUND));
        loop {
            if let Err(fault) = self.round(now()).await {
                tracing::warn!("the table's upkeep is put off: {fault}");
            }
            tokio::time::sleep(interval).await;
        }
    }

    pub async fn round(&mut self, now: i64) -> Result<(), Fault> {
        let Some(Head { version, state: Some(state), is_altered: false, .. }) =
            self.log.head().await?
        else {
            return Ok(());
        };
        let last = self.log.last_checkpoint().await?;
        let (covered, files) = last.unwrap_or((0, 0));
        // Other readers need every entry after the last checkpoint, so deleting one takes a new checkpoint.
        let must_cover = self.expired > 0 && last.is_none_or(|_| covered < self.expired);
        if must_cover || version.saturating_sub(covered) >= CHECKPOINT_ENTRIES.max(files / 10) {
            checkpoint::write(&self.log, last.map(|it| it.0), version, &state).await?;
        }
        self.sweep(self.expired.min(state.first)).await?;
        self.expired = state.first;
        while let Some(retention) = self.retention
            && self.expire(now.saturating_sub_unsigned(retention.as_millis() as u64)).await?
        {
        }
        Ok(())
    }

    /// Removes the files of entries from before `cutoff`, and returns whether there may be more.
    async fn expire(&mut self, cutoff: i64) -> Result<bool, Fault> {
        let Some(Head { version, state: Some(State { first, .. }), .. }) = self.log.head().await?
        else {
            return Ok(false);
        };
        let (mut end, mut removes) = (first, Vec::new());
        while end <= version.min(first + EXPIRED_AT_ONCE - 1) {
            let entry = self.log.known_entry(end).await?;
            if entry.time >= cutoff {
                break;
            }
            let remove = |add: &serde_json::Value| json!({ "path": add["path"], "deletionTimestamp": now(), "dataChange": true });
            removes.extend(entry.adds.iter().map(remove));
            end += 1;
        }
        // Each expiry adds an entry, so a few entries with no files are not worth one.
        if removes.is_empty() && end - first < CHECKPOINT_ENTRIES {
            return Ok(false);
        }
        loop {
            let Some(Head { version, time, state: Some(state), is_altered: false, .. }) =
                self.log.head().await?
            else {
                return Ok(false);
            };
            if state.first != first {
                return Ok(false);
            }
            let state = Some(State { first: end, piece: String::new(), ..state });
            let entry = Entry {
                version: version + 1,
                time: now().max(time),
                state,
                removes: removes.clone(),
                ..Entry::default()
            };
            if self.log.append(&entry).await? {
                self.expired = end;
                return Ok(end - first == EXPIRED_AT_ONCE);
            }
        }
    }

    /// Deletes the entries before `end`, oldest first, each after its files.
    async fn sweep(&self, end: u64) -> Result<(), Fault> {
        if end == 0 || !self.log.has(end - 1).await? {
            return Ok(());
        }
        for version in self.log.oldest(end).await?..end {
            let files = self.log.entry(version).await?.unwrap_or_default().adds;
            let own = ["checkpoint.parquet", "json"].map(|suffix| name_of(version, suffix));
            for name in Vec::from_iter(files.iter().filter_map(file_of).chain(own)) {
                self.log.store.delete(&name).await?;
            }
        }
        Ok(())
    }
}
