//! What an earlier release stored still opens. The files under `tests/fixtures/stored` never change.

use std::fs;
use std::path::Path;

use gale_testbed::{Cluster, Layout};

use crate::scratch::{Scratch, checkout, gale, records};
use crate::tables::applied;

/// `kept.yaml` was submitted to a cluster whose supervisor `old` was then drained, and ran to its
/// end. It had emitted the numbers below 500, and parked one dead letter.
#[test]
fn a_cluster_of_version_1_opens_whole_and_resumes() {
    let (fixture, mut cluster) =
        (checkout().join("tests/fixtures/stored/1"), Cluster::start(&gale(), Layout::SMALL));
    cluster.nimbus[0].process = None;
    fs::copy(fixture.join("nimbus.redb"), cluster.own_folder("nimbus-0").join("nimbus.redb"))
        .unwrap();
    let letters = cluster.own_folder("storage").join("dead-letters/kept");
    fs::create_dir_all(&letters).unwrap();
    fs::copy(fixture.join("letters"), letters.join("1")).unwrap();
    cluster.restart_all();

    let status = cluster.status("kept");
    assert_eq!((&status["state"], &status["parked"]), (&"finished".into(), &1.into()));
    assert_eq!(status["components"]["numbers"]["acked"], 500);
    assert_eq!(
        records(&cluster.gale(&["dead-letters", "kept"]).ok().stdout)[0]["origin"],
        "in.txt:2"
    );
    cluster.await_supervisor("old", "drained");

    cluster.await_supervisor("a", "ready");
    fs::write(cluster.path("in.txt"), "").unwrap();
    cluster
        .gale(&[
            "submit",
            fixture.join("kept.yaml").to_str().unwrap(),
            "--resume",
            "--set=count=502",
        ])
        .ok();
    cluster.gale(&["wait", "kept"]).ok();
    assert_eq!(
        fs::read_to_string(cluster.path("out.jsonl")).unwrap(),
        "{\"n\":500}\n{\"n\":501}\n"
    );
}

/// `exact/topology.yaml` took several checkpoints, and was killed with a dead letter that it had not
/// been able to commit. `state.jsonl` is what `gale query` then printed.
#[test]
fn checkpoints_and_a_savepoint_of_version_1_open_whole_and_resume() {
    let fixture = checkout().join("tests/fixtures/stored/1/exact");
    let cluster = cluster_from(&fixture, "exact");
    let state = || records(&cluster.gale(&["query", "exact", "keep"]).ok().stdout);
    let mut expected = records(&fs::read_to_string(fixture.join("state.jsonl")).unwrap());
    assert_eq!(state(), expected);

    // At the end of input its timer fires.
    expected.iter_mut().for_each(|key| key["timers"] = serde_json::json!([]));
    ["in.jsonl", "rules.jsonl"].iter().for_each(|name| fs::write(cluster.path(name), "").unwrap());
    let from = format!("--from={}", fixture.join("exact.savepoint").display());
    for how in ["--resume", &from] {
        cluster.gale(&["submit", fixture.to_str().unwrap(), how]).ok();
        cluster.gale(&["wait", "exact"]).ok();
        assert_eq!(state(), expected);
    }
    assert_eq!(records(&cluster.gale(&["dead-letters", "exact"]).ok().stdout).len(), 1);
}

/// `windows/topology.yaml` was killed after `0,a,1,0.1`, `1,b,-2,2.5`, `3,a,4,0.2` and `4,a,8,`,
/// with windows of each sort open and a timer in event time set.
#[test]
fn windows_of_version_1_go_on_from_their_savepoint() {
    goes_on_from_its_savepoint(1, "windows");
}

/// `classics/topology.yaml` was killed after `0,a,1`, `1,a,2`, `2,b,4` and `4,a,6`, with a partial
/// match and a tuple that waited for the watermark.
#[test]
fn joins_patterns_samples_and_sketches_of_version_1_go_on_from_their_savepoint() {
    goes_on_from_its_savepoint(1, "classics");
}

/// `order/topology.yaml` was killed after `1,z y x w` and `10,v y t`. A month was open, and the
/// words of the second row waited for the watermark in the order of their fan-out.
#[test]
fn count_windows_months_and_the_order_of_version_2_go_on_from_their_savepoint() {
    goes_on_from_its_savepoint(2, "order");
}

/// `spilled/topology.yaml` was killed after 1,500 rows of 500 keys, most of whose state was in files.
#[test]
fn state_in_files_of_version_3_goes_on_from_its_savepoint() {
    goes_on_from_its_savepoint(3, "spilled");
}

/// The data folder is that of the same run. Its store has records of version 2.
#[test]
fn state_in_files_of_version_3_goes_on_from_its_data_folder() {
    let (fixture, scratch) = (checkout().join("tests/fixtures/stored/3/spilled"), Scratch::new());
    fs::create_dir_all(scratch.path("data/checkpoints/spilled")).unwrap();
    for blob in fs::read_dir(fixture.join("blobs")).unwrap().flatten() {
        let copy = scratch.path("data/checkpoints/spilled").join(blob.file_name());
        fs::copy(blob.path(), copy).unwrap();
    }
    fs::copy(fixture.join("nimbus.redb"), scratch.path("data/nimbus.redb")).unwrap();
    fs::copy(fixture.join("in.csv"), scratch.path("in.csv")).unwrap();
    scratch.run(&[fixture.to_str().unwrap(), "--data-dir=data"]).ok();
    assert_has_rows_of(&fixture, &scratch.read("out.jsonl"));
}

