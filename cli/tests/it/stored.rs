//! What an earlier release stored still opens. The files under `cli/tests/stored` never change.

use std::fs;

use gale_testbed::{Cluster, Layout};

use crate::scratch::{checkout, gale, records};

/// `kept.yaml` was submitted to a cluster whose supervisor `old` was then drained, and ran to its
/// end. It had emitted the numbers below 500, and parked one dead letter.
#[test]
fn a_cluster_of_version_1_opens_whole_and_resumes() {
    let (fixture, mut cluster) =
        (checkout().join("cli/tests/stored/1"), Cluster::start(&gale(), Layout::SMALL));
    cluster.nimbus[0].process = None;
    fs::copy(fixture.join("nimbus.redb"), cluster.own_folder("nimbus-0").join("nimbus.redb"))
        .unwrap();
    let letters = cluster.own_folder("storage").join("dead-letters/kept");
    fs::create_dir_all(&letters).unwrap();
    fs::copy(fixture.join("letters"), letters.join("1")).unwrap();
    cluster.restart_all();

    let status = cluster.status("kept");
    assert_eq!((&status["state"], &status["parked"]), (&"finished".into(), &1.into()));
    assert_eq!(status["components"]["numbers"]["acked"], 500);
    assert_eq!(
        records(&cluster.gale(&["dead-letters", "kept"]).ok().stdout)[0]["origin"],
        "in.txt:2"
    );
    cluster.await_supervisor("old", "drained");

    cluster.await_supervisor("a", "ready");
    fs::write(cluster.path("in.txt"), "").unwrap();
    cluster
        .gale(&[
            "submit",
            fixture.join("kept.yaml").to_str().unwrap(),
            "--resume",
            "--set=count=502",
        ])
        .ok();
    cluster.gale(&["wait", "kept"]).ok();
    assert_eq!(
        fs::read_to_string(cluster.path("out.jsonl")).unwrap(),
        "{\"n\":500}\n{\"n\":501}\n"
    );
}
