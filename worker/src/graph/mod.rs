//! A topology and its plan, indexed for the questions that tasks ask.

mod dead_letters;
mod loops;
mod upserts;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use gale_expr::TaskChooser;
use gale_operator::dead_letter;
use gale_proto::{
    self as proto, EventTime, Grouping, Guarantee, Plan, REPLAY_ID, TaskId, Topology,
};
use gale_tuple::abi::{Input, Stream};
use gale_tuple::{Field, Type};

pub use self::dead_letters::replay_stream;
pub use self::loops::LoopShape;

/// The topology-wide settings that tasks act on.
#[derive(Clone, Copy, Debug)]
pub struct TopologyConfig {
    pub is_tracked: bool,
    pub is_exactly_once: bool,
    pub timeout: Duration,
    pub max_pending: Option<usize>,
    pub max_retries: u32,
    pub backoff_min: Duration,
    pub backoff_max: Duration,
    pub key_groups: u32,
    /// How many tasks stage their output.
    pub staging_tasks: u32,
}

impl TopologyConfig {
    /// How long to wait after this many failures in a row.
    pub fn backoff(&self, failures: u32) -> Duration {
        let factor = 1 << failures.saturating_sub(1).min(30);
        self.backoff_min.saturating_mul(factor).min(self.backoff_max)
    }
}

/// One bolt's subscription to one stream.
#[derive(Clone, Debug, Default)]
pub struct Subscription {
    pub reader: usize,
    /// The index of this subscription among the reader's inputs.
    pub input: u32,
    pub grouping: Grouping,
    pub by: Vec<usize>,
    /// Set for a feedback input.
    pub max_loops: Option<u32>,
    /// The expression of a custom grouping.
    pub chooser: Option<Arc<Result<TaskChooser, String>>>,
    /// See [`Topology::is_chosen_by_sender`].
    pub is_chosen_by_sender: bool,
}

/// One component, or a node that Gale adds for dead letters.
#[derive(Debug, Default)]
pub struct Node {
    pub id: String,
    pub tasks: Range<u32>,
    /// A bolt's inputs. The last input of a stateful bolt is its timers.
    pub inputs: Vec<Input>,
    /// For each input, the name of its stream in a dead letter.
    stream_labels: Vec<String>,
    pub streams: Vec<Stream>,
    /// The subscriptions to each stream, followed by the subscriptions to this component's dead
    /// letters.
    pub subscriptions: Vec<Vec<Subscription>>,
    pub tick: Option<Duration>,
    pub replays_itself: bool,
    /// Whether a tuple with neither an anchor nor a tag goes untracked, as in Storm.
    pub ignores_unanchored: bool,
    pub takes_requests: bool,
    /// Whether a direct emit names a task id of the topology, and not an index within each reader.
    pub names_task_ids: bool,
    /// A spout's `event_time` settings.
    pub event_time: Option<EventTime>,
    /// The tasks from which a bolt reads tuples with event time.
    pub timed_senders: Vec<TaskId>,
    /// For each input, the tasks that send it, if its tuples have event time.
    pub timed_inputs: Vec<Range<u32>>,
    /// For each input, the fields of its key.
    pub keys: Vec<Vec<usize>>,
    /// Whether the bolt has several tasks, and a tuple's key or its sender decides which task gets
    /// the tuple.
    pub is_addressed: bool,
    /// The latency that a spout holds by dropping tuples.
    pub shed: Option<Duration>,
    /// Whether a spout counts as ended from the start, in a plan that only replays dead letters.
    pub has_ended: bool,
    pub handles_dead_letters: bool,
    pub is_stateful: bool,
    /// Whether this component forgets its event time as the plan begins, or is downstream of a
    /// spout that does.
    pub resets_watermark: bool,
    /// Whether this is a sink whose input is dropped, after a rewind.
    pub is_muted: bool,
    /// For each input of a bolt that upserts, the fields of the key that it upserts by.
    pub upsert_keys: Vec<Vec<usize>>,
    /// Whether this component's tuples can reach a bolt that upserts or that emits changes.
    pub feeds_upsert: bool,
    /// Whether this is a user's own bolt that gets all tuples of a key, as a bolt that counts does.
    pub may_keep_totals: bool,
}

