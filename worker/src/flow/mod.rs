//! The state machine of one task, which has no operator, clock or mailbox of its own.
//!
//! Give a flow each message with `receive`, and call `advance` by its `deadline`. Between calls of
//! the operator, `poll` gives the next call to make, and `returned` takes that call's result. After
//! any of these, send the messages in the outbox of the flow's [`Outbound`].

mod apply;
mod batch_sizer;
mod bolt;
mod call_output;
mod checkpoints;
mod emit;
mod emit_roots;
mod emit_stamps;
mod identity;
mod outbound;
mod output_queue;
mod requests;
mod retry_queue;
mod shedder;
mod spout;
mod stamper;
mod undeliverable;

use std::sync::Arc;
use std::time::Instant;

use gale_proto::{Phase, TaskId};

pub use bolt::{BoltCall, BoltFlow, Committed, StateDeadlines, Timers, Uncommitted};
pub use checkpoints::Commits;

pub use outbound::Outbound;
pub use spout::{SpoutCall, SpoutFlow};

use crate::error::TaskError;
use crate::graph::Graph;
use crate::message::Message;
use crate::metrics::WorkState;

/// What a task must go on doing even while its operator is in a call.
pub trait Flow {
    fn receive(&mut self, from: TaskId, message: Message, now: Instant) -> Result<(), TaskError>;

    fn advance(&mut self, now: Instant) -> Result<(), TaskError>;

    /// When the flow next has something to do, if no message comes first.
    fn deadline(&self) -> Option<Instant>;

    /// The state that the task's time is counted under while the flow has no call to make.
    fn wait_state(&self) -> WorkState;

    /// Whether the operator's last call failed, so that the next call is a retry.
    fn is_retrying(&self) -> bool;

    /// Tells a spout whether to make new tuples. A flow that drains goes on draining until the next
    /// `switch`.
    fn set_phase(&mut self, _phase: Phase) {}

    /// The drain that follows is this task's last, so a spout must hand over all that it has
    /// received.
    fn leave(&mut self) {}

    /// Goes on as `task` of a new epoch, even in the middle of a call. Inputs of the old epoch are
    /// forgotten, since their roots will be sent again.
    fn switch(&mut self, graph: Arc<Graph>, task: TaskId, now: Instant);

    /// Rolls a spout back after a `switch` under `exactly-once`, if the epoch starts from a
    /// checkpoint that is behind this task. A bolt is opened again instead.
    fn go_back(&mut self) {}

    /// The drain has run out of time, and this task will not be in the next epoch.
    fn abandon(&mut self) -> Result<(), TaskError> {
        Ok(())
    }

    /// After `abandon`, whether some of the task's output is not yet safe as a dead letter.
    fn would_lose_output(&self) -> bool {
        false
    }

    /// Whether the task has sent its `End` marker.
    fn is_done(&self) -> bool;

    fn outbound(&mut self) -> &mut Outbound;
}

/// What must happen to the operator before its next call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum AfterCall {
    Continue,
    Reopen,
}
