//! The `file` spout and bolt.

mod backlog;
mod bolt;
mod chunk;
mod entry;
mod folder;
mod follow;
mod group_commit;
mod input;
mod job;
mod journal;
mod listing;
mod output;
#[cfg(feature = "parquet")]
mod parquet;
mod parts;
mod pass;
mod path;
mod position;
mod reader;
mod rotation;
mod spill;
mod spout;
mod whole;

use std::path::Path;

use gale_operator::Options;

pub use bolt::FileBoltKind;
pub use parts::has_output;
pub use spout::FileSpoutKind;
pub use whole::WholeFile;

use crate::format::Format;

/// The `path` that stands for standard input or output.
const STANDARD_STREAM: &str = "-";

/// The `path` that any task may use, with no leave.
const NO_FILE: &str = "/dev/null";

const NO_PARQUET: &str = "this Gale was built without Parquet";

pub fn is_standard_stream(path: &str) -> bool {
    [STANDARD_STREAM, "/dev/stdin", "/dev/stdout"].contains(&path)
}

/// The name that it has once it is decompressed.
fn uncompressed(path: &str) -> &str {
    match path.rsplit_once('.') {
        Some((stem, last)) if ["gz", "zst", "zstd"].contains(&&*last.to_lowercase()) => stem,
        _ => path,
    }
}

/// The one that the name's extension stands for.
fn format_of(path: &str) -> Option<Format> {
    match &*Path::new(path).extension()?.to_str()?.to_lowercase() {
        "ndjson" => Some(Format::JsonLines),
        extension => Format::ALL.iter().find(|(name, _)| *name == extension).map(|it| it.1),
    }
}

/// The `format` option, or else the one that the extension names.
fn format(options: &mut Options<'_>, path: &str, default: Format) -> Format {
    let format = options.choice("format", &Format::ALL).or(format_of(path)).unwrap_or(default);
    if format == Format::Parquet && !cfg!(feature = "parquet") {
        options.refuse("path", NO_PARQUET, "install it with the feature `parquet`");
    }
    format
}
