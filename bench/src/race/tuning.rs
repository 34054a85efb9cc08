//! The search for a peer's best settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::job::Job;

/// The peer's own keys; and `tasks`, for each bolt or operator, and `jvm`, for its flags.
pub type Settings = BTreeMap<String, String>;

/// A key, and its values with the likeliest first.
type Knob = (&'static str, &'static [&'static str]);

/// What Storm's own performance examples set.
const STORM: [Knob; 3] = [
    ("topology.executor.receive.buffer.size", &["50000"]),
    ("topology.disable.loadaware.messaging", &["true"]),
    ("topology.stats.sample.rate", &["0.0005"]),
];

const TASKS: Knob = ("tasks", &["1", "2"]);
const PARALLEL_GC: &str = "-Xms1g -Xmx1g -XX:+UseParallelGC";
const G1: &str = "-Xms1g -Xmx1g -XX:+UseG1GC";

#[derive(Clone, Serialize, Deserialize)]
pub struct Best {
    pub settings: Settings,
    pub score: f64,
}

/// One task for each core of a small machine, and nothing else set.
pub fn defaults() -> Settings {
    [("tasks".into(), "2".into())].into()
}

fn knobs(job: Job) -> Vec<Knob> {
    let own: &[Knob] = match job {
        Job::Exact | Job::Windows => &[
            ("pipeline.object-reuse", &["true"]),
            ("tasks", &["2", "1"]),
            ("jvm", &["-Xms4g -Xmx4g -XX:+UseParallelGC", "-Xms4g -Xmx4g -XX:+UseG1GC"]),
        ],
        Job::Latency => &[
            ("topology.producer.batch.size", &["1", "100"]),
            ("topology.max.spout.pending", &["1000"]),
            ("jvm", &[PARALLEL_GC, "-Xms1g -Xmx1g -XX:+UseZGC"]),
            ("topology.spout.wait.progressive.level2.count", &["0", "1000"]),
            ("topology.bolt.wait.progressive.level2.count", &["1000", "0"]),
            ("tasks", &["1"]),
        ],
        // A batch from another worker is passed on only when full, so many trees must be open.
        Job::TwoWorkers | Job::Jar => &[
            ("topology.producer.batch.size", &["1000", "100"]),
            ("topology.transfer.batch.size", &["200"]),
            ("topology.transfer.buffer.size", &["50000"]),
            ("topology.max.spout.pending", &["20000"]),
            ("jvm", &[PARALLEL_GC]),
            TASKS,
        ],
        // The same goes for a batch from a shell bolt.
        Job::Python => &[
            ("topology.producer.batch.size", &["100", "1"]),
            ("topology.max.spout.pending", &["2000"]),
            ("jvm", &[PARALLEL_GC]),
            ("tasks", &["2", "1"]),
        ],
        _ => &[
            ("topology.producer.batch.size", &["1000"]),
            ("topology.max.spout.pending", &["5000", "1000", "25000"]),
            ("jvm", &[PARALLEL_GC, G1]),
            TASKS,
        ],
    };
    [if job.is_flinks() { &[][..] } else { &STORM }, own].concat()
}

/// Tries each value of each knob in turn, and keeps it if the score is higher.
pub fn search(
    job: Job,
    mut score: impl FnMut(&Settings) -> anyhow::Result<f64>,
) -> anyhow::Result<Best> {
    let knobs = knobs(job);
    let settings = knobs.iter().map(|(key, values)| ((*key).into(), values[0].into())).collect();
    let mut best = Best { score: score(&settings)?, settings };
    for (key, values) in knobs {
        for &value in &values[1..] {
            let mut settings = best.settings.clone();
            settings.insert(key.into(), value.into());
            let tried = Best { score: score(&settings)?, settings };
            best = if tried.score > best.score { tried } else { best };
        }
    }
    Ok(best)
}

pub fn show(settings: &Settings) -> String {
    let pairs = settings.iter().map(|(key, value)| format!("`{key}={value}`"));
    pairs.collect::<Vec<_>>().join(", ")
}
