//! The `file` spout and bolt, the `console` bolt, and the `lookup` bolt, which reads a file as a table.

mod bolt;
mod lookup;
mod path;
mod spout;
mod store;
#[cfg(feature = "parquet")]
mod table;

use std::path::Path;

use gale_formats::Format;
use gale_operator::{Catalogue, Options, Role};
use gale_tuple::{Reader, Value};

pub use bolt::has_output;
use spout::WholeFile;

/// The `path` that stands for standard input or output.
const STANDARD_STREAM: &str = "-";

/// The `path` that any task may use without permission.
const NO_FILE: &str = "/dev/null";

const NO_PARQUET: &str = "this Gale was built without Parquet";

/// The `format` of a folder that is a table of Delta Lake.
const DELTA: &str = "delta";

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Spout, "file", spout::FileSpoutKind);
    catalogue.add(Role::Bolt, "file", bolt::FileBoltKind);
    catalogue.add(Role::Bolt, "console", bolt::ConsoleKind);
    catalogue.add(Role::Bolt, "lookup", lookup::LookupKind);
}

/// Whether the built-in, with these encoded options, reads standard input or writes standard output.
pub fn uses_standard_stream(name: &str, options: &[u8]) -> bool {
    let options: Value = Reader::new(options).read().unwrap_or_default();
    let path = options.get("path").and_then(Value::as_str);
    name == "console" || (name == "file" && path.is_some_and(is_standard_stream))
}

fn is_standard_stream(path: &str) -> bool {
    [STANDARD_STREAM, "/dev/stdin", "/dev/stdout"].contains(&path)
}

fn is_table(with: &Value) -> bool {
    with.get("format").and_then(Value::as_str) == Some(DELTA)
}

/// The name of the folder that a table's new files go into.
fn today() -> String {
    jiff::Timestamp::now().strftime("%F").to_string()
}

/// The path without its `.gz`, `.zst` or `.zstd`.
fn uncompressed(path: &str) -> &str {
    match path.rsplit_once('.') {
        Some((stem, last)) if ["gz", "zst", "zstd"].contains(&&*last.to_lowercase()) => stem,
        _ => path,
    }
}

/// The format that the path's extension stands for.
fn format_of(path: &str) -> Option<Format> {
    match &*Path::new(path).extension()?.to_str()?.to_lowercase() {
        "ndjson" => Some(Format::JsonLines),
        extension => {
            Format::of_files().into_iter().find(|(name, _)| *name == extension).map(|it| it.1)
        }
    }
}

/// The `format` option, or else the format that the extension names.
fn format(options: &mut Options<'_>, path: &str, default: Format) -> Format {
    let choices = [Format::of_files(), vec![(DELTA, Format::Parquet)]].concat();
    let format = options.choice("format", &choices).or(format_of(path)).unwrap_or(default);
    if format == Format::Parquet && !cfg!(feature = "parquet") {
        options.refuse("path", NO_PARQUET, "install it with the feature `parquet`");
    }
    format
}
