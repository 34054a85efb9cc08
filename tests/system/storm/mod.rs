//! Storm's multilang components and Flux files.

mod cluster;
mod flux;
mod misbehaviour;
mod protocol;

use std::fs;
use std::path::Path;
use std::process::Command;

use gale_testbed::{Ended, Process};

use crate::pip;
use crate::scratch::{Scratch, checkout};

/// Passes each line of `in.txt` through `parts.py Obey`.
const OBEY: &str = r#"
name: obey
variables: { part: Obey, limit: 5m, retries: 1, guarantee: at-least-once }
guarantee: ${guarantee}
message_timeout: 1h
max_retries: ${retries}
spouts:
  lines: { use: file, with: { path: in.txt } }
bolts:
  obey:
    shell: python3 parts.py ${part}
    resources: resources
    limits: { tuple: "${limit}" }
    inputs: [lines]
    emits: [line, pid]
  save: { use: file, with: { path: out.jsonl }, inputs: [obey] }
  rejects: { use: file, with: { path: rejects.jsonl }, inputs: [dead-letters] }
"#;

/// Puts the tests' components in `folder`.
fn add_resources(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    for name in ["parts.py", "bare.py"] {
        fs::copy(checkout().join("tests/fixtures/storm").join(name), folder.join(name)).unwrap();
    }
}

fn project(topology: &str, input: &str) -> Scratch {
    let scratch = Scratch::with_topology(topology);
    scratch.write("in.txt", input);
    add_resources(&scratch.path("resources"));
    scratch
}

/// `gale run`, with pystorm installed.
fn run_command(scratch: &Scratch, args: &[&str]) -> Command {
    let mut command = scratch.command(&[&["run", "--stats=stats.json"], args].concat());
    command.env("PYTHONPATH", pip::pystorm());
    command
}

fn run(scratch: &Scratch, args: &[&str]) -> Ended {
    Process::start(&mut run_command(scratch, args)).end_input()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
