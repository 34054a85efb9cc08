//! Text for `exact-word-count`, and the check of what it makes of it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::scratch::{checkout, example, records};

pub const PER_LINE: u64 = 7;

/// The example, to be written elsewhere and changed.
pub fn topology() -> String {
    let (text, folder) = (
        std::fs::read_to_string(example("exact-word-count")).unwrap(),
        checkout().join("topologies/exact-word-count"),
    );
    let text = text
        .split("\ntests:")
        .next()
        .unwrap()
        .replace("code: ", &format!("code: {}/", folder.display()));
    let text = text.replace("README.md", "in.txt").replace("counts.jsonl", "out.jsonl");
    let text = text
        .replace("parallelism: 4", "parallelism: ${tasks}")
        .replace("variables:", "variables:\n  tasks: 4");
    text + "checkpoint_interval: 50ms\n"
}

/// The example with so little memory that most of its state is on disk.
pub fn spilling_topology() -> String {
    topology() + "state_memory: 64KiB\nkey_groups: 8\n"
}

/// Each line is the same whichever range it is asked for in.
pub fn lines(numbers: Range<u64>) -> String {
    let line = |n| {
        let mut rng = fastrand::Rng::with_seed(n);
        Vec::from_iter((0..PER_LINE).map(|_| format!("w{}", rng.u32(..) >> rng.u8(17..32))))
            .join(" ")
            + "\n"
    };
    numbers.map(line).collect()
}

/// A word's counts only ever rise, and its last is its total in that many lines.
#[track_caller]
pub fn assert_totals(output: &str, line_count: u64) {
    let (mut found, mut expected) = (BTreeMap::new(), BTreeMap::new());
    for record in records(output) {
        let (word, count) =
            (record["word"].as_str().unwrap().to_owned(), record["count"].as_u64().unwrap());
        assert!(found.insert(word, count) < Some(count), "{record} came twice");
    }
    lines(0..line_count)
        .split_whitespace()
        .for_each(|word| *expected.entry(word.to_owned()).or_default() += 1);
    let wrong = expected.iter().find(|(word, count)| found.get(*word) != Some(count));
    assert!(
        wrong.is_none() && found.len() == expected.len(),
        "{wrong:?} is {:?}",
        wrong.map(|it| found.get(it.0))
    );
}
