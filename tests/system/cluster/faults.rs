//! Numbered tuples flow while faults strike, and at the end each number has arrived.

use std::time::Duration;

use gale_testbed::{Cluster, Layout, Numbers, chaos, signal, wait_for};
use serde_json::Value;

use super::{is_waiting_for, start};

const NAME: &str = Numbers::NAME;
const WITH_PROXIES: Layout = Layout { has_proxies: true, ..Layout::ON_ETCD };

fn flowing(layout: Layout) -> (Cluster, Numbers, Value) {
    let cluster = start(layout);
    let numbers = Numbers::submit(&cluster, &[]);
    let status = cluster.status(NAME);
    (cluster, numbers, status)
}

fn await_new_epoch(cluster: &Cluster, before: &Value) -> Value {
    cluster.await_status(NAME, "to have a new epoch", |now| {
        now["epoch"].as_u64() > before["epoch"].as_u64()
    })
}

#[test]
fn a_lost_machines_tasks_move_and_its_modules_come_from_s3() {
    let (mut cluster, numbers, before) =
        flowing(Layout { has_s3: true, slots: 1, ..Layout::ON_ETCD });
    assert!(!cluster.own_folder("storage").exists());
    cluster.kill_machine(0);
    let shrunk = cluster.await_status(NAME, "to shrink", |it| is_waiting_for(it, "1 of 2 workers"));
    assert_eq!(cluster.locate(&shrunk, "save", 0), (1, cluster.workers()[0]));
    assert!(
        before["workers"].as_array().unwrap().iter().any(|it| it["pid"] == cluster.workers()[0])
    );
    numbers.await_flow();
    cluster.restart_all();
    numbers.await_health(&cluster, 2);
    let logs = cluster.gale(&["logs", NAME]).ok().stdout;
    assert!(logs.contains("a:0 was lost") && !logs.contains("asking Nimbus instead"), "{logs}");
    numbers.finish(&cluster);
}

#[test]
fn workers_are_not_disturbed_when_the_leader_a_supervisor_or_etcd_is_killed() {
    let (mut cluster, numbers, before) = flowing(Layout::ON_ETCD);
    let leader = cluster.leader();
    cluster.nimbus[leader].process = None;
    numbers.await_flow();
    assert_ne!(cluster.leader(), leader);

    cluster.machines[0].process = None;
    cluster.await_supervisor("a", "away");
    cluster.restart_all();
    cluster.await_supervisor("a", "ready");

    cluster.etcd.as_mut().unwrap().kill(0);
    cluster.nimbus[1 - leader].process.as_mut().unwrap().wait_to_say("workers go on meanwhile");
    numbers.await_flow();
    cluster.restart_all();

    let after = numbers.await_health(&cluster, 2);
    assert_eq!((&after["epoch"], &after["workers"]), (&before["epoch"], &before["workers"]));
    // The supervisor is not this worker's parent, and still starts it again.
    signal(cluster.workers_of(0)[0], libc::SIGKILL);
    let restarted = await_new_epoch(&cluster, &after);
    assert_eq!(restarted["workers"][0]["slot"], before["workers"][0]["slot"]);
    numbers.finish(&cluster);
}

#[test]
fn everything_is_killed_at_once() {
    let (mut cluster, numbers, before) = flowing(Layout::ON_ETCD);
    cluster.await_status(NAME, "to get somewhere", |it| {
        it["components"]["numbers"]["acked"].as_u64() > Some(10_000)
    });
    cluster.etcd.as_mut().unwrap().kill(0);
    cluster.nimbus.iter_mut().for_each(|nimbus| nimbus.process = None);
    (0..2).for_each(|machine| cluster.kill_machine(machine));
    cluster.restart_all();
    cluster.leader();
    await_new_epoch(&cluster, &before);
    numbers.await_health(&cluster, 2);
    let repeated = numbers.finish(&cluster);
    assert!(repeated < 10_000, "{repeated} came twice, so it started from the beginning");
}

