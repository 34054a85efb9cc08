//! Files beside what other programs make of them.

mod buckets;
mod following;
mod many;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod partitions;
mod public;
mod stored;
#[cfg(feature = "parquet")]
mod tables;
mod writing;

use std::process::Command;

use gale_testbed::Process;
use serde_json::Value;

use crate::pip;
use crate::scratch::{Scratch, records};

const ASK: &str = r#"
import duckdb, sys
duckdb.sql("SET autoinstall_known_extensions = false")
duckdb.sql("SET TimeZone = 'UTC'")
*before, last = sys.argv[1].split(";")
for statement in before:
    duckdb.sql(statement)
for (row,) in duckdb.sql(f"SELECT to_json(found) FROM ({last}) found").fetchall():
    print(row)
"#;

/// The rows of the last of these statements.
#[track_caller]
fn duckdb(scratch: &Scratch, sql: &str) -> Vec<Value> {
    let mut python = Command::new("python3");
    python.args(["-c", ASK, sql]).current_dir(scratch.path("")).env("PYTHONPATH", pip::duckdb());
    records(&Process::start(&mut python).end_input().ok().stdout)
}

/// From a `file` spout with these keys to a `file` bolt with these options.
fn copier(spout: &str, bolt: &str) -> String {
    format!(
        r#"
name: copy
spouts:
  rows: {{ use: file, {spout} }}
bolts:
  save: {{ use: file, with: {{ {bolt} }}, inputs: [rows] }}
"#
    )
}

/// All that a `file` spout with these keys emits.
#[track_caller]
fn read(scratch: &Scratch, spout: &str) -> Vec<Value> {
    scratch.write("topology.yaml", copier(spout, "path: '-'"));
    records(&scratch.run(&[]).ok().stdout)
}
