//! Works out from names and event times which file continues which, as rotated logs do.

use std::sync::Arc;

use gale_operator::SplitState;

use super::split::Split;

/// What the files of one writer have in common: the words of a name, without counters, dates and
/// random ids. A word such as `web1` keeps its number if another number follows it.
pub fn series(name: &str) -> String {
    let has_digit = |word: &str| word.bytes().any(|it| it.is_ascii_digit());
    let words = Vec::from_iter(name.split(|it: char| !it.is_alphanumeric()));
    let last_number = words.iter().rposition(|word| has_digit(word));
    let mut series = String::new();
    for (index, word) in words.into_iter().enumerate() {
        let is_hex = word.len() >= 4 && word.bytes().all(|it| it.is_ascii_hexdigit());
        let stem = word.trim_end_matches(|it: char| it.is_ascii_digit());
        let is_host = !stem.is_empty() && !has_digit(stem) && word.len() - stem.len() <= 3;
        if !(is_hex || (word.len() >= 16 && has_digit(word))) {
            let keeps_digits = is_host && Some(index) < last_number;
            series.extend(word.chars().filter(|it| keeps_digits || !it.is_ascii_digit()));
        }
    }
    series
}

/// The names of the files that have been read to their end and that a later file of their series
/// continues.
///
/// Of two names that differ only in their numbers, the lower does not continue the higher. So
/// `host-1-11h` does not continue `host-2-10h`, which is waited for until `host-2-11h` comes.
pub fn continued(mut files: Vec<(&Arc<str>, &Split)>, lag: u64) -> Vec<Arc<str>> {
    files.sort_unstable_by_key(|(_, it)| (it.series, it.first));
    let mut continued = Vec::new();
    for series in files.chunk_by(|one, other| one.1.series == other.1.series) {
        // For each file, the index of the first file that begins late enough to continue it.
        let successors =
            series.iter().filter(|it| it.1.state == SplitState::AtEnd).map(|(name, it)| {
                let from = it.latest.saturating_sub_unsigned(lag).max(it.first.saturating_add(1));
                (*name, series.partition_point(|other| other.1.first < from))
            });
        let successors = Vec::from_iter(successors.filter(|(_, index)| *index < series.len()));
        let Some(earliest) = successors.iter().map(|it| it.1).min() else { continue };
        // From each index to the end: the highest name, or `None` if names differ in their letters.
        let mut highest: Vec<Option<&str>> = Vec::with_capacity(series.len() - earliest);
        for (name, _) in series[earliest..].iter().rev() {
            highest.push(match highest.last() {
                None => Some(name),
                Some(later) => later
                    .filter(|later| has_same_letters(later, name))
                    .map(|later| if is_lower(later, name) { name } else { later }),
            });
        }
        for (name, index) in successors {
            let highest = highest[series.len() - 1 - index];
            if !highest.is_some_and(|it| has_same_letters(it, name) && is_lower(it, name)) {
                continued.push(name.clone());
            }
        }
    }
    continued
}

fn has_same_letters(one: &str, other: &str) -> bool {
    let is_letter = |it: &u8| !it.is_ascii_digit();
    one.bytes().filter(is_letter).eq(other.bytes().filter(is_letter))
}

fn is_lower(one: &str, other: &str) -> bool {
    alphanumeric_sort::compare_str(one, other).is_lt()
}
