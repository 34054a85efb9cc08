//! Tuples that are dated ahead of the clock, and `reset-watermark`.

use gale_testbed::{Cluster, Layout};
use gale_tuple::Time;

use super::{FOLLOWED, append, await_windows, windows};
use crate::scratch::{Scratch, gale};

/// In the year 2255.
const FAR: i64 = 9_000_000_000;

#[test]
fn future_dated_tuples_make_none_late_in_this_run_or_the_next_and_are_counted_and_kept() {
    let (scratch, soon) = (Scratch::with_topology(FOLLOWED), Time::now().0 / 10_000_000 * 10 + 900);
    let first = Vec::from_iter((0..5000).map(|n| FAR + 100 - n % 3 * 10));
    append(&scratch.path("in.csv"), &[&first[..], &[1, soon, 2, 15, FAR]].concat());
    let run = || scratch.run(&["--set=follow=false", "--data-dir=state"]).ok();
    run().said("5,002 future-dated tuples").said("2255-03-14T16:00:00Z, from in.csv:5005");
    let mut expected = vec![(0, 2), (10, 1), (soon, 1), (FAR, 1)];
    expected.extend([(FAR + 80, 1666), (FAR + 90, 1667), (FAR + 100, 1667)]);
    assert_eq!((windows(&scratch), scratch.count("times", "future")), (expected.clone(), 5002));

    append(&scratch.path("in.csv"), &[21, 35]);
    run();
    assert_eq!(windows(&scratch), [expected, vec![(20, 1), (30, 1)]].concat());
}

#[test]
fn a_followed_stream_that_lies_in_the_future_gives_its_windows_and_may_yet_turn_to_the_present() {
    let scratch = Scratch::with_topology(FOLLOWED);
    let (input, output) = (scratch.path("in.csv"), scratch.path("out.csv"));
    append(&input, &[FAR, FAR + 1, FAR + 10]);
    let run = scratch.start(&["run", "--data-dir=state"]);
    await_windows(&output, &[(FAR, 2)]);
    drop(run);

    let run = scratch.start(&["run", "--data-dir=state"]);
    append(&input, &[FAR + 20]);
    await_windows(&output, &[(FAR, 2), (FAR + 10, 1)]);
    append(&input, &[1, 2, FAR + 5000, 15]);
    await_windows(&output, &[(FAR, 2), (FAR + 10, 1), (0, 2)]);
    drop(run);

    append(&input, &[FAR + 21]);
    scratch.run(&["--set=follow=false", "--data-dir=state"]).ok();
    assert_eq!(windows(&scratch)[3..], [(10, 1), (FAR + 20, 2), (FAR + 5000, 1)]);
}

#[test]
fn a_pattern_matches_forwards_in_time_after_the_watermark_has_gone_back() {
    let pairs = r#"
  count:
    use: pattern
    inputs: [times]
    with: { within: 30s, overlap: false, steps: [{ name: a }, { name: b }], fields: { from: a.at, to: b.at } }
  save:"#;
    let (head, rest) = FOLLOWED.split_once("\n  pass:").unwrap();
    let tail = rest.split_once("\n  save:").unwrap().1;
    let scratch = Scratch::with_topology(&[head, pairs, tail].concat());
    let input = scratch.path("in.csv");
    let await_pairs = |count: usize| {
        let text = || std::fs::read_to_string(scratch.path("out.csv")).unwrap_or_default();
        gale_testbed::wait_for("pairs", || (text().lines().count() >= count).then_some(()))
    };
    // The third tuple is a partial match by then, and the fourth waits for the watermark.
    append(&input, &[FAR, FAR + 1, FAR + 10, FAR + 11]);
    let run = scratch.start(&["run", "--data-dir=state"]);
    await_pairs(1);
    append(&input, &[1, 2, 3]);
    await_pairs(2);
    drop(run);

    scratch.run(&["--set=follow=false", "--data-dir=state"]).ok();
    let time = |second: i64| gale_operator::units::format_time(second * 1_000_000);
    let expected = [(FAR, FAR + 1), (1, 2), (FAR + 10, FAR + 11)];
    let expected = expected.map(|(from, to)| format!("{},{}\n", time(from), time(to)));
    assert_eq!(scratch.read("out.csv"), expected.concat());
}

#[test]
fn a_run_that_is_stuck_says_so_and_goes_on_after_a_reset() {
    let scratch = Scratch::with_topology(FOLLOWED);
    append(&scratch.path("in.csv"), &[1, FAR]);
    scratch.run(&["--set=follow=false", "--data-dir=state", "--set=max_ahead=never"]).ok();
    append(&scratch.path("in.csv"), &[21, 35]);
    let run =
        |more: &[&str]| scratch.run(&[&["--set=follow=false", "--data-dir=state"], more].concat());
    run(&[]).with_code(1).said("use `reset-watermark`");
    run(&["--reset-watermark=time"]).with_code(2).said("did you mean `times`");
    run(&["--reset-watermark=times"]).ok();
    assert_eq!(windows(&scratch), [(0, 1), (FAR, 1), (20, 1), (30, 1)]);
}

#[test]
fn a_topology_on_a_cluster_is_reset_while_it_runs() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    let (input, output) = (cluster.path("in.csv"), cluster.path("out.csv"));
    std::fs::write(cluster.path("topology.yaml"), FOLLOWED).unwrap();
    append(&input, &[1, FAR, FAR + 10, 11]);
    cluster.gale(&["submit", "--workers=2", "--set=max_ahead=never"]).ok();
    cluster.await_status("followed", "to park a late tuple", |it| it["parked"] == 1);
    cluster.gale(&["submit", "--update", "--set=max_ahead=1h"]).ok();
    gale_testbed::wait_for("the log to name the cure", || {
        let log = cluster.gale(&["logs", "followed"]).ok().stdout;
        log.contains("`gale reset-watermark followed times`").then_some(())
    });

    cluster.gale(&["reset-watermark", "followed", "times"]).ok();
    append(&input, &[21, FAR + 20, 22, 35]);
    await_windows(&output, &[(0, 1), (FAR, 1), (20, 2)]);
    let status = cluster
        .await_status("followed", "to count it", |it| it["components"]["times"]["future"] == 1);
    assert_eq!(status["components"]["times"]["last_future"], "2255-03-14T16:00:20Z, from in.csv:6");
    let shown = cluster.gale(&["status", "followed"]).ok().stdout;
    assert!(shown.contains("1 future-dated tuple") && shown.contains("in.csv:6"), "{shown}");
}
