//! Recognizes the names that logs are given when they are rotated.

use std::path::Path;

pub const COMPRESSED_SUFFIXES: [&str; 4] = [".gz", ".zst", ".xz", ".bz2"];

/// A date has at least this many digits, and a count of rotations at most two.
const DATE_DIGITS: usize = 6;

fn without_compressed_suffix(name: &str) -> &str {
    COMPRESSED_SUFFIXES.iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name)
}

/// `app.log` for `app.log.1`, `app.log-20240501`, `app.log.old` or `app.log.2.gz`, and `syslog` for
/// `syslog.1`; but nothing for `part-1` or `day.20240501`, which are files in their own right.
pub fn unrotated(name: &str) -> Option<&str> {
    let name = without_compressed_suffix(name);
    if let Some(stem) = name.strip_suffix(".old") {
        return Some(stem);
    }
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
    let (suffix, has_extension) = (&name[stem.len()..], Path::new(stem).extension().is_some());
    let is_rotated =
        suffix.starts_with(['.', '-']) && (has_extension || matches!(suffix.as_bytes(), [b'.', _]));
    (is_rotated && suffix.len() > 1).then_some(stem)
}

/// The names that a file may have had, if it is a log whose rotation keeps the extension: `app.log` for
/// `app-20240501.log` and `app.1.log`, and also `app.2.log` and `app.1.log` for `app.2.log.gz`. Such a
/// file may as well be one in its own right, so only its contents can tell.
pub fn earlier_names(full_name: &str) -> Vec<String> {
    let name = without_compressed_suffix(full_name);
    let mut names = Vec::from_iter((name != full_name).then(|| name.to_owned()));
    let Some((dated, extension)) = name.rsplit_once('.') else { return names };
    let is_of_date = |c: char| c.is_ascii_digit() || ".-_T".contains(c);
    let run = &dated[dated.trim_end_matches(is_of_date).len()..];
    // The name itself may end in a digit or a `T`.
    let Some(start) = run.find(['.', '-', '_']) else { return names };
    let (stem, suffix) = dated.split_at(dated.len() - run.len() + start);
    if suffix.bytes().filter(u8::is_ascii_digit).count() >= DATE_DIGITS {
        names.push(format!("{stem}.{extension}"));
    } else if let Some((stem, count)) = dated.rsplit_once('.')
        && let Ok(count @ 0..100) = count.parse::<u8>()
    {
        names.push(format!("{stem}.{extension}"));
        let lower = (0..count).rev().filter(|_| name != full_name);
        names.extend(lower.map(|count| format!("{stem}.{count}.{extension}")));
    }
    names
}
