//! `http` and `socket`, as spouts and as bolts.

mod gate;
mod http_bolt;
mod http_lookup;
mod http_spout;
pub mod peers;
mod request;
mod socket;
mod tls;

use std::net::SocketAddr;

use gale_testbed::{Process, loopback};

use crate::scratch::Scratch;

const CANARY: &str = "canary-in-the-coal-mine";

const LETTERS: &str =
    "  letters: { use: file, with: { path: letters.jsonl }, inputs: [dead-letters] }\n";

fn address() -> SocketAddr {
    (loopback(), 18080).into()
}

/// `gale run`, with a secret in the variable `SECRET`.
fn start(scratch: &Scratch, args: &[&str]) -> Process {
    let mut command = scratch.command(&[&["run", "--stats=stats.json"], args].concat());
    Process::start(command.env("SECRET", CANARY))
}

/// One whole-number field of each record.
pub fn numbers(records: &[serde_json::Value]) -> Vec<i64> {
    records.iter().map(|record| record["n"].as_i64().unwrap()).collect()
}
