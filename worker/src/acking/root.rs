//! A root tuple, and what is kept in order to replay it.

use std::collections::HashMap;
use std::sync::Arc;

use super::row_pool::PooledRow;
use crate::anchor::EdgeId;

/// How many tuples of one tree have their tries counted apart. The rest share one count.
const MAX_COUNTED_TUPLES: usize = 4096;

/// A tuple that is about to become a root.
#[derive(Clone, Copy, Debug)]
pub struct NewRoot<'a> {
    pub stream: u32,
    pub row: &'a [u8],
    /// The receiving task, on a direct stream.
    pub task: Option<u32>,
    /// The id that the spout gave the tuple, which Storm calls the message id.
    pub tag: Option<i64>,
}

/// A pending root, with all that is needed to send the root again.
#[derive(Debug)]
pub struct Root {
    pub stream: u32,
    pub row: PooledRow,
    pub task: Option<u32>,
    pub tag: Option<i64>,
    /// The file in which `tag` is a line, as numbered by [`Origins`].
    pub origin: Option<u32>,
    /// When the root was emitted, as [`wall`](super::timeout_clock::TimeoutClock::wall) gives the
    /// time.
    pub emitted_at: u64,
    /// The root's edge id, which is the same in every attempt.
    pub edge: EdgeId,
    /// The sequence number of the root's first attempt, if the task keeps an
    /// [`UpsertOrder`](super::upsert_order::UpsertOrder).
    pub first: u64,
    /// The root's interval in the task's `PositionTracker`.
    pub interval: u32,
    pub history: Option<Box<History>>,
}

#[derive(Debug, Default)]
pub struct History {
    /// How many attempts have failed through some tuple's fault.
    pub failures: u32,
    tries: HashMap<EdgeId, u32>,
}

impl Root {
    /// Counts a failed try against one tuple of the tree, and returns that tuple's total.
    pub fn charge(&mut self, edge: EdgeId) -> u32 {
        let tries = &mut self.history.get_or_insert_default().tries;
        let has_room = tries.len() < MAX_COUNTED_TUPLES || tries.contains_key(&edge);
        let count = tries.entry(if has_room { edge } else { EdgeId(0) }).or_default();
        *count = count.saturating_add(1);
        *count
    }
}

/// The files that pending roots came from. A root keeps a file's number, because a reference count
/// for each root would cost more than the rest of its tracking.
#[derive(Debug, Default)]
pub struct Origins(Vec<Arc<str>>);

impl Origins {
    pub fn number(&mut self, file: &Arc<str>) -> u32 {
        let known = self.0.iter().rposition(|known| known == file);
        known.unwrap_or_else(|| {
            self.0.push(Arc::clone(file));
            self.0.len() - 1
        }) as u32
    }

    /// The root's file and line.
    pub fn place(&self, root: &Root) -> Option<String> {
        Some(format!("{}:{}", self.0.get(root.origin? as usize)?, root.tag?))
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
