//! Tries, back-off, dead letters, flushes and the end of a run.

use std::time::Duration;

use gale_operator::{Fault, Next};
use gale_proto::{Guarantee, Phase, Topology};
use gale_tuple::abi::{Action, Anchors};

use super::scripts::*;
use super::simulation::Simulation;
use super::sketch::*;
use crate::error::TaskError;
use crate::flow::BoltCall;

/// numbers → work → sink, and a bolt for dead letters.
fn chain() -> Topology {
    topology(vec![
        spout("numbers", 1),
        bolt("work", 1, [shuffled(0)]),
        bolt("sink", 1, [shuffled(1)]),
        bolt("letters", 1, [dead_letters()]),
    ])
}

struct Chain {
    simulation: Simulation,
    arrived: Shared<Vec<i64>>,
    letters: Shared<Vec<Letter>>,
}

fn start(topology: &Topology, source: Script, work: Script) -> Chain {
    let (arrived, letters) = (Shared::default(), Shared::default());
    let (mut source, mut work) = (Some(source), Some(work));
    let simulation = Simulation::new(topology, 1, |id, _| match id {
        "numbers" => source.take().unwrap(),
        "work" => work.take().unwrap(),
        "sink" => collect(&arrived),
        _ => collect_letters(&letters),
    });
    Chain { simulation, arrived, letters }
}

fn run(topology: &Topology, count: i64, work: Script) -> Chain {
    let mut chain = start(topology, numbers(count), work);
    chain.simulation.finish().unwrap();
    chain
}

fn all_but(count: i64, missing: i64) -> Vec<i64> {
    (0..count).filter(|n| *n != missing).collect()
}

fn failing_on(poison: i64, tries: &Shared<Vec<Duration>>) -> Script {
    let tries = tries.clone();
    each(move |id, row, turn| {
        if number(row) != poison {
            return turn.out.emit(0, Anchors::One(id), row);
        }
        tries.borrow_mut().push(turn.now);
        turn.out.actions.push(Action::Fail(id, "no good".into()));
    })
}

/// Holds inputs until it has `size` or is flushed, and then emits how many it had.
fn batching(size: usize) -> Script {
    let mut held = Vec::new();
    Script::Bolt(Box::new(move |call, turn| {
        if let BoltCall::Process(slice) = call {
            held.extend(slice.inputs(0).iter().map(|(id, ..)| id));
            turn.out.actions.extend(slice.inputs(0).iter().map(|(id, ..)| Action::Hold(id)));
        }
        while held.len() >= size || (matches!(call, BoltCall::Flush { .. }) && !held.is_empty()) {
            let batch: Vec<_> = held.drain(..size.min(held.len())).collect();
            turn.out.emit(0, Anchors::Many(batch.clone().into()), (batch.len() as i64,));
            turn.out.actions.extend(batch.into_iter().map(Action::Ack));
        }
        Ok(())
    }))
}

#[test]
fn a_failing_tuple_is_replayed_with_back_off_and_is_then_a_dead_letter() {
    let tries = Shared::default();
    let mut chain = run(&chain(), 100, failing_on(13, &tries));
    let waits: Vec<_> = tries.borrow().windows(2).map(|at| (at[1] - at[0]).as_millis()).collect();
    assert_eq!(waits, [10, 20, 40, 80, 160]);
    assert_eq!(*chain.letters.borrow(), [letter(13, "work", "failed", 6)]);
    assert_eq!(sorted(&chain.arrived), all_but(100, 13));
    let spout = chain.simulation.total("numbers");
    assert_eq!((spout.acked, spout.replayed), (100, 5));
}

#[test]
fn with_no_handler_a_dead_letter_stops_the_run_with_its_cause() {
    let mut topology = chain();
    topology.components.pop();
    let mut chain = start(&topology, numbers(100), failing_on(13, &Shared::default()));
    let Err(TaskError::Unhandled(cause)) = chain.simulation.finish() else { panic!("it went on") };
    assert!(cause.starts_with("`work` gave up on a tuple after 6 tries: no good"), "{cause}");
    assert!(cause.contains("n=13"), "{cause}");
}