impl Node {
    /// Dead letters are routed as one more stream.
    pub fn dead_letter_stream(&self) -> u32 {
        self.streams.len() as u32
    }

    pub fn has_event_time(&self) -> bool {
        self.event_time.is_some() || !self.timed_senders.is_empty() || self.id == REPLAY_ID
    }

    pub fn task_ids(&self) -> impl Iterator<Item = TaskId> + use<> {
        self.tasks.clone().map(TaskId)
    }

    /// The components that this one sends to.
    pub fn readers(&self) -> BTreeSet<usize> {
        self.subscriptions.iter().flatten().map(|subscription| subscription.reader).collect()
    }
}

/// The components of one epoch, and the worker that each task runs on.
#[derive(Debug)]
pub struct Graph {
    pub topology: String,
    pub config: TopologyConfig,
    pub nodes: Vec<Node>,
    /// For each task, an index into the plan's workers.
    worker_of: Vec<usize>,
}

impl Graph {
    /// With `stores_dead_letters`, a last node takes the dead letters that no bolt of the topology
    /// reads.
    pub fn new(topology: &Topology, plan: &Plan, stores_dead_letters: bool) -> Self {
        let ranges = topology.task_ranges();
        let mut worker_of = vec![0; ranges.last().map_or(0, |tasks| tasks.end as usize)];
        for (index, worker) in plan.workers.iter().enumerate() {
            worker.tasks.iter().for_each(|&task| worker_of[task as usize] = index);
        }
        let timed_senders = |bolt: &proto::Component| {
            let timed =
                bolt.inputs.iter().filter(|it| topology.has_event_time(it) && !it.is_feedback());
            let sources: BTreeSet<u32> = timed.filter_map(|input| input.component).collect();
            sources.into_iter().flat_map(|it| ranges[it as usize].clone()).map(TaskId).collect()
        };
        let resets = topology.downstream_of(&plan.reset_watermarks);
        let parts =
            topology.components.iter().zip(ranges.clone()).zip(topology.handles_dead_letters());
        let nodes = parts.map(|((component, tasks), handles_dead_letters)| Node {
            id: component.id.clone(),
            tasks,
            inputs: describe_inputs(topology, component),
            stream_labels: dead_letters::stream_labels(&describe_inputs(topology, component)),
            streams: component.streams.iter().map(unread_stream).collect(),
            subscriptions: vec![Vec::new(); component.streams.len() + 1],
            tick: component.tick(),
            replays_itself: component.replays_itself,
            ignores_unanchored: component.ignores_unanchored,
            takes_requests: component.takes_requests,
            names_task_ids: component.shell().is_some(),
            event_time: component.event_time.clone(),
            timed_senders: timed_senders(component),
            timed_inputs: Vec::from_iter(component.inputs.iter().map(|input| {
                let source = input.component.filter(|_| topology.has_event_time(input));
                source.map_or(0..0, |it| ranges[it as usize].clone())
            })),
            keys: component.inputs.iter().map(key_fields).collect(),
            is_addressed: component.parallelism > 1
                && component.inputs.iter().any(|it| {
                    it.grouping().is_keyed()
                        || matches!(it.grouping(), Grouping::Direct | Grouping::Custom)
                }),
            shed: component.shed_micros.map(Duration::from_micros),
            has_ended: plan.only_replays,
            handles_dead_letters,
            is_stateful: component.is_stateful,
            resets_watermark: resets.contains(component.id.as_str()),
            is_muted: plan.muted.contains(&component.id),
            upsert_keys: upsert_keys(topology, component),
            feeds_upsert: component.emits_changes(),
            may_keep_totals: component.is_users_own()
                && component.inputs.iter().any(|it| {
                    it.grouping().is_keyed()
                        || matches!(it.grouping(), Grouping::Global | Grouping::All)
                }),
        });
        let (name, nodes) = (topology.name.clone(), nodes.collect());
        let mut graph = Self { topology: name, config: config(topology), nodes, worker_of };
        for (reader, component) in topology.components.iter().enumerate() {
            for (index, input) in component.inputs.iter().enumerate() {
                let is_chosen_by_sender = topology.is_chosen_by_sender(component, input);
                graph.subscribe(reader, index as u32, input, is_chosen_by_sender);
            }
        }
        graph.note_upserts();
        if plan.replay.is_some() {
            graph.add_replay(topology);
        }
        if stores_dead_letters {
            graph.add_dead_letter_sink();
        }
        graph
    }

