//! Built-in spouts and bolts that read and write outside Gale, and the formats that they share.

mod console;
mod file;
mod format;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod lookup;
mod net;
mod postgres;
mod rate;
mod sample;
mod schedule;
mod shell;
mod sink;
mod socket;

use gale_operator::{Catalogue, Role};
use gale_tuple::{Reader, Value};

pub use file::has_output;
pub use format::{JsonLines, Writer, printable};
pub use shell::pack_resources;

/// Whether the built-in, with these encoded options, reads standard input or writes standard output.
pub fn uses_standard_stream(name: &str, options: &[u8]) -> bool {
    let options: Value = Reader::new(options).read().unwrap_or_default();
    let path = options.get("path").and_then(Value::as_str);
    name == "console" || (name == "file" && path.is_some_and(file::is_standard_stream))
}

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Spout, "file", file::FileSpoutKind);
    catalogue.add(Role::Spout, "rate", rate::RateKind);
    catalogue.add(Role::Bolt, "console", console::ConsoleKind);
    catalogue.add(Role::Bolt, "file", file::FileBoltKind);
    catalogue.add(Role::Spout, "test-words", sample::TestWordsKind);
    catalogue.add(Role::Bolt, "test-word-counter", sample::TestWordCounterKind);
    catalogue.add(Role::Bolt, "lookup", lookup::LookupKind);
    http::register(catalogue);
    #[cfg(feature = "kafka")]
    kafka::register(catalogue);
    postgres::register(catalogue);
    socket::register(catalogue);
    catalogue.set_shell(shell::ShellKind::default());
}
