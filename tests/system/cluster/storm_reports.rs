//! What Storm's users report of its cluster. Each number is an apache/storm issue.
//!
//! A delayed kill (7298) is among the faults, and parallelism (4701) among the changes.

use std::fs;
use std::path::{Path, PathBuf};

use gale_testbed::{Layout, Numbers, Process, signal, wait_for};

use super::{start, write};

/// 5890
#[test]
fn each_worker_is_killed_in_turn_and_every_tuple_arrives() {
    let cluster = start(Layout::SMALL);
    let numbers = Numbers::submit(&cluster, &["--workers=3"]);
    for turn in 0..6 {
        let before = numbers.await_health(&cluster, 3);
        signal(before["workers"][turn % 3]["pid"].as_u64().unwrap() as u32, libc::SIGKILL);
        cluster.await_status(Numbers::NAME, "to recover", |it| {
            it["epoch"].as_u64() > before["epoch"].as_u64()
        });
    }
    assert!(cluster.gale(&["logs", Numbers::NAME]).ok().stdout.contains("has stopped (signal: 9"));
    numbers.finish(&cluster);
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn damages(whole: &[u8]) -> [Vec<u8>; 4] {
    let mut holed = whole.to_vec();
    holed.iter_mut().skip(512).for_each(|byte| *byte = 0);
    [Vec::new(), whole[..whole.len() / 2].to_vec(), vec![0; whole.len().max(100)], holed]
}

/// 4149
#[test]
fn a_supervisor_starts_whatever_has_become_of_its_files() {
    let mut cluster = start(Layout { supervisors: 1, ..Layout::SMALL });
    let numbers = Numbers::submit(&cluster, &[]);
    for damage in 0..4 {
        cluster.kill_machine(0);
        let files = files_under(&cluster.own_folder("a"));
        assert!(files.len() >= 6, "{files:?}");
        for file in files {
            fs::write(&file, &damages(&fs::read(&file).unwrap())[damage]).unwrap();
        }
        cluster.restart_all();
        numbers.await_health(&cluster, 2);
    }
    numbers.finish(&cluster);
}

/// 4149
#[test]
fn nimbus_says_which_file_is_damaged() {
    let mut cluster = start(Layout::SMALL);
    let numbers = Numbers::submit(&cluster, &[]);
    let before = cluster.status(Numbers::NAME);
    cluster.nimbus[0].process = None;
    let file = cluster.own_folder("nimbus-0").join("nimbus.redb");
    let whole = fs::read(&file).unwrap();
    for damaged in damages(&whole) {
        fs::write(&file, damaged).unwrap();
        Process::start(&mut cluster.nimbus_command(0))
            .wait()
            .with_code(1)
            .said(file.to_str().unwrap());
    }
    fs::write(&file, whole).unwrap();
    cluster.restart_all();
    assert_eq!(numbers.await_health(&cluster, 2)["workers"], before["workers"]);
    assert_eq!(numbers.finish(&cluster), 0);
}

/// 7446
#[test]
fn a_topology_whose_code_is_lost_fails_alone_and_can_be_killed() {
    let cluster = start(Layout::SMALL);
    let other = r#"
name: other
spouts: { n: { use: rate, with: { per_second: 10 } } }
bolts: { pass: { code: "GUESTS:Pass", inputs: [n], emits: [n, time] } }"#;
    write(&cluster, "other.yaml", other);
    let status = cluster.gale(&["submit", "other.yaml", "--json"]).ok().json();
    fs::remove_dir_all(cluster.own_folder("storage").join("modules")).unwrap();
    let numbers = Numbers::submit(&cluster, &[]);

    signal(cluster.locate(&status, "pass", 0).1, libc::SIGKILL);
    cluster
        .gale(&["wait", "other"])
        .with_code(1)
        .said("pass: cannot get its module: storage has no");
    cluster.gale(&["kill", "other"]).ok().said("other is killed");
    cluster.gale(&["remove", "other"]).ok();
    wait_for("only the numbers' workers to be left", || {
        (cluster.workers().len() == 2).then_some(())
    });
    assert_eq!(numbers.finish(&cluster), 0);
}
