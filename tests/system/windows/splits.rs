//! The files of a folder as splits, and splits that are silent.

use super::{FOLLOWED, append, await_windows, windows};
use crate::scratch::Scratch;

#[test]
fn files_that_are_each_in_order_make_none_late_and_are_read_in_the_order_of_their_numbers() {
    let scratch =
        Scratch::with_topology(&FOLLOWED.replace("n: count()", "n: count(), last: last(at)"));
    for part in 0..12 {
        append(&scratch.path(&format!("parts/part-{part}")), &[10 * part, 10 * part + 9]);
        append(
            &scratch.path(&format!("hosts/host{part}")),
            &Vec::from_iter((part..3000).step_by(12)),
        );
    }
    scratch.run(&["--set=input=hosts", "--set=follow=false"]).ok();
    assert_eq!(windows(&scratch), Vec::from_iter((0..300).map(|n| (10 * n, 10))));

    let copy = "  copy: { use: file, with: { path: copy.csv, header: false }, inputs: [times] }\n";
    scratch.write("topology.yaml", [FOLLOWED, copy].concat());
    scratch.run(&["--set=input=parts", "--set=follow=false"]).ok();
    assert_eq!(windows(&scratch), Vec::from_iter((0..12).map(|n| (10 * n, 2))));
    assert!(scratch.read("copy.csv").lines().is_sorted());
}

#[test]
fn a_followed_log_is_waited_for_through_a_crash_until_the_next_continues_it() {
    let scratch = Scratch::with_topology(FOLLOWED);
    let (log, output) =
        (|name: &str| scratch.path(&format!("logs/{name}")), scratch.path("out.csv"));
    append(&log("web-1.csv"), &[1, 12]);
    append(&log("db-1.csv"), &[2, 13, 45]);
    let mut run = scratch.start(&["run", "--set=input=logs", "--data-dir=state"]);
    await_windows(&output, &[(0, 2)]);
    run.wait_to_say("the split `logs/web-1.csv` of times[0]");
    assert!(run.stderr().contains("set `idle`"), "{}", run.stderr());
    drop(run);

    append(&log("db-1.csv"), &[55]);
    let _run = scratch.start(&["run", "--set=input=logs", "--data-dir=state"]);
    append(&log("web-1.csv"), &[14, 21]);
    await_windows(&output, &[(0, 2), (10, 3)]);
    append(&log("web-2.csv"), &[22, 51]);
    await_windows(&output, &[(0, 2), (10, 3), (20, 2), (40, 1)]);
}

#[test]
fn a_file_with_unread_records_is_not_idle_and_on_idle_advance_closes_the_last_window() {
    let scratch = Scratch::with_topology(FOLLOWED);
    append(&scratch.path("logs/a"), &[1, 15, 25]);
    append(&scratch.path("logs/b"), &[2, 16, 26]);
    let slowly = [
        "run",
        "--set=input=logs",
        "--set=per_second=3",
        "--set=idle=10ms",
        "--set=on_idle=advance",
    ];
    let _run = scratch.start(&slowly);
    await_windows(&scratch.path("out.csv"), &[(0, 2), (10, 2), (20, 2)]);
}
