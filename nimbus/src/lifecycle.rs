use std::time::Instant;

use gale_proto::{
    Activity, Assignment, ComponentStatus, Orders, Phase, Plan, Stage, State, Status, Submission,
    Topology, TopologyRecord, WorkerReport, WorkerStatus,
};

/// One topology, from submission to its end.
///
/// `place` it, and pass on each worker's `report`; `orders` then says what its workers should do.
/// No task runs until every task has opened, and none is stopped until all have ended.
#[derive(Clone, Debug)]
pub struct Lifecycle {
    submission: Submission,
    topology: Topology,
    plan: Option<Plan>,
    state: State,
    error: Option<String>,
    /// The latest from each worker of the plan.
    reports: Vec<WorkerReport>,
    started: Option<Instant>,
    ended: Option<Instant>,
}

impl Lifecycle {
    pub fn new(submission: Submission, topology: Topology) -> Self {
        let (plan, error, reports, started, ended) = Default::default();
        Self { submission, topology, plan, state: State::Starting, error, reports, started, ended }
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    pub fn needs_plan(&self) -> bool {
        self.plan.is_none() && !self.state.has_ended()
    }

    /// The plan, for as long as its workers should be running.
    pub fn live_plan(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|_| !self.is_over())
    }

    /// Whether it has ended and its workers have made their last reports.
    pub fn is_over(&self) -> bool {
        self.state.has_ended() && self.all_reached(Stage::Stopped)
    }

    pub fn place(&mut self, plan: Plan) {
        self.reports = vec![WorkerReport::default(); plan.workers.len()];
        self.plan = Some(plan);
    }

    /// A report from any other epoch's worker changes nothing.
    pub fn report(&mut self, from: &Assignment, report: WorkerReport, now: Instant) {
        let Some(worker) = self.index_of(from) else { return };
        if let Some(error) = &report.error {
            self.end(State::Failed, Some(error.clone()), now);
        } else if report.reader_left {
            self.end(State::Killed, None, now);
        }
        self.reports[worker] = report;
        match self.state {
            State::Starting if self.all_reached(Stage::Ready) => {
                (self.state, self.started) = (State::Active, Some(now));
            }
            State::Active if self.all_reached(Stage::Ended) => self.end(State::Finished, None, now),
            State::Inactive if self.all_reached(Stage::Ended) => self.end(State::Killed, None, now),
            _ => {}
        }
    }

    /// The worker's stream has closed. That is a failure unless the topology had ended.
    pub fn lose(&mut self, worker: &Assignment, now: Instant) {
        if let Some(index) = self.index_of(worker) {
            self.end(State::Failed, Some(format!("worker {index} was lost")), now);
            self.reports[index].set_stage(Stage::Stopped);
        }
    }

    pub fn kill(&mut self, now: Instant) {
        match self.state {
            State::Starting => self.end(State::Killed, None, now),
            State::Active => self.state = State::Inactive,
            _ => {}
        }
    }

    /// `None` once the worker has no more part in the topology.
    pub fn orders(&self, worker: &Assignment, is_first: bool) -> Option<Orders> {
        self.index_of(worker).filter(|&index| self.reports[index].stage() != Stage::Stopped)?;
        let phase = match self.state {
            State::Starting => Phase::Prepare,
            State::Active => Phase::Run,
            State::Inactive => Phase::Drain,
            State::Finished | State::Failed | State::Killed => Phase::Stop,
        };
        let ready = self.reports.iter().filter(|_| self.started.is_some());
        Some(Orders {
            phase: phase.into(),
            addresses: ready.map(|report| report.address.clone()).collect(),
            topology: is_first.then(|| self.topology.clone()),
            plan: is_first.then(|| self.plan.clone()).flatten(),
        })
    }

    /// Changes whenever [`record`](Self::record) does, and is cheap to compare.
    pub fn version(&self) -> (Option<u64>, State) {
        (self.plan.as_ref().map(|plan| plan.epoch), self.state)
    }

    pub fn record(&self) -> TopologyRecord {
        TopologyRecord {
            submission: Some(self.submission.clone()),
            topology: Some(self.topology.clone()),
            plan: self.plan.clone(),
            state: self.state.into(),
            error: self.error.clone(),
        }
    }

