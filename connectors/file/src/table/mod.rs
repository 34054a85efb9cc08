//! `format: delta`: a folder of Parquet files, with a log in Delta Lake's format that lists them.
//!
//! Each entry of the `log` is a file named by its version, which only one writer can create. Beside
//! Delta's own actions an `entry` has Gale's state of the table, so the latest entry is all that a
//! writer needs and the next entry is all that a follower asks for. The `bolt` stages rows and its
//! `committer` appends them. `upkeep` expires old entries and writes each `checkpoint` of the log,
//! which other readers start from. The `spout` emits what its `reader` thread finds.

pub mod bolt;
mod checkpoint;
mod committer;
mod entry;
mod log;
mod reader;
pub mod spout;
#[cfg(test)]
mod tests;
mod upkeep;

use gale_operator::Options;

use crate::store::S3Options;

/// Reads the options that say where the table is. The root ends in a slash.
fn read_place(options: &mut Options<'_>) -> (String, S3Options) {
    options.text("format");
    let path = options.required_text("path").unwrap_or(".");
    if crate::path::braced(path).next().is_some()
        || path.contains('*')
        || crate::is_standard_stream(path)
    {
        let help = "give one folder; readers skip files by the times that the log has for each";
        options.refuse("path", "a table has no partitions and no pattern", help);
    } else {
        crate::path::check_url(options, "path", path);
    }
    (format!("{}/", path.trim_end_matches('/')), S3Options::read(options))
}
