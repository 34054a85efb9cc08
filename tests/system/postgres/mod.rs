//! The `postgres` bolt against a real server, as `psql` sees it.

mod connecting;
mod faults;
mod rows;

use gale_testbed::Postgres;
use gale_testbed::{Ended, Process, wait_for};

use crate::scratch::Scratch;

const GUARANTEES: [&str; 2] = ["at-least-once", "exactly-once"];

/// From `in.jsonl` to the server, with dead letters in `letters.jsonl`.
fn loader(server: &Postgres, guarantee: &str, emits: &str, with: &str) -> Scratch {
    Scratch::with_topology(&format!(
        r#"
name: load
guarantee: {guarantee}
spouts:
  rows: {{ use: file, with: {{ path: in.jsonl }}, emits: {emits} }}
bolts:
  save: {{ use: postgres, with: {{ url: "{}", {with} }}, inputs: [rows] }}
  letters: {{ use: file, with: {{ path: letters.jsonl, if_exists: replace }}, inputs: [dead-letters] }}
"#,
        server.url()
    ))
}

fn start(scratch: &Scratch, args: &[&str]) -> Process {
    let mut command = scratch.command(&[&["run"], args].concat());
    Process::start(command.env("PASSWORD", Postgres::PASSWORD))
}

fn run(scratch: &Scratch) -> Ended {
    let ended = start(scratch, &[]).wait();
    assert!(!ended.stderr.contains(Postgres::PASSWORD), "{}", ended.stderr);
    ended
}

fn count(server: &Postgres, table: &str) -> u64 {
    server.ask(&format!("SELECT count(*) FROM {table}")).parse().unwrap()
}

#[track_caller]
fn await_more(server: &Postgres, table: &str) {
    let before = count(server, table);
    wait_for("more rows", || (count(server, table) > before).then_some(()));
}
