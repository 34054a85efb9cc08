//! Who gets what, under each grouping.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gale_proto::{Grouping, Input, Topology};
use gale_tuple::abi::{Action, Anchors, Emit};
use gale_tuple::{EncodeRow, Field};

use super::scripts::{
    Shared, collect_letters, each, endless, letter, number, numbers, pass, sorted,
};
use super::simulation::Simulation;
use super::sketch::{bolt, dead_letters, from, millis, shuffled, spout, topology};

const TUPLES: i64 = 1200;

/// One tuple, as its receiver saw it.
#[derive(Clone, Copy)]
struct Seen {
    key: i64,
    sender: u32,
    /// Counts up for each sender.
    order: i64,
    receiver: u32,
}

struct Run {
    seen: Vec<Seen>,
    senders: u32,
    receivers: u32,
    workers: u32,
}

/// Senders turn each number into one of 20 keys, of which the first is hot.
fn run(grouping: Grouping, seed: u64) -> Run {
    let mut rng = Rng::with_seed(seed);
    let (senders, receivers, workers) = (rng.u32(1..4), rng.u32(2..7), rng.u32(1..4));
    let mut send = bolt("send", senders, [shuffled(0)]);
    let extra = ["sender", "order"].map(Field::any);
    let extra = extra.map(|it| gale_proto::Field { name: it.name, holds: it.holds.name().into() });
    send.streams[0].fields.extend(extra);
    let components =
        vec![spout("numbers", 1), send, bolt("receive", receivers, [from(1, grouping)])];
    let (topology, seen) =
        (Topology { workers, ..topology(components) }, Shared::<Vec<_>>::default());
    let mut simulation = Simulation::new(&topology, seed, |id, task| match id {
        "numbers" => numbers(TUPLES),
        "send" => {
            let mut order = 0;
            each(move |id, row, turn| {
                let key = if number(row) % 2 == 0 { 0 } else { number(row) / 2 % 20 };
                order += 1;
                (key, task, order).encode_row(&mut turn.out.rows);
                turn.out.ends.push(turn.out.rows.len() as u32);
                let task = (grouping == Grouping::Direct).then_some(key as u32 % receivers);
                let emit = Emit { stream: 0, count: 1, anchors: Anchors::One(id), task };
                turn.out.actions.push(Action::Emit(emit));
            })
        }
        _ => {
            let seen = seen.clone();
            each(move |_, row, _| {
                let (sender, order) = (row.get(1).unwrap(), row.get(2).unwrap());
                seen.borrow_mut().push(Seen { key: number(row), sender, order, receiver: task });
            })
        }
    });
    simulation.network_faults.jitter = millis(1);
    simulation.finish().unwrap();
    let run = Run { seen: seen.take(), senders, receivers, workers };
    run.check_order_and_count(if grouping == Grouping::All { receivers } else { 1 });
    run
}

impl Run {
    fn check_order_and_count(&self, copies: u32) {
        let (mut last, mut counts) = (BTreeMap::new(), BTreeMap::<_, u32>::new());
        for tuple in &self.seen {
            let before = last.insert((tuple.sender, tuple.receiver), tuple.order);
            assert!(before < Some(tuple.order), "a link reordered its tuples");
            *counts.entry((tuple.sender, tuple.order)).or_default() += 1;
        }
        assert_eq!(counts.len() as i64, TUPLES);
        assert!(counts.values().all(|count| *count == copies));
    }

    fn receivers_of(&self, wanted: impl Fn(&Seen) -> bool) -> BTreeSet<u32> {
        self.seen.iter().filter(|tuple| wanted(tuple)).map(|tuple| tuple.receiver).collect()
    }
}

fn runs(grouping: Grouping) -> impl Iterator<Item = Run> {
    (0..20).map(move |seed| run(grouping, seed))
}

#[test]
fn shuffle_is_even_while_all_keep_up() {
    for run in runs(Grouping::Shuffle) {
        for task in 0..run.receivers {
            let count = run.seen.iter().filter(|tuple| tuple.receiver == task).count() as f64;
            let share = count * f64::from(run.receivers) / TUPLES as f64;
            assert!((0.9..1.1).contains(&share), "task {task} got {share} of its share");
        }
    }
}