#[test]
fn a_root_is_acked_only_when_its_dead_letter_is() {
    let mut simulation = Simulation::new(&chain(), 1, |id, _| match id {
        "numbers" => numbers(1),
        "work" => each(|id, _, turn| turn.out.actions.push(Action::Reject(id, "no".into()))),
        _ => each(|_, _, turn| turn.took += seconds(5)),
    });
    simulation.run_for(seconds(4));
    assert_eq!((simulation.total("numbers").acked, simulation.total("numbers").pending), (0, 1));
    simulation.finish().unwrap();
    assert_eq!((simulation.total("numbers").acked, simulation.total("work").received), (1, 1));
}

#[test]
fn only_the_tuple_that_crashes_a_bolt_is_charged() {
    let topology = Topology { max_retries: 1, ..chain() };
    let crashing = try_each(|id, row, turn| {
        turn.out.emit(0, Anchors::One(id), row);
        if number(row) == 700 { Err(Fault::Crashed("boom".into())) } else { Ok(()) }
    });
    let mut chain = run(&topology, 1000, crashing);
    assert_eq!(*chain.letters.borrow(), [letter(700, "work", "crashed", 2)]);
    assert_eq!(sorted(&chain.arrived), all_but(1000, 700));
    assert_eq!(chain.simulation.total("numbers").replayed, 1);
}

#[test]
fn tuples_of_one_tree_that_each_fail_once_do_not_use_up_each_others_tries() {
    let mut topology = Topology { max_retries: 1, ..chain() };
    topology.components.pop();
    let mut next_to_fail = 0;
    let mut simulation = Simulation::new(&topology, 1, |id, _| match id {
        "numbers" => numbers(1),
        "work" => each(|id, _, turn| (0..9).for_each(|n| turn.out.emit(0, Anchors::One(id), (n,)))),
        _ => each(move |id, row, turn| {
            if number(row) == next_to_fail / 9 {
                turn.out.actions.push(Action::Fail(id, "once".into()));
            }
            next_to_fail += 1;
        }),
    });
    simulation.finish().unwrap();
    assert_eq!(simulation.total("numbers").replayed, 9);
}

#[test]
fn retry_is_back_pressure_however_long_it_lasts() {
    let waiting = try_each(|id, row, turn| {
        if number(row) >= 500 && turn.now < seconds(3600) {
            return Err(Fault::Retry("the service is down".into()));
        }
        turn.out.emit(0, Anchors::One(id), row);
        Ok(())
    });
    let mut chain = run(&Topology { max_retries: 0, ..chain() }, 5000, waiting);
    assert_eq!(*chain.arrived.borrow(), (0..5000).collect::<Vec<_>>());
    assert_eq!(chain.simulation.total("numbers").timed_out, 0);
    assert!(chain.simulation.now < seconds(3611) && chain.simulation.total("work").retries < 400);
}

#[test]
fn at_most_once_only_counts_a_failure() {
    let topology = Topology { guarantee: Guarantee::AtMostOnce.into(), ..chain() };
    let mut chain = run(&topology, 100, failing_on(13, &Shared::default()));
    assert_eq!(*chain.arrived.borrow(), all_but(100, 13));
    assert_eq!((chain.simulation.total("work").failed, chain.letters.borrow().len()), (1, 0));
}

#[test]
fn a_bolt_that_batches_100_finishes_when_the_input_has_40() {
    let chain = run(&chain(), 40, batching(100));
    assert_eq!(*chain.arrived.borrow(), [40]);
    assert!(chain.simulation.now < millis(100));
}

#[test]
fn batches_stay_whole_while_input_flows() {
    let chain = run(&chain(), 1040, batching(100));
    assert_eq!(*chain.arrived.borrow(), [[100; 10].as_slice(), &[40]].concat());
}

#[test]
fn a_batch_larger_than_max_pending_is_flushed_without_a_timeout() {
    let mut chain = run(&Topology { max_pending: Some(10), ..chain() }, 40, batching(100));
    assert_eq!(*chain.arrived.borrow(), [10; 4]);
    assert!(chain.simulation.now < seconds(1) && chain.simulation.total("numbers").replayed == 0);
}

#[test]
fn tuples_held_while_the_spout_is_idle_are_flushed_before_they_time_out() {
    let mut chain = start(&chain(), numbers_then(3, Next::Idle), batching(100));
    chain.simulation.run_for(seconds(60));
    assert_eq!(*chain.arrived.borrow(), [3]);
    assert_eq!(chain.simulation.total("numbers").timed_out, 0);
}

