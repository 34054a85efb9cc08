//! Lost workers, machines and leaders.

use gale_proto::submit::Mode;
use gale_proto::{Activity, Counters, Phase, Positions, State};

use crate::simulation::*;

#[test]
fn a_new_leader_disturbs_nothing() {
    let mut simulation = Simulation::running(&["a", "b", "c"], PLAIN);
    let stored = simulation.store.clone();
    simulation.change_leader();
    simulation.run(20);
    assert_eq!((simulation.status().state(), &simulation.store), (State::Active, &stored));
}

#[test]
fn a_topology_shrinks_when_a_machine_is_lost_and_grows_back_when_it_returns() {
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    simulation.host("b").is_cut_off = true;
    simulation.run(4);
    assert!(
        simulation.worker_supervisors() == "ab"
            && simulation.status().waiting[0].contains("b:0 has been silent")
    );
    simulation.run(4);
    assert!(
        simulation.worker_supervisors() == "a"
            && simulation.status().waiting[0].contains("1 of 2 workers")
    );
    let stale = simulation.host("b").workers.values().next().unwrap().clone();
    assert_eq!(
        simulation.cluster.orders(&stale.worker_slot.unwrap(), stale.process).phase(),
        Phase::Dismiss
    );

    simulation.host("b").is_cut_off = false;
    simulation.run(4);
    assert_eq!(
        (simulation.worker_supervisors(), simulation.status().waiting),
        ("ab".into(), vec![])
    );
}

#[test]
fn a_restarted_worker_gets_a_new_epoch_from_the_saved_positions_and_its_counts_are_kept() {
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    let at = |byte: u8| {
        ("source".to_owned(), Positions { splits: [("0".into(), vec![byte].into())].into() })
    };
    let worker = simulation.host("b").workers.values_mut().next().unwrap();
    let counters = Some(Counters { emitted: 70, pending: 5, ..Counters::default() });
    worker.activity.insert("source".into(), Activity { counters, ..Activity::default() });
    worker.positions.extend([at(7)]);
    let mut ghost = worker.clone();
    simulation.run(1);
    simulation.host("b").workers.clear();
    simulation.run(1);

    let (status, worker_slot) = (simulation.status(), ghost.worker_slot.clone().unwrap());
    let counts = status.components[0].counts();
    assert_eq!(
        (status.state(), status.epoch, counts.emitted, counts.pending),
        (State::Active, 2, 70, 0)
    );
    ghost.positions.extend([at(9)]);
    simulation.cluster.handle_worker_report(0, ghost.clone());
    assert_eq!(simulation.cluster.orders(&worker_slot, ghost.process).phase(), Phase::Dismiss);
    simulation.run(1);
    simulation.change_leader();
    assert_eq!(
        (simulation.cluster.orders(&worker_slot, 0).positions, simulation.status().epoch),
        ([at(7)].into(), 2)
    );
}

#[test]
fn after_any_faults_a_topology_is_active_on_the_workers_that_it_wants() {
    for seed in 0..200 {
        let (mut rng, mut simulation) =
            (fastrand::Rng::with_seed(seed), Simulation::running(&["a", "b", "c"], PLAIN));
        simulation.has_input = true;
        for _ in 0..100 {
            let host = simulation.host(rng.choice(["a", "b", "c"]).unwrap());
            match rng.u8(..8) {
                0 => host.workers.clear(),
                1 => host.is_cut_off ^= true,
                2 => host.workers.values_mut().for_each(|worker| worker.has_broken_link = true),
                3 => simulation.change_leader(),
                4 => drop(simulation.ask(rebalance(rng.u32(1..4), &[("show", rng.u32(2..9))]))),
                _ => (0..rng.u8(..12)).for_each(|_| simulation.step()),
            }
            assert!(
                simulation.cluster.overview().supervisors.iter().all(|it| it.used <= 1),
                "seed {seed}"
            );
        }
        simulation.hosts.values_mut().for_each(|host| host.is_cut_off = false);
        simulation.run(15);
        let wanted = simulation.cluster.topology(NAME).unwrap().topology().workers;
        let status = simulation.status();
        assert_eq!(
            (status.state(), status.workers.len() as u32),
            (State::Active, wanted),
            "seed {seed}"
        );
        assert!(status.outcomes.iter().all(|outcome| outcome.is_done), "seed {seed}");
        let epochs =
            simulation.hosts.values().flat_map(|host| host.workers.values()).map(|it| it.epoch);
        assert_eq!(epochs.collect::<Vec<_>>(), vec![status.epoch; wanted as usize], "seed {seed}");
    }
}

#[test]
fn a_supervisor_that_cannot_start_workers_is_passed_over() {
    let mut simulation = Simulation::default();
    simulation.add("a", 8).cannot_start_workers = true;
    simulation.add("b", 2);
    simulation.run(1);
    simulation.ask(submit(PLAIN, Mode::New)).unwrap();
    simulation.run(8);
    assert_eq!(
        (simulation.status().state(), simulation.worker_supervisors()),
        (State::Active, "bb".into())
    );
}

#[test]
fn positions_that_outgrow_their_limit_fail_the_topology_and_the_last_good_ones_stay() {
    let mut simulation = Simulation::running(&["a"], PLAIN);
    let at = |bytes: usize| {
        [("source".to_owned(), Positions { splits: [("0".into(), vec![0; bytes].into())].into() })]
    };
    for bytes in [1, 2 << 20] {
        simulation
            .host("a")
            .workers
            .values_mut()
            .for_each(|worker| worker.positions = at(bytes).into());
        simulation.run(2);
    }
    assert!(
        simulation.status().error.unwrap().contains("256 KiB")
            && simulation.store["progress/job"].len() < 100
    );
    simulation.ask(submit(PLAIN, Mode::Resume)).unwrap();
    simulation.run(1);
    let worker = simulation.host("a").workers.values().next().unwrap().clone();
    assert_eq!(
        simulation.cluster.orders(&worker.worker_slot.unwrap(), worker.process).positions,
        at(1).into()
    );
}
