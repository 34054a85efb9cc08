//! The `file` spout and bolt.

mod blocks;
mod bolt;
mod output;
mod position;
mod spout;

use std::path::Path;

use gale_operator::Options;

pub use bolt::FileBoltKind;
pub use spout::FileSpoutKind;

/// The `path` that stands for standard input or output.
const STANDARD_STREAM: &str = "-";

pub fn is_standard_stream(path: &str) -> bool {
    [STANDARD_STREAM, "/dev/stdin", "/dev/stdout"].contains(&path)
}

const PLANNED_FORMATS: [&str; 4] = ["csv", "tsv", "json", "parquet"];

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
