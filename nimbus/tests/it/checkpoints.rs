//! Checkpoints through seeded faults. The workers of `tasks` and each round of the collector check
//! that nothing is deleted which a checkpoint needs.

use std::collections::BTreeSet;

use fastrand::Rng;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{Savepoint, State, Submit};

use crate::tasks::CHAIN;
use crate::world::*;

const HOSTS: [&str; 3] = ["a", "b", "c"];

/// Three workers write two blobs for each checkpoint, and deletions land within three checkpoints.
const MOST_BLOBS: usize = 3 * (3 * 2 + CHAIN);

/// Says which seed has failed.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the seed was {}", self.0);
        }
    }
}

struct Trial {
    world: World,
    rng: Rng,
    _seed: Seed,
}

impl Trial {
    fn new(seed: u64) -> Self {
        // Nimbus draws its slots from this one.
        fastrand::seed(seed);
        Self { world: World::running(&HOSTS, EXACT), rng: Rng::with_seed(seed), _seed: Seed(seed) }
    }

    /// Several faults that overlap.
    fn strike(&mut self) {
        let Self { world, rng, .. } = self;
        for _ in 0..rng.u8(1..8) {
            let host = world.host(rng.choice(HOSTS).unwrap());
            match rng.u8(..9) {
                0 => host.workers.clear(),
                1 => host.is_cut_off ^= true,
                2 => host.is_stalled ^= true,
                3 => host.workers.values_mut().for_each(|worker| worker.has_broken_link = true),
                4 => world.change_leader(),
                5 => drop(world.ask(rebalance(rng.u32(1..4), &[("seen", rng.u32(3..9))]))),
                6 => world.storage.is_down ^= true,
                7 => world.storage.refuses_deletes ^= true,
                _ => world.restore_steps = rng.u32(..60),
            }
            (0..rng.choice([0, 1, 2, 5, 30, 70]).unwrap()).for_each(|_| world.step());
        }
    }

    /// Ends all faults, and waits for a checkpoint.
    fn heal(&mut self) {
        let world = &mut self.world;
        world.hosts.values_mut().for_each(|it| (it.is_cut_off, it.is_stalled) = (false, false));
        (world.storage.is_down, world.storage.refuses_deletes) = (false, false);
        (world.refusal, world.bad_start, world.restore_steps) = (None, None, 0);
        if world.is_over() {
            world.ask(submit(EXACT, Mode::Resume)).unwrap();
        }
        let before = world.status().checkpoint;
        world.run_until("a checkpoint", |world| {
            let status = world.status();
            status.state() == State::Active && status.checkpoint > before + 1
        });
    }

    fn savepoint(&mut self) -> Savepoint {
        let savepoint = self.world.cluster.savepoint(NAME, 0).unwrap();
        self.world.storage.assert_has(savepoint.checkpoint.as_ref().unwrap().blobs());
        savepoint
    }

    /// A start that would discard the state, and that never comes to run.
    fn fail_to_replace(&mut self) {
        self.world.kill();
        let (before, committed) = (self.savepoint(), self.world.storage.committed);
        let Self { world, rng, .. } = self;
        match rng.u8(..5) {
            0 => world.refusal = Some("it cannot open".into()),
            1 => world.bad_start = Some(BadStart::DiesOpening),
            2 => world.bad_start = Some(BadStart::DiesRestoring),
            3 => world.bad_start = Some(BadStart::CannotRestore),
            _ => world.restore_steps = u32::MAX,
        }
        let other = EXACT.replace("100ms", "200ms");
        let Action::Submit(fresh) = submit(&other, Mode::Fresh) else { panic!() };
        let from = rng.bool().then(Savepoint::default);
        world.storage.committed = 0;
        world.ask(Action::Submit(Submit { from, ..fresh })).unwrap();
        for _ in 0..4 {
            world.run(rng.u32(..10));
            rng.bool().then(|| world.change_leader());
        }
        world.kill();
        world.run(20);
        world.storage.committed = committed;
        assert_eq!(self.savepoint(), before);
    }

    fn start_afresh(&mut self) {
        self.world.kill();
        self.world.storage.committed = 0;
        self.world.ask(submit(EXACT, Mode::Fresh)).unwrap();
    }

    fn fail_to_restore(&mut self) {
        self.world.bad_start = Some(BadStart::DiesRestoring);
        self.world.hosts.values_mut().for_each(|host| host.workers.clear());
        self.world.run_until("an end", World::is_over);
        assert_eq!(self.world.status().state(), State::Failed);
    }

    /// Once it has ended, storage has its last checkpoint and nothing else.
    fn end(&mut self) {
        self.world.kill();
        self.world.run(20);
        let (last, stored) = (self.savepoint().checkpoint.unwrap(), &self.world.storage.blobs);
        let needed = last.blobs().into_iter().map(|blob| blob.parse().unwrap());
        assert_eq!(*stored, BTreeSet::from_iter(needed));
    }
}

#[test]
fn whatever_strikes_no_needed_blob_is_deleted_and_every_other_is() {
    for seed in 0..20 {
        let mut trial = Trial::new(seed);
        for _ in 0..6 {
            match trial.rng.u8(..8) {
                0 | 1 => trial.fail_to_replace(),
                2 => trial.start_afresh(),
                3 => trial.fail_to_restore(),
                _ => trial.strike(),
            }
            trial.heal();
        }
        trial.end();
    }
}

#[test]
fn storage_stays_bounded_over_ten_thousand_checkpoints() {
    let mut trial = Trial::new(1);
    while trial.world.status().checkpoint < 10_000 {
        trial.strike();
        trial.heal();
        trial.world.run(15);
        for _ in 0..100 {
            trial.world.run(1);
            let blobs = trial.world.storage.blobs.len();
            assert!(blobs <= MOST_BLOBS, "{blobs} blobs");
        }
        assert!(trial.world.store.values().all(|record| record.len() < 4096));
    }
    trial.end();
}

#[test]
fn a_checkpoint_is_kept_for_as_long_as_a_savepoint_reads_it() {
    let mut trial = Trial::new(1);
    trial.heal();
    let (read, world) = (trial.savepoint().checkpoint.unwrap(), &mut trial.world);
    let first = read.blobs().first().unwrap().parse().unwrap();
    for _ in 0..10 {
        world.run(8);
        world.storage.assert_has(read.blobs());
        world.cluster.note_read(NAME, first);
    }
    world.run(20);
    assert!(!world.storage.blobs.contains(&first));
}

#[test]
fn state_is_deleted_once_a_replacement_without_any_runs() {
    let mut world = World::running(&HOSTS, EXACT);
    world.kill();
    world.run(20);
    world.ask(submit(PLAIN, Mode::Fresh)).unwrap();
    world.run(20);
    assert_eq!((world.status().state(), world.storage.blobs.len()), (State::Active, 0));
}

#[test]
fn an_update_that_drops_state_and_then_cannot_start_keeps_it() {
    let mut world = World::running(&HOSTS, EXACT);
    let Action::Submit(update) = submit(EXACT, Mode::Update) else { panic!() };
    world.ask(Action::Submit(Submit { dropped: vec!["seen".into()], ..update })).unwrap();
    (world.bad_start, world.storage.is_dropping) = (Some(BadStart::CannotRestore), true);
    world.run_until("an end", World::is_over);
    world.run(20);
    let kept = world.stored_checkpoint().unwrap();
    assert_eq!(
        (world.status().state(), kept.bolts["seen"].parts.len()),
        (State::Failed, 2 * CHAIN)
    );
    world.storage.assert_has(kept.blobs());
}
