//! State on a cluster: kept, moved, read and carried away.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use gale_proto::{Blob, BlobSegment, Part};
use gale_storage::{encode_blob, savepoint};
use gale_testbed::{Cluster, Layout, Process, signal, wait_for};
use serde_json::{Value, json};

use super::{is_waiting_for, start, write};
use crate::scratch::records;
use crate::words::{self, PER_LINE, assert_totals};

const NAME: &str = "exact-word-count";
const LINES: u64 = 60_000;

fn prepared(layout: Layout) -> Cluster {
    let cluster = start(layout);
    write(&cluster, "topology.yaml", &words::topology());
    write(&cluster, "in.txt", &words::lines(0..LINES));
    cluster
}

/// Slowly, so that it is far from its end.
fn counting(layout: Layout) -> Cluster {
    let cluster = prepared(layout);
    cluster.gale(&["submit", "--workers=2", "--set=lines_per_second=300"]).ok();
    await_checkpoints(&cluster);
    cluster
}

#[track_caller]
fn await_checkpoints(cluster: &Cluster) {
    let id = |status: &Value| status["checkpoint"]["id"].as_u64().unwrap_or(0);
    let before = id(&cluster.status(NAME));
    cluster.await_status(NAME, "to take checkpoints", |status| id(status) > before + 2);
}

fn finish(cluster: &Cluster) -> String {
    cluster.gale(&["submit", "--update", "--set=lines_per_second=10000000"]).ok();
    cluster.gale(&["wait", NAME]).ok();
    output(cluster)
}

fn output(cluster: &Cluster) -> String {
    fs::read_to_string(cluster.path("out.jsonl")).unwrap()
}

fn query(cluster: &Cluster, args: &[&str]) -> Vec<Value> {
    records(&cluster.gale(&[&["query", NAME], args].concat()).ok().stdout)
}

#[test]
fn totals_are_exact_through_kills_and_rebalances_with_snapshots_in_s3() {
    let (mut cluster, mut rng) =
        (counting(Layout { has_s3: true, ..Layout::SMALL }), fastrand::Rng::with_seed(1));
    for _ in 0..10 {
        let sizes = [
            format!("-n{}", rng.u8(1..=4)),
            format!("-ecount={}", rng.u8(1..=9)),
            format!("-w{}", rng.u8(..2) * 30),
        ];
        let rebalance = rng
            .bool()
            .then(|| cluster.begin(&["rebalance", NAME, &sizes[0], &sizes[1], &sizes[2]]));
        std::thread::sleep(Duration::from_millis(rng.u64(..300)));
        match rng.u8(..4) {
            0 => cluster.nimbus[0].process = None,
            1 => {}
            _ => {
                rng.choice(cluster.workers()).into_iter().for_each(|pid| signal(pid, libc::SIGKILL))
            }
        }
        cluster.restart_all();
        rebalance.map(|it| it.end_input().ok());
        await_checkpoints(&cluster);
    }
    assert_totals(&finish(&cluster), LINES);
}

#[test]
fn spilled_state_moves_through_s3_and_takes_another_budget() {
    let cluster = prepared(Layout { has_s3: true, ..Layout::SMALL });
    write(&cluster, "topology.yaml", &words::spilling_topology());
    let submit = ["submit", "--workers=2", "--set=lines_per_second=1000"];
    cluster.gale(&submit).ok();
    cluster.await_status(NAME, "to spill", |it| it["state_disk_bytes"].as_u64() > Some(0));
    for sizes in [["-n4", "-ecount=7"], ["-n1", "-ecount=1"]] {
        await_checkpoints(&cluster);
        cluster.gale(&[&["rebalance", NAME], &sizes[..]].concat()).ok();
    }
    write(&cluster, "topology.yaml", &words::spilling_topology().replace("64KiB", "64MiB"));
    assert_totals(&finish(&cluster), LINES);
}