#[test]
fn what_a_tick_or_finish_emits_is_replayed_too() {
    let mut topology = chain();
    topology.components[1].tick_micros = Some(1_000_000);
    let arrived = Shared::<Vec<i64>>::default();
    let mut simulation = Simulation::new(&topology, 1, |id, _| match id {
        "numbers" => numbers(3),
        "work" => Script::Bolt(Box::new(|call, turn| {
            match call {
                BoltCall::Process(_) => turn.took += millis(600),
                BoltCall::Tick => turn.out.emit(0, Anchors::None, (-1,)),
                BoltCall::Finish => turn.out.emit(0, Anchors::None, (-2,)),
                _ => {}
            }
            Ok(())
        })),
        _ => {
            let arrived = arrived.clone();
            each(move |id, row, turn| {
                if !arrived.borrow().contains(&number(row)) {
                    turn.out.actions.push(Action::Fail(id, "not the first time".into()));
                }
                arrived.borrow_mut().push(number(row));
            })
        }
    });
    simulation.finish().unwrap();
    assert_eq!(sorted(&arrived), [-2, -2, -1, -1]);
}

#[test]
fn finish_follows_in_graph_order_and_only_at_the_end_of_input() {
    for (source, expected) in [(numbers(5), &["work", "sink"][..]), (endless(), &[])] {
        let (finished, mut source) = (Shared::<Vec<String>>::default(), Some(source));
        let mut topology = chain();
        topology.components.pop();
        let mut simulation = Simulation::new(&topology, 1, |id, _| {
            let (finished, id) = (finished.clone(), id.to_owned());
            source.take().unwrap_or(Script::Bolt(Box::new(move |call, turn| {
                turn.took += millis(if id == "work" { 9 } else { 0 });
                finished.borrow_mut().extend(matches!(call, BoltCall::Finish).then(|| id.clone()));
                Ok(())
            })))
        });
        simulation.run_for(seconds(1));
        simulation.set_phase(Phase::Drain);
        simulation.finish().unwrap();
        assert_eq!(*finished.borrow(), expected);
        assert_eq!(simulation.total("numbers").acked, simulation.total("numbers").emitted);
    }
}

#[test]
fn replays_do_not_snowball_when_a_bolt_turns_slow() {
    let turning = each(|_, _, turn| {
        turn.took += if turn.now < millis(50) { Duration::from_micros(10) } else { millis(100) };
    });
    let mut chain = run(&chain(), 10_000, turning);
    let work = chain.simulation.total("work");
    assert!(work.expired > 0, "nothing timed out in the queue");
    assert!(work.received < 13_000, "{work:?}");
    assert_eq!(chain.letters.borrow().len(), 0);
}

#[test]
fn an_overdue_tuple_that_then_crashes_its_bolt_is_failed_once() {
    let topology = Topology { max_retries: 0, ..chain() };
    let work = try_each(|_, _, turn| {
        turn.took = seconds(30) + millis(1);
        Err(Fault::Crashed("it hung".into()))
    });
    let mut chain = run(&topology, 1, work);
    assert_eq!(chain.letters.take(), [letter(0, "work", "timed-out", 1)]);
    let counters = chain.simulation.total("work");
    assert_eq!((counters.timed_out, counters.failed, counters.restarts), (1, 0, 1));
}

#[test]
fn an_overdue_tuple_whose_call_then_returns_is_acked_or_failed_once_however_the_call_ends() {
    for (ending, max_retries) in (0..5).flat_map(|ending| [(ending, 0), (ending, 1)]) {
        let components = vec![
            spout("numbers", 1),
            bolt("split", 1, [shuffled(0)]),
            bolt("work", 1, [shuffled(1)]),
            bolt("sink", 1, [shuffled(2)]),
            bolt("letters", 1, [dead_letters()]),
        ];
        let split =
            || each(|id, _, turn| (0..3).for_each(|n| turn.out.emit(0, Anchors::One(id), (n,))));
        let work = move || {
            try_each(move |id, row, turn| {
                let is_slow = number(row) == 0;
                turn.took += if is_slow { seconds(30) + millis(500) } else { millis(200) };
                match ending {
                    1 if is_slow => turn.out.actions.push(Action::Reject(id, "no".into())),
                    2 if is_slow => turn.out.actions.push(Action::Hold(id)),
                    // Trees do not age after this, so no later try could be overdue.
                    3 if is_slow && max_retries == 0 => return Err(Fault::Retry("not yet".into())),
                    4 if is_slow => {}
                    _ => turn.out.emit(0, Anchors::One(id), row),
                }
                Ok(())
            })
        };
        let (arrived, letters) = (Shared::default(), Shared::default());
        let mut simulation = Simulation::new(
            &Topology { max_retries, ..topology(components) },
            1,
            |id, _| match id {
                "numbers" => numbers(1),
                "split" => split(),
                "work" => work(),
                "sink" => collect(&arrived),
                _ => collect_letters(&letters),
            },
        );
        simulation.finish().unwrap();
        let expected = [letter(0, "work", "timed-out", i64::from(max_retries) + 1)];
        assert_eq!(letters.take(), expected, "ending {ending}");
        assert_eq!(
            std::collections::BTreeSet::from_iter(arrived.take()),
            [1, 2].into(),
            "ending {ending}"
        );
    }
}

