//! What Storm's users report of its engine. Each number is an apache/storm issue.
//!
//! That a cycle is refused (7419) is tested in `gale-spec`.

use std::time::Duration;

use gale_operator::{Fault, Next};
use gale_proto::{Grouping, Guarantee, Topology};
use gale_tuple::abi::{Action, Anchors};

use super::scripts::*;
use super::simulation::Simulation;
use super::sketch::*;
use crate::flow::BoltCall;

fn two_bolts() -> Topology {
    let bolts = [bolt("first", 1, [shuffled(0)]), bolt("second", 1, [shuffled(1)])];
    topology([spout("numbers", 1)].into_iter().chain(bolts).collect())
}

fn behind_a_fast_spout(topology: &Topology, mut second: impl FnMut(u32) -> Script) -> Simulation {
    Simulation::new(topology, 1, |id, task| match id {
        "numbers" => endless(),
        "first" => pass(Duration::ZERO),
        _ => second(task),
    })
}

/// Reported as apache/storm#6141.
#[test]
fn a_fast_spout_and_a_slow_bolt_cause_no_timeout_and_no_growing_queue() {
    for cost in [millis(10), millis(300), seconds(3), seconds(9)] {
        let mut simulation = behind_a_fast_spout(&two_bolts(), |_| pass(cost));
        simulation.run_for(cost * 10_000);
        let (early, spout) = (simulation.peak_queued, simulation.total("numbers"));
        simulation.run_for(cost * 10_000);
        assert!(spout.acked > 9_900, "{cost:?}: {spout:?}");
        assert_eq!(simulation.total("numbers").timed_out, 0, "{cost:?}");
        assert!(simulation.peak_queued <= early * 5 / 4 && early < 2 << 20, "{cost:?}: {early}");
    }
}

/// Reported as apache/storm#5731.
#[test]
fn the_rate_recovers_each_of_1000_times_that_a_sink_stalls() {
    const COST: Duration = Duration::from_micros(200);
    let topology = Topology { backoff_max_micros: 10_000, ..two_bolts() };
    // Each second begins with a stall of 0.9 s: one long call, or else a run of `Retry`.
    let mut simulation = behind_a_fast_spout(&topology, |_| {
        try_each(|_, _, turn| {
            let now = turn.now + turn.took;
            match millis(900).checked_sub(Duration::from_nanos(now.subsec_nanos().into())) {
                Some(_) if now.as_secs() % 2 == 0 => return Err(Fault::Retry("down".into())),
                left => turn.took += left.unwrap_or_default() + COST,
            }
            Ok(())
        })
    });
    for round in 0..1000 {
        simulation.run_for(millis(940));
        let before = simulation.total("second").received;
        simulation.run_for(millis(60));
        // The count moves a call at a time, and a call has 20 tuples.
        let received = simulation.total("second").received;
        assert!(received - before >= 280, "round {round}: {} of 300", received - before);
        assert!(simulation.total("numbers").acked > before, "round {round}: the spout is stuck");
    }
    assert_eq!(simulation.total("numbers").timed_out, 0);
}

/// Reported as apache/storm#4363.
#[test]
fn a_timeout_is_counted_apart_from_a_failure_and_names_the_bolt_that_held_the_tuple() {
    let mut topology = Topology { max_retries: 2, ..two_bolts() };
    topology.components.push(bolt("letters", 1, [dead_letters()]));
    let letters = Shared::default();
    let mut simulation = Simulation::new(&topology, 1, |id, _| match id {
        "numbers" => numbers(50),
        "first" => each(|id, row, turn| match number(row) {
            7 => turn.out.actions.push(Action::Fail(id, "no".into())),
            _ => turn.out.emit(0, Anchors::One(id), row),
        }),
        "second" => each(|id, row, turn| {
            turn.out.actions.extend((number(row) == 9).then_some(Action::Hold(id)));
        }),
        _ => collect_letters(&letters),
    });
    simulation.finish().unwrap();
    let counts =
        ["first", "second"].map(|id| (simulation.total(id).failed, simulation.total(id).timed_out));
    assert_eq!(counts, [(3, 0), (0, 3)]);
    let expected = [letter(7, "first", "failed", 3), letter(9, "second", "timed-out", 3)];
    assert_eq!(sorted(&letters), expected);
}

