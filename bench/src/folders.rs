//! The time, memory and idle CPU that a folder of very many files takes.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gale_testbed::{Gale, Process};

use crate::scratch::Scratch;
use crate::{figure, process, verdict};

/// Only a run that is stuck takes this long over one step.
const DEADLINE: Duration = Duration::from_secs(3600);

pub fn measure(gale: &Gale, counts: &[u64], idle: Duration) -> anyhow::Result<()> {
    for &count in counts {
        let scratch = Scratch::new(gale)?;
        fs::create_dir(scratch.path("in"))?;
        (0..count).try_for_each(|n| write(&scratch, &format!("part-{n}"), n, n))?;
        let mut folder = Folder { scratch, count, latest: count };
        for (topology, time) in [("folder", ""), ("folder-windows", ", event time")] {
            println!("{count} files{time}");
            folder.read_once(topology)?;
            folder.follow(topology, idle)?;
        }
    }
    Ok(())
}

/// Writes a file with one record, which has the number `n` and is dated `second` seconds after the first.
fn write(scratch: &Scratch, name: &str, n: u64, second: u64) -> std::io::Result<()> {
    let record = format!("{{\"n\":{n},\"at\":{}}}\n", 1_600_000_000 + second);
    fs::write(scratch.path("in").join(name), record)
}

struct Folder<'a> {
    scratch: Scratch<'a>,
    /// The files have the numbers below this.
    count: u64,
    /// No record is dated more than this many seconds after the first.
    latest: u64,
}

impl Folder<'_> {
    fn command(&self, topology: &str, follows: bool, data: Option<&Path>) -> std::process::Command {
        let (input, follow) = (self.scratch.path("in").display().to_string(), follows.to_string());
        let mut command = self.scratch.command(topology, &[("input", &input), ("follow", &follow)]);
        command.args(data.map(|it| format!("--data-dir={}", it.display())));
        command
    }

    /// Adds a file whose name comes before all others. Its record is in a new hour, because the end
    /// of a run has closed the last window.
    fn add_file(&mut self) -> std::io::Result<()> {
        self.count += 1;
        self.latest += 3600;
        write(&self.scratch, &format!("early-{}", self.count), self.count - 1, self.latest)
    }

    fn check(&self) -> anyhow::Result<()> {
        self.scratch.check((0..self.count).map(|n| n.to_string()))
    }

    fn read_once(&mut self, topology: &str) -> anyhow::Result<()> {
        let data = tempfile::tempdir()?;
        for (what, data, adds) in [
            ("  read once", None, false),
            ("  read once, with --data-dir", Some(data.path()), false),
            ("    resumed, with one new file", Some(data.path()), true),
        ] {
            if adds {
                self.add_file()?;
            }
            let began = Instant::now();
            let peak = process::own_peak_mb(&mut self.command(topology, false, data))?;
            figure(what, format!("{:.1} s, peak {peak:.0} MB", began.elapsed().as_secs_f64()));
            self.check()?;
        }
        let files =
            fs::read_dir(data.path().join("checkpoints/folder")).into_iter().flatten().flatten();
        let bytes: u64 = files.flat_map(|it| it.metadata()).map(|it| it.len()).sum();
        figure("    its blobs", format!("{:.1} MB", bytes as f64 / 1e6));
        Ok(())
    }

    fn follow(&mut self, topology: &str, idle: Duration) -> anyhow::Result<()> {
        let data = tempfile::tempdir()?;
        fs::remove_file(self.scratch.path("output.csv"))?;
        for what in ["  followed, with --data-dir", "    resumed, with one new file"] {
            let mut run = Process::start(&mut self.command(topology, true, Some(data.path())));
            let (pid, seconds) = (run.child.id(), self.await_output(&mut run)?);
            figure(what, format!("{seconds:.1} s, peak {:.0} MB", memory_mb(pid, "VmHWM:")?));
            if what.contains("followed") {
                let before = process::cpu_seconds(pid)?;
                std::thread::sleep(idle);
                let percent = (process::cpu_seconds(pid)? - before) / idle.as_secs_f64() * 100.0;
                let what = format!("    idle CPU over {} s", idle.as_secs());
                verdict(&what, format!("{percent:.1}% of a core"), "at most 3%", percent <= 3.0);
                figure("    memory while idle", format!("{:.0} MB", memory_mb(pid, "VmRSS:")?));
                self.add_file()?;
                figure(
                    "    from a new file to its output",
                    format!("{:.1} s", self.await_output(&mut run)?),
                );
            }
            run.signal(libc::SIGTERM);
            run.wait();
            self.check()?;
            if what.contains("followed") {
                self.add_file()?;
            }
        }
        Ok(())
    }

    /// Waits until the output has the size of all the numbers, and gives how many seconds that took.
    fn await_output(&self, run: &mut Process) -> anyhow::Result<f64> {
        let digits = |n: u64| u64::from(n.checked_ilog10().unwrap_or(0)) + 1;
        let size = "n\n".len() as u64 + (0..self.count).map(|n| digits(n) + 1).sum::<u64>();
        let began = Instant::now();
        while !fs::metadata(self.scratch.path("output.csv")).is_ok_and(|it| it.len() >= size) {
            ensure!(run.child.try_wait()?.is_none(), "it has ended:\n{}", run.stderr());
            ensure!(began.elapsed() < DEADLINE, "its output has not come:\n{}", run.stderr());
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(began.elapsed().as_secs_f64())
    }
}

fn memory_mb(pid: u32, key: &str) -> anyhow::Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB"));
    Ok(kib.context("the process has ended")?.trim().parse::<f64>()? * 1024.0 / 1e6)
}
