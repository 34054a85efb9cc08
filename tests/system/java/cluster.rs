//! `gale jar` on a cluster of real processes.

use std::fs;

use gale_testbed::{Cluster, Layout, http, signal, wait_for};

use super::JAR;
use crate::scratch::gale;

#[test]
fn a_jar_travels_to_supervisors_that_allow_it_and_loses_nothing_in_a_rebalance_or_a_kill() {
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 1, ..Layout::SMALL });
    let (folder, notes) = (cluster.path("").display().to_string(), cluster.path("numbers"));
    let submit = ["jar", "app.jar", "Endless", &folder, "-c", "topology.workers=2"];
    fs::copy(&*JAR, cluster.path("app.jar")).unwrap();
    cluster.gale(&submit).with_code(1).said("`--allow-shell`");
    cluster.add_supervisor("b", &["--allow-shell", "--slots=3"]);
    cluster.gale(&submit).ok();
    fs::remove_file(cluster.path("app.jar")).unwrap();

    let acked = || {
        let text = fs::read_to_string(&notes).unwrap_or_default();
        Vec::from_iter(text.lines().filter_map(|it| it.rsplit(' ').next()?.parse::<usize>().ok()))
    };
    let await_more = || {
        let before = acked().len();
        wait_for("more acks", || (acked().len() > before + 50).then_some(()));
    };
    await_more();
    let status = cluster.await_status("numbers", "to have metrics", |it| {
        it["components"]["pass"]["metrics"][0]["value"].as_f64() > Some(0.0)
    });
    assert_eq!(status["components"]["pass"]["metrics"][0]["name"], "lines");
    http(cluster.nimbus[0].address, "GET /metrics", &[], "").is(200, "gale_user_metric{");

    cluster.gale(&["rebalance", "numbers", "-e", "pass=4"]).ok();
    await_more();
    let status = cluster.status("numbers");
    let of_spout = cluster.locate(&status, "numbers", 0).1;
    let mut of_bolts = (0..4).map(|task| cluster.locate(&status, "pass", task).1);
    signal(of_bolts.find(|pid| *pid != of_spout).unwrap(), libc::SIGKILL);
    (0..3).for_each(|_| await_more());
    cluster.gale(&["kill", "numbers"]).ok();

    // The rebalance has made the spout begin again at 0, and the kill has not.
    let acked = acked();
    let mut counts = vec![0; acked.iter().max().unwrap() + 1];
    acked.into_iter().for_each(|n| counts[n] += 1);
    counts.dedup();
    assert_eq!(counts, [2, 1]);

    fs::copy(&*JAR, cluster.path("app.jar")).unwrap();
    cluster.gale(&submit).ok();
    cluster.gale(&submit).with_code(1).said("already running");
}