#[test]
fn a_query_reads_all_keys_from_one_checkpoint_or_one_key() {
    let cluster = counting(Layout::SMALL);
    for _ in 0..5 {
        // A line's words go to several tasks, and all or none of them are counted.
        let total: u64 = query(&cluster, &["count"])
            .iter()
            .map(|key| key["state"]["count"].as_u64().unwrap())
            .sum();
        assert!(total > 0 && total.is_multiple_of(PER_LINE), "{total}");
    }
    cluster.gale(&["query", NAME, "cuont"]).with_code(2).said("did you mean `count`?");
    cluster
        .gale(&["query", NAME, "count", "a", "b"])
        .with_code(2)
        .said("the key of `count` is [word]");
    finish(&cluster);
    let count = words::lines(0..LINES).split_whitespace().filter(|word| *word == "w5").count();
    assert_eq!(
        query(&cluster, &["count", "w5"]),
        [json!({ "key": { "word": "w5" }, "state": { "count": count }, "timers": [] })]
    );
    assert!(query(&cluster, &["count", "5"]).is_empty());

    let blobs = || {
        fs::read_dir(cluster.own_folder("storage/checkpoints").join(NAME))
            .map_or(0, Iterator::count)
    };
    assert!(blobs() > 0);
    cluster.gale(&["remove", NAME]).ok();
    assert_eq!(blobs(), 0);
}

#[test]
fn an_update_keeps_state_under_a_new_name_and_drops_it_only_on_request() {
    let cluster = counting(Layout::SMALL);
    let renamed =
        words::topology().replace("  count:", "  tally:").replace("from: count", "from: tally");
    write(&cluster, "topology.yaml", &renamed);
    cluster.gale(&["submit", "--update"]).ok();
    await_checkpoints(&cluster);

    write(
        &cluster,
        "plain.yaml",
        &renamed
            .replace("stateful: true", "")
            .replace("exact-word-count/count.rs", "word-count/count.rs"),
    );
    cluster
        .gale(&["submit", "plain.yaml", "--update"])
        .with_code(1)
        .said("no longer `stateful`; `--drop-state tally`");
    assert_totals(&finish(&cluster), LINES);

    cluster.gale(&["submit", "--resume", "--drop-state=tally"]).ok();
    cluster.gale(&["wait", NAME]).ok();
    assert!(query(&cluster, &["tally"]).is_empty());
}

#[test]
fn a_savepoint_carries_state_and_positions_to_another_cluster() {
    let old = counting(Layout::SMALL);
    old.gale(&["savepoint", NAME, "running.savepoint"]).ok();
    old.gale(&["kill", NAME]).ok();
    let stopped = old.gale(&["savepoint", NAME, "--json"]).ok().json();
    let mut new = prepared(Layout::SMALL);
    new.gale(&["submit", "--dry-run", "--from", old.path("running.savepoint").to_str().unwrap()])
        .ok()
        .said("will read it from its start");
    new.add_supervisor("c", &[&format!("--allow-dir={}", old.path("").display()), "--allow-dir=."]);
    let input = format!("--set=input={}", old.path("in.txt").display());
    let submit = |file: &str| {
        new.gale(&["submit", "--set=tasks=3", &input, "--from", old.path(file).to_str().unwrap()])
    };

    let whole = fs::read(old.path("running.savepoint")).unwrap();
    for (bytes, cause) in [
        (&whole[..whole.len() - 1], "cut short"),
        (&[&whole[..whole.len() - 1], b"?"].concat(), "damaged"),
        (&Vec::from("text"), "not a file that"),
    ] {
        fs::write(old.path("bad"), bytes).unwrap();
        submit("bad").with_code(2).said(cause);
    }
    submit(stopped["file"].as_str().unwrap()).ok();
    new.gale(&["wait", NAME]).ok();
    assert_totals(&(output(&old) + &output(&new)), LINES);

    let totals = query(&new, &["count", "w1"]);
    submit("running.savepoint").ok();
    new.gale(&["wait", NAME]).ok();
    assert_eq!(query(&new, &["count", "w1"]), totals);
}

