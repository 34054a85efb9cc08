//! Stream groupings: picks the receivers of each tuple.

use std::ops::Range;

use gale_operator::{Stamp, key};
use gale_proto::{Grouping, TaskId};

use super::link::{ForwardedRun, TaskLink};
use crate::anchor::Parent;
use crate::batch::PaddedRow;
use crate::graph::{Graph, Subscription};
use crate::message::{Message, Outbox, StreamMarker};

/// Sends one task's tuples to their readers.
///
/// `route` a tuple only while its stream `has_room`, pass on each `credit`, and `seal` when there
/// is nothing more to do for now.
#[derive(Debug)]
pub struct Router {
    /// A link to each task of each reader, in order of task id.
    links: Vec<TaskLink>,
    streams: Vec<StreamRoutes>,
    /// Batches and markers, in the order in which they must be sent.
    outbox: Outbox,
    /// The stamp that the next tuples carry. This is always `Some` if the task has event time.
    pub stamp: Option<Stamp>,
}

#[derive(Debug)]
struct StreamRoutes {
    routes: Vec<Route>,
    has_room: bool,
}

/// One reader of one stream.
#[derive(Debug)]
struct Route {
    input: u32,
    /// The links to the reader's tasks.
    links: Range<usize>,
    partitioner: Partitioner,
}

/// A grouping and its state. Task indexes count from 0 within the reader.
#[derive(Debug)]
enum Partitioner {
    Shuffle { tasks: Vec<usize>, turn: usize },
    Fields { by: Vec<usize>, owners: Vec<u32> },
    PartialKey { by: Vec<usize>, sent: Vec<u64> },
    All,
    Global,
    Direct,
    DirectById { ids: Range<u32> },
}

impl Router {
    pub fn new(graph: &Graph, task: TaskId) -> Self {
        let node = graph.node_of(task);
        let readers = node.readers().into_iter();
        let links: Vec<TaskLink> =
            readers.flat_map(|reader| graph.nodes[reader].task_ids()).map(TaskLink::new).collect();
        let route = |subscription: &Subscription| {
            let tasks = &graph.nodes[subscription.reader].tasks;
            let first = links.partition_point(|link| link.to.0 < tasks.start);
            let partitioner = Partitioner::new(graph, task, subscription);
            Route { input: subscription.input, links: first..first + tasks.len(), partitioner }
        };
        let stream_routes = |subscriptions: &Vec<Subscription>| StreamRoutes {
            routes: subscriptions.iter().map(route).collect(),
            has_room: true,
        };
        let streams = node.subscriptions.iter().map(stream_routes).collect();
        Self {
            links,
            streams,
            outbox: Outbox::new(),
            stamp: node.has_event_time().then_some(Stamp::NONE),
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
        for route in &mut self.streams[stream as usize].routes {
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

    /// Whether all of a stream goes to one task, so that a run can be forwarded with one copy.
    pub fn is_one_to_one(&self, stream: u32) -> bool {
        matches!(
            self.streams[stream as usize].routes[..],
            [Route { partitioner: Partitioner::Global, .. }]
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

    /// Sends a marker on every link, behind the tuples routed so far.
    pub fn broadcast(&mut self, marker: StreamMarker) {
        for link in &mut self.links {
            link.seal(&mut self.outbox);
            self.outbox.push((link.to, Message::Marker(marker)));
        }
    }

    /// Closes the open batches, and moves all that has been routed to `outbox`.
    pub fn seal(&mut self, outbox: &mut Outbox) {
        self.links.iter_mut().for_each(|link| link.seal(&mut self.outbox));
        outbox.append(&mut self.outbox);
    }

    #[inline(never)]
    fn refresh_room(&mut self) {
        for stream_routes in &mut self.streams {
            let has_room =
                |route: &Route| route.partitioner.has_room(&self.links[route.links.clone()]);
            stream_routes.has_room = stream_routes.routes.iter().all(has_room);
        }
    }
}

impl Partitioner {
    fn new(graph: &Graph, sender: TaskId, subscription: &Subscription) -> Self {
        let reader = &graph.nodes[subscription.reader];
        let (count, by) = (reader.tasks.len(), subscription.by.clone());
        // Senders start at different tasks, so that one tuple from each is still spread.
        let shuffle = |tasks: Vec<usize>| {
            let turn = (sender.0 - graph.node_of(sender).tasks.start) as usize % tasks.len();
            Self::Shuffle { tasks, turn }
        };
        match subscription.grouping {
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
            Grouping::Direct => Self::Direct,
        }
    }

    /// Whether the next tuple is sure to find a link with room, whatever it holds.
    fn has_room(&self, links: &[TaskLink]) -> bool {
        match self {
            Self::Shuffle { tasks, .. } => tasks.iter().any(|&task| links[task].has_room()),
            Self::Global => links[0].has_room(),
            _ => links.iter().all(TaskLink::has_room),
        }
    }

    #[inline(always)]
    fn pick(&mut self, row: &[u8], task: Option<u32>, links: &[TaskLink]) -> Range<usize> {
        let one = match self {
            Self::Shuffle { tasks, turn } => next_with_room(tasks, turn, links),
            Self::Fields { by, owners } => {
                owners[key::scale(key::hash(row, by), owners.len() as u32)] as usize
            }
            Self::PartialKey { by, sent } => less_loaded(key::hash(row, by), sent),
            Self::All => return 0..links.len(),
            Self::Global => 0,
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
