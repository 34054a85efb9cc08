//! Replays on their way to a bolt that upserts.

use std::collections::BTreeMap;

use gale_proto::component::Source;
use gale_proto::{Code, Component, Field, Grouping, Topology};
use gale_tuple::abi::{Action, Anchors};

use super::scripts::*;
use super::simulation::{NetworkFaults, Simulation};
use super::sketch::*;

const COUNT: i64 = 2000;
const KEYS: i64 = 7;

/// The values that each key has had, in order.
type Table = Shared<BTreeMap<i64, Vec<i64>>>;

/// numbers → work → save, where `work` emits a key and a value. Beside them, `side` fails tuples.
fn simulation(
    grouping: Grouping,
    work: Script,
    side: Script,
    table: &Table,
    seed: u64,
) -> Simulation {
    let mut worker = bolt("work", 1, [from(0, grouping)]);
    worker.streams[0].fields.push(Field { name: "value".into(), holds: "any".into() });
    let components = vec![
        spout("numbers", 1),
        Component { source: Some(Source::Code(Code::default())), ..worker },
        Component { upsert_key: vec!["n".into()], ..bolt("save", 2, [from(1, Grouping::Fields)]) },
        bolt("side", 1, [shuffled(0)]),
    ];
    let topology = Topology { max_retries: 50, workers: 2, ..topology(components) };
    let (mut work, mut side) = (Some(work), Some(side));
    let mut simulation = Simulation::new(&topology, seed, |id, _| match id {
        "numbers" => numbers(COUNT),
        "work" => work.take().unwrap(),
        "side" => side.take().unwrap(),
        _ => {
            let table = table.clone();
            each(move |_, row, _| {
                table.borrow_mut().entry(number(row)).or_default().push(row.get(1).unwrap());
            })
        }
    });
    simulation.network_faults = NetworkFaults { jitter: millis(3), ..NetworkFaults::default() };
    simulation
}

/// A bolt that fails one tuple in `odds`, and emits what `answer` makes of every other tuple.
fn flaky(odds: u32, mut answer: impl FnMut(i64) -> Option<(i64, i64)> + 'static) -> Script {
    each(move |id, row, turn| {
        turn.took += millis(1);
        if fastrand::u32(..odds) == 0 {
            turn.out.actions.push(Action::Fail(id, "by chance".into()));
        } else if let Some(row) = answer(number(row)) {
            turn.out.emit(0, Anchors::One(id), row);
        }
    })
}

fn latest(n: i64) -> Option<(i64, i64)> {
    Some((n % KEYS, n))
}

#[track_caller]
fn assert_each_key_ends_on_its_last_number(table: &Table, seed: u64) {
    let last = Vec::from_iter(table.borrow().values().map(|values| *values.last().unwrap()));
    let expected = (0..KEYS).map(|key| (0..COUNT).rfind(|n| n % KEYS == key).unwrap());
    assert_eq!(last, Vec::from_iter(expected), "seed {seed}");
}

#[test]
fn no_failure_before_or_beside_an_upsert_puts_an_older_row_over_a_newer_one() {
    // A bolt that is grouped by fields may keep totals, so only its repeats are known to be stale.
    for (grouping, odds) in [(Grouping::Shuffle, 10), (Grouping::Fields, u32::MAX)] {
        for seed in 0..10 {
            let table = Table::default();
            simulation(grouping, flaky(odds, latest), flaky(10, |_| None), &table, seed)
                .finish()
                .unwrap();
            assert!(table.borrow().values().all(|values| values.is_sorted()), "seed {seed}");
            assert_each_key_ends_on_its_last_number(&table, seed);
        }
    }
}

#[test]
fn after_a_switch_the_rows_that_had_overtaken_a_replay_follow_it_again() {
    for seed in 0..20 {
        let (table, mut rng) = (Table::default(), fastrand::Rng::with_seed(seed));
        let mut simulation =
            simulation(Grouping::Shuffle, flaky(10, latest), flaky(10, |_| None), &table, seed);
        while simulation.position() < COUNT && simulation.now < seconds(60) {
            simulation.run_for(millis(rng.u64(..1500)));
            simulation.switch();
        }
        simulation.finish().unwrap();
        assert_each_key_ends_on_its_last_number(&table, seed);
    }
}

#[test]
fn a_running_total_that_a_replay_has_raised_is_written() {
    for seed in 0..10 {
        let (table, mut totals) = (Table::default(), [0; KEYS as usize]);
        let count = flaky(10, move |n| {
            totals[(n % KEYS) as usize] += 1;
            Some((n % KEYS, totals[(n % KEYS) as usize]))
        });
        simulation(Grouping::Fields, count, flaky(u32::MAX, |_| None), &table, seed)
            .finish()
            .unwrap();
        let total: i64 = table.borrow().values().map(|values| values.last().unwrap()).sum();
        assert_eq!(total, COUNT, "seed {seed}");
    }
}
