//! The page on a standby Nimbus, which then becomes the leader.

use std::collections::BTreeSet;

use gale_testbed::{Browser, Cluster, Layout, wait_for};

use super::{await_gone, await_reading, await_refreshes, submit};
use crate::scratch::gale;

const TALKING: &str = r#"
name: talking
spouts:
  numbers: { use: rate, with: { per_second: 20 }, emits: [n] }
bolts:
  show: { use: console, inputs: [numbers] }
"#;

/// Returns the last number in the log, after checking that the numbers have no repeat and no gap.
#[track_caller]
fn logged(browser: &mut Browser) -> usize {
    let lines = browser.texts("#logs .line");
    let numbers = lines
        .iter()
        .filter_map(|it| it.split_once("{\"n\":")?.1.trim_end_matches('}').parse().ok());
    let numbers: Vec<usize> = numbers.collect();
    assert_eq!(BTreeSet::from_iter(&numbers).len(), numbers.len(), "{lines:?}");
    assert!(numbers.windows(2).all(|pair| pair[1] == pair[0] + 1), "{lines:?}");
    numbers.last().copied().unwrap_or(0)
}

#[test]
fn it_works_through_a_standby_and_across_a_change_of_leader() {
    let mut cluster = Cluster::start(&gale(), Layout::ON_ETCD);
    submit(&cluster, TALKING, &[]);
    let (leader, browser) = (cluster.leader(), &mut Browser::start());
    browser
        .open(&format!("http://{}/#/topologies/talking/logs", cluster.nimbus[1 - leader].address));
    browser.await_text(".diagnosis h2", "Keeping up");
    let before = wait_for("lines", || Some(logged(browser)).filter(|last| *last > 20));
    browser.click(".heading button", "Deactivate");
    browser.click(".heading button", "Activate");
    browser.await_text(".heading button:enabled", "Deactivate");

    cluster.nimbus[leader].process = None;
    browser.await_text(".banner", "Nimbus cannot be reached");
    await_gone(browser, ".banner");
    browser.await_text(".diagnosis h2", "Keeping up");
    await_reading(browser, "Throughput", |rate| !["–", "0/s"].contains(&rate));
    await_refreshes(browser);
    assert!(logged(browser) > before + 50);
}
