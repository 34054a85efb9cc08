//! Flows, their scripts and a network, in virtual time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::{Fault, Next, Positions};
use gale_proto::{Counters, Epoch, Phase, Plan, PlannedWorker, TaskId, Topology};

use super::scripts::{Script, Turn};
use crate::error::TaskError;
use crate::flow::{BoltFlow, Flow, SpoutCall, SpoutFlow};
use crate::graph::Graph;
use crate::message::Message;
use crate::wire;

/// No call is free, or an endless spout would never let time pass.
const CALL_COST: Duration = Duration::from_micros(10);

/// What the network does to messages. Batches and markers keep their order and are never lost.
#[derive(Clone, Copy, Debug, Default)]
pub struct NetworkFaults {
    pub jitter: Duration,
    /// The shares of acks and failures that are lost, and that come up to two timeouts late.
    pub lost: f64,
    pub late: f64,
}

enum Role {
    Spout(Box<SpoutFlow>),
    Bolt(Box<BoltFlow>),
}

/// The task to wake, and the sender and message that wake it, if any.
type Event = (TaskId, Option<(TaskId, Message)>);

struct Task {
    role: Role,
    script: Script,
    /// The call in progress: when it returns, and with what.
    call: Option<(Duration, Turn, Result<Option<Next>, Fault>)>,
    alarm: Option<(Duration, u64)>,
}

pub struct Simulation {
    pub network_faults: NetworkFaults,
    pub now: Duration,
    pub wake_ups: u64,
    /// The most bytes that have been sent and not yet returned as credit.
    pub peak_queued: usize,
    queued: usize,
    graph: Arc<Graph>,
    tasks: Vec<Task>,
    pub start: Instant,
    rng: fastrand::Rng,
    /// Events in order of time, and then in the order in which they were made.
    events: BTreeMap<(Duration, u64), Event>,
    made: u64,
    last_in_band: HashMap<(TaskId, TaskId), Duration>,
}

impl Simulation {
    /// `script` is asked for each task, by its component's id and its index there. Tasks are dealt
    /// out to the topology's `workers` in turn.
    pub fn new(
        topology: &Topology,
        seed: u64,
        mut script: impl FnMut(&str, u32) -> Script,
    ) -> Self {
        fastrand::seed(seed);
        let (graph, start) = (graph_of(topology), Instant::now());
        let count = graph.task_count() as u32;
        let task = |id: TaskId| {
            let node = graph.node_of(id);
            let script = script(&node.id, id.0 - node.tasks.start);
            let role = match script {
                Script::Spout(_) => {
                    Role::Spout(SpoutFlow::new(graph.clone(), id, true, start).into())
                }
                Script::Bolt(_) => {
                    Role::Bolt(BoltFlow::new(graph.clone(), id, false, start).into())
                }
            };
            Task { role, script, call: None, alarm: None }
        };
        let mut simulation = Self {
            tasks: (0..count).map(TaskId).map(task).collect(),
            network_faults: NetworkFaults {
                jitter: Duration::from_micros(50),
                ..NetworkFaults::default()
            },
            now: Duration::ZERO,
            wake_ups: 0,
            peak_queued: 0,
            queued: 0,
            graph,
            start,
            rng: fastrand::Rng::with_seed(seed),
            events: BTreeMap::new(),
            made: 0,
            last_in_band: HashMap::new(),
        };
        (0..count).for_each(|id| simulation.set_alarm(TaskId(id), Some(Duration::ZERO)));
        simulation
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        self.run_until(end).unwrap();
        self.now = end;
    }

    /// Runs until every task has ended, which must be within a day.
    pub fn finish(&mut self) -> Result<(), TaskError> {
        self.run_until(self.now + Duration::from_secs(24 * 3600))?;
        let stuck = self.tasks.iter_mut().position(|task| !task.flow().is_done());
        assert_eq!(stuck.map(|id| self.graph.name(TaskId(id as u32))), None, "at {:?}", self.now);
        Ok(())
    }

    pub fn set_phase(&mut self, phase: Phase) {
        for id in 0..self.tasks.len() {
            self.tasks[id].flow().set_phase(phase);
            self.set_alarm(TaskId(id as u32), Some(self.now));
        }
    }

    /// Runs out the drain's time with no task staying. Returns whether some output is still at
    /// risk.
    pub fn abandon_for(&mut self, time: Duration) -> bool {
        self.tasks.iter_mut().for_each(|task| task.flow().abandon().unwrap());
        self.set_phase(Phase::Drain);
        self.run_for(time);
        self.tasks.iter_mut().any(|task| task.flow().would_lose_output())
    }

    /// Makes the first task's spout `ready`, if the spout is idle.
    pub fn wake_spout(&mut self) {
        if let Role::Spout(flow) = &mut self.tasks[0].role
            && flow.is_idle()
        {
            flow.ready();
            self.set_alarm(TaskId(0), Some(self.now));
        }
    }

    /// Begins a new epoch in which every task stays. What was on its way is lost.
    pub fn switch(&mut self) {
        (self.events, self.last_in_band, self.queued) = Default::default();
        for (id, task) in (0..).zip(&mut self.tasks) {
            task.flow().switch(self.graph.clone(), TaskId(id), self.start + self.now);
        }
        self.set_phase(Phase::Run);
    }

    /// How many of the first task's tuples a restart would not bring back.
    pub fn position(&mut self) -> i64 {
        let positions = self.tasks[0].flow().outbound().metrics.positions.as_ref();
        positions.map_or(0, |positions| positions["emitted"].as_int().unwrap())
    }

