//! The web page, in headless Chromium.

mod failures;
mod large;
mod operating;
mod other_sites;

use gale_testbed::{Browser, Cluster, Layout};

use crate::scratch::{gale, with_guests};

/// A cluster that runs one topology, and the URL of its page. `files` are names and contents.
fn cluster_running(topology: &str, files: &[(&str, &str)]) -> (Cluster, String) {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    std::fs::write(cluster.path("topology.yaml"), with_guests(topology)).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(cluster.path(name), text).unwrap());
    cluster.gale(&["submit"]).ok();
    let url = format!("http://{}/", cluster.nimbus[0].address);
    (cluster, url)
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
    assert_eq!(browser.complaints(), [""; 0]);
    let (own, foreign): (Vec<_>, Vec<_>) =
        browser.requests().into_iter().partition(|it| it.url.starts_with(url));
    assert!(own.iter().any(|it| it.url.contains("/api/v1/")), "{own:#?}");
    assert!(foreign.is_empty(), "{foreign:#?}");
}
