//! Numbered tuples that flow through a cluster into files, and the check that all arrived.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde_json::Value;

use crate::{Cluster, wait_for};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies/numbers.yaml");

/// The most tasks that `save` may be given.
const MAX_FILES: u32 = 8;

/// The topology `numbers`: spout `numbers` → bolt `pass` → bolt `save`.
pub struct Numbers {
    files: Vec<PathBuf>,
    pub topology: &'static str,
}

impl Numbers {
    pub const NAME: &str = "numbers";
    pub const FILE: &str = FILE;
    /// The same topology under `exactly-once`, with state.
    pub const EXACT_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies/exact.yaml");
    pub(crate) const PINNED_LABEL: &str = "--label=keeps=numbers";

    /// Submits the topology, and returns once numbers flow.
    pub fn submit(cluster: &Cluster, args: &[&str]) -> Self {
        Self::submit_file(cluster, FILE, args)
    }

    pub fn submit_file(cluster: &Cluster, topology: &'static str, args: &[&str]) -> Self {
        cluster.gale(&[&["submit", topology], args].concat()).ok();
        let numbers = Self { topology, ..Self::in_folder(&cluster.path("")) };
        numbers.await_flow();
        numbers
    }

    /// Submits a file from topologies/pinned. The machine `a` must have [`Self::PINNED_LABEL`], and
    /// the output is read from its disk.
    pub(crate) fn submit_pinned(cluster: &Cluster, topology: &'static str) -> Self {
        cluster.gale(&["submit", topology]).ok();
        let folder = cluster.on_disk_of("a", cluster.path(""));
        let numbers = Self { topology, ..Self::in_folder(&folder) };
        numbers.await_flow();
        numbers
    }

    pub fn in_folder(folder: &std::path::Path) -> Self {
        Self {
            files: (0..MAX_FILES).map(|task| folder.join(format!("out-{task}.jsonl"))).collect(),
            topology: FILE,
        }
    }

    /// How much one task of `save` has written.
    pub fn bytes_of(&self, task: usize) -> u64 {
        fs::metadata(&self.files[task]).map_or(0, |file| file.len())
    }

    pub fn bytes(&self) -> u64 {
        (0..self.files.len()).map(|task| self.bytes_of(task)).sum()
    }

    /// Waits until more has been written than could have been in flight.
    #[track_caller]
    pub fn await_flow(&self) {
        let before = self.bytes();
        wait_for("numbers to flow", || (self.bytes() > before + 5000).then_some(()));
    }

    /// Waits until the topology is active on this many live workers, waits for nothing, and has
    /// numbers flowing.
    #[track_caller]
    pub fn await_health(&self, cluster: &Cluster, workers: usize) -> Value {
        let status = cluster.await_status(Self::NAME, "to be healthy", |status| {
            let pids = status["workers"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["pid"].as_u64().unwrap() as u32);
            let alive = cluster.workers();
            status["state"] == "active"
                && status["waiting"] == serde_json::json!([])
                && pids.clone().count() == workers
                && pids.clone().all(|pid| alive.contains(&pid))
        });
        self.await_flow();
        status
    }

    /// Ends the topology a little past where it is, and checks that every number up to there
    /// arrived. Returns how many arrived more than once.
    #[track_caller]
    pub fn finish(&self, cluster: &Cluster) -> usize {
        cluster.gale(&["kill", Self::NAME]).ok();
        let count = self.arrivals().len() + 1000;
        let to_the_end = [&format!("--set=count={count}"), "--set=per_second=10000000"];
        cluster.gale(&[&["submit", self.topology, "--resume"], &to_the_end[..]].concat()).ok();
        let status = cluster.gale(&["wait", Self::NAME, "--json"]).ok().json();
        assert_eq!((&status["state"], &status["parked"]), (&"finished".into(), &0.into()));
        self.check(count)
    }

    /// Checks that each number below `count` arrived, and no other. Returns how many were repeated.
    #[track_caller]
    pub fn check(&self, count: usize) -> usize {
        let arrivals = self.arrivals();
        let missing: Vec<usize> =
            (0..count).filter(|&n| arrivals.get(n).is_none_or(|it| *it == 0)).collect();
        assert!(
            missing.is_empty(),
            "{} of {count} never arrived, from {} on",
            missing.len(),
            missing[0]
        );
        assert_eq!(arrivals.len(), count);
        arrivals.iter().filter(|times| **times > 1).count()
    }

    /// How often each number is in the files. Panics on a damaged line.
    fn arrivals(&self) -> Vec<u8> {
        let mut arrivals = Vec::<u8>::new();
        for line in
            self.files.iter().flat_map(File::open).flat_map(|file| BufReader::new(file).lines())
        {
            let line = line.unwrap();
            let n = line
                .strip_prefix("{\"n\":")
                .and_then(|rest| rest.strip_suffix('}')?.parse::<usize>().ok());
            let n = n.unwrap_or_else(|| panic!("a damaged line: {line}"));
            arrivals.resize(arrivals.len().max(n + 1), 0);
            arrivals[n] = arrivals[n].saturating_add(1);
        }
        arrivals
    }
}
