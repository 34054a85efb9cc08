//! Finds the replayed tuples that would put an older row over a newer one in an upsert.

use std::collections::{BTreeSet, HashMap};

use gale_operator::key;
use gale_proto::TaskId;
use gale_tuple::{Row, Token};

use crate::acking::ORDER_SPAN;
use crate::anchor::RootId;
use crate::batch::Batch;
use crate::graph::Graph;

/// Old entries are swept out when the tables have this many more entries than twice what the last
/// sweep kept.
const SWEEP_SLACK: usize = 4096;

/// What one task of an upserting bolt remembers of the tuples that it has been given.
///
/// Tuples are ordered by the first attempt at their root. Only a replay is ever stale, and only in
/// comparison with a tuple whose root comes from the same task.
#[derive(Debug)]
pub struct StaleReplays {
    /// For each input, the fields of its key.
    keys: Vec<Vec<usize>>,
    /// The tasks whose roots come through a bolt that may keep running totals. What such a bolt
    /// emits for a replay is its newest total and so is not stale, unless the row only repeats that
    /// of an earlier attempt.
    before_totals: BTreeSet<TaskId>,
    /// The newest root that has written each key, by input and by the key's hash.
    writers: HashMap<(u32, u64), RootId>,
    /// For roots in `before_totals`: the attempt that last brought each row, by the row's hash.
    rows: HashMap<(RootId, u64), RootId>,
    /// The highest sequence number among each task's roots.
    newest: HashMap<TaskId, u64>,
    sweep_at: usize,
}

impl StaleReplays {
    /// `None` unless the component upserts tuples that may be replayed.
    pub fn of(graph: &Graph, component: usize) -> Option<Self> {
        let keys = &graph.nodes[component].upsert_keys;
        (graph.config.is_tracked && !keys.is_empty()).then(|| Self {
            keys: keys.clone(),
            before_totals: graph.before_totals(component),
            writers: HashMap::new(),
            rows: HashMap::new(),
            newest: HashMap::new(),
            sweep_at: SWEEP_SLACK,
        })
    }

    /// Notes the tuple as written, unless it is stale. The same tuple may be asked about again.
    pub fn is_stale(&mut self, batch: &Batch, tuple: usize) -> bool {
        let (row, input) = (batch.rows(tuple..tuple + 1), batch.input_of(tuple));
        let Some(by) = self.keys.get(input as usize).filter(|by| !has_null(row, by)) else {
            return false;
        };
        let roots = batch.anchors(tuple..tuple + 1).iter().map(|anchor| anchor.root);
        let attempts = roots.clone().filter(|root| root.is_tracked());
        let Some(attempt) = attempts.clone().max() else { return false };
        // A tuple of several trees is an aggregate, and is as new as the moment when it was made.
        let mark = roots.clone().find(|it| it.is_replay_mark()).filter(|_| attempts.count() == 1);
        let first = mark.map_or(attempt, |mark| RootId::new(attempt.owner(), mark.sequence()));

        let writer = self.writers.entry((input, key::hash(row, by))).or_insert(first);
        let is_overtaken = writer.owner() == first.owner() && *writer > first;
        let says_nothing_new = !self.before_totals.contains(&first.owner())
            || self
                .rows
                .insert((first, key::hash_one(row)), attempt)
                .is_some_and(|it| it != attempt);
        if mark.is_some() && is_overtaken && says_nothing_new {
            // The next question about this tuple must get the same answer.
            self.rows.entry((first, key::hash_one(row))).and_modify(|it| *it = first);
            return true;
        }
        if !is_overtaken {
            *writer = first;
        }
        if mark.is_none() {
            let newest = self.newest.entry(first.owner()).or_default();
            *newest = first.sequence().max(*newest);
        }
        self.sweep();
        false
    }

    /// Forgets the roots that no pending root can be older than. The span is doubled because a task
    /// skips the sequence numbers whose slots are in use.
    fn sweep(&mut self) {
        if self.writers.len() + self.rows.len() < self.sweep_at {
            return;
        }
        let newest = &self.newest;
        let is_recent = |root: &RootId| {
            newest.get(&root.owner()).is_none_or(|it| root.sequence() + 2 * ORDER_SPAN >= *it)
        };
        self.writers.retain(|_, root| is_recent(root));
        self.rows.retain(|(root, _), _| is_recent(root));
        self.sweep_at = 2 * (self.writers.len() + self.rows.len()) + SWEEP_SLACK;
    }
}

/// A key with a null in it equals no other key.
fn has_null(row: &[u8], by: &[usize]) -> bool {
    by.iter().any(|&field| Row(row).seek(field).and_then(|mut it| it.token()) == Ok(Token::Null))
}
