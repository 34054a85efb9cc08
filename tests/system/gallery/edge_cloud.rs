use std::collections::BTreeMap;
use std::path::Path;

use gale_testbed::{Cluster, Layout};

use super::{root, run, table};
use crate::public_data;
use crate::scratch::{Scratch, example, gale};

fn made_up(sensors: u32) -> impl Iterator<Item = (String, f64)> {
    let value = |sensor: u32, round: u32| f64::from((sensor * 7 + round * 37) % 100);
    (0..sensors).flat_map(move |it| (0..5).map(move |round| (format!("s{it}"), value(it, round))))
}

/// Gives how many sensors and readings passed the threshold.
fn check(readings: impl Iterator<Item = (String, f64)>, output: &Path) -> (usize, usize) {
    let mut high = BTreeMap::<_, Vec<f64>>::new();
    for (sensor, value) in readings.filter(|(_, value)| *value >= 70.0) {
        high.entry(sensor).or_default().push(value);
    }
    let last = BTreeMap::from_iter(table(output).into_iter().map(|it| (it["sensor"].clone(), it)));
    assert!(last.keys().eq(high.keys()));
    for (row, values) in last.values().zip(high.values()) {
        let [n, mean, peak] = ["n", "mean", "peak"].map(|it| row[it].parse::<f64>().unwrap());
        assert_eq!((n, peak), (values.len() as f64, values.iter().copied().fold(0.0, f64::max)));
        assert!((mean - values.iter().sum::<f64>() / n).abs() < 1e-9, "{row:?}");
    }
    (high.len(), high.values().map(Vec::len).sum())
}

#[test]
fn a_file_takes_the_place_of_the_made_up_readings() {
    let scratch = root();
    run(&scratch, "edge-cloud", &["sensors=10", "readings=50"]);
    check(made_up(10), &scratch.path("peaks.csv"));

    scratch.write("in.csv", "sensor,value\na,70\nb,69.9\na,\nc,99\na,81.5\na,3\n");
    check_file(&scratch, "in.csv");
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn real_readings_take_the_place_of_the_made_up_ones() {
    check_file(&root(), &public_data::file("traffic_speed_6005.csv"));
}

fn check_file(scratch: &Scratch, file: &str) {
    run(scratch, "edge-cloud", &[&format!("input={file}"), "readings=50"]);
    let readings = table(scratch.path(file)).into_iter().filter_map(|mut row| {
        Some((row.remove("sensor").unwrap_or_default(), row["value"].parse().ok()?))
    });
    check(readings, &scratch.path("peaks.csv"));
}

#[test]
fn the_edge_selects_and_the_cloud_keeps_35_000_aggregates() {
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 1, ..Layout::SMALL });
    for tier in ["edge", "cloud"] {
        cluster.add_supervisor(tier, &["--allow-dir=.", &format!("--label=tier={tier}")]);
    }
    // Slowly at first, so that it is still running when it is looked at.
    cluster.gale(&["submit", &example("edge-cloud"), "--set=per_second=100"]).ok();
    let status = cluster.await_status("edge-cloud", "to reach the cloud", |status| {
        status["components"]["running"]["received"].as_u64() > Some(0)
    });
    let edge = [("recorded", 1), ("numbers", 1), ("generated", 1), ("high", 2)];
    let cloud = [("running", 4), ("report", 1), ("save", 1)];
    for (tier, components) in [("edge", &edge[..]), ("cloud", &cloud)] {
        for (component, tasks) in components {
            for task in 0..*tasks {
                let (machine, _) = cluster.locate(&status, component, task);
                assert_eq!(cluster.machines[machine].name, tier, "{component}[{task}]");
            }
        }
    }
    assert!(cluster.workers_of(0).is_empty());

    let faster = ["submit", &example("edge-cloud"), "--update", "--set=per_second=1000000"];
    cluster.gale(&faster).ok();
    let ended = cluster.gale(&["wait", "edge-cloud", "--json"]).ok().json();
    let (sensors, readings) = check(made_up(35_000), &cluster.path("peaks.csv"));
    assert_eq!(sensors, 35_000);
    assert_eq!(ended["components"]["running"]["received"], readings);
}
