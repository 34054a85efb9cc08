//! Takes each of a task's tuples to the links of its readers.

use std::ops::Range;

use gale_operator::dead_letter::Reason;
use gale_operator::{ONLY_CHOSEN, Stamp};
use gale_proto::TaskId;

use super::feedback::{FeedbackOutput, FeedbackState};
use super::link::{ForwardedRun, TaskLink};
use super::partitioner::Partitioner;
use crate::anchor::{Anchor, Parent};
use crate::batch::PaddedRow;
use crate::graph::{Graph, Subscription};
use crate::message::{Outbox, StreamMarker};

/// Sends one task's tuples to their readers.
///
/// `route` a tuple only while its stream `has_room`, pass on each `credit`, and `seal` when there
/// is nothing more to do for now. Before `seal`, empty `undeliverable` and `unwanted`.
#[derive(Debug)]
pub struct Router {
    /// A link to each task of each reader, in order of task id.
    pub(super) links: Vec<TaskLink>,
    pub(super) streams: Vec<StreamRoutes>,
    /// Batches and markers, in the order in which they must be sent.
    pub(super) outbox: Outbox,
    /// The stamp that the next tuples carry. This is always `Some` if the task has event time.
    pub stamp: Option<Stamp>,
    pub(super) feedback: Vec<FeedbackOutput>,
    pub(super) feedback_state: FeedbackState,
    /// Why a tuple could not be queued for a feedback input.
    pub(super) failure: Option<String>,
    /// Room for the tasks of one tuple.
    pub(super) chosen: Vec<usize>,
    pub undeliverable: Vec<Undeliverable>,
    /// The anchors of queued tuples that no task turned out to want, which must be acked.
    pub unwanted: Vec<Anchor>,
}

/// A tuple that must become a dead letter of the bolt that it was meant for.
#[derive(Debug)]
pub struct Undeliverable {
    pub reader: usize,
    pub input: u32,
    pub task: Option<u32>,
    pub row: Vec<u8>,
    pub stamp: Stamp,
    pub anchors: Vec<Anchor>,
    pub reason: Reason,
    pub error: String,
}

#[derive(Debug)]
pub(super) struct StreamRoutes {
    pub routes: Vec<Route>,
    has_room: bool,
    /// Whether no reader has a feedback input or an expression, so that routing cannot fail.
    is_plain: bool,
}

/// One reader of one stream.
#[derive(Debug)]
pub(super) struct Route {
    pub reader: usize,
    pub input: u32,
    /// The links to the reader's tasks.
    pub links: Range<usize>,
    pub partitioner: Partitioner,
    /// Set for a feedback input.
    pub max_loops: Option<u32>,
}

impl Router {
    pub fn new(graph: &Graph, task: TaskId) -> Self {
        let node = graph.node_of(task);
        let readers = node.readers().into_iter();
        let links: Vec<TaskLink> =
            readers.flat_map(|reader| graph.nodes[reader].task_ids()).map(TaskLink::new).collect();
        let links_to = |reader: usize| {
            let tasks = &graph.nodes[reader].tasks;
            let first = links.partition_point(|link| link.to.0 < tasks.start);
            first..first + tasks.len()
        };
        let route = |subscription: &Subscription| Route {
            reader: subscription.reader,
            input: subscription.input,
            links: links_to(subscription.reader),
            partitioner: Partitioner::new(graph, task, subscription),
            max_loops: subscription.max_loops,
        };
        let feedback = node.feedback_readers().into_iter();
        let feedback =
            feedback.map(|reader| FeedbackOutput::new(reader, links_to(reader))).collect();
        let stream_routes = |subscriptions: &Vec<Subscription>| StreamRoutes {
            routes: subscriptions.iter().map(route).collect(),
            is_plain: subscriptions.iter().all(|it| it.max_loops.is_none() && it.chooser.is_none()),
            has_room: true,
        };
        let streams = node.subscriptions.iter().map(stream_routes).collect();
        Self {
            links,
            streams,
            outbox: Outbox::new(),
            stamp: node.has_event_time().then_some(Stamp::NONE),
            feedback,
            feedback_state: FeedbackState::Open,
            failure: None,
            chosen: Vec::new(),
            undeliverable: Vec::new(),
            unwanted: Vec::new(),
        }
    }

    #[inline]
    pub fn has_room(&self, stream: u32) -> bool {
        self.streams[stream as usize].has_room
    }

