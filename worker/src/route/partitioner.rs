//! Stream groupings: picks the receivers of each tuple.

use std::ops::Range;
use std::sync::Arc;

use gale_expr::TaskChooser;
use gale_operator::key;
use gale_proto::{Grouping, TaskId};

use super::link::TaskLink;
use crate::graph::{Graph, Subscription};

/// A grouping and its state. Task indexes count from 0 within the reader.
#[derive(Debug)]
pub enum Partitioner {
    Shuffle {
        tasks: Vec<usize>,
        turn: usize,
    },
    Fields {
        by: Vec<usize>,
        owners: Vec<u32>,
    },
    PartialKey {
        by: Vec<usize>,
        sent: Vec<u64>,
    },
    All,
    Global,
    Direct,
    DirectById {
        ids: Range<u32>,
    },
    /// An expression that this worker cannot compile makes a dead letter of each tuple.
    Custom(Arc<Result<TaskChooser, String>>),
}

impl Partitioner {
    pub fn new(graph: &Graph, sender: TaskId, subscription: &Subscription) -> Self {
        let reader = &graph.nodes[subscription.reader];
        let (count, by) = (reader.tasks.len(), subscription.by.clone());
        // Senders start at different tasks, so that one tuple from each is still spread.
        let shuffle = |tasks: Vec<usize>| {
            let turn = (sender.0 - graph.node_of(sender).tasks.start) as usize % tasks.len();
            Self::Shuffle { tasks, turn }
        };
        if let Some(chooser) = &subscription.chooser {
            return Self::Custom(chooser.clone());
        }
        match subscription.grouping {
            _ if subscription.is_chosen_by_sender => Self::DirectById { ids: reader.tasks.clone() },
            Grouping::Direct if graph.node_of(sender).names_task_ids => {
                Self::DirectById { ids: reader.tasks.clone() }
            }
            _ if count == 1 => Self::Global,
            Grouping::Shuffle => shuffle((0..count).collect()),
            Grouping::LocalOrShuffle => {
                let is_local =
                    |(_, task): &(_, TaskId)| graph.worker_of(*task) == graph.worker_of(sender);
                let local = reader.task_ids().enumerate().filter(is_local);
                let local: Vec<usize> = local.map(|(index, _)| index).collect();
                shuffle(if local.is_empty() { (0..count).collect() } else { local })
            }
            Grouping::Fields => {
                let groups = graph.config.key_groups;
                let owners = (0..groups).map(|group| key::owner_of(group, groups, count as u32));
                Self::Fields { by, owners: owners.collect() }
            }
            Grouping::PartialKey => Self::PartialKey { by, sent: vec![0; count] },
            Grouping::All => Self::All,
            Grouping::Global => Self::Global,
            Grouping::Direct | Grouping::Custom => Self::Direct,
        }
    }

    /// Whether the next tuple is sure to find a link with room, whatever it holds.
    pub fn has_room(&self, links: &[TaskLink]) -> bool {
        match self {
            Self::Shuffle { tasks, .. } => tasks.iter().any(|&task| links[task].has_room()),
            Self::Global => links[0].has_room(),
            _ => links.iter().all(TaskLink::has_room),
        }
    }

    /// Whether the sender names the task of each tuple.
    pub fn is_direct(&self) -> bool {
        matches!(self, Self::Direct | Self::DirectById { .. })
    }

    /// Adds the tasks that get the row to `chosen`, under any grouping.
    pub fn choose(
        &mut self,
        row: &[u8],
        task: Option<u32>,
        links: &[TaskLink],
        chosen: &mut Vec<usize>,
    ) -> Result<(), String> {
        match self {
            Self::Custom(chooser) => chooser.as_ref().as_ref().map_err(String::clone)?.choose(
                row,
                links.len(),
                chosen,
            )?,
            _ => chosen.extend(self.pick(row, task, links)),
        }
        Ok(())
    }

    /// The tasks that get the row, under any grouping but a custom one.
    #[inline(always)]
    pub fn pick(&mut self, row: &[u8], task: Option<u32>, links: &[TaskLink]) -> Range<usize> {
        let one = match self {
            Self::Shuffle { tasks, turn } => next_with_room(tasks, turn, links),
            Self::Fields { by, owners } => {
                owners[key::scale(key::hash(row, by), owners.len() as u32)] as usize
            }
            Self::PartialKey { by, sent } => less_loaded(key::hash(row, by), sent),
            Self::All => return 0..links.len(),
            Self::Global => 0,
            Self::Custom(_) => return 0..0,
            Self::Direct => (task.unwrap_or(0) as usize).min(links.len() - 1),
            Self::DirectById { ids } => match task.filter(|id| ids.contains(id)) {
                Some(id) => (id - ids.start) as usize,
                None => return 0..0,
            },
        };
        one..one + 1
    }
}

/// Picks tasks round-robin, and skips tasks whose links are full.
#[inline]
fn next_with_room(tasks: &[usize], turn: &mut usize, links: &[TaskLink]) -> usize {
    let mut task = tasks[*turn];
    for _ in 0..tasks.len() {
        task = tasks[*turn];
        *turn = if *turn + 1 == tasks.len() { 0 } else { *turn + 1 };
        if links[task].has_room() {
            break;
        }
    }
    task
}

/// Picks whichever of the key's two tasks this sender has sent less to. The reader must have at
/// least two tasks.
#[inline]
fn less_loaded(hash: u64, sent: &mut [u64]) -> usize {
    let count = sent.len() as u32;
    let first = key::scale(hash, count);
    let second = (first + 1 + key::scale(hash.rotate_left(32), count - 1)) % sent.len();
    let task = if sent[second] < sent[first] { second } else { first };
    sent[task] += 1;
    task
}
