//! Pausing, draining and switching epochs, and the positions that a restart would go on from.

use std::collections::BTreeSet;

use gale_operator::Next;
use gale_proto::{Phase, Topology};
use gale_tuple::abi::{Action, Anchors};

use super::scripts::*;
use super::simulation::{NetworkFaults, Simulation};
use super::sketch::*;
use crate::flow::BoltCall;

/// numbers → work → sink. Retries are off, so a failure that is counted stops the run.
fn chain(
    source: Script,
    work: impl Fn() -> Script,
    arrived: &Shared<Vec<i64>>,
    seed: u64,
) -> Simulation {
    let components =
        vec![spout("numbers", 1), bolt("work", 2, [shuffled(0)]), bolt("sink", 2, [shuffled(1)])];
    let (topology, mut source) =
        (Topology { max_retries: 0, workers: 2, ..topology(components) }, Some(source));
    Simulation::new(&topology, seed, |id, _| match id {
        "numbers" => source.take().unwrap(),
        "work" => work(),
        _ => collect(arrived),
    })
}

#[test]
fn a_switch_at_any_moment_loses_nothing_and_no_position_passes_a_tuple_that_has_not_arrived() {
    for seed in 0..100 {
        let (mut rng, arrived) = (fastrand::Rng::with_seed(seed), Shared::default());
        let mut simulation = chain(numbers(2000), || pass(millis(1)), &arrived, seed);
        simulation.network_faults = NetworkFaults { jitter: millis(3), ..NetworkFaults::default() };
        for _ in 0..30 {
            simulation.run_for(millis(rng.u64(..100)));
            let seen = BTreeSet::from_iter(arrived.borrow().clone());
            assert!((0..simulation.position()).all(|n| seen.contains(&n)), "seed {seed}");
            match rng.u8(..4) {
                0 => simulation.set_phase(Phase::Drain),
                1 => simulation.set_phase(Phase::Pause),
                _ => simulation.switch(),
            }
        }
        simulation.switch();
        simulation.finish().unwrap();
        assert_eq!(BTreeSet::from_iter(arrived.take()).len(), 2000, "seed {seed}");
        assert_eq!(
            (simulation.position(), simulation.total("numbers").acked),
            (2000, 2000),
            "seed {seed}"
        );
        assert!(simulation.total("numbers").replayed > 0, "seed {seed}");
    }
}

#[test]
fn after_a_drain_the_position_is_exact_and_a_switch_repeats_nothing() {
    let arrived = Shared::default();
    let mut simulation = chain(numbers(5000), || pass(millis(1)), &arrived, 1);
    for _ in 0..10 {
        simulation.run_for(millis(137));
        simulation.set_phase(Phase::Drain);
        simulation.finish().unwrap();
        assert_eq!(simulation.position(), arrived.borrow().len() as i64);
        simulation.switch();
    }
    simulation.finish().unwrap();
    assert_eq!(sorted(&arrived), Vec::from_iter(0..5000));
}

#[test]
fn a_pause_stops_the_spout_and_flushes_what_is_held() {
    let holding = || {
        let mut held = Vec::new();
        Script::Bolt(Box::new(move |call, turn| {
            if let BoltCall::Process(slice) = call {
                held.extend(slice.inputs(0).iter().map(|(id, ..)| id));
                turn.out.actions.extend(slice.inputs(0).iter().map(|(id, ..)| Action::Hold(id)));
            } else {
                turn.out.actions.extend(held.drain(..).map(Action::Ack));
            }
            Ok(())
        }))
    };
    let mut simulation = chain(numbers_then(50, Next::Idle), holding, &Shared::default(), 1);
    simulation.run_for(seconds(1));
    assert_eq!(simulation.position(), 0);
    simulation.set_phase(Phase::Pause);
    simulation.run_for(millis(200));
    assert_eq!(simulation.position(), 50);
}

#[test]
fn finish_runs_again_in_a_later_epoch_only_after_more_input() {
    let finishing = || {
        Script::Bolt(Box::new(|call, turn| {
            if matches!(call, BoltCall::Finish) {
                turn.out.emit(0, Anchors::None, (-1,));
            }
            Ok(())
        }))
    };
    let arrived = Shared::default();
    let mut simulation = chain(numbers(10), finishing, &arrived, 1);
    simulation.finish().unwrap();
    simulation.switch();
    simulation.finish().unwrap();
    assert_eq!(*arrived.borrow(), [-1, -1]);
}
