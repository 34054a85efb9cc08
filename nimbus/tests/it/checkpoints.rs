//! Checkpoints through seeded faults. The workers of `tasks` and each round of the collector check
//! that nothing is deleted which a checkpoint needs.

use std::collections::BTreeSet;

use fastrand::Rng;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{Savepoint, State, Submit};

use crate::simulation::*;
use crate::tasks::CHAIN;

const HOSTS: [&str; 3] = ["a", "b", "c"];

/// Three workers write two blobs for each checkpoint, and deletions land within three checkpoints.
const MAX_BLOBS: usize = 3 * (3 * 2 + CHAIN);

/// Says which seed has failed, when it is dropped in a panic.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the seed was {}", self.0);
        }
    }
}

pub struct Trial {
    pub simulation: Simulation,
    pub rng: Rng,
    _seed: Seed,
}

impl Trial {
    fn new(seed: u64) -> Self {
        Self::of(EXACTLY_ONCE, seed)
    }

    pub fn of(topology: &str, seed: u64) -> Self {
        // Nimbus draws the ids of its worker slots from the thread's generator.
        fastrand::seed(seed);
        Self {
            simulation: Simulation::running(&HOSTS, topology),
            rng: Rng::with_seed(seed),
            _seed: Seed(seed),
        }
    }

    /// Injects several faults that overlap.
    pub fn inject_faults(&mut self) {
        let Self { simulation, rng, .. } = self;
        for _ in 0..rng.u8(1..8) {
            let host = simulation.host(rng.choice(HOSTS).unwrap());
            match rng.u8(..9) {
                0 => host.workers.clear(),
                1 => host.is_cut_off ^= true,
                2 => host.is_stalled ^= true,
                3 => host.workers.values_mut().for_each(|worker| worker.has_broken_link = true),
                4 => simulation.change_leader(),
                5 => drop(simulation.ask(rebalance(rng.u32(1..4), &[("seen", rng.u32(3..9))]))),
                6 => simulation.storage.is_down ^= true,
                7 => simulation.storage.refuses_deletes ^= true,
                _ => simulation.restore_steps = rng.u32(..60),
            }
            (0..rng.choice([0, 1, 2, 5, 30, 70]).unwrap()).for_each(|_| simulation.step());
        }
    }

    /// Ends all faults, and waits for a checkpoint.
    pub fn heal(&mut self) {
        let simulation = &mut self.simulation;
        simulation
            .hosts
            .values_mut()
            .for_each(|it| (it.is_cut_off, it.is_stalled) = (false, false));
        (simulation.storage.is_down, simulation.storage.refuses_deletes) = (false, false);
        (simulation.refusal, simulation.bad_start, simulation.restore_steps) = (None, None, 0);
        if simulation.is_over() {
            simulation.ask(submit(EXACTLY_ONCE, Mode::Resume)).unwrap();
        }
        let before = simulation.status().checkpoint;
        simulation.run_until("a checkpoint", |simulation| {
            let status = simulation.status();
            status.state() == State::Active && status.checkpoint > before + 1
        });
    }

    fn savepoint(&mut self) -> Savepoint {
        let savepoint = self.simulation.cluster.savepoint(NAME, 0).unwrap();
        self.simulation.storage.assert_has(savepoint.checkpoint.as_ref().unwrap().blobs());
        savepoint
    }

    /// Submits a start that would discard the state, and makes sure that it never runs.
    fn fail_to_replace(&mut self) {
        self.simulation.kill();
        let (before, committed) = (self.savepoint(), self.simulation.storage.committed);
        let Self { simulation, rng, .. } = self;
        match rng.u8(..5) {
            0 => simulation.refusal = Some("it cannot open".into()),
            1 => simulation.bad_start = Some(BadStart::DiesOpening),
            2 => simulation.bad_start = Some(BadStart::DiesRestoring),
            3 => simulation.bad_start = Some(BadStart::CannotRestore),
            _ => simulation.restore_steps = u32::MAX,
        }
        let other = EXACTLY_ONCE.replace("100ms", "200ms");
        let Action::Submit(fresh) = submit(&other, Mode::Fresh) else { panic!() };
        let from = rng.bool().then(Savepoint::default);
        simulation.storage.committed = 0;
        simulation.ask(Action::Submit(Submit { from, ..fresh })).unwrap();
        for _ in 0..4 {
            simulation.run(rng.u32(..10));
            rng.bool().then(|| simulation.change_leader());
        }
        simulation.kill();
        simulation.run(20);
        simulation.storage.committed = committed;
        assert_eq!(self.savepoint(), before);
    }

