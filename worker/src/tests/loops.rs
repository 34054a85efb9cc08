//! Cycles, at most once and at least once. `exactly_once::loops` has the third guarantee.

use fastrand::Rng;
use gale_operator::Next;
use gale_proto::{Component, Grouping, Guarantee, Input, Phase, Stream, Topology};
use gale_tuple::abi::{Action, Anchors};

use super::scripts::{
    Script, Shared, collect, collect_letters, each, endless, letter, number, numbers, numbers_then,
    pass, sorted,
};
use super::simulation::Simulation;
use super::sketch::{bolt, dead_letters, from, millis, seconds, shuffled, spout, topology};

const AGAIN: u32 = 1;

fn feedback(component: u32, grouping: Grouping) -> Input {
    Input { max_loops: Some(10_000), ..from(component, grouping) }
}

fn with_again(mut component: Component) -> Component {
    component.streams.push(Stream { name: "again".into(), ..component.streams[0].clone() });
    component
}

/// `split` reads itself, or else a `relay` that reads it. What leaves the loop goes to `out`.
fn random_loop(rng: &mut Rng, guarantee: Guarantee) -> Topology {
    let groupings = [Grouping::Shuffle, Grouping::Fields, Grouping::Global, Grouping::PartialKey];
    let [first, second] = [(); 2].map(|()| rng.choice(groupings).unwrap());
    let has_relay = rng.bool();
    let back = match has_relay {
        true => feedback(3, first),
        false => Input { stream: AGAIN, ..feedback(1, first) },
    };
    let mut components = vec![
        spout("numbers", 1),
        with_again(bolt("split", rng.u32(1..5), [shuffled(0), back])),
        bolt("out", 1, [shuffled(1)]),
    ];
    let again = Input { stream: AGAIN, ..from(1, second) };
    components.extend(has_relay.then(|| bolt("relay", rng.u32(1..4), [again])));
    Topology { workers: rng.u32(1..4), guarantee: guarantee.into(), ..topology(components) }
}

/// Each of the spout's numbers is the root of a binary tree, of which only the leaves leave the loop.
/// A node's place in its tree is in the bits above `ROOT_BITS`.
fn split(depth: u32, fails: f64) -> Script {
    each(move |id, row, turn| {
        let (root, place) = (number(row) % (1 << ROOT_BITS), (number(row) >> ROOT_BITS).max(1));
        if fastrand::f64() < fails {
            turn.out.actions.push(Action::Fail(id, "by chance".into()));
        } else if place >> depth > 0 {
            turn.out.emit(0, Anchors::One(id), row);
        } else {
            for child in [2 * place, 2 * place + 1] {
                turn.out.emit(AGAIN, Anchors::One(id), (child << ROOT_BITS | root,));
            }
        }
    })
}

const ROOT_BITS: u32 = 24;

fn leaves(roots: i64, depth: u32) -> Vec<i64> {
    let places = 1_i64 << depth..2 << depth;
    places.flat_map(|place| (0..roots).map(move |root| place << ROOT_BITS | root)).collect()
}

fn simulate(
    topology: &Topology,
    seed: u64,
    source: impl Fn() -> Script,
    (depth, fails): (u32, f64),
) -> (Simulation, Shared<Vec<i64>>) {
    eprintln!("seed {seed}");
    let seen = Shared::default();
    let simulation = Simulation::new(topology, seed, |id, _| match id {
        "numbers" => source(),
        "split" => split(depth, fails),
        "relay" => pass(millis(0)),
        _ => collect(&seen),
    });
    (simulation, seen)
}

#[test]
fn a_finite_input_ends_when_its_loop_is_empty_with_every_tuple_delivered_once() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let guarantee = rng.choice([Guarantee::AtMostOnce, Guarantee::AtLeastOnce]).unwrap();
        let (roots, depth) = (rng.i64(0..100), rng.u32(1..6));
        let topology = random_loop(&mut rng, guarantee);
        let (mut simulation, seen) = simulate(&topology, seed, || numbers(roots), (depth, 0.0));
        simulation.network_faults.jitter = millis(rng.u64(0..20));
        simulation.finish().unwrap();
        assert!(sorted(&seen) == leaves(roots, depth));
    }
}

#[test]
fn a_loop_that_multiplies_its_tuples_far_beyond_its_credits_does_not_deadlock() {
    for (seed, guarantee) in (0..4).zip([Guarantee::AtMostOnce, Guarantee::AtLeastOnce].repeat(2)) {
        let topology = random_loop(&mut Rng::with_seed(seed), guarantee);
        let (mut simulation, seen) = simulate(&topology, seed, || numbers(2), (16, 0.0));
        simulation.finish().unwrap();
        assert!(sorted(&seen) == leaves(2, 16));
    }
}

#[test]
fn a_failure_or_a_lost_ack_in_a_loop_replays_its_root() {
    for seed in 0..20 {
        let topology = random_loop(&mut Rng::with_seed(seed), Guarantee::AtLeastOnce);
        let topology = Topology { max_retries: 1000, ..topology };
        let (mut simulation, seen) = simulate(&topology, seed, || numbers(50), (3, 0.02));
        simulation.network_faults.lost = 0.02;
        simulation.finish().unwrap();
        let mut seen = sorted(&seen);
        seen.dedup();
        assert!(seen == leaves(50, 3) && simulation.total("numbers").replayed > 0);
    }
}

#[test]
fn a_drain_empties_the_loop() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let guarantee = rng.choice([Guarantee::AtMostOnce, Guarantee::AtLeastOnce]).unwrap();
        let topology = random_loop(&mut rng, guarantee);
        let (mut simulation, seen) = simulate(&topology, seed, endless, (2, 0.0));
        simulation.run_for(millis(1));
        simulation.set_phase(Phase::Drain);
        simulation.finish().unwrap();
        let roots = simulation.total("numbers").emitted as i64;
        assert!(roots > 0 && sorted(&seen) == leaves(roots, 2));
    }
}

#[test]
fn an_idle_loop_uses_no_time() {
    let topology = random_loop(&mut Rng::with_seed(1), Guarantee::AtLeastOnce);
    let source = || numbers_then(10, Next::Idle);
    let (mut simulation, seen) = simulate(&topology, 1, source, (2, 0.0));
    simulation.run_for(seconds(100));
    let before = simulation.wake_ups;
    simulation.run_for(seconds(100));
    assert_eq!((seen.borrow().len(), simulation.wake_ups), (40, before));
}

#[test]
fn a_tuple_that_loops_for_ever_is_one_dead_letter_at_the_limit() {
    for guarantee in [Guarantee::AtMostOnce, Guarantee::AtLeastOnce] {
        let back = Input { max_loops: Some(7), ..shuffled(1) };
        let components = vec![
            spout("numbers", 1),
            bolt("spin", 3, [shuffled(0), back]),
            bolt("letters", 1, [dead_letters()]),
        ];
        let topology = Topology { workers: 2, guarantee: guarantee.into(), ..topology(components) };
        let letters = Shared::default();
        let mut simulation = Simulation::new(&topology, 1, |id, _| match id {
            "numbers" => numbers(3),
            "spin" => pass(millis(1)),
            _ => collect_letters(&letters),
        });
        simulation.finish().unwrap();
        assert_eq!(sorted(&letters), [0, 1, 2].map(|n| letter(n, "spin", "looped", 1)));
        assert_eq!(simulation.total("spin").received, 3 * 8);
    }
}
