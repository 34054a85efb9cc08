//! What commands show.

mod json;
mod progress;
mod summary;

use std::io::{self, Write};

use anyhow::Context;

pub use json::status_json;
pub use progress::Progress;
pub use summary::summary;

/// Writes a result to standard output. It is no error if its reader has left.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn print_json(json: &serde_json::Value) -> anyhow::Result<()> {
    print(&format!("{json:#}\n"))
}

/// `1 task`, `2,000 tasks`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn role(is_spout: bool) -> &'static str {
    if is_spout { "spout" } else { "bolt" }
}
