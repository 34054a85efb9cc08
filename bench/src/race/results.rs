//! What has been measured, kept in a file so that one job can be run again alone.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::job::{Job, Sample};
use super::tuning::Best;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Entrant {
    Gale,
    /// The peer, as it comes and as it is tuned.
    Default,
    Best,
}

/// A figure's value in each round.
type Rounds = BTreeMap<Entrant, Vec<f64>>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Results {
    pub best: BTreeMap<Job, Best>,
    figures: BTreeMap<Job, BTreeMap<String, Rounds>>,
    #[serde(skip)]
    path: PathBuf,
}

impl Results {
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        let Ok(bytes) = fs::read(&path) else { return Ok(Self { path, ..Self::default() }) };
        let saved = serde_json::from_slice(&bytes).with_context(|| path.display().to_string())?;
        Ok(Self { path, ..saved })
    }

    pub fn save(&self) -> anyhow::Result<()> {
        Ok(fs::write(&self.path, serde_json::to_vec_pretty(self)?)?)
    }

    pub fn forget(&mut self, job: Job) {
        self.figures.remove(&job);
    }

    pub fn add(&mut self, job: Job, figure: &str, who: Entrant, value: f64) {
        let rounds = self.figures.entry(job).or_default().entry(figure.into()).or_default();
        rounds.entry(who).or_default().push(value);
    }

    pub fn add_sample(&mut self, job: Job, who: Entrant, sample: &Sample) {
        self.add(job, "rate", who, sample.rate);
        self.add(job, "cpu", who, sample.cpu_nanos);
        self.add(job, "memory", who, sample.memory_mb);
        sample.p99_ms.into_iter().for_each(|p99| self.add(job, "p99", who, p99));
    }

    pub fn get(&self, job: Job, figure: &str, who: Entrant) -> &[f64] {
        let rounds = self.figures.get(&job).and_then(|it| it.get(figure)?.get(&who));
        rounds.map_or(&[], Vec::as_slice)
    }
}
