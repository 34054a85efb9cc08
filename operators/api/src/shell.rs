//! What a task with `shell` or `java` is opened with.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

/// The command of a multilang component, and what the multilang handshake tells it.
#[derive(Clone, Debug)]
pub struct Shell {
    pub command: Vec<String>,
    pub home: Home,
    /// Present in place of `command`.
    pub java: Option<JavaClass>,
    /// The component's `limits.tuple`.
    pub time: Duration,
    /// The component's `allow.env`.
    pub env: Vec<String>,
    pub tick: Option<Duration>,
    pub layout: Arc<Layout>,
    /// Which of `tasks` tasks owns a row's fields `by`, under `fields` grouping.
    pub owner_of_key: fn(row: &[u8], by: &[usize], key_groups: u32, tasks: u32) -> u32,
}

#[derive(Clone, Debug)]
pub struct JavaClass {
    pub name: String,
    /// The constructor's arguments, as a MessagePack list.
    pub args: Bytes,
}

/// Where the command runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// In a copy of the component's `resources`, which this archive holds.
    Resources {
        hash: String,
        archive: Bytes,
    },
    Folder(String),
}

/// The whole topology, as the multilang handshake describes it to a component.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Each component's id, and the ids of its tasks, which count up from 0 through the topology.
    pub components: Vec<(String, Range<u32>)>,
    pub edges: Vec<Edge>,
    /// The ids of the tasks that this worker had when the layout was made.
    pub local_tasks: Vec<u32>,
    pub is_exactly_once: bool,
    pub is_tracked: bool,
    pub message_timeout: Duration,
    pub max_pending: Option<u32>,
    pub key_groups: u32,
}

/// One bolt's subscription to one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub source: String,
    pub stream: String,
    pub reader: String,
    /// The ids of the reader's tasks.
    pub tasks: Range<u32>,
    /// The grouping's name in a topology file.
    pub grouping: &'static str,
    /// Indexes into the stream's fields.
    pub by: Vec<usize>,
    /// The names of the stream's fields.
    pub fields: Vec<String>,
    pub is_from_java: bool,
    pub is_to_java: bool,
    /// Whether the source names the reader's task for each tuple.
    pub is_chosen_by_sender: bool,
    /// The class of a custom grouping.
    pub java: Option<String>,
}
