//! Folders whose positions are kept in blobs.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::Path;

use gale_testbed::{Cluster, Layout, wait_for};

use crate::scratch::{Scratch, gale};

const TOPOLOGY: &str = "
name: many
variables: { follow: false, guarantee: at-least-once, tasks: 1 }
guarantee: ${guarantee}
spouts:
  files:
    use: file
    parallelism: ${tasks}
    with: { path: in, format: jsonl, follow: '${follow}', time_format: unix }
    emits: { at: time, n: int }
bolts:
  numbers: { use: select, inputs: [files], with: { fields: { n: n } } }
  save: { use: file, with: { path: out.csv, header: false, if_exists: append }, inputs: [numbers] }
";

/// Each file has one number. Later files have earlier names.
fn add_files(folder: &Path, numbers: Range<i64>) {
    fs::create_dir_all(folder).unwrap();
    for n in numbers {
        let record = format!("{{\"at\":{},\"n\":{n}}}\n", 1_600_000_000 + n);
        fs::write(folder.join(format!("part-{}", 1_000_000 - n)), record).unwrap();
    }
}

/// Waits until the output has this many lines, which must be each number once.
#[track_caller]
fn await_numbers(output: &Path, count: i64) {
    let read = || fs::read_to_string(output).ok().filter(|it| it.lines().count() as i64 >= count);
    let text = wait_for("the output", read);
    let mut found = Vec::from_iter(text.lines().map(|it| it.parse::<i64>().unwrap()));
    found.sort_unstable();
    assert!(found == Vec::from_iter(0..count), "{} numbers came", found.len());
}

/// The blobs of positions in a topology's folder of blobs.
fn position_blobs(folder: &Path) -> BTreeSet<String> {
    let names =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("0-") && !name.contains('#')).collect()
}

#[test]
fn ten_thousand_files_are_read_once_through_a_resume_and_leave_few_blobs() {
    let scratch = Scratch::with_topology(TOPOLOGY);
    add_files(&scratch.path("in"), 0..10_000);
    scratch.run(&["--data-dir=state", "--set=tasks=2"]).ok();
    add_files(&scratch.path("in"), 10_000..10_010);
    scratch.run(&["--data-dir=state"]).ok();
    await_numbers(&scratch.path("out.csv"), 10_010);
    // The one task has put what the two had into one blob.
    assert_eq!(position_blobs(&scratch.path("state/checkpoints/many")).len(), 1);
}

#[test]
fn under_event_time_no_file_of_thousands_is_late_or_repeated_after_a_kill() {
    let timed = TOPOLOGY.replace("n: int }", "n: int }\n    event_time: { field: at }")
        + "  count: { use: window, inputs: [files], with: { size: 10m, aggregates: { n: count() } } }";
    let scratch = Scratch::with_topology(&format!("checkpoint_interval: 50ms{timed}"));
    add_files(&scratch.path("in"), 0..3000);
    let args = ["run", "--data-dir=state", "--set=follow=true", "--set=guarantee=exactly-once"];
    let run = scratch.start(&args);
    scratch.wait_for("out.csv", "\n2000\n");
    drop(run);
    let run = scratch.start(&args);
    await_numbers(&scratch.path("out.csv"), 3000);
    run.signal(libc::SIGTERM);
    assert!(!run.wait().stderr.contains("late"));
    await_numbers(&scratch.path("out.csv"), 3000);
}

#[test]
fn a_cluster_deletes_the_blobs_that_positions_have_dropped_and_a_savepoint_has_the_others() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    let (input, output) = (cluster.path("in"), cluster.path("out.csv"));
    let blobs = cluster.own_folder("storage").join("checkpoints/many");
    fs::write(cluster.path("topology.yaml"), format!("{TOPOLOGY}history: off\n")).unwrap();
    add_files(&input, 0..1200);
    let submit = ["submit", "--set=follow=true", "--set=guarantee=exactly-once"];
    cluster.gale(&submit).ok();
    await_numbers(&output, 1200);
    let first = position_blobs(&blobs);
    assert!(!first.is_empty());
    cluster.gale(&["savepoint", "many", "many.savepoint"]).ok();
    cluster.gale(&["kill", "many"]).ok();
    cluster.gale(&["remove", "many"]).ok();

    cluster.gale(&[&submit[..], &["--from=many.savepoint"]].concat()).ok();
    add_files(&input, 1200..4500);
    await_numbers(&output, 4500);
    // By now the new task has merged its first blobs into a later one.
    let is_merged = |name: &String| ["0-0-", "0-1-"].iter().any(|it| name.starts_with(it));
    wait_for("old blobs to go", || {
        position_blobs(&blobs).difference(&first).all(|it| !is_merged(it)).then_some(())
    });
    cluster.gale(&["kill", "many"]).ok();
    add_files(&input, 4500..4501);
    cluster.gale(&["submit", "--resume", "--set=follow=false"]).ok();
    cluster.gale(&["wait", "many"]).ok();
    await_numbers(&output, 4501);
}