    pub fn component_of(&self, task: TaskId) -> usize {
        self.nodes.partition_point(|node| node.tasks.end <= task.0)
    }

    pub fn node_of(&self, task: TaskId) -> &Node {
        &self.nodes[self.component_of(task)]
    }

    pub fn task_count(&self) -> usize {
        self.worker_of.len()
    }

    pub fn worker_of(&self, task: TaskId) -> usize {
        self.worker_of[task.index()]
    }

    /// A task as logs and errors name it: `split[0]`.
    pub fn name(&self, task: TaskId) -> String {
        let node = self.node_of(task);
        format!("{}[{}]", node.id, task.0 - node.tasks.start)
    }

    /// How many tasks have a link to each task of this component.
    pub fn sender_count(&self, component: usize) -> usize {
        self.sources(component).into_iter().map(|source| self.nodes[source].tasks.len()).sum()
    }

    /// Every task whose tuples can reach this component.
    pub fn upstream(&self, component: usize) -> Vec<TaskId> {
        self.reachable(component, |at| self.sources(at))
    }

    /// The tasks that send this component tuples with event time, in groups that have nothing
    /// upstream in common. The result is empty if all senders are of one component, which saves
    /// most tasks a walk of the graph.
    pub fn timed_sources(&self, component: usize) -> Vec<Vec<Range<u32>>> {
        let senders = self.nodes[component].timed_senders.iter().map(|&it| self.component_of(it));
        let senders = BTreeSet::from_iter(senders);
        if senders.len() < 2 {
            return Vec::new();
        }
        let mut groups: Vec<(BTreeSet<TaskId>, Vec<Range<u32>>)> = Vec::new();
        for sender in senders {
            let node = &self.nodes[sender];
            let mut reach = BTreeSet::from_iter(node.task_ids().chain(self.upstream(sender)));
            let mut tasks = vec![node.tasks.clone()];
            let related: Vec<_> =
                groups.extract_if(.., |(other, _)| !other.is_disjoint(&reach)).collect();
            for (other, senders) in related {
                reach.extend(other);
                tasks.extend(senders);
            }
            groups.push((reach, tasks));
        }
        groups.into_iter().map(|(_, tasks)| tasks).collect()
    }

    /// Every task that this component's tuples can reach.
    pub fn downstream(&self, component: usize) -> Vec<TaskId> {
        self.reachable(component, |at| self.nodes[at].readers())
    }

    fn subscribe(
        &mut self,
        reader: usize,
        index: u32,
        input: &proto::Input,
        is_chosen_by_sender: bool,
    ) {
        let fields = &self.nodes[reader].inputs[index as usize].fields;
        let compile = |text| Arc::new(TaskChooser::compile(text, fields).map_err(|it| it.message));
        let subscription = Subscription {
            reader,
            input: index,
            grouping: input.grouping(),
            by: key_fields(input),
            max_loops: input.max_loops,
            chooser: input.task.as_deref().map(compile),
            is_chosen_by_sender,
        };
        let Some(source) = input.component else {
            for node in self.nodes.iter_mut().filter(|node| !node.handles_dead_letters) {
                node.subscriptions[node.streams.len()].push(subscription.clone());
            }
            return;
        };
        let tasks = self.nodes[reader].tasks.len() as u32;
        let source = &mut self.nodes[source as usize];
        let stream = &mut source.streams[input.stream as usize];
        stream.is_read = true;
        if subscription.grouping == Grouping::Direct {
            stream.direct_tasks = Some(stream.direct_tasks.map_or(tasks, |other| other.min(tasks)));
        }
        source.subscriptions[input.stream as usize].push(subscription);
    }

