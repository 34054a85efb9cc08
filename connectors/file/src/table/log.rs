//! Reads and appends the entries of a table's log. The log is never listed, so no call costs more
//! in a table with more files.

use gale_operator::Fault;
use gale_tuple::Time;
use serde_json::Value as Json;

use super::entry::{Entry, State};
use crate::store::Store;

pub const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

/// How many entries of other programs in a row are searched for Gale's state.
const FOREIGN_ENTRIES: u64 = 1000;

#[derive(Clone)]
pub struct Log {
    pub store: Store,
}

/// The end of the log.
#[derive(Clone)]
pub struct Head {
    pub version: u64,
    pub time: i64,
    /// `None` if Gale has not written to the table.
    pub state: Option<State>,
    /// Whether another program has changed the columns or the protocol since Gale last wrote.
    pub is_altered: bool,
}

pub fn name_of(version: u64, suffix: &str) -> String {
    format!("_delta_log/{version:020}.{suffix}")
}

pub fn now() -> i64 {
    Time::now().0 / 1000
}

impl Head {
    pub fn of(entry: Entry) -> Self {
        Self { version: entry.version, time: entry.time, state: entry.state, is_altered: false }
    }
}

impl Log {
    pub fn fatal(&self, why: impl std::fmt::Display) -> Fault {
        Fault::Fatal(format!(
            "cannot use the table {}: {why}",
            self.store.root().trim_end_matches('/')
        ))
    }

    pub async fn entry(&self, version: u64) -> Result<Option<Entry>, Fault> {
        let bytes = self.store.get(&name_of(version, "json")).await?;
        bytes
            .map(|it| {
                Entry::parse(version, &it)
                    .map_err(|why| self.fatal(format!("entry {version} of its log: {why}")))
            })
            .transpose()
    }

    /// An entry that was there a moment ago, and can only have been deleted by upkeep since.
    pub async fn known_entry(&self, version: u64) -> Result<Entry, Fault> {
        let gone = || {
            Fault::Retry(format!("entry {version} of the log of {} is missing", self.store.root()))
        };
        self.entry(version).await?.ok_or_else(gone)
    }

    pub async fn has(&self, version: u64) -> Result<bool, Fault> {
        self.store.has(&name_of(version, "json")).await
    }

    /// Returns false if another writer has taken the version, or if the table has just been deleted.
    pub async fn append(&self, entry: &Entry) -> Result<bool, Fault> {
        let (version, name) = (entry.version, name_of(entry.version, "json"));
        if !self.store.put_new(&name, entry.encode().into()).await? {
            return Ok(false);
        }
        // No reader would find an entry with nothing before it, nor any that came after it.
        let is_reachable = version == 0
            || self.has(version - 1).await?
            || self.last_checkpoint().await?.is_some_and(|it| it.0 >= version);
        if !is_reachable {
            self.store.delete(&name).await?;
        }
        Ok(is_reachable)
    }

    /// The version of the log's last checkpoint, and how many actions that has.
    pub async fn last_checkpoint(&self) -> Result<Option<(u64, u64)>, Fault> {
        let Some(bytes) = self.store.get(LAST_CHECKPOINT).await? else { return Ok(None) };
        let json: Json = serde_json::from_slice(&bytes).unwrap_or_default();
        let version = json["version"]
            .as_u64()
            .ok_or_else(|| self.fatal(format!("{LAST_CHECKPOINT} is damaged")))?;
        Ok(Some((version, json["size"].as_u64().unwrap_or(0))))
    }

    /// Finds the end of the log, or `None` if there is no table.
    pub async fn head(&self) -> Result<Option<Head>, Fault> {
        let checkpoint = self.last_checkpoint().await?;
        let (mut present, mut step) = (checkpoint.map_or(0, |it| it.0), 1);
        if checkpoint.is_none() && !self.has(0).await? {
            return Ok(None);
        }
        while self.has(present + step).await? {
            (present, step) = (present + step, step * 2);
        }
        let version =
            first_where(present + 1..present + step, |it| async move { Ok(!self.has(it).await?) })
                .await?
                - 1;
        let mut head = Head::of(self.known_entry(version).await?);
        for earlier in (version.saturating_sub(FOREIGN_ENTRIES)..=version).rev() {
            if head.state.is_some() {
                break;
            }
            let Some(entry) = self.entry(earlier).await? else { break };
            head.is_altered |=
                entry.state.is_none() && (entry.metadata.is_some() || entry.protocol.is_some());
            head.state = entry.state;
        }
        Ok(Some(head))
    }

    /// An entry to append after, which is `known` if that is still in the log. Otherwise upkeep or a
    /// user has deleted it, and an entry in the place after it would be lost.
    pub async fn confirmed(&self, known: Option<Head>) -> Result<Option<Head>, Fault> {
        match known {
            Some(head)
                if self.entry(head.version).await?.is_some_and(|it| it.state == head.state) =>
            {
                Ok(Some(head))
            }
            _ => self.head().await,
        }
    }

    /// The oldest entry that has not been deleted, at or before `head`.
    pub async fn oldest(&self, head: u64) -> Result<u64, Fault> {
        first_where(0..head, |it| self.has(it)).await
    }
}

/// The first version in the range that passes a test which all later ones pass too, or else the
/// range's end.
pub async fn first_where<F: Future<Output = Result<bool, Fault>>>(
    std::ops::Range { mut start, mut end }: std::ops::Range<u64>,
    test: impl Fn(u64) -> F,
) -> Result<u64, Fault> {
    while start < end {
        let middle = start.midpoint(end);
        if test(middle).await? { end = middle } else { start = middle + 1 }
    }
    Ok(end)
}
