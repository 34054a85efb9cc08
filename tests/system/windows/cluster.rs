use gale_testbed::{Cluster, Layout, signal};

use super::repeatable::{READINGS, straight};
use super::{MIXED, readings, sorted};
use crate::scratch::{gale, with_guests};

#[test]
fn a_cluster_gives_the_same_through_rebalances_and_kills_and_shows_its_watermarks() {
    let (cluster, mut rng) = (Cluster::start(&gale(), Layout::SMALL), fastrand::Rng::with_seed(1));
    let write = |name, text: String| std::fs::write(cluster.path(name), text).unwrap();
    write("topology.yaml", with_guests(MIXED));
    write("in.csv", readings(READINGS));
    cluster.gale(&["submit", "--workers=2", "--set=per_second=100"]).ok();
    for round in 0..5 {
        let id = |status: &serde_json::Value| status["checkpoint"]["id"].as_u64().unwrap_or(0);
        let before = id(&cluster.status("mixed"));
        cluster.await_status("mixed", "to go on", |status| {
            id(status) > before + 3
                && status["components"]["hourly"]["watermark"]["time"].is_string()
        });
        if round % 2 == 1 {
            signal(rng.choice(cluster.workers()).unwrap(), libc::SIGKILL);
        } else {
            let sizes = ["-esliding=", "-esessions=", "-emix=", "-n"]
                .map(|it| format!("{it}{}", rng.u8(1..5)));
            cluster.gale(&["rebalance", "mixed", &sizes[0], &sizes[1], &sizes[2], &sizes[3]]).ok();
        }
    }
    cluster.await_status("mixed", "to name what holds it back", |status| {
        let held_by =
            |id: &str| status["components"][id]["watermark"]["held_by"].as_str().unwrap_or("");
        held_by("readings") == "the input of readings[0]" && held_by("sliding").starts_with("mix[")
    });
    let shown = cluster.gale(&["status", "mixed"]).ok().stdout;
    assert!(shown.contains("held back by") && shown.contains(" 2024-11-03T0"), "{shown}");
    let open = cluster.gale(&["query", "mixed", "sliding"]).ok().stdout;
    assert!(open.contains(r#""windows":[{"window_start":"2024-11-03T0"#), "{open}");

    write("wider.yaml", with_guests(MIXED).replace("150s", "3m"));
    let report = cluster.gale(&["submit", "wider.yaml", "--update", "--dry-run"]).ok().stdout;
    assert!(report.contains("end by the old rule (size 150s,"), "{report}");
    cluster.gale(&["submit", "--update", "--set=per_second=1000000"]).ok();
    cluster.gale(&["wait", "mixed"]).ok();
    let read = |name| sorted(&std::fs::read_to_string(cluster.path(name)).unwrap());
    assert!(["out.jsonl", "late.csv"].map(read) == straight());
}
