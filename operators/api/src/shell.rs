//! What a task with `shell` is opened with.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

#[derive(Clone, Debug)]
pub struct Shell {
    pub command: Vec<String>,
    pub home: Home,
    /// Its `limits.tuple`.
    pub time: Duration,
    /// Its `allow.env`.
    pub env: Vec<String>,
    pub tick: Option<Duration>,
    pub layout: Arc<Layout>,
    /// Which of `tasks` tasks owns a row's fields `by`, under `fields` grouping.
    pub owner_of_key: fn(row: &[u8], by: &[usize], key_groups: u32, tasks: u32) -> u32,
}

impl PartialEq for Shell {
    fn eq(&self, other: &Self) -> bool {
        (&self.command, &self.home, self.time, &self.env, self.tick, &self.layout)
            == (&other.command, &other.home, other.time, &other.env, other.tick, &other.layout)
    }
}

/// Where the command runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// In a copy of its `resources`, which this archive holds.
    Resources {
        hash: String,
        archive: Bytes,
    },
    Folder(String),
}

/// A whole topology, as multilang tells its components of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Each with the ids of its tasks, which count up from 0 through the topology.
    pub components: Vec<(String, Range<u32>)>,
    pub edges: Vec<Edge>,
    pub is_tracked: bool,
    pub message_timeout: Duration,
    pub max_pending: Option<u32>,
    pub key_groups: u32,
}

/// One bolt's reading of one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub source: String,
    pub stream: String,
    pub reader: String,
    /// The reader's.
    pub tasks: Range<u32>,
    /// As a topology file names it.
    pub grouping: &'static str,
    /// Indexes into the stream's fields.
    pub by: Vec<usize>,
}