    /// The counters of each task of a component.
    pub fn counters(&mut self, id: &str) -> Vec<Counters> {
        let node = self.graph.nodes.iter().find(|node| node.id == id).unwrap();
        let tasks = &mut self.tasks[node.tasks.start as usize..node.tasks.end as usize];
        tasks.iter_mut().map(|task| task.flow().outbound().metrics.counters).collect()
    }

    pub fn total(&mut self, id: &str) -> Counters {
        let mut total = Counters::default();
        self.counters(id).into_iter().for_each(|counters| total += counters);
        total
    }

    fn run_until(&mut self, end: Duration) -> Result<(), TaskError> {
        while let Some(entry) = self.events.first_entry().filter(|entry| entry.key().0 <= end) {
            let ((time, _), (id, delivery)) = entry.remove_entry();
            (self.now, self.wake_ups) = (time, self.wake_ups + 1);
            let task = &mut self.tasks[id.index()];
            if task.flow().is_done() {
                continue;
            }
            if let Some((from, message)) = delivery {
                task.flow().receive(from, message, self.start + time)?;
            }
            let alarm = task.step(self.start, time)?;
            assert!(alarm.is_none_or(|alarm| alarm > time), "{} spins", self.graph.name(id));
            let outbound = task.flow().outbound();
            outbound.metrics.latencies.clear();
            for (to, message) in std::mem::take(&mut outbound.outbox) {
                self.send(id, to, message);
            }
            self.set_alarm(id, alarm);
        }
        Ok(())
    }

    fn set_alarm(&mut self, id: TaskId, time: Option<Duration>) {
        let alarm = time.map(|time| self.schedule(time, id, None));
        if let Some(old) = std::mem::replace(&mut self.tasks[id.index()].alarm, alarm) {
            self.events.remove(&old);
        }
    }

    fn send(&mut self, from: TaskId, to: TaskId, mut message: Message) {
        let mut arrival = self.now + self.network_faults.jitter.mul_f64(self.rng.f64());
        match &message {
            Message::Batch(batch) => self.queued += batch.cost(0..batch.len()),
            Message::Credit { returned, .. } => self.queued -= returned,
            Message::Acks(_) | Message::Failure(_) if self.rng.f64() < self.network_faults.lost => {
                return;
            }
            Message::Acks(_) | Message::Failure(_) if self.rng.f64() < self.network_faults.late => {
                arrival += self.graph.config.timeout.mul_f64(2.0 * self.rng.f64());
            }
            _ => {}
        }
        self.peak_queued = self.peak_queued.max(self.queued);
        if message.is_in_band() {
            let last = self.last_in_band.entry((from, to)).or_default();
            *last = arrival.max(*last);
            arrival = *last;
        }
        if self.graph.worker_of(from) != self.graph.worker_of(to) {
            let frame = wire::encode(Epoch(1), from, to, message);
            message = wire::decode(frame.body.unwrap()).unwrap();
        }
        self.schedule(arrival, to, Some((from, message)));
    }

    fn schedule(
        &mut self,
        time: Duration,
        to: TaskId,
        delivery: Option<(TaskId, Message)>,
    ) -> (Duration, u64) {
        self.made += 1;
        self.events.insert((time, self.made), (to, delivery));
        (time, self.made)
    }
}

impl Task {
    fn flow(&mut self) -> &mut dyn Flow {
        match &mut self.role {
            Role::Spout(flow) => &mut **flow,
            Role::Bolt(flow) => &mut **flow,
        }
    }

    /// Does what a driver would do now, and says when to come back.
    fn step(&mut self, start: Instant, now: Duration) -> Result<Option<Duration>, TaskError> {
        let at = start + now;
        if let Some((_, turn, result)) = self.call.take_if(|(until, ..)| *until <= now) {
            // Scripts keep their memory through a crash, so there is nothing to reopen.
            let _ = match &mut self.role {
                Role::Spout(flow) => flow.returned(turn.out, result, at)?,
                Role::Bolt(flow) => flow.returned(turn.out, result.map(drop), at)?,
            };
        }
        self.flow().advance(at)?;
        if self.call.is_none() {
            let mut turn = Turn { now, took: CALL_COST, ..Turn::default() };
            let result = match (&mut self.role, &mut self.script) {
                (Role::Spout(flow), Script::Spout(script)) => {
                    poll_spout(flow, at)?.map(|call| script(&call, &mut turn))
                }
                (Role::Bolt(flow), Script::Bolt(script)) => {
                    flow.poll(at)?.map(|call| script(&call, &mut turn).map(|()| None))
                }
                _ => unreachable!(),
            };
            self.call = result.map(|result| (now + turn.took, turn, result));
        }
        let deadline = self.flow().deadline();
        let returns = self.call.as_ref().map(|(until, ..)| *until);
        Ok(deadline.map(|deadline| deadline - start).into_iter().chain(returns).min())
    }
}

fn graph_of(topology: &Topology) -> Arc<Graph> {
    let count = topology.task_ranges().last().unwrap().end;
    let workers = (0..topology.workers).map(|first| PlannedWorker {
        tasks: (first..count).step_by(topology.workers as usize).collect(),
        ..PlannedWorker::default()
    });
    Arc::new(Graph::new(topology, &Plan { workers: workers.collect(), ..Plan::default() }, false))
}

/// The next call for the script. A spout's position is how many tuples it has emitted.
fn poll_spout(flow: &mut SpoutFlow, now: Instant) -> Result<Option<SpoutCall>, TaskError> {
    loop {
        match flow.poll(now)? {
            Some(SpoutCall::Positions) => {
                let emitted = flow.outbound().metrics.counters.emitted as i64;
                flow.record_positions(Positions::from([("emitted".into(), emitted.into())]), now);
            }
            Some(SpoutCall::Unpause) => {}
            call => return Ok(call),
        }
    }
}
