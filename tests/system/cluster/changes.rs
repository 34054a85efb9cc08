//! Changing a topology while it runs.

use gale_testbed::{Layout, Numbers, wait_for};
use serde_json::json;

use super::{start, write};
use crate::scratch::records;

const NAME: &str = Numbers::NAME;

/// apache/storm 4701
#[test]
fn any_parallelism_up_or_down_loses_and_repeats_nothing() {
    let cluster = start(Layout::SMALL);
    let numbers = Numbers::submit(&cluster, &[]);
    for (workers, tasks) in [(4, [7, 9, 5]), (1, [1, 1, 1]), (3, [130, 2, 3]), (2, [3, 4, 2])] {
        let mut rebalance =
            vec!["rebalance".into(), NAME.into(), "--json".into(), format!("-n{workers}")];
        rebalance.extend(
            ["numbers", "pass", "save"].iter().zip(tasks).map(|(id, n)| format!("-e{id}={n}")),
        );
        let status =
            cluster.gale(&Vec::from_iter(rebalance.iter().map(|arg: &String| &**arg))).ok().json();
        assert_eq!(
            ["numbers", "pass", "save"]
                .map(|id| status["components"][id]["tasks"].as_u64().unwrap()),
            tasks
        );
        numbers.await_health(&cluster, workers);
        wait_for("spare workers to exit", || (cluster.workers().len() == workers).then_some(()));
    }
    assert_eq!(numbers.finish(&cluster), 0);
}

#[test]
fn two_rebalances_at_once_both_take_effect() {
    let cluster = start(Layout::SMALL);
    let numbers = Numbers::submit(&cluster, &[]);
    let both = [["-n3", "-epass=6"], ["-n3", "-enumbers=5"]]
        .map(|args| cluster.begin(&[&["rebalance", NAME], &args[..]].concat()));
    both.into_iter().for_each(|rebalance| drop(rebalance.end_input().ok()));
    let components = &numbers.await_health(&cluster, 3)["components"];
    assert_eq!(
        (&components["pass"]["tasks"], &components["numbers"]["tasks"]),
        (&json!(6), &json!(5))
    );
    assert_eq!(numbers.finish(&cluster), 0);
}

#[test]
fn a_change_that_is_wrong_or_cannot_open_or_is_a_dry_run_changes_nothing() {
    let cluster = start(Layout::SMALL);
    let numbers = Numbers::submit(&cluster, &["--set=version=7"]);
    let (before, update) =
        (cluster.status(NAME), |arg| cluster.gale(&["submit", Numbers::FILE, "--update", arg]));

    update("--set=refuse=not today").with_code(1).said("]: cannot open: not today");
    cluster.gale(&["rebalance", NAME, "-e", "pas=3"]).with_code(2).said("did you mean `pass`?");
    cluster
        .gale(&["rebalance", NAME, "-e", "save=200"])
        .with_code(2)
        .said("keys fall into 128 groups");
    assert!(update("--dry-run").ok().stdout.contains("6 would stay, 0 move"));
    let preview = cluster
        .gale(&["rebalance", NAME, "-n3", "-e", "save=3", "--dry-run", "--json"])
        .ok()
        .json();
    assert_eq!(
        (&preview["moving"], &preview["added"], &preview["changed"]),
        (&json!(1), &json!(1), &json!(["save"]))
    );
    let after = numbers.await_health(&cluster, 2);
    assert_eq!((&after["epoch"], &after["workers"]), (&before["epoch"], &before["workers"]));

    assert_eq!(after["reopened"], json!([]));
    update("--set=version=8").ok().said("tasks of `pass` have been opened afresh");
    assert_eq!(cluster.status(NAME)["workers"], before["workers"]);
    assert_eq!(numbers.finish(&cluster), 0);
}