#[test]
fn a_worker_that_was_frozen_past_its_lease_does_no_harm() {
    let (mut cluster, numbers, before) = flowing(Layout::ON_ETCD);
    let (machine, pid) = cluster.locate(&before, "save", 0);
    // Or it would kill the worker as soon as its tasks had moved.
    cluster.machines[machine].process = None;
    signal(pid, libc::SIGSTOP);
    await_new_epoch(&cluster, &before);
    cluster.await_status(NAME, "to wait for the file's lock", |it| {
        it["components"]["save"]["retries"] != 0
    });
    signal(pid, libc::SIGCONT);
    wait_for("the stale worker to exit", || cluster.workers_of(machine).is_empty().then_some(()));
    numbers.await_health(&cluster, 2);
    numbers.finish(&cluster);
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_does_no_harm() {
    let (mut cluster, numbers, _) = flowing(Layout::ON_ETCD);
    let old = cluster.leader();
    cluster.nimbus[old].process.as_ref().unwrap().signal(libc::SIGSTOP);
    assert_ne!(cluster.leader(), old);
    cluster.gale(&["rebalance", NAME, "-n3"]).ok();
    let before = numbers.await_health(&cluster, 3);

    let thawed = cluster.nimbus[old].process.as_mut().unwrap();
    thawed.signal(libc::SIGCONT);
    thawed.wait_to_say("no longer leads");
    let through_it = format!("--nimbus={}", cluster.nimbus[old].address);
    let after = cluster.gale(&["status", NAME, "--json", &through_it]).ok().json();
    assert_eq!((&after["epoch"], &after["workers"]), (&before["epoch"], &before["workers"]));
    assert_eq!(numbers.finish(&cluster), 0);
}

#[test]
fn a_partition_between_workers_shows_in_status_and_is_charged_to_no_tuple() {
    let cluster = start(WITH_PROXIES);
    let impatient = std::fs::read_to_string(Numbers::FILE).unwrap() + "message_timeout: 3s\n";
    super::write(
        &cluster,
        "topology.yaml",
        &impatient.replace("pass.rs", &Numbers::FILE.replace("numbers.yaml", "pass.rs")),
    );
    cluster.gale(&["submit"]).ok();
    let numbers = Numbers::in_folder(&cluster.path(""));
    numbers.await_flow();

    cluster.machines[0].from_peers.set_blocked(true);
    let cut = cluster.await_status(NAME, "to miss a peer", |it| {
        is_waiting_for(it, "a:0 does not hear from b:0")
    });
    let past_the_timeout = cut["elapsed_seconds"].as_f64().unwrap() + 4.0;
    cluster.await_status(NAME, "to outlast it", |it| {
        it["elapsed_seconds"].as_f64() > Some(past_the_timeout)
    });
    cluster.machines[0].from_peers.set_blocked(false);
    let healed = numbers.await_health(&cluster, 2);
    assert_eq!(healed["components"]["numbers"]["timed_out"], 0);

    cluster.machines[1].from_peers.reset();
    await_new_epoch(&cluster, &healed);
    numbers.await_health(&cluster, 2);
    numbers.finish(&cluster);
}

#[test]
fn a_machine_that_is_cut_off_from_nimbus_is_replaced_and_cleans_up_when_it_is_back() {
    let (cluster, numbers, before) = flowing(WITH_PROXIES);
    let stale = cluster.workers_of(0);
    cluster.machines[0].to_nimbus.set_blocked(true);
    let moved = await_new_epoch(&cluster, &before);
    assert!(moved["workers"].as_array().unwrap().iter().all(|it| it["supervisor"] == "b"));
    assert_eq!(cluster.workers_of(0), stale);
    cluster.machines[0].to_nimbus.set_blocked(false);
    let worker_slots = cluster.own_folder("a").join("workers");
    wait_for("it to clean up", || {
        std::fs::read_dir(&worker_slots).unwrap().next().is_none().then_some(())
    });
    numbers.await_health(&cluster, 2);
    numbers.finish(&cluster);
}

#[test]
fn a_rebalance_goes_through_though_a_worker_and_the_leader_are_killed_in_the_middle() {
    let (mut cluster, numbers, _) = flowing(WITH_PROXIES);
    // With their links blocked the tasks cannot drain, so the rebalance stays in its middle.
    cluster.machines.iter().for_each(|it| it.from_peers.set_blocked(true));
    let rebalance = cluster.begin(&["rebalance", NAME, "-n3", "-e", "pass=5", "-w", "600"]);
    let draining = cluster.await_status(NAME, "to drain", |it| is_waiting_for(it, "draining"));
    let leader = cluster.leader();
    cluster.nimbus[leader].process = None;
    signal(cluster.locate(&draining, "numbers", 0).1, libc::SIGKILL);
    cluster.machines.iter().for_each(|it| it.from_peers.set_blocked(false));
    rebalance.end_input().ok();
    assert_eq!(numbers.await_health(&cluster, 3)["components"]["pass"]["tasks"], 5);
    numbers.finish(&cluster);
}

#[test]
fn a_follower_whose_watch_was_compacted_takes_over_and_is_found_from_any_address() {
    let (mut cluster, numbers, _) = flowing(WITH_PROXIES);
    let leader = cluster.leader();
    cluster.nimbus[1 - leader].to_etcd.set_blocked(true);
    let etcd = cluster.etcd.as_ref().unwrap();
    let revision = etcd.revision();
    cluster.nimbus[leader].process.as_ref().unwrap().signal(libc::SIGTERM);
    cluster.nimbus[leader].process.take().unwrap().wait().ok();
    assert!(etcd.revision() > revision);
    etcd.compact();
    cluster.nimbus[1 - leader].to_etcd.reset();
    cluster.nimbus[1 - leader].to_etcd.set_blocked(false);
    assert_eq!(cluster.leader(), 1 - leader);
    assert_eq!(numbers.finish(&cluster), 0);
}

#[test]
fn a_supervisor_finds_the_leader_from_a_followers_address() {
    let mut cluster = start(Layout { supervisors: 0, ..Layout::ON_ETCD });
    let follower = format!("--nimbus={}", cluster.nimbus[1 - cluster.leader()].address);
    cluster.add_supervisor("a", &[&follower, "--allow-dir=."]);
    assert_eq!(Numbers::submit(&cluster, &[&follower]).finish(&cluster), 0);
}

/// apache/storm 7298
#[test]
fn a_delayed_kill_survives_a_change_of_leader() {
    let (mut cluster, _, _) = flowing(WITH_PROXIES);
    cluster.machines.iter().for_each(|it| it.from_peers.set_blocked(true));
    cluster.gale(&["kill", NAME, "-w", "12", "--detach"]).ok().said("is killing");
    let leader = cluster.leader();
    cluster.nimbus[leader].process = None;
    assert_eq!(cluster.gale(&["wait", NAME, "--json"]).ok().json()["state"], "killed");
    wait_for("its workers to exit", || cluster.workers().is_empty().then_some(()));
}

#[test]
fn a_short_round_of_chaos() {
    assert!(chaos::run(&crate::scratch::gale(), 1, Duration::from_secs(45), false) > 0);
}

#[test]
fn a_short_round_of_chaos_under_exactly_once() {
    assert!(chaos::run(&crate::scratch::gale(), 2, Duration::from_secs(45), true) > 0);
}

#[test]
fn a_leader_says_that_it_leaves_an_etcd_with_other_users_alone() {
    let mut cluster = start(Layout { nimbus: 1, supervisors: 0, ..Layout::ON_ETCD });
    // `/app/config`
    cluster.etcd.as_ref().unwrap().ask("kv/put", &serde_json::json!({ "key": "L2FwcC9jb25maWc=" }));
    cluster.nimbus[0].process = None;
    cluster.restart_all();
    let nimbus = cluster.nimbus[0].process.as_mut().unwrap();
    nimbus.wait_to_say("does not compact etcd, because it has keys of others, such as /app/config");
}
