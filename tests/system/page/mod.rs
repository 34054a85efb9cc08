//! The web page, in headless Chromium.

mod actions;
mod browser;
mod failures;
mod finding;
#[cfg(feature = "kafka")]
mod kafka;
mod large;
#[cfg(feature = "etcd")]
mod leaders;
mod operating;
mod other_sites;
mod troubles;

use gale_testbed::{Browser, Cluster, Layout, wait_for};

use crate::scratch::{gale, with_guests};

/// Starts a cluster with one topology, and returns it with the URL of its page. `files` are names
/// and contents.
fn cluster_running(topology: &str, files: &[(&str, &str)]) -> (Cluster, String) {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    submit(&cluster, topology, files);
    let url = format!("http://{}/", cluster.nimbus[0].address);
    (cluster, url)
}

fn submit(cluster: &Cluster, topology: &str, files: &[(&str, &str)]) {
    std::fs::write(cluster.path("topology.yaml"), with_guests(topology)).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(cluster.path(name), text).unwrap());
    cluster.gale(&["submit"]).ok();
}

fn requests_for(browser: &mut Browser, part: &str) -> usize {
    browser.requests().iter().filter(|it| it.url.contains(part)).count()
}

/// Returns when a whole refresh has begun and ended.
fn await_refreshes(browser: &mut Browser) {
    let before = requests_for(browser, "/history");
    wait_for("refreshes", || (requests_for(browser, "/history") >= before + 2).then_some(()));
}

#[track_caller]
fn await_gone(browser: &mut Browser, selector: &str) {
    wait_for(&format!("`{selector}` to go"), || browser.texts(selector).is_empty().then_some(()));
}

/// Waits until the value in a chart's first legend is as `wanted`.
#[track_caller]
fn await_reading(browser: &mut Browser, chart: &str, wanted: impl Fn(&str) -> bool) {
    let selector = format!(".chart[aria-label='{chart}'] .legend strong");
    wait_for(chart, || browser.texts(&selector).first().is_some_and(|it| wanted(it)).then_some(()));
}

fn open_tab(browser: &mut Browser, title: &str) {
    browser.click("[role=tab]", title);
}

/// Waits until the first line of a chart joins several points.
#[track_caller]
fn await_chart(browser: &mut Browser, title: &str) {
    let line = format!("document.querySelector('.chart[aria-label={title}] .line')");
    browser.await_true(&format!("{line}?.getAttribute('d').split('L').length > 2"));
}

#[track_caller]
fn assert_quiet_and_self_contained(browser: &mut Browser, url: &str) {
    assert_eq!(browser.console_problems(), [""; 0]);
    let (own, foreign): (Vec<_>, Vec<_>) =
        browser.requests().into_iter().partition(|it| it.url.starts_with(url));
    assert!(own.iter().any(|it| it.url.contains("/api/v1/")), "{own:#?}");
    assert!(foreign.is_empty(), "{foreign:#?}");
}