/// Reported as apache/storm#4141.
#[test]
fn ticks_keep_time_with_full_queues_on_both_sides() {
    let mut topology = two_bolts();
    topology.components[1].tick_micros = Some(100_000);
    let ticks = Shared::<Vec<Duration>>::default();
    let mut simulation = Simulation::new(&topology, 1, |id, _| match (id, pass(millis(1) / 10)) {
        ("numbers", _) => endless(),
        ("first", Script::Bolt(mut process)) => {
            let ticks = ticks.clone();
            Script::Bolt(Box::new(move |call, turn| {
                if matches!(call, BoltCall::Tick) {
                    ticks.borrow_mut().push(turn.now);
                    turn.out.emit(0, Anchors::None, (-1,));
                }
                process(call, turn)
            }))
        }
        _ => pass(millis(1)),
    });
    simulation.run_for(millis(30_050));
    assert_eq!(ticks.borrow().len(), 300);
    for (count, time) in (1..).zip(ticks.borrow().iter()) {
        assert!(*time - millis(100) * count <= millis(5), "tick {count} ran at {time:?}");
    }
    assert!(simulation.total("second").received > 29_000);
}

/// Reported as apache/storm#4345.
#[test]
fn idle_tasks_never_wake() {
    let topology = topology(vec![spout("numbers", 1), bolt("wait", 199, [shuffled(0)])]);
    let mut simulation = Simulation::new(&topology, 1, |id, _| match id {
        "numbers" => numbers_then(1000, Next::Idle),
        _ => pass(millis(1)),
    });
    simulation.run_for(seconds(60));
    let wake_ups = simulation.wake_ups;
    simulation.run_for(seconds(3600));
    assert_eq!((simulation.total("numbers").acked, simulation.wake_ups), (1000, wake_ups));
}

/// Reported as apache/storm#7384.
#[test]
fn load_leaves_a_task_that_is_ten_times_slower() {
    let mut topology = two_bolts();
    topology.components[2].parallelism = 3;
    let mut simulation =
        behind_a_fast_spout(&topology, |task| pass(millis(if task == 0 { 10 } else { 1 })));
    simulation.run_for(seconds(20));
    let received: Vec<u64> =
        simulation.counters("second").iter().map(|task| task.received).collect();
    assert!(
        received[0] <= 2000 && received[1..].iter().all(|count| *count > 19_000),
        "{received:?}"
    );
}

/// Reported as apache/storm#3981.
#[test]
fn equal_byte_arrays_meet_in_one_task() {
    let mut topology = two_bolts();
    topology.components[1].parallelism = 3;
    topology.components[2] = bolt("second", 8, [from(1, Grouping::Fields)]);
    let mut simulation = Simulation::new(&topology, 1, |id, _| match id {
        "numbers" => numbers(300),
        _ => each(|id, _, turn| turn.out.emit(0, Anchors::One(id), (vec![7u8; 40],))),
    });
    simulation.finish().unwrap();
    assert_eq!(simulation.counters("second").iter().map(|task| task.received).max(), Some(300));
}

/// Reported as apache/storm#5062.
#[test]
fn a_bolt_that_never_acks_leaves_nothing_piling_up() {
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::AtMostOnce] {
        let topology =
            Topology { guarantee: guarantee.into(), max_retries: u32::MAX, ..two_bolts() };
        let mut simulation = behind_a_fast_spout(&topology, |_| {
            each(|id, _, turn| {
                turn.took += millis(5);
                turn.out.actions.push(Action::Hold(id));
            })
        });
        for _ in 0..100 {
            simulation.run_for(seconds(7));
            let kept = simulation.total("numbers").pending + simulation.total("second").pending;
            assert!(kept < 6100, "{guarantee:?}: {kept} tuples at {:?}", simulation.now);
        }
        assert!(simulation.total("second").timed_out > 10_000, "{:?}", simulation.total("second"));
    }
}