    /// Makes each delivery a child of each of `parents`. `task` is the receiver of a direct emit.
    #[inline(always)]
    pub fn route<'a>(
        &mut self,
        stream: u32,
        row: impl Into<PaddedRow<'a>>,
        task: Option<u32>,
        parents: &mut [Parent],
    ) {
        let (row, mut has_room) = (row.into(), true);
        let routes = &mut self.streams[stream as usize];
        if !routes.is_plain || task >= Some(ONLY_CHOSEN) {
            return self.route_generally(stream, &row.bytes[..row.len], task, parents);
        }
        for route in &mut routes.routes {
            let links = &mut self.links[route.links.clone()];
            for index in route.partitioner.pick(row.bytes, task, links) {
                has_room &= links[index].push(
                    route.input,
                    row,
                    self.stamp.as_ref(),
                    parents,
                    &mut self.outbox,
                );
            }
        }
        if !has_room {
            self.refresh_room();
        }
    }

    #[inline(never)]
    fn route_generally(
        &mut self,
        stream: u32,
        row: &[u8],
        task: Option<u32>,
        parents: &mut [Parent],
    ) {
        let (is_only_chosen, task) = (task >= Some(ONLY_CHOSEN), task.map(|it| it & !ONLY_CHOSEN));
        for index in 0..self.streams[stream as usize].routes.len() {
            let route = &mut self.streams[stream as usize].routes[index];
            let (links, is_direct) =
                (&mut self.links[route.links.clone()], route.partitioner.is_direct());
            let named = is_direct.then(|| route.partitioner.pick(row, task, links));
            if named.as_ref().map_or(is_only_chosen, Range::is_empty) {
                continue;
            }
            if route.max_loops.is_some() {
                self.feed_back((stream, index), row, named.map(|it| it.start as u32), parents);
                continue;
            }
            self.chosen.clear();
            match route.partitioner.choose(row, task, links, &mut self.chosen) {
                Ok(()) => self.chosen.iter().for_each(|&task| {
                    links[task].push(
                        route.input,
                        row.into(),
                        self.stamp.as_ref(),
                        parents,
                        &mut self.outbox,
                    );
                }),
                Err(error) => self.undeliverable.push(Undeliverable {
                    reader: route.reader,
                    input: route.input,
                    task: None,
                    row: row.into(),
                    stamp: self.stamp.unwrap_or(Stamp::NONE),
                    anchors: parents.iter_mut().map(Parent::child).collect(),
                    reason: Reason::Unroutable,
                    error,
                }),
            }
        }
        self.refresh_room();
    }

    /// Whether all of a stream goes to one task, so that a run can be forwarded with one copy.
    pub fn is_one_to_one(&self, stream: u32) -> bool {
        matches!(
            self.streams[stream as usize].routes[..],
            [Route { partitioner: Partitioner::Global, max_loops: None, .. }]
        )
    }

    /// Forwards the start of a run on a stream that `is_one_to_one`. Returns how many tuples were
    /// taken, which is at least one.
    pub fn route_run(&mut self, stream: u32, run: ForwardedRun<'_>) -> usize {
        let route = &self.streams[stream as usize].routes[0];
        let taken = self.links[route.links.start].push_run(route.input, run, &mut self.outbox);
        self.refresh_room();
        taken
    }

    pub fn credit(&mut self, from: TaskId, returned: usize, window: usize) {
        if let Ok(index) = self.links.binary_search_by_key(&from, |link| link.to) {
            let link = &mut self.links[index];
            let had_room = link.has_room();
            link.credit(returned, window);
            if link.has_room() != had_room {
                self.refresh_room();
            }
        }
    }

    /// Sends a marker on every link, behind the tuples routed so far. A feedback input has barriers
    /// and an end of its own, and takes no other marker but `Flush`.
    pub fn broadcast(&mut self, marker: StreamMarker) {
        self.send_marker(marker, |_| true);
    }

    /// Like `broadcast`, to some of the tasks.
    pub fn send_marker(&mut self, marker: StreamMarker, is_wanted: impl Fn(TaskId) -> bool) {
        for (index, link) in
            self.links.iter_mut().enumerate().filter(|(_, link)| is_wanted(link.to))
        {
            let is_feedback = self.feedback.iter().any(|it| it.links.contains(&index));
            if !is_feedback || matches!(marker, StreamMarker::Flush { .. }) {
                link.send_marker(marker, &mut self.outbox);
            }
        }
    }

    /// Closes the open batches, and moves all that has been routed to `outbox`.
    pub fn seal(&mut self, outbox: &mut Outbox) {
        self.links.iter_mut().for_each(|link| link.seal(&mut self.outbox));
        outbox.append(&mut self.outbox);
    }

    #[inline(never)]
    fn refresh_room(&mut self) {
        let has_room = |route: &Route| {
            route.max_loops.is_some()
                || route.partitioner.has_room(&self.links[route.links.clone()])
        };
        let takes_letters = self.streams.last().is_some_and(|it| it.routes.iter().all(has_room));
        for stream in &mut self.streams {
            stream.has_room =
                stream.routes.iter().all(has_room) && (stream.is_plain || takes_letters);
        }
    }
}
