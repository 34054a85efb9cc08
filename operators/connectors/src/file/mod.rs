//! The `file` spout and bolt.

mod blocks;
mod bolt;
mod output;
mod position;
mod reading;
mod spout;

use std::path::Path;

use gale_operator::Options;

pub use bolt::FileBoltKind;
pub use spout::FileSpoutKind;

use crate::format::Dialect;

/// The `path` that stands for standard input or output.
const STANDARD_STREAM: &str = "-";

/// The `path` that any task may use, with no leave.
const NO_FILE: &str = "/dev/null";

pub fn is_standard_stream(path: &str) -> bool {
    [STANDARD_STREAM, "/dev/stdin", "/dev/stdout"].contains(&path)
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Lines,
    JsonLines,
    Csv(Dialect),
}

const RECORD_FORMATS: [(&str, Format); 3] = [
    ("jsonl", Format::JsonLines),
    ("csv", Format::Csv(Dialect::CSV)),
    ("tsv", Format::Csv(Dialect::TSV)),
];

const PLANNED_FORMATS: [&str; 2] = ["json", "parquet"];

/// The `format` option, or else the one that the extension names, or else the first of `choices`.
/// A file that says it is something else is refused, rather than read or written as lines.
fn format<T: Copy>(options: &mut Options<'_>, path: &str, choices: &[(&str, T)]) -> Option<T> {
    let extension = Path::new(path).extension().and_then(|extension| extension.to_str());
    let extension = extension.unwrap_or_default().to_lowercase();
    let (default, by_default) = choices[0];
    let (key, name) = match options.text("format") {
        Some(name) if !PLANNED_FORMATS.contains(&name) => return options.choice("format", choices),
        Some(name) => ("format", name),
        None if extension == "ndjson" => ("path", "jsonl"),
        None => ("path", &*extension),
    };
    if PLANNED_FORMATS.contains(&name) || ["gz", "zst"].contains(&name) {
        let help = format!("write `format: {default}` to treat the file as that");
        options.refuse(key, format!("the format `{name}` is not supported yet"), help);
        return None;
    }
    Some(choices.iter().find(|(known, _)| *known == name).map_or(by_default, |(_, format)| *format))
}

/// Refuses those of these options that are written, since only other formats have them.
fn refuse_options(options: &mut Options<'_>, names: &[&'static str], formats: &str) {
    for name in names {
        if options.typed(name, "", Some).is_some() {
            options.refuse(
                name,
                format!("`{name}` is for {formats}"),
                "remove it, or set `format`",
            );
        }
    }
}
