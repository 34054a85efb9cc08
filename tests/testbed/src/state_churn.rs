//! The soak test's topology `turnover`, which has event time and large state that keeps changing.

use std::fs;

use serde_json::Value;

use crate::{Cluster, signal};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies/pinned/turnover.yaml");
const MACHINE: &str = "e";

/// The most that the topology's blobs may take, as a multiple of its state in memory. Blobs that
/// await deletion count.
const MOST_STORED: f64 = 3.0;

pub struct StateChurn {
    /// For each sample, the bytes of state in memory and the bytes of blobs.
    samples: Vec<(u64, u64)>,
    faults: u32,
}

impl StateChurn {
    pub const NAME: &str = "turnover";

    /// The topology gets its own supervisor with one slot, so that it takes no other topology's
    /// slot.
    pub fn submit(cluster: &mut Cluster) -> Self {
        cluster.add_supervisor(MACHINE, &["--slots=1", "--allow-dir=.", "--label=keeps=turnover"]);
        cluster.gale(&["submit", FILE]).ok();
        Self { samples: Vec::new(), faults: 0 }
    }

    pub fn owns(object: &str) -> bool {
        object.contains(&format!("/checkpoints/{}/", Self::NAME))
    }

    /// Kills the topology's worker or rebalances it, in turn, and waits until it takes checkpoints
    /// again.
    pub fn inject(&mut self, cluster: &Cluster) {
        let before = cluster.status(Self::NAME);
        self.faults += 1;
        if self.faults % 2 == 1 {
            let machine = cluster.machines.iter().position(|it| it.name == MACHINE).unwrap();
            cluster.workers_of(machine).into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
        } else {
            let tasks = format!("-eseen={}", 1 + self.faults / 2 % 4);
            cluster.gale(&["rebalance", Self::NAME, &tasks]).ok();
        }
        let checkpoint = |status: &Value| status["checkpoint"]["id"].as_u64().unwrap_or(0);
        cluster.await_status(Self::NAME, "to go on", |status| {
            status["epoch"] != before["epoch"] && checkpoint(status) > checkpoint(&before) + 2
        });
    }

    pub fn sample(&mut self, cluster: &Cluster) {
        let objects = cluster.s3.as_ref().unwrap().objects();
        let stored = objects.iter().filter(|(name, _)| Self::owns(name)).map(|(_, size)| size);
        let state = cluster.status(Self::NAME)["state_bytes"].as_u64().unwrap();
        self.samples.push((state, stored.sum()));
    }

    /// Ends the topology a little past where it is, and checks its output, its state and its
    /// storage.
    pub fn finish(self, cluster: &Cluster) {
        cluster.gale(&["kill", Self::NAME]).ok();
        let emitted = &cluster.status(Self::NAME)["components"]["numbers"]["emitted"];
        // A killed worker's last counts are lost, so each fault adds a margin.
        let count = emitted.as_u64().unwrap() + 10_000 * u64::from(1 + self.faults);
        let to_the_end = [&format!("--set=count={count}"), "--set=per_second=10000000"];
        cluster.gale(&[&["submit", FILE, "--resume"], &to_the_end[..]].concat()).ok();
        let status = cluster.gale(&["wait", Self::NAME, "--json"]).ok().json();
        assert_eq!((&status["state"], &status["parked"]), (&"finished".into(), &0.into()));

        let output = fs::read_to_string(cluster.on_disk_of(MACHINE, cluster.path("totals.jsonl")));
        let windows: Vec<Value> =
            output.unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let sum = |field: &str| windows.iter().map(|it| it[field].as_u64().unwrap()).sum::<u64>();
        assert_eq!((sum("numbers"), sum("total")), (count, count * (count - 1) / 2));
        println!("{}: {} windows have each of {count} numbers once", Self::NAME, windows.len());

        // Medians are compared, since a sample may fall in a restore. The first fifth is the
        // warm-up.
        let [early, late] = [1, 4].map(|fifth| {
            let part = self.samples.len() * fifth / 5..self.samples.len() * (fifth + 1) / 5;
            let (state, stored): (Vec<u64>, Vec<u64>) = self.samples[part].iter().copied().unzip();
            [state, stored]
                .map(|series| crate::resource_usage::median(&series, 0..series.len()) as f64 / 1e6)
        });
        println!(
            "{}: state went from {:.1} to {:.1} MB, and its storage from {:.1} to {:.1} MB",
            Self::NAME,
            early[0],
            late[0],
            early[1],
            late[1]
        );
        assert!(late[0] <= 2.0 * early[0], "its state has grown, so event time does not expire it");
        assert!(late[1] <= MOST_STORED * late[0], "its storage has outgrown its state");
    }
}
