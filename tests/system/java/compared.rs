//! The same programs on real Storm and on Gale.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpStream;
use std::process::Command;

use gale_testbed::{Process, loopback, wait_for};
use serde_json::json;

use super::{JAR, STORM, output_of};
use crate::scratch::Scratch;

/// What a program's topologies have noted, each line after its topology's name.
fn notes(scratch: &Scratch) -> BTreeSet<String> {
    let files = fs::read_dir(scratch.path("notes")).unwrap().map(Result::unwrap);
    let lines = |file: fs::DirEntry| {
        let text = fs::read_to_string(file.path()).unwrap();
        Vec::from_iter(text.lines().map(|line| format!("{}: {line}", file.file_name().display())))
    };
    files.flat_map(lines).collect()
}

fn with_notes() -> (Scratch, String) {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("notes")).unwrap();
    let folder = scratch.path("notes").display().to_string();
    (scratch, folder)
}

/// As `storm local` does. Its ZooKeeper listens on every address, so it has a network of its own.
fn on_storm(main: &str) -> BTreeSet<String> {
    let (scratch, folder) = with_notes();
    let mut java = Command::new("unshare");
    java.args(["--user", "--map-root-user", "--net", "--uts", "sh", "-ec"]);
    java.args([r#"ip link set lo up; hostname localhost; exec "$@""#, "-", "java"]);
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]);
    // By default each of Storm's idle threads wakes a thousand times a second.
    let waits = "topology.bolt.wait.progressive.level2.count=0,topology.bolt.wait.progressive.level3.sleep.millis=20";
    java.arg(format!("-Dstorm.options={waits}")).arg(format!("-Dstorm.jar={}", *JAR));
    java.arg(format!("-Djava.io.tmpdir={}", scratch.path("").display()));
    java.args(["-cp", &format!("{}/*:{}", *STORM, *JAR), "org.apache.storm.LocalCluster"]);
    let mut storm = Process::start(java.args([main, &folder]).current_dir(scratch.path("")));
    // Storm says this when `main` has returned.
    storm.wait_to_say("RUNNING LOCAL CLUSTER for");
    notes(&scratch)
}

fn on_gale(main: &str, settings: &[String]) -> BTreeSet<String> {
    let ((scratch, folder), host) = (with_notes(), loopback());
    let drpc = [format!("gale.drpc.listen={host}:3774"), format!("drpc.servers={}", json!([host]))];
    let mut command = scratch.command(&["local", &JAR, main, &folder, "--local-ttl=0"]);
    command.args(drpc.iter().chain(settings).flat_map(|it| ["-c", it]));
    let ended = output_of(&mut command);
    assert!(!ended.stderr.contains("Halting"), "{}", ended.stderr);
    notes(&scratch)
}

#[track_caller]
fn compare(main: &str, settings: &[String], some_expected: &[&str]) {
    let (gale, storm) = (on_gale(main, settings), on_storm(main));
    let only = |one: &BTreeSet<String>, other| Vec::from_iter(one.difference(other).cloned());
    assert_eq!((only(&gale, &storm), only(&storm, &gale)), (vec![], vec![]));
    for note in some_expected {
        assert!(gale.contains(*note), "no `{note}` in {gale:#?}");
    }
}

#[test]
fn the_core_api_and_the_streams_api_give_what_storm_gives() {
    let some = [
        "core: custom 2 [7]",
        "core: classes class Core$Point [at 1.50]",
        "core: from-shell [0] from one",
        "core: picky [4] fails",
        "core: ticking true [1] blue",
        "core: top [1109]",
        "hooks: metric of measured: 42",
        "slow: patient acked 0",
        "slow: committed seen",
        "slow: odd-values [[at 0]]",
        "streams: (0, 18)",
        "wide: sums [12497500, 0]",
    ];
    compare("Core", &[], &some);
}

#[test]
fn drpc_with_coordinated_batches_gives_what_storm_gives() {
    compare("Calls", &[], &["calls: 1000: 499500", "calls: -1: FAILED_REQUEST"]);
}

#[test]
fn trident_gives_what_storm_gives_if_it_has_a_zookeeper() {
    let (scratch, host) = (Scratch::new(), loopback());
    scratch.gale(&["local", &JAR, "Calls$Words", "."]).with_code(1).said("in ZooKeeper");

    let data = scratch.path("data");
    let settings =
        format!("dataDir={}\nclientPortAddress={host}\nclientPort=2181\n", data.display());
    scratch.write("zoo.cfg", settings + "admin.enableServer=false\nforceSync=no\n");
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}/*", *STORM)]);
    java.arg("org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServerMain");
    let _zookeeper = Process::start(java.arg(scratch.path("zoo.cfg")));
    wait_for("ZooKeeper", || TcpStream::connect((host, 2181)).ok());
    let settings = [
        format!("transactional.zookeeper.servers={}", json!([host])),
        "transactional.zookeeper.port=2181".into(),
    ];
    compare("Calls$Words", &settings, &[r#"words: [["be",2]]"#]);
}
