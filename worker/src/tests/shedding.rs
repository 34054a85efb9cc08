//! A source that offers four times what its bolt can take.

use std::time::{Duration, Instant};

use gale_operator::Next;
use gale_proto::{Component, Guarantee, Topology};
use gale_tuple::abi::Anchors;

use super::scripts::{Script, Shared, each, number};
use super::simulation::Simulation;
use super::sketch::{bolt, millis, seconds, shuffled, spout, topology};
use crate::flow::SpoutCall;

const LATENCY: Duration = Duration::from_millis(200);

/// A spout with one number in each `gap`. The spout may say when the numbers were due, as `rate`
/// does and Kafka does not.
fn source(gap: Duration, start: Shared<Option<Instant>>) -> Script {
    let mut next = 0;
    Script::Spout(Box::new(move |call, turn| {
        let SpoutCall::Next { max } = call else { return Ok(None) };
        let due = (turn.now.div_duration_f64(gap) as i64 + 1).min(next + *max as i64);
        turn.out.due = start.borrow().map(|start| start + gap * next as u32);
        (next..due).for_each(|n| turn.out.emit(0, Anchors::None, (n,)));
        let has_run_dry = due < next + *max as i64;
        next = due;
        Ok(Some(if has_run_dry { Next::Idle } else { Next::More }))
    }))
}

/// The numbers that the bolt gets in 20 s at 2 ms each, with how old each is by then.
fn arrivals(gap: Duration, guarantee: Guarantee, tells_due: bool) -> (Vec<(i64, Duration)>, u64) {
    let numbers =
        Component { shed_micros: Some(LATENCY.as_micros() as u64), ..spout("numbers", 1) };
    let topology = Topology {
        guarantee: guarantee.into(),
        ..topology(vec![numbers, bolt("slow", 1, [shuffled(0)])])
    };
    let (seen, start) = (Shared::<Vec<_>>::default(), Shared::default());
    let mut simulation = Simulation::new(&topology, 1, |id, _| {
        let seen = seen.clone();
        match id {
            "numbers" => source(gap, start.clone()),
            _ => each(move |_, row, turn| {
                turn.took += millis(2);
                seen.borrow_mut()
                    .push((number(row), turn.now + turn.took - gap * number(row) as u32));
            }),
        }
    });
    *start.borrow_mut() = tells_due.then_some(simulation.start);
    while simulation.now < seconds(20) {
        simulation.run_for(millis(1));
        simulation.wake_spout();
    }
    (seen.take(), simulation.total("numbers").shed)
}

#[test]
fn overload_is_shed_so_that_the_latency_holds_and_the_bolt_stays_busy() {
    for guarantee in [Guarantee::AtLeastOnce, Guarantee::AtMostOnce] {
        for tells_due in [true, false] {
            let (seen, shed) = arrivals(Duration::from_micros(500), guarantee, tells_due);
            let case = format!("{guarantee:?}, {tells_due}: {} seen, {shed} shed", seen.len());
            let oldest = seen.iter().skip(1000).map(|(_, age)| *age).max().unwrap();
            assert!(oldest <= LATENCY, "{case}, {oldest:?}");
            assert!(
                seen.len() > 9000 && (39_500..=40_001).contains(&(seen.len() as u64 + shed)),
                "{case}"
            );
            let fourths =
                seen.iter().filter(|(n, _)| n % 4 == 0).count() as f64 / seen.len() as f64;
            assert!((0.22..0.28).contains(&fourths), "{case}, {fourths}");
        }
    }
}

#[test]
fn nothing_is_shed_while_the_bolt_keeps_up() {
    for tells_due in [true, false] {
        let (seen, shed) = arrivals(Duration::from_micros(2200), Guarantee::AtLeastOnce, tells_due);
        assert!(shed == 0 && seen.len() > 9000, "{shed}");
    }
}