    pub fn status(&self, now: Instant) -> Status {
        let components = self.topology.components.iter().enumerate().map(|(index, component)| {
            let mut activity = Activity::default();
            self.reports
                .iter()
                .filter_map(|report| report.activity.get(index))
                .for_each(|part| activity.add(part));
            ComponentStatus {
                id: component.id.clone(),
                is_spout: component.is_spout,
                tasks: component.parallelism,
                activity: Some(activity),
            }
        });
        let workers = self.plan.iter().flat_map(|plan| &plan.workers).zip(&self.reports);
        let workers = workers.map(|(planned, report)| WorkerStatus {
            planned: Some(planned.clone()),
            pid: report.pid,
        });
        let elapsed = self.started.map(|started| self.ended.unwrap_or(now) - started);
        Status {
            name: self.topology.name.clone(),
            guarantee: self.topology.guarantee,
            state: self.state.into(),
            error: self.error.clone(),
            epoch: self.version().0.unwrap_or_default(),
            elapsed_micros: elapsed.unwrap_or_default().as_micros() as u64,
            workers: workers.collect(),
            components: components.collect(),
        }
    }

    /// The first end is the one that counts: workers that are stopping break each other's links.
    fn end(&mut self, state: State, error: Option<String>, now: Instant) {
        if !self.state.has_ended() {
            (self.state, self.error, self.ended) = (state, error, Some(now));
        }
    }

    fn index_of(&self, worker: &Assignment) -> Option<usize> {
        let is_current = self.version().0 == Some(worker.epoch);
        Some(worker.worker as usize).filter(|&index| is_current && index < self.reports.len())
    }

    fn all_reached(&self, stage: Stage) -> bool {
        self.reports.iter().all(|report| report.stage() >= stage)
    }
}

#[cfg(test)]
mod tests {
    use gale_proto::PlannedWorker;

    use super::*;

    fn worker(worker: u32) -> Assignment {
        Assignment { topology: String::new(), epoch: 2, worker }
    }

    fn placed() -> Lifecycle {
        let mut lifecycle = Lifecycle::new(Submission::default(), Topology::default());
        lifecycle.place(Plan { epoch: 2, workers: vec![PlannedWorker::default(); 2] });
        lifecycle
    }

    /// Reports a stage, and gives the phase that worker 0 is then told.
    fn reach(lifecycle: &mut Lifecycle, from: Assignment, stage: Stage) -> Option<Phase> {
        let report = WorkerReport { stage: stage.into(), ..WorkerReport::default() };
        lifecycle.report(&from, report, Instant::now());
        lifecycle.orders(&worker(0), false).map(|orders| orders.phase())
    }

    #[test]
    fn workers_start_together_and_stop_together() {
        let mut lifecycle = placed();
        assert_eq!(reach(&mut lifecycle, worker(0), Stage::Ready), Some(Phase::Prepare));
        assert_eq!(reach(&mut lifecycle, worker(1), Stage::Ready), Some(Phase::Run));
        assert_eq!(reach(&mut lifecycle, worker(0), Stage::Ended), Some(Phase::Run));
        assert_eq!(reach(&mut lifecycle, worker(1), Stage::Ended), Some(Phase::Stop));
        assert_eq!(reach(&mut lifecycle, worker(0), Stage::Stopped), None);
        assert!(lifecycle.live_plan().is_some());
        lifecycle.lose(&worker(1), Instant::now());
        assert!(lifecycle.is_over() && lifecycle.live_plan().is_none());
        assert_eq!(lifecycle.state, State::Finished);
    }

    #[test]
    fn a_kill_drains_first() {
        let mut lifecycle = placed();
        reach(&mut lifecycle, worker(0), Stage::Ready);
        reach(&mut lifecycle, worker(1), Stage::Ready);
        lifecycle.kill(Instant::now());
        assert_eq!(reach(&mut lifecycle, worker(0), Stage::Ended), Some(Phase::Drain));
        assert_eq!(reach(&mut lifecycle, worker(1), Stage::Ended), Some(Phase::Stop));
        assert_eq!(lifecycle.state, State::Killed);
    }

    #[test]
    fn the_first_error_is_the_one_kept() {
        let mut lifecycle = placed();
        for (index, error) in [(1, "disk full"), (0, "lost a peer")] {
            let report = WorkerReport { error: Some(error.into()), ..WorkerReport::default() };
            lifecycle.report(&worker(index), report, Instant::now());
        }
        assert_eq!(
            (lifecycle.state, lifecycle.error.as_deref()),
            (State::Failed, Some("disk full"))
        );
    }

    #[test]
    fn a_worker_of_an_older_epoch_has_no_say_and_no_orders() {
        let (mut lifecycle, stale) = (placed(), Assignment { epoch: 1, ..worker(1) });
        reach(&mut lifecycle, worker(0), Stage::Ready);
        assert_eq!(reach(&mut lifecycle, stale.clone(), Stage::Ready), Some(Phase::Prepare));
        lifecycle.lose(&stale, Instant::now());
        assert_eq!((lifecycle.state, lifecycle.orders(&stale, true)), (State::Starting, None));
    }
}
