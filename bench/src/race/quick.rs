//! The race's jobs on two builds of Gale in turn, to catch a slowdown in two minutes.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};

use super::job::{Inputs, Job};
use super::{answers, gale};
use crate::{process, spread, verdict, with_range};

const ROUNDS: usize = 5;

/// It leaves room for the noise of a shared machine.
const SLOWER: f64 = 1.15;

/// Each with the units that take it about a second.
const JOBS: [(Job, f64); 6] = [
    (Job::WordCount, 12e6),
    (Job::TwoWorkers, 12e6),
    (Job::PassThrough, 5e6),
    (Job::Python, 1.5e6),
    (Job::Exact, 10e6),
    (Job::Windows, 3e6),
];

pub fn compare(new: &Path, base: &Path, book: &Path) -> anyhow::Result<()> {
    ensure!(base.exists(), "there is no {}; `make baseline` keeps a build there", base.display());
    let (inputs, mut slower) = (Inputs::prepare(book)?, Vec::new());
    for (job, units) in JOBS {
        let output = inputs.path("output.csv");
        let run = |binary: &Path, passes: u64| {
            let mut run = Command::new(binary);
            run.args(["run", gale::topology(job).0, &format!("--workers={}", job.workers())]);
            let cost = process::run(run.args(gale::variables(&inputs, job, passes, &output)))?;
            answers::check(&inputs, job, passes, &output).with_context(|| job.name())?;
            anyhow::Ok(cost.wall)
        };
        // Fills the caches of built and compiled code.
        run(new, 1).and(run(base, 1))?;
        let passes = (units / inputs.units_per_pass(job)).ceil() as u64;
        let ratios = (0..ROUNDS).map(|_| Ok(run(new, passes)? / run(base, passes)?));
        let ratio = spread(ratios.collect::<anyhow::Result<Vec<_>>>()?);
        let (what, is_met) =
            (format!("{}, time over the baseline's", job.name()), ratio[1] < SLOWER);
        verdict(&what, with_range(ratio, 2, ""), &format!("under {SLOWER}"), is_met);
        slower.extend((!is_met).then(|| job.name()));
    }
    ensure!(slower.is_empty(), "slower than the baseline: {}", slower.join(", "));
    Ok(())
}
