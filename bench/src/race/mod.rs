//! Gale beside Storm and Flink. docs/race.md gives the method, and scripts/race runs this.

mod answers;
mod chart;
mod flink;
mod gale;
mod gaps;
mod host;
mod jar;
mod job;
mod meter;
pub mod quick;
mod report;
mod results;
mod storm;
mod tuning;
mod warm_up;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use clap::ValueEnum;

use self::flink::Flink;
use self::gale::GaleCluster;
use self::job::{Inputs, Job, Sample};
use self::results::{Entrant, Results};
use self::storm::Storm;
use self::tuning::Settings;
use crate::process;

/// A round of a job is discarded if the host stole a larger share of its time than this.
const MOST_STOLEN: f64 = 0.05;

/// The race ends with an error when a round has been discarded this many times in a row.
const MOST_TRIES: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// A UTF-8 text file
    input: PathBuf,
    #[arg(long)]
    gale: PathBuf,
    /// What scripts/fetch-peers made. The results and the best settings are kept there too
    #[arg(long)]
    peers: PathBuf,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// How long each run is measured. A peer is first warmed up until its rate is steady
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(4..))]
    seconds: u32,
    /// Run these again, and keep the other results
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Job>,
    /// Search for the peers' best settings, even if they are known
    #[arg(long)]
    retune: bool,
}

struct Race<'a> {
    args: &'a Args,
    inputs: &'a Inputs,
    gale: GaleCluster<'a>,
    storm: Storm<'a>,
    flink: Flink<'a>,
    results: Results,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let inputs = &Inputs::prepare(&args.input)?;
    let seconds = f64::from(args.seconds);
    let mut race = Race {
        args,
        inputs,
        // Gale gets no warm-up, so all of its run counts.
        gale: GaleCluster::start(&args.gale, inputs, seconds)?,
        storm: Storm::start(&args.peers)?,
        flink: Flink::new(&args.peers, inputs, seconds),
        results: Results::open(args.peers.join("results.json"))?,
    };
    let jobs = if args.only.is_empty() { Job::value_variants() } else { &args.only };
    for &job in jobs {
        race.tune(job)?;
    }
    for round in 0..args.rounds {
        for &job in jobs {
            if round == 0 {
                race.results.forget(job);
            }
            race.undisturbed_heat(job, round).with_context(|| format!("in {}", job.name()))?;
            race.results.save()?;
        }
    }
    report::write(&race.results)
}

impl Race<'_> {
    fn tune(&mut self, job: Job) -> anyhow::Result<()> {
        if job.is_gaps() || (self.results.best.contains_key(&job) && !self.args.retune) {
            return Ok(());
        }
        let best = tuning::search(job, |settings| {
            let sample = self.peer(job, settings)?;
            Ok(sample.p99_ms.map_or(sample.rate, |p99| -p99))
        })?;
        self.results.best.insert(job, best);
        self.results.save()
    }

    fn undisturbed_heat(&mut self, job: Job, round: usize) -> anyhow::Result<()> {
        for _ in 0..MOST_TRIES {
            let before = self.results.clone();
            let stolen = host::stolen_during(|| self.heat(job, round))?;
            if stolen <= MOST_STOLEN {
                self.results.add(job, "stolen", Entrant::Gale, stolen);
                return Ok(());
            }
            eprintln!("{}: discarded, as the host stole {:.0}%", job.name(), stolen * 100.0);
            self.results = before;
        }
        anyhow::bail!("the host keeps stealing more than {:.0}% of the time", MOST_STOLEN * 100.0)
    }

    /// One run of each entrant, and each round begins with another.
    fn heat(&mut self, job: Job, round: usize) -> anyhow::Result<()> {
        if job.is_gaps() {
            let with_jar = jar::JarOnGale { cluster: &self.gale.cluster, peers: &self.args.peers };
            let gale: &dyn gaps::Subject = if job == Job::JarGaps { &with_jar } else { &self.gale };
            gaps::measure(gale, (job, Entrant::Gale), &mut self.results)?;
            return gaps::measure(&self.storm, (job, Entrant::Default), &mut self.results);
        }
        let mut entrants = [Entrant::Gale, Entrant::Default, Entrant::Best];
        entrants.rotate_left(round % 3);
        for entrant in entrants {
            let sample = match entrant {
                Entrant::Gale if job == Job::Jar => self.jar_on_gale()?,
                Entrant::Gale => self.gale.run(job, self.offered(job)?)?,
                Entrant::Default => self.peer(job, &tuning::defaults())?,
                Entrant::Best => self.peer(job, &self.results.best[&job].settings.clone())?,
            };
            self.results.add_sample(job, entrant, &sample);
            if (job, entrant) == (Job::WordCount, Entrant::Gale) {
                let nanos = self.plain_loop()?;
                self.results.add(job, "loop", Entrant::Gale, sample.cpu_nanos);
                self.results.add(job, "loop", Entrant::Default, nanos);
            }
        }
        Ok(())
    }

    /// The jar has the settings that it has on Storm's defaults, and the same warm-up.
    fn jar_on_gale(&self) -> anyhow::Result<Sample> {
        let host = jar::JarOnGale { cluster: &self.gale.cluster, peers: &self.args.peers };
        let run = (self.inputs, self.args.seconds);
        let sample = jar::run(&host, run, Job::Jar, &tuning::defaults(), None)?;
        eprintln!("jar, Gale: {sample}");
        Ok(sample)
    }

    fn peer(&mut self, job: Job, settings: &Settings) -> anyhow::Result<Sample> {
        let sample = match job.is_flinks() {
            true => self.flink.run(job, settings)?,
            false => {
                let run = (self.inputs, self.args.seconds);
                jar::run(&self.storm, run, job, settings, self.offered(job)?)?
            }
        };
        eprintln!("{}, {}: {sample}\n    {}", job.name(), job.peer(), tuning::show(settings));
        Ok(sample)
    }

    /// For latency, the lines a second that are half of what Storm at its best counted in its first
    /// round, or in its tuning if there has been no round yet.
    fn offered(&self, job: Job) -> anyhow::Result<Option<f64>> {
        if job != Job::Latency {
            return Ok(None);
        }
        let tuned = self.results.best.get(&Job::WordCount).context("run word-count first")?.score;
        let top =
            *self.results.get(Job::WordCount, "rate", Entrant::Best).first().unwrap_or(&tuned);
        Ok(Some(top / 2.0 / self.inputs.units_per_record(job)))
    }

    /// Nanoseconds of CPU for a word.
    fn plain_loop(&self) -> anyhow::Result<f64> {
        let (words, output) =
            (self.inputs.units_per_pass(Job::WordCount), self.inputs.path("loop"));
        let (passes, mut plain) = ((3e7 / words).ceil(), Command::new(std::env::current_exe()?));
        plain.arg("plain").arg(self.inputs.file(Job::WordCount)).arg(passes.to_string());
        let cost = process::run(plain.arg(&output))?;
        answers::check(self.inputs, Job::WordCount, passes as u64, &output)?;
        Ok(cost.cpu * 1e9 / (words * passes))
    }
}
