use std::sync::Arc;

use gale_operator::Positions;
use gale_proto::TaskId;
use tokio::sync::mpsc::UnboundedSender;

use super::{Mailbox, Post};
use crate::graph::Graph;
use crate::keep::Keeping;

/// A task's place in one epoch.
pub struct Station {
    pub id: TaskId,
    pub graph: Arc<Graph>,
    pub post: Arc<Post>,
    pub mailbox: Mailbox,
    /// Used once, when the task has sent its `End`, or has nothing to lose after a drain has run out of time.
    pub ended: Option<UnboundedSender<()>>,
    /// Present under `exactly-once`.
    pub keeping: Option<Keeping>,
    /// The positions that the epoch starts from, if a spout that stays may be ahead of them.
    pub rewind: Option<Positions>,
    /// How far each split had come in event time, at those positions.
    pub times: Positions,
}
