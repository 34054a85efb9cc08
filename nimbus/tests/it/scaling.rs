//! Autoscaling, against a chain of bolts whose tuples flow like a fluid.

use fastrand::Rng;
use gale_proto::{Status, TaskMetricsReport, Times, WorkerMetricsReport};

use crate::simulation::Simulation;

const CHAIN: &str = "
name: job
spouts: { source: { use: rate } }
bolts:
  first: { code: a.rs, parallelism: { max: 64 }, inputs: [source], emits: [n] }
  second: { code: a.rs, parallelism: { max: 64 }, inputs: [first], emits: [n] }
  third: { code: a.rs, parallelism: { max: 64 }, inputs: [second], emits: [n] }
";

struct Chain {
    simulation: Simulation,
    rng: Rng,
    /// For each bolt, the seconds that a tuple takes, and how many it gets for each of the spout's.
    bolts: [(f64, f64); 3],
    knows_lag: bool,
    backlog: f64,
    metrics: WorkerMetricsReport,
}

fn sizes(status: &Status) -> Vec<u32> {
    status.components[1..].iter().map(|bolt| bolt.tasks).collect()
}

impl Chain {
    fn new(seed: u64, source: &str, knows_lag: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let bolts = [1.0, 10.0, 0.5].map(|share| ((1.0 + rng.f64() * 3.0) / 1000.0 / share, share));
        Self {
            simulation: Simulation::running(&["a"], source),
            rng,
            bolts,
            knows_lag,
            backlog: 0.0,
            metrics: WorkerMetricsReport::default(),
        }
    }

    /// Offers this many tuples a second, and returns the sizes that the bolts pass through.
    fn offer(&mut self, rate: f64, seconds: u32) -> Vec<Vec<u32>> {
        let mut seen = vec![sizes(&self.simulation.status())];
        for _ in 0..seconds {
            self.flow(rate);
            self.simulation.run(1);
            seen.push(sizes(&self.simulation.status()));
        }
        seen.dedup();
        seen
    }

    /// Simulates one second, in which rates and costs each stray by up to a tenth.
    fn flow(&mut self, rate: f64) {
        let status = self.simulation.status();
        if std::mem::replace(&mut self.metrics.epoch, status.epoch) != status.epoch {
            let ids = 0..status.components.iter().map(|it| it.tasks).sum();
            let fresh = |task| TaskMetricsReport {
                task,
                by_input: vec![0],
                ..TaskMetricsReport::default()
            };
            self.metrics.tasks = ids.map(fresh).collect();
        }
        let mut stray = || 0.9 + self.rng.f64() / 5.0;
        let (sizes, work) =
            (sizes(&status), self.bolts.map(|(cost, share)| cost * share * stray()));
        let most = sizes
            .iter()
            .zip(work)
            .map(|(size, work)| f64::from(*size) / work)
            .fold(f64::MAX, f64::min);
        self.backlog += rate * stray();
        let sent = self.backlog.min(most);
        self.backlog -= sent;

        let spend = |task: &mut TaskMetricsReport, busy: f64, is_held_back: bool| {
            let (times, busy): (&mut Times, _) =
                (task.times.get_or_insert_default(), (busy * 1e6) as u64);
            times.busy += busy;
            *(if is_held_back { &mut times.blocked } else { &mut times.idle }) +=
                1_000_000 - busy.min(1_000_000);
        };
        let (spout, mut bolts) =
            self.metrics.tasks.split_first_mut().map(|(it, rest)| (it, rest.iter_mut())).unwrap();
        (spout.emitted, spout.lag) =
            (spout.emitted + sent as u64, self.knows_lag.then_some(self.backlog as u64));
        spend(spout, 0.01, self.backlog > 0.0);
        for ((size, work), (_, share)) in sizes.into_iter().zip(work).zip(self.bolts) {
            for task in bolts.by_ref().take(size as usize) {
                task.received += (sent * share / f64::from(size)) as u64;
                task.by_input[0] = task.received;
                spend(task, sent * work / f64::from(size), false);
            }
        }
        self.metrics.beat += 1;
        self.simulation
            .host("a")
            .workers
            .values_mut()
            .for_each(|it| it.metrics = Some(self.metrics.clone()));
    }

    #[track_caller]
    fn check_converges(&mut self, rate: f64, seed: u64) -> Vec<Vec<u32>> {
        let seconds = 300 + self.rng.u32(..10);
        let moves = self.offer(rate, seconds);
        assert!((2..=4).contains(&moves.len()), "seed {seed}: {moves:?}");
        assert_eq!(self.offer(rate, 200).len(), 1, "seed {seed}: it moved again after {moves:?}");
        assert!(self.backlog < rate, "seed {seed}: {moves:?}");
        for (size, (cost, share)) in moves.last().unwrap().iter().zip(self.bolts) {
            let busy = rate * cost * share / f64::from(*size);
            assert!((0.3..0.92).contains(&busy), "seed {seed}: {busy} after {moves:?}");
        }
        moves
    }
}

#[test]
fn all_bolts_are_sized_at_once_within_three_moves_of_a_step_and_then_stay() {
    for seed in 0..12 {
        let mut chain = Chain::new(seed, CHAIN, seed % 2 == 0);
        chain.offer(1000.0, 400);
        let up = chain.check_converges(4000.0, seed);
        assert!(
            up[0].iter().zip(&up[1]).filter(|(old, new)| new > old).count() > 1,
            "seed {seed}: {up:?}"
        );
        chain.simulation.change_leader();
        let down = chain.check_converges(1000.0, seed);
        assert!(
            (0..3).all(|bolt| down.iter().rev().map(|it| it[bolt]).is_sorted()),
            "seed {seed}: {down:?}"
        );
    }
}

#[test]
fn bolts_do_not_grow_for_load_that_a_fixed_one_could_never_pass() {
    let mut chain = Chain::new(
        1,
        &CHAIN.replacen("{ max: 64 }, inputs: [first]", "2, inputs: [first]", 1),
        true,
    );
    chain.bolts = [(0.001, 1.0), (0.0002, 10.0), (0.004, 0.5)];
    assert_eq!(chain.offer(50_000.0, 200).last().unwrap(), &[2, 2, 3]);
    let status = chain.simulation.status();
    assert_eq!(status.diagnosis.unwrap().component.unwrap(), "second");
    assert!(status.scaling[0].text.starts_with("scaling `first` from 1 to 2 tasks: it has "));
}

#[test]
fn a_move_that_cannot_open_is_tried_again_only_after_a_backoff() {
    let mut chain = Chain::new(1, CHAIN, true);
    chain.simulation.refusal = Some("no memory".into());
    assert_eq!(chain.offer(4000.0, 120).len(), 1);
    assert_eq!(chain.simulation.status().scaling.len(), 2);
}