#[test]
fn after_a_drain_has_run_out_of_time_each_tick_and_flush_has_arrived_or_is_a_dead_letter() {
    for seed in 0..30 {
        let (mut rng, mut topology) = (fastrand::Rng::with_seed(seed), chain());
        topology.components[1].tick_micros = Some(10_000);
        let (emitted, arrived, letters) =
            (Shared::<i64>::default(), Shared::<Vec<i64>>::default(), Shared::default());
        let (each_time, down_from) = (rng.i64(1..400), millis(rng.u64(..300)));
        let work = |emitted: Shared<i64>| {
            Script::Bolt(Box::new(move |call, turn| {
                if matches!(call, BoltCall::Tick | BoltCall::Flush { .. }) {
                    let first = emitted.replace_with(|count| *count + each_time);
                    (first..first + each_time).for_each(|n| turn.out.emit(0, Anchors::None, (n,)));
                    turn.took = millis(3);
                }
                Ok(())
            }))
        };
        let sink = |arrived: Shared<Vec<i64>>| {
            try_each(move |_, row, turn| match turn.now < down_from {
                true => {
                    arrived.borrow_mut().push(number(row));
                    Ok(())
                }
                false => Err(Fault::Retry("it is down".into())),
            })
        };
        let mut simulation = Simulation::new(&topology, seed, |id, _| match id {
            "numbers" => numbers_then(10, Next::Idle),
            "work" => work(emitted.clone()),
            "sink" => sink(arrived.clone()),
            _ => collect_letters(&letters),
        });
        simulation.run_for(millis(rng.u64(300..500)));
        simulation.set_phase(Phase::Drain);
        simulation.run_for(millis(rng.u64(..50)));
        assert!(!simulation.abandon_for(seconds(5)), "seed {seed}");
        let letters = letters.take();
        assert!(
            !letters.is_empty() && letters.iter().all(|it| it.component == "sink"),
            "seed {seed}"
        );
        let all = std::collections::BTreeSet::from_iter(
            letters.iter().map(|it| it.n).chain(arrived.take()),
        );
        assert!(all.into_iter().eq(0..emitted.take()), "seed {seed}");
    }
}

#[test]
fn a_call_that_stops_short_goes_on_before_any_other_and_only_as_its_output_leaves() {
    const PARTS: usize = 200;
    let (arrived, mut left) = (Shared::<Vec<i64>>::default(), 0);
    let (seen, mut emitted) = (arrived.clone(), 0);
    let mut work = Some(Script::Bolt(Box::new(move |call, turn| {
        match call {
            BoltCall::Process(_) | BoltCall::Finish if left == 0 => left = PARTS,
            BoltCall::Wake | BoltCall::Finish => {}
            _ => return (left == 0).then_some(()).ok_or(Fault::Fatal(format!("{call:?}"))),
        }
        assert!(emitted - seen.borrow().len() < 100);
        turn.out.emit(0, Anchors::None, (0,));
        (left, emitted) = (left - 1, emitted + 1);
        (turn.out.taken, turn.out.has_more) = (Some(1), left > 0);
        Ok(())
    })));
    let mut topology = Topology { max_pending: Some(4), ..chain() };
    topology.components[1].tick_micros = Some(1000);
    let mut simulation = Simulation::new(&topology, 1, |id, _| match id {
        "numbers" => numbers(3),
        "work" => work.take().unwrap(),
        _ => {
            let arrived = arrived.clone();
            each(move |_, row, turn| {
                turn.took += millis(1);
                arrived.borrow_mut().push(number(row));
            })
        }
    });
    simulation.finish().unwrap();
    assert_eq!(arrived.borrow().len(), 4 * PARTS);
}