/// `history/topology.yaml` was updated with `values.yaml` in its first window, and killed after ten
/// numbers. So it has two versions, two kept checkpoints, and an open window of an earlier rule.
#[test]
fn the_history_and_the_window_rules_of_version_3_go_on_and_go_back() {
    let fixture = checkout().join("tests/fixtures/stored/3/history");
    let cluster = cluster_from(&fixture, "history");
    let history = cluster.gale(&["history", "history", "--json"]).ok().json();
    assert_eq!(history["versions"][1]["changes"][0], "`sums`: with.aggregates, with.size, fields");
    assert_eq!(history["checkpoints"][1]["before"], "version 2");

    let to_the_end = ["--resume", "--set=count=55", "--set=per_second=1000"];
    cluster.gale(&[&["submit", fixture.to_str().unwrap()], &to_the_end[..]].concat()).ok();
    cluster.gale(&["wait", "history"]).ok();
    cluster.gale(&["rewind", "history", "--to=3"]).ok();
    cluster.gale(&["wait", "history"]).ok();
    let rows = r#"{"window_start":0,"window_end":40,"total":780,"top":null}
{"window_start":40,"window_end":50,"total":445,"top":49}
{"window_start":50,"window_end":55,"total":260,"top":54}
"#;
    assert_eq!(fs::read_to_string(cluster.path("out.jsonl")).unwrap(), rows.repeat(2));
}

/// `tables/topology.yaml` was killed after 300 rows, and had written `before.jsonl`. Its CSV files have the
/// rest of the input, and `out.jsonl` has the tables of a run that was not interrupted.
#[test]
fn the_tables_of_version_3_go_on_from_their_savepoint() {
    let fixture = checkout().join("tests/fixtures/stored/3/tables");
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    for name in ["rows.csv", "names.csv", "events.csv", "asked.csv"] {
        fs::copy(fixture.join(name), cluster.path(name)).unwrap();
    }
    let from = format!("--from={}", fixture.join("tables.savepoint").display());
    cluster.gale(&["submit", fixture.to_str().unwrap(), &from]).ok();
    cluster.gale(&["wait", "tables"]).ok();
    let [before, after, expected] =
        [fixture.join("before.jsonl"), cluster.path("out.jsonl"), fixture.join("out.jsonl")]
            .map(|path| fs::read_to_string(path).unwrap());
    assert_eq!(applied(&(before + &after)), applied(&expected));
}

/// A cluster that has the fixture's store, and its blobs as those of the topology `name`.
fn cluster_from(fixture: &Path, name: &str) -> Cluster {
    let mut cluster = Cluster::start(&gale(), Layout::SMALL);
    cluster.nimbus[0].process = None;
    fs::copy(fixture.join("nimbus.redb"), cluster.own_folder("nimbus-0").join("nimbus.redb"))
        .unwrap();
    let blobs = cluster.own_folder("storage").join("checkpoints").join(name);
    fs::create_dir_all(&blobs).unwrap();
    for blob in fs::read_dir(fixture.join("blobs")).unwrap().flatten() {
        fs::copy(blob.path(), blobs.join(blob.file_name())).unwrap();
    }
    cluster.restart_all();
    cluster
}

fn goes_on_from_its_savepoint(version: u32, name: &str) {
    let fixture = checkout().join(format!("tests/fixtures/stored/{version}/{name}"));
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    fs::copy(fixture.join("in.csv"), cluster.path("in.csv")).unwrap();
    let from = format!("--from={}", fixture.join(format!("{name}.savepoint")).display());
    cluster.gale(&["submit", fixture.to_str().unwrap(), &from]).ok();
    cluster.gale(&["wait", name]).ok();
    assert_has_rows_of(&fixture, &fs::read_to_string(cluster.path("out.jsonl")).unwrap());
}

#[track_caller]
fn assert_has_rows_of(fixture: &Path, found: &str) {
    let expected = fs::read_to_string(fixture.join("out.jsonl")).unwrap();
    let mut found: Vec<&str> = found.lines().collect();
    found.sort_unstable();
    assert_eq!(found, Vec::from_iter(expected.lines()));
}

#[test]
fn state_of_version_1_is_not_read_by_another_key() {
    let (fixture, cluster) = (
        checkout().join("tests/fixtures/stored/1/windows"),
        Cluster::start(&gale(), Layout::SMALL),
    );
    fs::copy(fixture.join("in.csv"), cluster.path("in.csv")).unwrap();
    let source = fs::read_to_string(fixture.join("topology.yaml")).unwrap();
    let source = source.replace("code: ", &format!("code: {}/", fixture.display()));
    let submit = |source: String| {
        fs::write(cluster.path("topology.yaml"), source).unwrap();
        cluster.gale(&["submit", "--from", fixture.join("windows.savepoint").to_str().unwrap()])
    };
    submit(source.replace("by: [key]", "by: [n]"))
        .with_code(1)
        .said("its key was [key], and would be [n]");
}
