//! Lost workers, machines and leaders.

use gale_proto::submit::Mode;
use gale_proto::{Activity, Counters, Phase, Positions, State};

use crate::world::*;

#[test]
fn a_new_leader_disturbs_nothing() {
    let mut world = World::running(&["a", "b", "c"], PLAIN);
    let stored = world.store.clone();
    world.change_leader();
    world.run(20);
    assert_eq!((world.status().state(), &world.store), (State::Active, &stored));
}

#[test]
fn it_shrinks_when_a_machine_is_lost_and_grows_back_when_it_returns() {
    let mut world = World::running(&["a", "b"], PLAIN);
    world.host("b").is_cut_off = true;
    world.run(4);
    assert!(world.places() == "ab" && world.status().waiting[0].contains("b:0 has been silent"));
    world.run(4);
    assert!(world.places() == "a" && world.status().waiting[0].contains("1 of 2 workers"));
    let stale = world.host("b").workers.values().next().unwrap().clone();
    assert_eq!(
        world.cluster.orders(&stale.worker_slot.unwrap(), stale.process).phase(),
        Phase::Dismiss
    );

    world.host("b").is_cut_off = false;
    world.run(4);
    assert_eq!((world.places(), world.status().waiting), ("ab".into(), vec![]));
}

#[test]
fn a_restarted_worker_gets_a_new_epoch_from_the_saved_positions_and_its_counts_are_kept() {
    let mut world = World::running(&["a", "b"], PLAIN);
    let at = |byte: u8| {
        ("source".to_owned(), Positions { splits: [("0".into(), vec![byte].into())].into() })
    };
    let worker = world.host("b").workers.values_mut().next().unwrap();
    let counters = Some(Counters { emitted: 70, pending: 5, ..Counters::default() });
    worker.activity.insert("source".into(), Activity { counters, ..Activity::default() });
    worker.positions.extend([at(7)]);
    let mut ghost = worker.clone();
    world.run(1);
    world.host("b").workers.clear();
    world.run(1);

    let (status, worker_slot) = (world.status(), ghost.worker_slot.clone().unwrap());
    let counts = status.components[0].counts();
    assert_eq!(
        (status.state(), status.epoch, counts.emitted, counts.pending),
        (State::Active, 2, 70, 0)
    );
    ghost.positions.extend([at(9)]);
    world.cluster.hear_worker(0, ghost.clone());
    assert_eq!(world.cluster.orders(&worker_slot, ghost.process).phase(), Phase::Dismiss);
    world.run(1);
    world.change_leader();
    assert_eq!(
        (world.cluster.orders(&worker_slot, 0).positions, world.status().epoch),
        ([at(7)].into(), 2)
    );
}

#[test]
fn whatever_strikes_it_ends_up_active_on_the_workers_that_it_wants() {
    for seed in 0..200 {
        let (mut rng, mut world) =
            (fastrand::Rng::with_seed(seed), World::running(&["a", "b", "c"], PLAIN));
        world.has_input = true;
        for _ in 0..100 {
            let host = world.host(rng.choice(["a", "b", "c"]).unwrap());
            match rng.u8(..8) {
                0 => host.workers.clear(),
                1 => host.is_cut_off ^= true,
                2 => host.workers.values_mut().for_each(|worker| worker.has_broken_link = true),
                3 => world.change_leader(),
                4 => drop(world.ask(rebalance(rng.u32(1..4), &[("show", rng.u32(2..9))]))),
                _ => (0..rng.u8(..12)).for_each(|_| world.step()),
            }
            assert!(
                world.cluster.overview().supervisors.iter().all(|it| it.used <= 1),
                "seed {seed}"
            );
        }
        world.hosts.values_mut().for_each(|host| host.is_cut_off = false);
        world.run(15);
        let wanted = world.cluster.topology(NAME).unwrap().topology().workers;
        let status = world.status();
        assert_eq!(
            (status.state(), status.workers.len() as u32),
            (State::Active, wanted),
            "seed {seed}"
        );
        assert!(status.outcomes.iter().all(|outcome| outcome.is_done), "seed {seed}");
        let epochs = world.hosts.values().flat_map(|host| host.workers.values()).map(|it| it.epoch);
        assert_eq!(epochs.collect::<Vec<_>>(), vec![status.epoch; wanted as usize], "seed {seed}");
    }
}

#[test]
fn a_supervisor_that_cannot_start_workers_is_passed_over() {
    let mut world = World::default();
    world.add("a", 8).cannot_start_workers = true;
    world.add("b", 2);
    world.run(1);
    world.ask(submit(PLAIN, Mode::New)).unwrap();
    world.run(8);
    assert_eq!((world.status().state(), world.places()), (State::Active, "bb".into()));
}

#[test]
fn positions_that_outgrow_their_limit_fail_the_topology_and_the_last_good_ones_stay() {
    let mut world = World::running(&["a"], PLAIN);
    let at = |bytes: usize| {
        [("source".to_owned(), Positions { splits: [("0".into(), vec![0; bytes].into())].into() })]
    };
    for bytes in [1, 2 << 20] {
        world.host("a").workers.values_mut().for_each(|worker| worker.positions = at(bytes).into());
        world.run(2);
    }
    assert!(
        world.status().error.unwrap().contains("256 KiB")
            && world.store["progress/job"].len() < 100
    );
    world.ask(submit(PLAIN, Mode::Resume)).unwrap();
    world.run(1);
    let worker = world.host("a").workers.values().next().unwrap().clone();
    assert_eq!(
        world.cluster.orders(&worker.worker_slot.unwrap(), worker.process).positions,
        at(1).into()
    );
}
