//! What a child process costs, as the kernel counts it.

use std::io;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

const TICKS_PER_SECOND: f64 = 100.0;

/// Over all its threads, start-up included. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
    pub peak_mb: f64,
}

/// Runs it to its end. The peak in [`Cost`] is at least this process's own, and this one is not.
pub fn own_peak_mb(command: &mut Command) -> anyhow::Result<f64> {
    let (mut child, mut peak) = (command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, 0.0);
    loop {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak = kib.map_or(Ok(peak), |kib| kib.trim().parse())?;
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} failed");
            return Ok(peak * 1024.0 / 1e6);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn run(command: &mut Command) -> anyhow::Result<Cost> {
    let (log, start) = (tempfile::NamedTempFile::new()?, Instant::now());
    let child = command.stdout(Stdio::null()).stderr(log.reopen()?).spawn();
    let pid = child.with_context(|| format!("cannot start {command:?}"))?.id();
    // SAFETY: `rusage` is plain numbers, and `wait4` writes only through the two pointers.
    let (waited, status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        (libc::wait4(pid as i32, &mut status, 0, &mut usage), status, usage)
    };
    let wall = start.elapsed().as_secs_f64();
    ensure!(waited > 0, io::Error::last_os_error());
    ensure!(status == 0, "{command:?} failed:\n{}", std::fs::read_to_string(log)?);
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Ok(Cost { wall, cpu, peak_mb: usage.ru_maxrss as f64 * 1024.0 / 1e6 })
}

/// The CPU time so far of a running process, and of the children that it has waited for.
pub fn cpu_seconds(pid: u32) -> anyhow::Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let times = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4);
    Ok(times.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// These processes, and all below them.
pub fn family(roots: &[u32]) -> Vec<u32> {
    let parent_of = |entry: std::fs::DirEntry| {
        let pid: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        Some((pid, stat.rsplit(") ").next()?.split(' ').nth(1)?.parse().ok()?))
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let parents: Vec<(u32, u32)> = entries.filter_map(parent_of).collect();
    let (mut family, mut searched) = (roots.to_vec(), 0);
    while let Some(&member) = family.get(searched) {
        family.extend(parents.iter().filter(|it| it.1 == member).map(|it| it.0));
        searched += 1;
    }
    family
}

/// The memory of a running process and all below it, with each shared page counted once.
pub fn share_of_memory_mb(pid: u32) -> anyhow::Result<f64> {
    let share = |pid: u32| {
        let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
        let kib = rollup.lines().find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB"));
        anyhow::Ok(kib.context("the process has ended")?.trim().parse::<f64>()? * 1024.0 / 1e6)
    };
    // One below it may end meanwhile.
    Ok(share(pid)? + family(&[pid]).into_iter().skip(1).flat_map(share).sum::<f64>())
}

/// How long, so far, the host of this virtual machine has kept its cores waiting.
pub fn stolen_seconds() -> anyhow::Result<f64> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    Ok(stat.split_whitespace().nth(8).context("no steal time")?.parse::<f64>()? / TICKS_PER_SECOND)
}