#[test]
fn local_or_shuffle_stays_in_the_senders_worker_if_it_can() {
    for run in runs(Grouping::LocalOrShuffle) {
        for sender in 0..run.senders {
            let is_local =
                |task: &u32| (1 + run.senders + task) % run.workers == (1 + sender) % run.workers;
            let local: BTreeSet<u32> = (0..run.receivers).filter(is_local).collect();
            let expected = if local.is_empty() { (0..run.receivers).collect() } else { local };
            assert_eq!(run.receivers_of(|tuple| tuple.sender == sender), expected);
        }
    }
}

#[test]
fn fields_gives_each_key_one_task_whoever_sends_it() {
    let mut owners = BTreeMap::new();
    for run in runs(Grouping::Fields) {
        for tuple in &run.seen {
            let owner = owners.entry((run.receivers, tuple.key)).or_insert(tuple.receiver);
            assert_eq!(*owner, tuple.receiver);
        }
        assert!(run.receivers_of(|_| true).len() > 1);
    }
}

#[test]
fn partial_key_gives_each_key_two_tasks_at_most_and_splits_a_hot_one() {
    for run in runs(Grouping::PartialKey) {
        assert!((1..20).all(|key| run.receivers_of(|tuple| tuple.key == key).len() <= 2));
        assert_eq!(run.receivers_of(|tuple| tuple.key == 0).len(), 2);
    }
}

#[test]
fn all_reaches_every_task_and_global_only_the_first() {
    assert!(
        runs(Grouping::All).all(|run| run.receivers_of(|_| true).len() as u32 == run.receivers)
    );
    assert!(runs(Grouping::Global).all(|run| run.receivers_of(|_| true) == [0].into()));
}

#[test]
fn direct_reaches_the_task_that_the_sender_names() {
    for run in runs(Grouping::Direct) {
        assert!(run.seen.iter().all(|tuple| tuple.receiver == tuple.key as u32 % run.receivers));
    }
}

#[test]
fn custom_reaches_the_tasks_that_its_expression_gives_and_a_wrong_index_is_a_dead_letter() {
    let task = "n == 4 ? [] : n == 5 ? [0, tasks - 1, 0] : n == 6 ? [1, -1] : n == 7 ? [1 / (n - 7)] : [n]";
    let custom = Input { task: Some(task.into()), ..from(0, Grouping::Custom) };
    let components = vec![
        spout("numbers", 1),
        bolt("receive", 3, [custom]),
        bolt("letters", 1, [dead_letters()]),
    ];
    let (seen, letters) = (Shared::<Vec<_>>::default(), Shared::default());
    let topology = Topology { workers: 2, ..topology(components) };
    let mut simulation = Simulation::new(&topology, 1, |id, task| match (id, seen.clone()) {
        ("numbers", _) => numbers(8),
        ("receive", seen) => each(move |_, row, _| seen.borrow_mut().push((number(row), task))),
        _ => collect_letters(&letters),
    });
    simulation.finish().unwrap();
    assert_eq!(sorted(&seen), [(0, 0), (1, 1), (2, 2), (5, 0), (5, 2)]);
    assert_eq!(sorted(&letters), [3, 6, 7].map(|n| letter(n, "receive", "unroutable", 1)));
    assert_eq!(simulation.total("numbers").replayed, 0);
}

#[test]
fn the_tasks_of_a_slow_bolt_with_keys_work_at_the_same_time() {
    for (cost, senders) in [(millis(5), 1), (millis(100), 1), (millis(20), 4)] {
        let slow = bolt("slow", 8, [from(0, Grouping::Fields)]);
        let mut simulation = Simulation::new(
            &topology(vec![spout("numbers", senders), slow]),
            1,
            |id, _| match id {
                "numbers" => endless(),
                _ => pass(cost),
            },
        );
        simulation.run_for(cost * 1000);
        let slow = simulation.total("slow");
        assert!(
            slow.received > 6000 && simulation.total("numbers").timed_out == 0,
            "{cost:?}: {slow:?}"
        );
    }
}

#[test]
fn a_bolt_that_takes_a_quarter_of_the_timeout_keeps_its_tasks_busy_and_times_nothing_out() {
    for tasks in [1, 3, 16] {
        let topology = topology(vec![spout("numbers", 1), bolt("slow", tasks, [shuffled(0)])]);
        let mut simulation = Simulation::new(&topology, 1, |id, _| match id {
            "numbers" => endless(),
            _ => pass(millis(7000)),
        });
        simulation.run_for(millis(700_000));
        let (received, timed_out) =
            (simulation.total("slow").received, simulation.total("numbers").timed_out);
        assert!(
            received > 70 * u64::from(tasks) && timed_out == 0,
            "{tasks}: {received}, {timed_out}"
        );
    }
}
