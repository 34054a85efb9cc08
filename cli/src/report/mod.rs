//! What commands show.

mod cluster;
mod json;
mod progress;
mod summary;
mod table;
mod watermarks;

use std::io::{self, Write};

use anyhow::Context;

pub use cluster::{cluster, headline, list, preview, status};
pub use json::{cluster_json, listing_json, preview_json, sinks_json, status_json};
pub use progress::Progress;
pub use summary::{reopened, summary};

/// Writes a result to standard output. It is no error if its reader has left.
pub fn print(text: &str) -> anyhow::Result<()> {
    print_if_read(text.as_bytes()).map(drop)
}

/// The same, and says whether there still is a reader.
pub fn print_if_read(text: &[u8]) -> anyhow::Result<bool> {
    match io::stdout().write_all(text).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to standard output"),
    }
}

pub fn print_json(json: &serde_json::Value) -> anyhow::Result<()> {
    print(&format!("{json:#}\n"))
}

/// `1 task`, `2,000 tasks`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub fn sink(sink: &gale_proto::SinkStatus) -> String {
    format!("`{}` gets {}: {}", sink.id, sink.guarantee().name(), sink.why)
}

pub fn role(is_spout: bool) -> &'static str {
    if is_spout { "spout" } else { "bolt" }
}

fn supervisor_state(supervisor: &gale_proto::SupervisorStatus) -> &'static str {
    match (supervisor.is_connected, supervisor.is_drained, supervisor.used) {
        (_, true, 0) => "drained",
        (_, true, _) => "draining",
        (true, ..) => "ready",
        (false, ..) => "away",
    }
}
