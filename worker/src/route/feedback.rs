//! The sending end of feedback inputs.
//!
//! A tuple for a feedback input waits in its sender's queue until a link has credit. So a task never
//! blocks on a loop, and credits cannot deadlock. To a checkpoint the queue is a source: it sends
//! its barrier first, and sends nothing more until the task's snapshot has all that is queued.

use std::mem;
use std::ops::Range;

use gale_operator::Stamp;
use gale_operator::dead_letter::Reason;
use gale_proto::{LoopSignal, TaskId};

use super::feedback_queue::{FeedbackQueue, LoopTuple, Segment};
use super::link::TaskLink;
use super::router::{Router, Undeliverable};
use crate::anchor::{Anchor, EdgeId, Parent, RootId};
use crate::message::{Message, StreamMarker};

/// The tuples that wait for one reader. Each reader has its own queue, or the head of an inner loop
/// could wait for tuples that are stuck behind those for an outer loop.
#[derive(Debug)]
pub(super) struct FeedbackOutput {
    pub reader: usize,
    pub links: Range<usize>,
    queue: FeedbackQueue,
    /// What the reader's tasks were last told.
    is_backlogged: bool,
}

/// What a snapshot keeps of one queue: the reader's index, and the records.
pub type Backlog = (usize, Vec<Segment>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum FeedbackState {
    #[default]
    Open,
    /// The barrier has been sent, and the snapshot is yet to be taken.
    Held,
    /// `End` has been sent, so any further tuple is a dead letter.
    Closed,
}

impl FeedbackOutput {
    pub fn new(reader: usize, links: Range<usize>) -> Self {
        Self { reader, links, queue: FeedbackQueue::default(), is_backlogged: false }
    }
}

const TOO_LATE: &str = "it was emitted after its loop had emptied and ended";

impl Router {
    /// Queues a tuple for a feedback input, as a child of each of `parents`.
    pub(super) fn feed_back(
        &mut self,
        (stream, index): (u32, usize),
        row: &[u8],
        task: Option<u32>,
        parents: &mut [Parent],
    ) {
        let route = &self.streams[stream as usize].routes[index];
        let (reader, input, limit) = (route.reader, route.input, route.max_loops.unwrap_or(0));
        let loops = parents.iter().filter_map(|it| it.root.loops()).max().unwrap_or(0) + 1;
        let trees = parents.iter_mut().filter(|it| it.root.loops().is_none());
        let (stamp, anchors) =
            (self.stamp.unwrap_or(Stamp::NONE), trees.map(Parent::child).collect());
        let tuple = LoopTuple { stream, task, loops, stamp, anchors, row };
        let error = match self.feedback_state {
            FeedbackState::Closed => TOO_LATE.into(),
            _ if loops > limit => {
                format!("it would go round more than {limit} times, which is `max_loops`")
            }
            _ => return self.queue_for(reader, &tuple),
        };
        self.undeliverable.push(undeliverable(tuple, (reader, input), Reason::Looped, error));
    }

    /// Whether the task has a feedback input of `reader` on this stream.
    pub fn feeds_back(&self, stream: u32, reader: usize) -> bool {
        let routes = self.streams.get(stream as usize).into_iter().flat_map(|it| &it.routes);
        routes.filter(|it| it.reader == reader).any(|it| it.max_loops.is_some())
    }

    pub fn queue_for(&mut self, reader: usize, tuple: &LoopTuple<'_>) {
        let output = self.feedback.iter_mut().find(|it| it.reader == reader);
        if let Some(Err(error)) = output.map(|it| it.queue.push(tuple)) {
            self.failure.get_or_insert(error);
        }
    }

    /// Sends the queued tuples that there is credit for. An error means that tuples have been lost.
    pub fn release_feedback(&mut self) -> Result<(), String> {
        let mut outputs = mem::take(&mut self.feedback);
        for output in &mut outputs {
            let is_held = self.feedback_state == FeedbackState::Held;
            if !is_held {
                output.queue.pop_while(|tuple| self.release(output.reader, tuple))?;
            }
            let is_backlogged = !is_held && output.queue.bytes() > 0;
            if mem::replace(&mut output.is_backlogged, is_backlogged) != is_backlogged {
                let signal =
                    if is_backlogged { LoopSignal::Backlogged } else { LoopSignal::CaughtUp };
                let links = self.links[output.links.clone()].iter();
                self.outbox.extend(links.map(|link| (link.to, Message::Loop(signal))));
            }
        }
        self.feedback = outputs;
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Sends one queued tuple, unless a link that it might need is full.
    fn release(&mut self, reader: usize, mut tuple: LoopTuple<'_>) -> bool {
        let routes = &mut self.streams[tuple.stream as usize].routes;
        let Some(route) = routes.iter_mut().find(|it| it.reader == reader) else { return true };
        let (links, place) = (&mut self.links[route.links.clone()], (reader, route.input));
        if self.feedback_state == FeedbackState::Closed {
            self.undeliverable.push(undeliverable(tuple, place, Reason::Looped, TOO_LATE.into()));
            return true;
        }
        if !route.partitioner.has_room(links) {
            return false;
        }
        self.chosen.clear();
        if let Some(index) = tuple.task {
            // The reader may have had more tasks when a checkpoint saved the tuple.
            self.chosen.push(index as usize % links.len());
        } else if let Err(error) =
            route.partitioner.choose(tuple.row, None, links, &mut self.chosen)
        {
            self.undeliverable.push(undeliverable(tuple, place, Reason::Unroutable, error));
            return true;
        }
        let Some((&last, others)) = self.chosen.split_last() else {
            self.unwanted.append(&mut tuple.anchors);
            return true;
        };
        tuple.anchors.push(Anchor { root: RootId::loop_mark(tuple.loops), edge: EdgeId(0) });
        let stamp = self.stamp.map(|_| tuple.stamp);
        // The tree was told of one edge. The copies' edges XOR to that one, so no more need be said.
        for &index in others {
            let split = |anchor: &mut Anchor| {
                let edge = anchor.edge.child(u64::MAX - index as u64);
                anchor.edge.0 ^= edge.0;
                Anchor { edge, ..*anchor }
            };
            let anchors = Vec::from_iter(tuple.anchors.iter_mut().map(split));
            links[index].push_anchored(
                route.input,
                tuple.row,
                stamp.as_ref(),
                &anchors,
                &mut self.outbox,
            );
        }
        links[last].push_anchored(
            route.input,
            tuple.row,
            stamp.as_ref(),
            &tuple.anchors,
            &mut self.outbox,
        );
        true
    }

    pub fn feedback_bytes(&self) -> u64 {
        self.feedback.iter().map(|it| it.queue.bytes()).sum()
    }

    /// Whether there are feedback inputs that wait for this task's next barrier.
    pub fn owes_feedback_barrier(&self) -> bool {
        !self.feedback.is_empty() && self.feedback_state == FeedbackState::Open
    }

    /// Sends the barrier of a checkpoint, and then holds every tuple back until `resume_feedback`.
    pub fn hold_feedback(&mut self, checkpoint: u64) {
        self.feedback_state = FeedbackState::Held;
        self.mark_feedback(StreamMarker::Barrier(checkpoint));
    }

    pub fn resume_feedback(&mut self) {
        if self.feedback_state == FeedbackState::Held {
            self.feedback_state = FeedbackState::Open;
        }
    }

    pub fn close_feedback(&mut self) {
        self.feedback_state = FeedbackState::Closed;
        // Whether the input has really ended is for a reader's other senders to say.
        self.mark_feedback(StreamMarker::End { input_ended: true });
    }

    pub fn feedback_snapshot(&self) -> Vec<Backlog> {
        self.feedback.iter().map(|it| (it.reader, it.queue.snapshot())).collect()
    }

    /// How many bytes the task has sent to these tasks, if they have processed all that it emitted.
    pub fn processed_by(&self, is_wanted: impl Fn(TaskId) -> bool) -> Option<u64> {
        let links = self.links.iter().filter(|link| is_wanted(link.to));
        links.map(TaskLink::processed).sum::<Option<u64>>().filter(|_| self.feedback_bytes() == 0)
    }

    fn mark_feedback(&mut self, marker: StreamMarker) {
        for index in self.feedback.iter().flat_map(|it| it.links.clone()) {
            self.links[index].send_marker(marker, &mut self.outbox);
        }
    }
}

fn undeliverable(
    tuple: LoopTuple<'_>,
    (reader, input): (usize, u32),
    reason: Reason,
    error: String,
) -> Undeliverable {
    let LoopTuple { task, stamp, anchors, row, .. } = tuple;
    Undeliverable { reader, input, task, row: row.into(), stamp, anchors, reason, error }
}
