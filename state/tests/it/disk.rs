//! The bound on memory, and what happens when the local disk fails.

use std::collections::BTreeSet;
use std::fs;

use gale_state::{StateError, TimerDomain};
use gale_tuple::abi::StateOp;
use gale_tuple::{Time, Value};

use crate::rig::{Checkpoint, Disk, NEVER, Task};

const LIMIT: u64 = 256 << 10;

fn fill(task: &mut Task, keys: i64, ttl: Option<i64>) {
    (0..keys).for_each(|key| task.set(key, "x".repeat(100), ttl));
    task.state.lock().check_budget().unwrap();
}

#[test]
fn a_busy_task_spills_the_state_of_an_idle_one() {
    let disk = Disk::new();
    let (mut idle, mut busy) = (disk.task(LIMIT), disk.task(LIMIT));
    fill(&mut idle, 1700, NEVER);
    assert_eq!(idle.state.lock().disk_bytes(), 0);
    fill(&mut busy, 20_000, NEVER);
    assert!(idle.state.lock().bytes() < LIMIT / 2);
    assert!(disk.backend.metrics().memory_bytes <= LIMIT);
    assert_eq!(idle.begin(7), Ok(Value::List(vec!["n".into(), "x".repeat(100).into()])));
}

#[test]
fn one_call_can_fill_and_clear_a_list_that_is_larger_than_memory_and_be_undone() {
    const ITEMS: i64 = 30_000;
    let disk = Disk::new();
    let mut task = disk.task(LIMIT);
    task.begin(1).unwrap();
    for n in 0..ITEMS {
        task.ask(StateOp::ListAppend, &[&"all", &format!("{n:050}"), &NEVER]);
        assert!(disk.backend.metrics().memory_bytes <= LIMIT);
    }
    task.commit(None);
    task.save(&mut Checkpoint::default());

    task.begin(1).unwrap();
    task.ask(StateOp::ListAppend, &[&"all", &"last", &NEVER]);
    task.commit(None);
    let segments = task.state.lock().snapshot(&BTreeSet::new(), true);
    assert!(segments.iter().map(|it| it.records.len()).sum::<usize>() < 100);

    task.begin(1).unwrap();
    task.ask(StateOp::ListClear, &[&"all"]);
    assert_eq!(task.ask(StateOp::ListLength, &[&"all"]), Value::Int(0));
    task.call.abort(&mut task.state.lock());
    task.begin(1).unwrap();
    let last = task.ask(StateOp::ListRead, &[&"all", &(ITEMS - 1)]);
    assert_eq!(last, Value::List(vec![format!("{:050}", ITEMS - 1).into(), "last".into()]));
    assert_eq!(
        task.ask(StateOp::ListRead, &[&"all", &0]).as_list().unwrap()[9],
        format!("{:050}", 9).into()
    );
}

#[test]
fn timers_that_do_not_fit_in_memory_fire_in_order() {
    const KEYS: i64 = 20_000;
    let disk = Disk::new();
    let mut task = disk.task(LIMIT);
    for key in 0..KEYS {
        task.begin(key).unwrap();
        task.ask(StateOp::SetTimer, &[&Time(key * 7919 % KEYS), &true]);
        task.commit(None);
    }
    let (mut state, mut times) = (task.state.lock(), Vec::new());
    while state.next_timer(TimerDomain::Event).is_some() {
        let fired = state.take_timers(TimerDomain::Event, Time(KEYS));
        times.extend(fired.iter().map(|it| it.stamp.time));
        state.check_budget().unwrap();
        assert!(state.bytes() <= LIMIT);
    }
    assert_eq!(times, Vec::from_iter(0..KEYS));
}

#[test]
fn state_that_expires_on_disk_is_removed_even_after_a_restore() {
    let (disk, mut checkpoint) = (Disk::new(), Checkpoint::default());
    let mut first = disk.task(LIMIT);
    fill(&mut first, 10_000, Some(10));
    first.set(-1, 1, NEVER);
    first.save(&mut checkpoint);
    drop(first);
    let task = disk.task(LIMIT);
    task.restore(&checkpoint);
    let mut state = task.state.lock();
    assert_eq!(crate::rig::keys(&mut state, Time(0)).len(), 10_001);
    state.expire(Time(10));
    // As of the earlier time, state that is only hidden would show again.
    assert_eq!(crate::rig::keys(&mut state, Time(0)).len(), 1);
}

#[test]
fn a_disk_that_cannot_be_written_is_named() {
    let disk = Disk::new();
    fs::write(disk.folder.path().join("state"), "").unwrap();
    let mut task = disk.task(1 << 10);
    task.set(1, "x".repeat(2000), NEVER);
    let Err(StateError::Fatal(cause)) = task.state.lock().check_budget() else { panic!() };
    assert!(cause.contains(disk.folder.path().to_str().unwrap()), "{cause}");
}

#[test]
fn a_damaged_file_fails_the_call_instead_of_hiding_state() {
    let disk = Disk::new();
    let mut task = disk.task(LIMIT);
    fill(&mut task, 3000, NEVER);
    for group in task.state.lock().snapshot_files(true) {
        for table in &group.files.tables {
            let mut bytes = fs::read(table.path()).unwrap();
            bytes[1000] ^= 1;
            fs::write(table.path(), bytes).unwrap();
        }
    }
    let whole = Ok(Value::List(vec!["n".into(), "x".repeat(100).into()]));
    let wrong = (0..3000).map(|key| task.begin(key)).find(|values| *values != whole);
    assert!(wrong.unwrap().unwrap_err().contains("damaged"));
    assert!(matches!(task.state.lock().check(), Err(StateError::Damaged(_))));
}