#[test]
fn an_update_swaps_code_and_graph_and_keeps_settings_and_the_memory_of_tasks_that_stay() {
    let cluster = start(Layout::SMALL);
    let text: String = (0..4000).map(|n| format!("whale w{}\n", n % 7)).collect();
    write(&cluster, "in.txt", &text);
    let example = crate::scratch::example("word-count");
    let folder = example.trim_end_matches("topology.yaml");
    let first =
        std::fs::read_to_string(&example).unwrap().replace("code: ", &format!("code: {folder}"));
    write(&cluster, "topology.yaml", &first);
    cluster.gale(&["submit", "--workers=2", "--set=input=in.txt", "--set=lines_per_second=5"]).ok();
    cluster.await_status("word-count", "to count", |it| {
        it["components"]["count"]["received"].as_u64() > Some(10)
    });

    let extra = "  copy: { code: \"GUESTS:Pass\", inputs: [lines], emits: [line] }\n";
    let split = std::fs::read_to_string(format!("{folder}split.rs")).unwrap();
    write(
        &cluster,
        "split.rs",
        &split.replace("split_whitespace()", "split_whitespace().chain([\"new\"])"),
    );
    let second = first.replace(&format!("{folder}split.rs"), "split.rs");
    write(&cluster, "topology.yaml", &second.replace("bolts:\n", &format!("bolts:\n{extra}")));
    cluster.gale(&["submit", "--update", "--set=lines_per_second=100000"]).ok();
    let status = cluster.gale(&["wait", "word-count", "--json"]).ok().json();
    assert!((1..4000).contains(&status["components"]["copy"]["received"].as_u64().unwrap()));
    let counts = records(&std::fs::read_to_string(cluster.path("counts.jsonl")).unwrap());
    assert_eq!(counts.iter().rfind(|it| it["word"] == "whale").unwrap()["count"], 4000);
    let since = &status["components"]["copy"]["received"];
    assert_eq!(&counts.iter().rfind(|it| it["word"] == "new").unwrap()["count"], since);
}

#[test]
fn a_change_whose_files_would_not_do_is_refused_before_the_old_tasks_end() {
    let cluster = start(Layout::SMALL);
    let copy = r#"
name: copy
variables: { to: out.jsonl }
spouts: { lines: { use: file, with: { path: in.txt, per_second: 10 } } }
bolts: { save: { use: file, with: { path: "${to}" }, inputs: [lines] } }"#;
    write(&cluster, "topology.yaml", copy);
    write(&cluster, "in.txt", &"first\n".repeat(100_000));
    cluster.gale(&["submit"]).ok();
    cluster.await_status("copy", "to copy", |it| {
        it["components"]["lines"]["acked"].as_u64() > Some(5)
    });
    cluster.gale(&["submit", "--update", "--set=to=."]).with_code(1).said("is a directory");

    std::fs::rename(cluster.path("in.txt"), cluster.path("in.txt.1")).unwrap();
    write(&cluster, "in.txt", "second\n");
    cluster
        .gale(&["rebalance", "copy", "-e", "lines=2"])
        .with_code(1)
        .said("replaced or cut short");
    let status = cluster.status("copy");
    assert_eq!((&status["state"], &status["epoch"]), (&json!("active"), &json!(1)));
}

#[test]
fn a_rename_a_refused_fresh_start_and_a_resume_all_go_on_from_the_same_place() {
    let cluster = start(Layout::SMALL);
    let copy = r#"
name: copy
variables: { to: other.jsonl, per_second: 20 }
spouts: { lines: { use: file, with: { path: in.jsonl, per_second: "${per_second}" }, emits: [n] } }
bolts: { save: { use: file, with: { path: "${to}" }, inputs: [lines] } }"#;
    write(&cluster, "topology.yaml", copy);
    write(
        &cluster,
        "in.jsonl",
        &String::from_iter((0..20_000).map(|n| format!("{{\"n\":{n}}}\n"))),
    );
    write(&cluster, "notes.txt", "mine\n");
    cluster.gale(&["submit", "--set=to=out-0.jsonl"]).ok();
    cluster.await_status("copy", "to copy", |it| {
        it["components"]["lines"]["acked"].as_u64() > Some(5)
    });

    write(&cluster, "topology.yaml", &copy.replace("lines", "source"));
    cluster
        .gale(&["submit", "--update", "--set=to=notes.txt"])
        .with_code(1)
        .said("already has data");
    cluster.gale(&["submit", "--update", "--set=to=./out-0.jsonl"]).ok();
    cluster.gale(&["kill", "copy"]).ok();
    cluster
        .gale(&["submit", "--fresh", "--set=to=out-0.jsonl"])
        .with_code(1)
        .said("already has data");
    cluster
        .gale(&["submit", "--resume", "--set=per_second=1000000"])
        .ok()
        .said("keeping `--set to=out-0.jsonl`");
    cluster.gale(&["wait", "copy"]).ok();
    assert_eq!(Numbers::in_folder(&cluster.path("")).check(20_000), 0);
}
