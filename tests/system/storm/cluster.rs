//! Shell components on a cluster of real processes.

use std::fs;

use gale_testbed::{Cluster, Layout, Process, signal, wait_for};
use serde_json::{Value, json};

use super::misbehaviour::assert_nothing_is_left;
use super::{OBEY, add_resources};
use crate::pip;
use crate::scratch::{gale, records};

/// Supervisor `a` allows no shell. The topology brings pystorm along by a path.
fn start(topology: &str, input: &str) -> Cluster {
    let cluster = Cluster::start(&gale(), Layout { supervisors: 1, ..Layout::SMALL });
    let with =
        format!("with: {{ topology.environment: {{ PYTHONPATH: {} }},", json!(pip::pystorm()));
    let topology = topology
        .replace("resources: resources\n", &format!("resources: resources\n    {with} }}\n"));
    fs::write(cluster.path("topology.yaml"), topology).unwrap();
    fs::write(cluster.path("in.txt"), input).unwrap();
    add_resources(&cluster.path("resources"));
    cluster
}

const ALLOWING: [&str; 2] = ["--allow-shell", "--allow-dir=."];

/// The whole lines that have been saved so far.
fn saved(cluster: &Cluster) -> Vec<Value> {
    let text = fs::read_to_string(cluster.path("out.jsonl")).unwrap_or_default();
    records(text.rsplit_once('\n').unwrap_or_default().0)
}

#[test]
fn a_command_runs_only_where_it_is_allowed_with_its_resources_and_few_variables() {
    let asking = OBEY.replace("    limits:", "    allow: { env: [CARGO_PKG_NAME] }\n    limits:");
    let mut cluster = start(&asking, "read notes/note.txt\nenv\n");
    fs::create_dir(cluster.path("resources/notes")).unwrap();
    fs::write(cluster.path("resources/notes/note.txt"), "shipped").unwrap();
    cluster.gale(&["submit"]).with_code(1).said("`--allow-shell`");

    // Cargo sets both for the tests, and so for the supervisor.
    let variables = ["--allow-env=CARGO_PKG_NAME", "--allow-env=CARGO_PKG_VERSION"];
    cluster.add_supervisor("b", &[ALLOWING, variables].concat());
    cluster.gale(&["submit", "--workers=2"]).ok();
    cluster.gale(&["wait", "obey"]).ok();
    let saved = saved(&cluster);
    assert_eq!(saved[0]["line"], "shipped");
    let env: Value = serde_json::from_str(saved[2]["line"].as_str().unwrap()).unwrap();
    let of_cargo: Vec<_> =
        env.as_object().unwrap().keys().filter(|it| it.starts_with("CARGO")).collect();
    assert!(of_cargo == ["CARGO_PKG_NAME"] && env["PATH"].is_string(), "{of_cargo:?}");
}

#[test]
fn an_update_reopens_the_tasks_whose_resources_or_command_changed() {
    let endless = OBEY.replace("path: in.txt", "path: in.txt, repeat: 1000000, per_second: 20");
    let mut cluster = start(&endless, "read note.txt\n");
    cluster.add_supervisor("b", &ALLOWING);
    let note = cluster.path("resources/note.txt");
    let await_note = |text: &str| {
        wait_for(text, || saved(&cluster).iter().any(|it| it["line"] == text).then_some(()));
    };
    let reopens = |args: &[&str]| {
        let ended = cluster.gale(&[&["submit", "--update", "--dry-run"], args].concat()).ok();
        (ended.stdout + &ended.stderr).contains("opened afresh")
    };
    fs::write(&note, "first").unwrap();
    cluster.gale(&["submit"]).ok();
    await_note("first");
    assert!(!reopens(&[]) && reopens(&["--set=part=Forgiving"]));

    fs::write(&note, "second").unwrap();
    assert!(reopens(&[]));
    cluster.gale(&["submit", "--update"]).ok();
    await_note("second");

    cluster.gale(&["submit", "--update", "--set=part=Broken"]).with_code(1).said("no such model");
    let count = saved(&cluster).len();
    wait_for("the old task to go on", || (saved(&cluster).len() > count).then_some(()));
    assert_eq!(cluster.status("obey")["components"]["obey"]["restarts"], 0);
}

#[test]
fn no_child_or_grandchild_outlives_a_worker_that_is_killed() {
    let mut cluster = start(OBEY, "once dig_in\n");
    cluster.add_supervisor("b", &ALLOWING);
    cluster.gale(&["submit"]).ok();
    let record = cluster.path("dug-in.json");
    wait_for("the child to dig in", || fs::read(&record).ok().filter(|it| it.ends_with(b"}")));
    signal(cluster.locate(&cluster.status("obey"), "obey", 0).1, libc::SIGKILL);
    assert_nothing_is_left(&record);
    cluster.gale(&["wait", "obey"]).ok();
    assert_eq!(saved(&cluster).len(), 1);
}

#[test]
fn a_flux_file_is_submitted_with_its_resources() {
    let mut cluster = start("", "to be or not to be\n");
    cluster.add_supervisor("b", &ALLOWING);
    let example = crate::scratch::checkout().join("topologies/storm");
    let mut copy = std::process::Command::new("cp");
    copy.arg("-R").arg(example.join(".")).arg(cluster.path(""));
    Process::start(&mut copy).end_input().ok();
    std::os::unix::fs::symlink(pip::pystorm(), cluster.path("resources/packages")).unwrap();
    let flux = fs::read_to_string(cluster.path("flux.yaml")).unwrap();
    let flux =
        flux.replace("config:\n", "config:\n  topology.environment: { PYTHONPATH: packages }\n");
    fs::write(cluster.path("topology.yaml"), flux).unwrap();

    cluster.gale(&["submit", "--set=input=in.txt"]).ok();
    cluster.gale(&["wait", "storm-word-count"]).ok();
    assert_eq!(cluster.status("storm-word-count")["components"]["log"]["received"], 6);
}
