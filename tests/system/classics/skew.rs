use crate::scratch::Scratch;

const TOPOLOGY: &str = "
name: skewed
state_memory: 10MiB
checkpoint_interval: 1h
spouts:
  fast:
    use: file
    with: { path: fast.csv, header: false, time_format: unix }
    emits: { at: time, id: int, text: string }
    event_time: { field: at }
  slow:
    use: file
    with: { path: slow.csv, header: false, time_format: unix, per_second: 25 }
    emits: { at: time, id: int }
    event_time: { field: at }
bolts:
  pairs:
    use: join
    parallelism: 2
    inputs: [{ from: fast, grouping: fields, by: [id] }, { from: slow, grouping: fields, by: [id] }]
    with: { within: 1s }
  save: { use: file, with: { path: out.jsonl }, inputs: [pairs] }
";

/// While the slow file is read, all of the fast one would come, and take four times the budget.
#[test]
fn a_join_makes_the_faster_of_two_files_wait_and_so_stays_within_its_budget() {
    let scratch = Scratch::with_topology(TOPOLOGY);
    let rows =
        |count, rest: &str| String::from_iter((0..count).map(|n| format!("{n},{n}{rest}\n")));
    scratch.write("fast.csv", rows(10_000, &format!(",{}", "x".repeat(4000))));
    scratch.write("slow.csv", rows(100, ""));
    scratch.run(&["--data-dir=data"]).ok();
    assert!(!scratch.path("data/spilled-state").exists());
    assert_eq!(scratch.records("out.jsonl").len(), 100);
}
