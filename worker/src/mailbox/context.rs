//! What connects a task to the rest of its worker.

use std::sync::Arc;

use gale_operator::Positions;
use gale_proto::TaskId;
use tokio::sync::mpsc::UnboundedSender;

use super::{Dispatcher, Mailbox};
use crate::checkpoint::{CheckpointContext, StateMover};
use crate::graph::Graph;

/// A task's id, graph and channels in one epoch.
pub struct TaskContext {
    pub id: TaskId,
    pub graph: Arc<Graph>,
    pub dispatcher: Arc<Dispatcher>,
    pub mailbox: Mailbox,
    /// Signalled once: when the task has sent its `End`, or has nothing to lose after a drain has
    /// run out of time.
    pub ended: Option<UnboundedSender<()>>,
    /// Present under `exactly-once`.
    pub checkpointing: Option<CheckpointContext>,
    /// Present if the task's state began to load while the last epoch ran.
    pub mover: Option<StateMover>,
    /// The positions that the epoch starts from, if a spout that stays may be ahead of them.
    pub rewind: Option<Positions>,
    /// How far each split had come in event time, at the positions that the epoch starts from.
    pub times: Positions,
    /// Where a spout stops, while sinks are muted.
    pub stop: Option<gale_proto::SpoutStop>,
}