    fn start_afresh(&mut self) {
        self.simulation.kill();
        self.simulation.storage.committed = 0;
        self.simulation.ask(submit(EXACTLY_ONCE, Mode::Fresh)).unwrap();
    }

    fn fail_to_restore(&mut self) {
        self.simulation.bad_start = Some(BadStart::DiesRestoring);
        self.simulation.hosts.values_mut().for_each(|host| host.workers.clear());
        self.simulation.run_until("an end", Simulation::is_over);
        assert_eq!(self.simulation.status().state(), State::Failed);
    }

    /// Ends the topology, and checks that storage has its last checkpoint and nothing else.
    pub fn end(&mut self) {
        self.simulation.kill();
        self.simulation.run(20);
        let (last, stored) = (self.savepoint().checkpoint.unwrap(), &self.simulation.storage.blobs);
        let needed = last.blobs().into_iter().map(|blob| blob.parse().unwrap());
        assert_eq!(*stored, BTreeSet::from_iter(needed));
    }
}

#[test]
fn under_any_faults_no_needed_blob_is_deleted_and_every_other_is() {
    for seed in 0..20 {
        let mut trial = Trial::new(seed);
        for _ in 0..6 {
            match trial.rng.u8(..8) {
                0 | 1 => trial.fail_to_replace(),
                2 => trial.start_afresh(),
                3 => trial.fail_to_restore(),
                _ => trial.inject_faults(),
            }
            trial.heal();
        }
        trial.end();
    }
}

#[test]
fn storage_stays_bounded_over_ten_thousand_checkpoints() {
    let mut trial = Trial::new(1);
    while trial.simulation.status().checkpoint < 10_000 {
        trial.inject_faults();
        trial.heal();
        trial.simulation.run(15);
        for _ in 0..100 {
            trial.simulation.run(1);
            let blobs = trial.simulation.storage.blobs.len();
            assert!(blobs <= MAX_BLOBS, "{blobs} blobs");
        }
        assert!(trial.simulation.store.values().all(|record| record.len() < 4096));
    }
    trial.end();
}

#[test]
fn a_checkpoint_is_kept_for_as_long_as_a_savepoint_reads_it() {
    let mut trial = Trial::new(1);
    trial.heal();
    let (read, simulation) = (trial.savepoint().checkpoint.unwrap(), &mut trial.simulation);
    let first = read.blobs().first().unwrap().parse().unwrap();
    for _ in 0..10 {
        simulation.run(8);
        simulation.storage.assert_has(read.blobs());
        simulation.cluster.note_read(NAME, first);
    }
    simulation.run(20);
    assert!(!simulation.storage.blobs.contains(&first));
}

#[test]
fn state_is_deleted_once_a_replacement_without_any_runs() {
    let mut simulation = Simulation::running(&HOSTS, EXACTLY_ONCE);
    simulation.kill();
    simulation.run(20);
    simulation.ask(submit(PLAIN, Mode::Fresh)).unwrap();
    simulation.run(20);
    assert_eq!((simulation.status().state(), simulation.storage.blobs.len()), (State::Active, 0));
}

#[test]
fn an_update_that_drops_state_and_then_cannot_start_keeps_it() {
    let mut simulation = Simulation::running(&HOSTS, EXACTLY_ONCE);
    let Action::Submit(update) = submit(EXACTLY_ONCE, Mode::Update) else { panic!() };
    simulation.ask(Action::Submit(Submit { dropped: vec!["seen".into()], ..update })).unwrap();
    (simulation.bad_start, simulation.storage.is_dropping) = (Some(BadStart::CannotRestore), true);
    simulation.run_until("an end", Simulation::is_over);
    simulation.run(20);
    let kept = simulation.stored_checkpoint().unwrap();
    assert_eq!(
        (simulation.status().state(), kept.bolts["seen"].parts.len()),
        (State::Failed, 2 * CHAIN)
    );
    simulation.storage.assert_has(kept.blobs());
}