    fn sources(&self, component: usize) -> BTreeSet<usize> {
        let feeds =
            |node: &Node| node.subscriptions.iter().flatten().any(|s| s.reader == component);
        (0..self.nodes.len()).filter(|&index| feeds(&self.nodes[index])).collect()
    }

    fn reachable(&self, start: usize, step: impl Fn(usize) -> BTreeSet<usize>) -> Vec<TaskId> {
        let (mut seen, mut frontier) = (BTreeSet::new(), vec![start]);
        while let Some(at) = frontier.pop() {
            frontier.extend(step(at).into_iter().filter(|&next| seen.insert(next)));
        }
        seen.into_iter().flat_map(|component| self.nodes[component].task_ids()).collect()
    }
}

fn config(topology: &Topology) -> TopologyConfig {
    TopologyConfig {
        is_tracked: topology.guarantee() == Guarantee::AtLeastOnce,
        is_exactly_once: topology.guarantee() == Guarantee::ExactlyOnce,
        timeout: topology.message_timeout(),
        max_pending: topology.max_pending.map(|limit| limit as usize),
        max_retries: topology.max_retries,
        backoff_min: Duration::from_micros(topology.backoff_min_micros),
        backoff_max: Duration::from_micros(topology.backoff_max_micros),
        key_groups: topology.key_groups,
        staging_tasks: topology.staging_sinks().map(|sink| sink.parallelism).sum(),
    }
}

fn key_fields(input: &proto::Input) -> Vec<usize> {
    input.by.iter().map(|&field| field as usize).collect()
}

fn upsert_keys(topology: &Topology, bolt: &proto::Component) -> Vec<Vec<usize>> {
    let places = |input: Input| {
        let place = |name: &String| input.fields.iter().position(|field| field.name == *name);
        bolt.upsert_key.iter().filter_map(place).collect()
    };
    let inputs = bolt.inputs.iter().filter(|_| !bolt.upsert_key.is_empty());
    inputs.map(|input| places(describe_input(topology, input))).collect()
}

fn describe_field(field: &proto::Field) -> Field {
    Field::new(&field.name, Type::from_name(&field.holds).unwrap_or_default())
}

fn unread_stream(stream: &proto::Stream) -> Stream {
    let fields = stream.fields.iter().map(describe_field).collect();
    Stream { is_read: false, ..Stream::new(&stream.name, fields) }
}

fn describe_inputs(topology: &Topology, bolt: &proto::Component) -> Vec<Input> {
    let timers = bolt.is_stateful.then(|| {
        // A key is stored by value, so a whole float comes back as an int. The key's fields are
        // therefore untyped.
        let key = topology.key_of(bolt).into_iter().map(|field| Field::any(field.name));
        let own = [Field::new("due", Type::Time), Field::new("is_event_time", Type::Bool)];
        let fields = key.chain(own).collect();
        Input { source: "timers".into(), stream: Stream::DEFAULT.into(), fields }
    });
    bolt.inputs.iter().map(|input| describe_input(topology, input)).chain(timers).collect()
}

fn describe_input(topology: &Topology, input: &proto::Input) -> Input {
    let Some(source) = input.component else { return dead_letter::input() };
    let source = &topology.components[source as usize];
    let stream = unread_stream(&source.streams[input.stream as usize]);
    Input { source: source.id.clone(), stream: stream.name, fields: stream.fields }
}
