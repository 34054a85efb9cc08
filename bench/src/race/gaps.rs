//! How long a job takes to start, and how long its output stops for when it is moved or struck.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use gale_testbed::{Numbers, signal};

use super::job::Job;
use super::results::{Entrant, Results};
use crate::cluster::longest_pause;

pub const PER_SECOND: u32 = 10_000;

/// Long enough for the last of a change's effects to show.
const SETTLING: Duration = Duration::from_secs(4);

/// An engine with the job `numbers`, on two workers: a spout, `pass`, and `save` into two files.
pub trait Subject: Sync {
    fn folder(&self) -> PathBuf;
    fn submit(&self) -> anyhow::Result<()>;
    /// Returns once new workers have started. Both engines take the same flags.
    fn rebalance(&self, args: &[&str]) -> anyhow::Result<()>;
    fn worker_of_first_file(&self) -> anyhow::Result<u32>;
    fn kill(&self) -> anyhow::Result<()>;
}

pub fn measure(
    subject: &dyn Subject,
    (job, who): (Job, Entrant),
    results: &mut Results,
) -> anyhow::Result<()> {
    let (numbers, began) = (Numbers::in_folder(&subject.folder()), Instant::now());
    subject.submit()?;
    while numbers.bytes() == 0 {
        anyhow::ensure!(began.elapsed().as_secs() < 120, "no tuple has arrived");
        sleep(Duration::from_millis(1));
    }
    let start = began.elapsed().as_secs_f64();
    sleep(SETTLING);

    let rebalance = |args: &[&str]| {
        let mut result = Ok(());
        let act = || result = subject.rebalance(args).inspect(|()| sleep(SETTLING));
        let pause = longest_pause(|| numbers.bytes(), act);
        result.map(|()| pause.as_secs_f64())
    };
    let waiting = rebalance(&["-n", "3", "-e", "pass=3"])?;
    let at_once = rebalance(&["-n", "2", "-e", "pass=2", "-w", "0"])?;
    sleep(SETTLING);
    let worker = subject.worker_of_first_file()?;
    let killed = longest_pause(|| numbers.bytes_of(0), || signal(worker, libc::SIGKILL));
    let killed = killed.as_secs_f64();
    subject.kill()?;

    eprintln!(
        "{job:?}, {who:?}: start {start:.3} s, {waiting:.3} s, {at_once:.3} s, {killed:.3} s"
    );
    results.add(job, "start", who, start);
    results.add(job, "kill", who, killed);
    if who == Entrant::Gale {
        results.add(job, "rebalance", who, waiting.max(at_once));
    } else {
        results.add(job, "rebalance", Entrant::Default, waiting);
        results.add(job, "rebalance", Entrant::Best, at_once);
    }
    Ok(())
}