#[test]
fn a_storage_outage_shows_in_status_and_holds_back_output_until_it_ends() {
    let cluster = counting(Layout::SMALL);
    let [folder, away] = ["storage/checkpoints", "away"].map(|name| cluster.own_folder(name));
    // Frozen meanwhile, or it might make the folder again.
    let nimbus = cluster.nimbus[0].process.as_ref().unwrap();
    let unseen = |change: &dyn Fn()| {
        nimbus.signal(libc::SIGSTOP);
        change();
        nimbus.signal(libc::SIGCONT);
    };
    unseen(&|| fs::rename(&folder, &away).and_then(|()| fs::write(&folder, "")).unwrap());
    let is_stuck = |status: &Value| is_waiting_for(status, "cannot write a snapshot yet");
    let (before, written) =
        (cluster.await_status(NAME, "to report it", is_stuck), output(&cluster));
    let received = |status: &Value| status["components"]["count"]["received"].as_u64().unwrap();
    let after = cluster.await_status(NAME, "to go on counting", |status| {
        received(status) > received(&before) + 4000
    });
    assert!(after["checkpoint"]["id"] == before["checkpoint"]["id"] && output(&cluster) == written);

    unseen(&|| fs::remove_file(&folder).and_then(|()| fs::rename(&away, &folder)).unwrap());
    await_checkpoints(&cluster);
    assert_totals(&finish(&cluster), LINES);
    let blobs = || fs::read_dir(folder.join(NAME)).unwrap().count();
    wait_for("old snapshots to go", || (blobs() <= 4 * 50).then_some(()));
}

#[test]
fn state_on_disk_is_shown_moved_queried_and_carried_away_and_its_old_files_are_deleted() {
    const LINES: u64 = 8000;
    let cluster = start(Layout::SMALL);
    write(&cluster, "topology.yaml", &(words::spilling_topology() + "history: off\n"));
    write(&cluster, "in.txt", &words::lines(0..LINES));
    cluster.gale(&["submit", "--workers=2", "--set=lines_per_second=200"]).ok();
    let status = cluster.await_status(NAME, "to read from its disk", |status| {
        status["state_hit_rate"].as_f64().is_some_and(|rate| rate < 0.9)
    });
    assert!(status["state_disk_bytes"].as_u64() > Some(0), "{status:#}");
    for sizes in [["-n3", "-ecount=5"], ["-n1", "-ecount=2"]] {
        cluster.gale(&["rebalance", NAME, sizes[0], sizes[1]]).ok();
        await_checkpoints(&cluster);
        signal(cluster.locate(&cluster.status(NAME), "count", 0).1, libc::SIGKILL);
        await_checkpoints(&cluster);
    }
    cluster.gale(&["savepoint", NAME, "running.savepoint"]).ok();
    assert_totals(&finish(&cluster), LINES);
    let keys = query(&cluster, &["count"]);
    let total: u64 = keys.iter().map(|key| key["state"]["count"].as_u64().unwrap()).sum();
    assert_eq!(total, LINES * PER_LINE);
    assert_eq!(query(&cluster, &["count", keys[7]["key"]["word"].as_str().unwrap()]), keys[7..8]);

    let needed = cluster.gale(&["savepoint", NAME, "--json"]).ok().json()["bytes"].as_u64();
    wait_for("old files to go", || {
        let blobs = fs::read_dir(cluster.own_folder("storage/checkpoints").join(NAME)).unwrap();
        let stored: u64 = blobs.flatten().flat_map(|it| it.metadata()).map(|it| it.len()).sum();
        (Some(stored) <= needed).then_some(())
    });
    cluster.gale(&["submit", "--from=running.savepoint", "--set=tasks=3"]).ok();
    cluster.gale(&["wait", NAME]).ok();
    assert!(query(&cluster, &["count"]) == keys);
}

#[test]
fn a_savepoint_that_is_slow_to_arrive_is_not_collected_as_garbage() {
    let cluster = counting(Layout::SMALL);
    let blobs = cluster.own_folder("storage").join("checkpoints").join(NAME);
    let await_collection = || {
        let decoy = blobs.join("0-0-0000000000000001");
        fs::write(&decoy, "").unwrap();
        wait_for("garbage to be collected", || (!decoy.exists()).then_some(()));
    };
    cluster.gale(&["savepoint", NAME, "old.savepoint"]).ok();
    await_collection();

    // The command reads its file twice: to check it, and then to send it. The second read stalls.
    let (whole, pipe) = (fs::read(cluster.path("old.savepoint")).unwrap(), cluster.path("pipe"));
    Process::start(Command::new("mkfifo").arg(&pipe)).wait().ok();
    cluster.gale(&["kill", NAME]).ok();
    let submit = cluster.begin(&["submit", "--from=pipe", "--set=lines_per_second=10000000"]);
    let mut first = File::options().write(true).open(&pipe).unwrap();
    fs::remove_file(&pipe).unwrap();
    Process::start(Command::new("mkfifo").arg(&pipe)).wait().ok();
    first.write_all(&whole).unwrap();
    let mut second = File::options().write(true).open(&pipe).unwrap();
    let (most, last) = whole.split_at(whole.len() - 1);
    second.write_all(most).unwrap();
    await_collection();
    second.write_all(last).unwrap();

    submit.end_input().ok();
    cluster.gale(&["wait", NAME]).ok();
    assert_eq!(cluster.status(NAME)["state"], "finished");
}

