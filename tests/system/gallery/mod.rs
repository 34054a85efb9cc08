//! The gallery, beside answers found by brute force. With `PUBLIC_DATA` set to a folder, it is also
//! run on the public files that docs/gallery.md names.

mod components;
mod edge_cloud;
mod fraud;
mod game_scores;
mod k_means;
#[cfg(feature = "kafka")]
mod orders;
mod reach;
mod shortest_paths;
mod spam;
mod stock_alerts;
mod taxi_revenue;
mod trending;

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::scratch::{Scratch, checkout, example, records};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// Midnight on 1 May 2024, UTC.
const MAY: i64 = 1_714_521_600;

/// A folder in which the examples' default paths work, as they do in the checkout.
fn root() -> Scratch {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(checkout().join("topologies"), scratch.path("topologies")).unwrap();
    scratch
}

/// Gives what it printed.
fn run(scratch: &Scratch, name: &str, settings: &[&str]) -> Vec<Value> {
    let file = example(name);
    let args = settings.iter().flat_map(|setting| ["--set", setting]).chain([&*file]);
    records(&scratch.run(&Vec::from_iter(args)).ok().stdout)
}

/// The rows of a CSV file that has no quotes.
fn table(path: impl AsRef<Path>) -> Vec<BTreeMap<String, String>> {
    let text = std::fs::read_to_string(path).unwrap();
    let mut lines = text.lines().map(|line| line.split(',').map(String::from));
    let header = lines.next().unwrap();
    lines.map(|cells| header.clone().zip(cells).collect()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn seconds(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_second()
}

fn time(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap().to_string()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

fn cents(amount: f64) -> i64 {
    (amount * 100.0).round() as i64
}

#[test]
fn the_tests_in_the_files_pass() {
    for name in [
        "trending",
        "fraud",
        "k-means",
        "stock-alerts",
        "components",
        "game-scores",
        "reach",
        "shortest-paths",
    ] {
        root().gale(&["test", &example(name)]).ok();
    }
}
