//! Formats the results of commands, and prints them on standard output.

mod cluster;
mod history;
mod progress;
mod rates;
mod summary;
mod table;
mod trace;
mod watermarks;

use std::io::{self, Write};

use anyhow::Context;

pub use cluster::{cluster, headline, list, preview, status};
pub use gale_operator::units::format_count as counted;
pub use history::{effects, history, notes};
pub use progress::Progress;
pub use rates::{overview, top};
pub use summary::{reopened, summary};
pub use trace::trace;

/// Writes to standard output. A closed pipe is not an error.
pub fn print(text: &str) -> anyhow::Result<()> {
    print_if_read(text.as_bytes()).map(drop)
}

/// Like [`print`], but returns `false` if the pipe is closed.
pub fn print_if_read(text: &[u8]) -> anyhow::Result<bool> {
    match io::stdout().write_all(text).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to standard output"),
    }
}

pub fn print_json(json: &serde_json::Value) -> anyhow::Result<()> {
    print(&format!("{json:#}\n"))
}

/// Converts microseconds since the Unix epoch.
pub fn time(micros: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(micros as i64).unwrap_or_default()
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