/// Rewrites a savepoint so that its checksums hold, and only a task can find what is wrong with it.
fn spoil_records(path: &Path) {
    let (file, mut spoilt) = (&mut File::open(path).unwrap(), Vec::new());
    let mut head = savepoint::read_head(file).unwrap();
    let bolt = head.checkpoint.as_mut().unwrap().bolts.get_mut("count").unwrap();
    let name = "1-1-0000000000000001".to_owned();
    bolt.parts = vec![Part { blob: name.clone(), groups: vec![0], is_list: false }];
    savepoint::write_head(&mut spoilt, &head).unwrap();
    let segments = vec![BlobSegment { group: 0, records: vec![0xff].into() }];
    let blob = encode_blob(&Blob { name, segments, ..Blob::default() });
    savepoint::write_piece(&mut spoilt, &blob).unwrap();
    fs::write(path, spoilt).unwrap();
}

#[test]
fn a_fresh_start_that_never_runs_leaves_the_old_state_to_go_on_from() {
    let cluster = counting(Layout::SMALL);
    cluster.await_status(NAME, "to have state", |it| it["state_bytes"].as_u64() > Some(128 << 10));
    cluster.gale(&["savepoint", NAME, "early.savepoint"]).ok();
    await_checkpoints(&cluster);
    cluster.gale(&["kill", NAME]).ok();
    let before = query(&cluster, &["count"]);

    // The first cannot open. The second opens, and then fails to restore.
    write(
        &cluster,
        "refused.yaml",
        &words::topology().replace("if_exists: replace", "if_exists: error"),
    );
    cluster.gale(&["submit", "refused.yaml", "--fresh"]).with_code(1).said("already has data");
    spoil_records(&cluster.path("early.savepoint"));
    let from = ["submit", "--from=early.savepoint", "--set=output=other.jsonl"];
    cluster.gale(&from).with_code(1).said("its records are malformed");
    cluster.gale(&["wait", NAME]).with_code(1);
    assert_eq!(query(&cluster, &["count"]), before);

    cluster
        .gale(&["submit", "--resume", "--set=output=out.jsonl", "--set=lines_per_second=300"])
        .ok();
    await_checkpoints(&cluster);
    cluster.gale(&["kill", NAME]).ok();
    let totals = |keys: Vec<Value>| {
        let total =
            |key: &Value| json!({ "word": key["key"]["word"], "count": key["state"]["count"] });
        let words: u64 = keys.iter().map(|key| key["state"]["count"].as_u64().unwrap()).sum();
        (String::from_iter(keys.iter().map(|key| format!("{}\n", total(key)))), words / PER_LINE)
    };
    let ((_, earlier), (found, lines)) = (totals(before), totals(query(&cluster, &["count"])));
    assert_eq!(cluster.status(NAME)["components"]["lines"]["emitted"], lines - earlier);
    assert_totals(&found, lines);
}

#[test]
fn a_failure_to_delete_old_snapshots_shows_in_the_status_and_the_log() {
    let cluster = counting(Layout::SMALL);
    // The collector finds this name in a folder, and to delete it as a blob fails.
    let blobs = cluster.own_folder("storage/checkpoints").join(NAME);
    let obstacle = blobs.join("0-0-0000000000000001");
    fs::create_dir(&obstacle).unwrap();
    fs::write(obstacle.join("0-0-0000000000000001"), "").unwrap();
    let is_failing = |status: &Value| is_waiting_for(status, "old snapshots cannot be deleted");
    cluster.await_status(NAME, "to report it", is_failing);
    wait_for("the log to have it", || {
        cluster.gale(&["logs", NAME]).ok().stdout.contains("cannot be deleted").then_some(())
    });
    fs::remove_dir_all(&obstacle).unwrap();
    cluster.await_status(NAME, "to recover", |status| !is_failing(status));
}
