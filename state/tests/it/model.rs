//! State that spills all the time must answer exactly as state that stays in memory does.

use fastrand::Rng;
use gale_state::{Cell, Fired, KeyState, TimerDomain};
use gale_tuple::abi::StateOp;
use gale_tuple::{Time, Value};

use crate::rig::{Checkpoint, Disk, Task};

/// Makes one random call, and returns all that the guest was told.
fn random_call(task: &mut Task, mut rng: Rng) -> Vec<Value> {
    // Some keys are longer than a file's keys may be, and differ only at their ends.
    let key = match rng.u32(..150) {
        long @ ..3 => {
            Value::from("k".repeat(if long == 0 { 70_000 } else { 1200 }) + &long.to_string())
        }
        short => i64::from(short).into(),
    };
    let (is_short, mut told) = (matches!(key, Value::Int(_)), vec![task.begin(key).unwrap()]);
    let ttl = |rng: &mut Rng| rng.bool().then(|| rng.i64(1..400));
    for _ in 0..rng.u8(..6) {
        let (entry, item, ttl) =
            (rng.u8(..6).to_string(), "v".repeat(rng.usize(..40)), ttl(&mut rng));
        let (due, is_event_time) = (Time(task.now.0 / 20 * 20 + 20 * rng.i64(-1..9)), rng.bool());
        told.push(match rng.u8(..16) {
            0..3 => task.ask(StateOp::ListAppend, &[&"list", &item, &ttl]),
            3 => task.ask(StateOp::ListDropFirst, &[&"list", &rng.i64(0..3)]),
            4 => task.ask(StateOp::ListRead, &[&"list", &rng.i64(0..2)]),
            5..8 => task.ask(StateOp::MapPut, &[&"map", &entry, &item, &ttl]),
            8 => task.ask(StateOp::MapPut, &[&"map", &entry, &Value::Null, &ttl]),
            9 => task.ask(StateOp::MapGet, &[&"map", &entry]),
            10 => task.ask(StateOp::MapRead, &[&"map", &0]),
            11 if rng.bool() => task.ask(StateOp::MapClear, &[&"map"]),
            11 => task.ask(StateOp::ListClear, &[&"list"]),
            // Files order long keys by their hashes, so those must not share a time.
            12..15 if !is_short => {
                let length = task.ask(StateOp::Key, &[]).as_list().unwrap()[0].clone();
                let last = length.as_str().unwrap().bytes().last().unwrap();
                task.ask(StateOp::SetTimer, &[&Time(due.0 + i64::from(last) - 47), &is_event_time])
            }
            12..15 => task.ask(StateOp::SetTimer, &[&due, &is_event_time]),
            _ => task.ask(StateOp::CancelTimer, &[&due, &is_event_time]),
        });
    }
    match rng.u8(..8) {
        0 => task.call.abort(&mut task.state.lock()),
        1 => task.commit(Some((Value::Null, None))),
        2..6 => task.commit(Some((rng.i64(0..300).into(), ttl(&mut rng)))),
        _ => task.commit(None),
    }
    told
}

fn rows(fired: Vec<Fired>) -> Vec<Value> {
    fired.into_iter().map(|it| format!("{:?} {:?}", it.row, it.stamp).into()).collect()
}

fn random_step(task: &mut Task, mut rng: Rng) -> Vec<Value> {
    task.now.0 += 1;
    let told = match rng.u16(..1000) {
        0..20 => rows(task.state.lock().take_timers(TimerDomain::Event, task.now)),
        20..40 => rows(task.state.lock().take_timers(TimerDomain::Wall, task.now)),
        40..50 => {
            task.state.lock().expire(task.now);
            Vec::new()
        }
        50 => {
            let mut told = Vec::new();
            loop {
                let fired = rows(task.state.lock().take_last_timers());
                if fired.is_empty() {
                    break told;
                }
                told.extend(fired.into_iter().chain(random_call(task, rng.fork())));
                task.state.lock().check_budget().unwrap();
            }
        }
        _ => random_call(task, rng),
    };
    task.state.lock().check_budget().unwrap();
    told
}

/// Every key, and the items of all lists and maps.
fn everything(task: &Task) -> (Vec<KeyState>, Vec<[Vec<u8>; 2]>) {
    let (state, mut all) = (&mut *task.state.lock(), Vec::new());
    let mut keys = crate::rig::keys(state, task.now);
    for (_, cell) in keys.iter_mut().flat_map(|key| &mut key.cells) {
        if let Cell::List(items) | Cell::Map(items) = cell {
            all.extend(std::iter::from_fn(|| state.next_item(items)));
        }
    }
    (keys, all)
}

#[test]
fn state_answers_the_same_whatever_spills_and_wherever_it_is_restored() {
    for seed in 0..8 {
        let (mut rng, disk, roomy) = (Rng::with_seed(seed), Disk::new(), Disk::new());
        let (mut model, mut task) = (roomy.task(u64::MAX), disk.task(8 << 10));
        let (mut checkpoint, mut most_on_disk) = (Checkpoint::default(), 0);
        for step in 0..2500 {
            let step_rng = rng.fork();
            let told = random_step(&mut task, step_rng.clone());
            assert!(told == random_step(&mut model, step_rng), "seed {seed}, step {step}");
            most_on_disk = most_on_disk.max(disk.backend.metrics().disk_bytes);
            if rng.u8(..40) == 0 {
                task.save(&mut checkpoint);
                if rng.u8(..4) == 0 {
                    let limit = rng.choice([2 << 10, 16 << 10, 1 << 20]).unwrap();
                    task = Task { now: task.now, ..disk.task(limit) };
                    task.restore(&checkpoint);
                }
            }
        }
        assert!(most_on_disk > 0 && roomy.backend.metrics().disk_bytes == 0);
        assert!(everything(&task) == everything(&model), "seed {seed}");
    }
}
