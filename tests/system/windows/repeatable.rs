//! One file, one answer.

use std::time::Duration;

use gale_testbed::wait_for;

use super::{MIXED, readings, sorted};
use crate::scratch::{Scratch, example};

pub const READINGS: i64 = 20_000;

fn prepared() -> Scratch {
    let scratch = Scratch::with_topology(MIXED);
    scratch.write("in.csv", readings(READINGS));
    scratch
}

fn outcome(scratch: &Scratch) -> [Vec<String>; 2] {
    ["out.jsonl", "late.csv"].map(|name| sorted(&scratch.read(name)))
}

/// The windows and the late tuples, with one task of each and no fault.
pub fn straight() -> [Vec<String>; 2] {
    let scratch = prepared();
    scratch.run(&[]).ok().said("came too late for `sliding`");
    let sessions = scratch.records("out.jsonl").into_iter().filter(|row| {
        let time = |name: &str| {
            row[name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
        };
        let is_sliding =
            time("window_end") - time("window_start") == 150 && time("window_start") % 60 == 0;
        row["sensor"].is_string() && !is_sliding
    });
    let in_sessions: u64 = sessions.map(|row| row["n"].as_u64().unwrap()).sum();
    assert_eq!(in_sessions + scratch.count("sessions", "late"), READINGS as u64);
    assert!(scratch.count("sliding", "late") > 100 && scratch.count("hourly", "late") == 0);
    outcome(&scratch)
}

#[test]
fn a_file_gives_the_same_windows_and_late_tuples_at_any_pace_and_parallelism_and_through_kills() {
    let expected = straight();
    for how in [["--set=tasks=5", "--workers=3"], ["--set=tasks=2", "--set=per_second=5000"]] {
        let scratch = prepared();
        scratch.run(&how).ok();
        assert!(outcome(&scratch) == expected, "{how:?}");
    }

    let (scratch, mut rng) = (prepared(), fastrand::Rng::with_seed(1));
    let written = || std::fs::metadata(scratch.path("out.jsonl")).map_or(0, |file| file.len());
    for round in 0..8 {
        let (before, tasks) = (written(), format!("--set=tasks={}", rng.u8(1..6)));
        let mut run = scratch.start(&["run", "--data-dir=state", "--set=per_second=2000", &tasks]);
        wait_for("output", || {
            (written() > before || run.child.try_wait().unwrap().is_some()).then_some(())
        });
        std::thread::sleep(Duration::from_millis(rng.u64(..400)));
        run.signal(if round % 3 == 2 { libc::SIGINT } else { libc::SIGKILL });
        run.wait();
    }
    scratch.run(&["--data-dir=state"]).ok().said("going on from checkpoint");
    assert!(outcome(&scratch) == expected);
}

#[test]
fn sensors_has_each_reading_in_ten_windows_or_aside_whether_made_up_or_from_a_file() {
    let (scratch, file) = (Scratch::new(), example("sensors"));
    scratch.write("in.csv", readings(READINGS));
    for (how, count) in [("--set=sensors=100", 36_000), ("--set=input=in.csv", READINGS as usize)] {
        scratch.run(&[&file, how]).ok();
        let (averages, late) =
            (scratch.read("averages.csv"), scratch.read("late.csv").lines().count() - 1);
        assert!(averages.starts_with("sensor,window_start,window_end,n,mean\n") && late > 0);
        let counts = averages
            .lines()
            .skip(1)
            .map(|row| row.split(',').nth(3).unwrap().parse::<usize>().unwrap());
        assert_eq!(counts.sum::<usize>(), 10 * (count - late), "{how}");
    }
    scratch.gale(&["test", &file]).ok();
}
