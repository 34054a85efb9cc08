//! Streams whose rows change, through the binary.

mod copy;
mod duckdb;
#[cfg(feature = "kafka")]
mod kafka;
mod postgres_bolt;
mod postgres_spout;
mod updates;

use gale_testbed::{Cluster, Layout, Postgres, Process, wait_for};

use crate::scratch::{Scratch, gale, records};

/// The table that applying the whole lines gives, as sorted rows of JSON. Each delete must find its row.
#[track_caller]
pub fn applied(text: &str) -> Vec<String> {
    let mut table = std::collections::BTreeMap::<String, usize>::new();
    for mut record in records(&text[..text.rfind('\n').map_or(0, |at| at + 1)]) {
        let op = record.as_object_mut().unwrap().shift_remove("_op").unwrap_or("insert".into());
        let count = table.entry(record.to_string()).or_default();
        assert!(op == "insert" || (op == "delete" && *count > 0), "{op} of {record}");
        *count = if op == "insert" { *count + 1 } else { *count - 1 };
    }
    table.into_iter().flat_map(|(row, count)| std::iter::repeat_n(row, count)).collect()
}

/// Waits until the lines of a file give these rows.
#[track_caller]
fn await_table(run: &mut Process, path: &std::path::Path, expected: &[&str]) {
    let mut last = Vec::new();
    wait_for(&format!("{expected:?}"), || {
        assert!(run.child.try_wait().unwrap().is_none(), "{}", run.stderr());
        let table = applied(&std::fs::read_to_string(path).unwrap_or_default());
        if table != last {
            eprintln!("{table:.2000?}");
        }
        last = table;
        (last == expected).then_some(())
    });
}

/// `gale run`, which goes on from where the last run was.
fn start(scratch: &Scratch, args: &[&str]) -> Process {
    let mut command = scratch.command(&[&["run", "--data-dir=state"], args].concat());
    Process::start(command.env("PASSWORD", Postgres::PASSWORD))
}

fn stop(run: Process) {
    run.signal(libc::SIGINT);
    run.wait().ok();
}

/// A cluster of two machines that may reach these servers.
fn cluster_for(servers: &[&Postgres]) -> Cluster {
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    let hosts = Vec::from_iter(servers.iter().map(|it| format!("--allow-net={}", it.address)));
    let flags = ["--slots=2", "--allow-dir=.", "--allow-env=PASSWORD"]
        .into_iter()
        .chain(hosts.iter().map(String::as_str));
    let flags = Vec::from_iter(flags);
    cluster.environment.push(("PASSWORD", Postgres::PASSWORD.into()));
    ["a", "b"].into_iter().for_each(|name| cluster.add_supervisor(name, &flags));
    // Only the supervisors have the password.
    cluster.environment.clear();
    cluster
}

/// Kills the worker of a component's first task, and waits for two checkpoints of the next plan.
fn kill_worker_of(cluster: &Cluster, name: &str, component: &str) {
    let status = cluster.await_status(name, "to run", |it| it["state"] == "active");
    gale_testbed::signal(cluster.locate(&status, component, 0).1, libc::SIGKILL);
    let id = |it: &serde_json::Value| it["checkpoint"]["id"].as_u64().unwrap_or(0);
    cluster.await_status(name, "to recover", |it| {
        it["state"] == "active"
            && it["epoch"].as_u64() > status["epoch"].as_u64()
            && id(it) > id(&status) + 1
    });
}
