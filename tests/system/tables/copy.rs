//! One PostgreSQL is copied to another while pgbench writes to it.

use std::fs;

use gale_testbed::{Postgres, Process, wait_for};

use super::{cluster_for, kill_worker_of};

const TABLES: [(&str, &str, &str); 4] = [
    ("pgbench_accounts", "aid", "aid, bid, abalance, filler"),
    ("pgbench_tellers", "tid", "tid, bid, tbalance, filler"),
    ("pgbench_branches", "bid", "bid, bbalance, filler"),
    ("pgbench_history", "id", "id, tid, bid, aid, delta, mtime, filler"),
];

/// The accounts are cut down, or a debug build would spend its time on their snapshot.
const SET_UP: &str = "ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY; DELETE FROM pgbench_accounts WHERE aid > 20000";

const DELETES: &str = "\\set n random(1, 20000)\nDELETE FROM pgbench_history WHERE id = :n / 10;\n\
    UPDATE pgbench_accounts SET aid = -aid WHERE aid = :n;\n";

fn contents(server: &Postgres) -> [String; 4] {
    TABLES.map(|(table, key, _)| {
        server.ask(&format!(
            "SELECT count(*), md5(string_agg(t::text, '' ORDER BY {key})) FROM {table} t"
        ))
    })
}

#[test]
fn the_copy_equals_the_source_after_kills_of_workers_and_of_both_servers() {
    let (mut source, mut copy) = (Postgres::start(), Postgres::start());
    for (server, steps) in [(&source, "dtgp"), (&copy, "dtp")] {
        Process::start(server.client("pgbench").args(["-i", "-I", steps])).wait().ok();
        server.ask(SET_UP);
    }
    fs::write(source.path("deletes.sql"), DELETES).unwrap();
    let pgbench = |server: &Postgres| {
        Process::start(server.client("pgbench").args([
            "-n",
            "-c3",
            "-R150",
            "-T3600",
            "-btpcb-like@4",
            "-fdeletes.sql@1",
        ]))
        .unheard()
    };
    let cluster = cluster_for(&[&source, &copy]);
    let streams = String::from_iter(
        TABLES.map(|(table, _, columns)| format!("      {table}: [{columns}]\n")),
    );
    let sinks = TABLES.map(|(table, key, _)| {
        format!("  {table}: {{ use: postgres, inputs: [db.{table}], with: {{ url: '{}', table: {table}, key: {key} }} }}\n", copy.url())
    });
    let topology = format!(
        "name: copy\nworkers: 2\ncheckpoint_interval: 200ms\nretry_backoff: {{ max: 200ms }}\nspouts:\n  db:\n    use: postgres\n    \
         with: {{ url: '{}', tables: [{}], primary_key: {{ pgbench_accounts: aid, pgbench_history: [id] }} }}\n    \
         streams:\n{streams}bolts:\n{}",
        source.url(),
        TABLES.map(|it| it.0).join(", "),
        sinks.concat()
    );
    fs::write(cluster.path("topology.yaml"), topology).unwrap();

    let load = pgbench(&source);
    cluster.gale(&["submit"]).ok();
    // The first kill is likely to come during the snapshot.
    for victim in ["db", "pgbench_accounts", "db-pgbench_history-table", "db"] {
        kill_worker_of(&cluster, "copy", victim);
    }
    cluster.gale(&["rebalance", "copy", "-epgbench_accounts=2", "-epgbench_tellers=3"]).ok();
    copy.kill();
    source.kill();
    drop(load);
    source.restart();
    let load = pgbench(&source);
    copy.restart();
    let history = source.ask("SELECT max(id) + 100 FROM pgbench_history");
    wait_for("more rows", || {
        (copy.ask(&format!("SELECT max(id) > {history} FROM pgbench_history")) == "t").then_some(())
    });
    kill_worker_of(&cluster, "copy", "db");
    drop(load);

    let status = cluster.await_status("copy", "to catch up", |it| {
        it["parked"] != 0 || contents(&copy) == contents(&source)
    });
    assert_eq!(status["parked"], 0, "{}", cluster.gale(&["dead-letters", "copy"]).stdout);
    assert_ne!(source.ask("SELECT count(*) FROM pgbench_accounts WHERE aid < 0"), "0");

    // The slot follows the log while the tables are quiet.
    source.ask("CREATE TABLE other AS SELECT generate_series(1, 100000)");
    let end = source.ask("SELECT pg_current_wal_lsn()");
    let has_passed = format!("SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots");
    wait_for("the slot", || (source.ask(&has_passed) == "t").then_some(()));
    cluster.await_status("copy", "to show its log", |it| {
        it["components"]["db"]["retained_bytes"].is_u64()
    });
    assert!(cluster.gale(&["status", "copy"]).ok().stdout.contains("of its database's log"));

    cluster.gale(&["kill", "copy"]).ok();
    source.kill();
    cluster
        .gale(&["remove", "copy"])
        .with_code(1)
        .said("pg_drop_replication_slot")
        .said("--keep-slots");
    source.restart();
    let made =
        "SELECT (SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM pg_publication)";
    assert_eq!(
        (source.ask(made).as_str(), &cluster.status("copy")["state"]),
        ("1|1", &"killed".into())
    );
    cluster.gale(&["remove", "copy"]).ok();
    assert_eq!(source.ask(made), "0|0");
    assert!(!cluster.gale(&["list"]).ok().stdout.contains("removal"));
}
