//! The CPU and memory of all of an engine's processes, while a job runs.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use super::job::Sample;
use crate::process;

const INTERVAL: Duration = Duration::from_millis(250);

/// Reading a JVM's memory takes milliseconds, so it is done in one interval of this many.
const MEMORY_INTERVALS: usize = 8;

#[derive(Default)]
pub struct Usage {
    /// Seconds since the Unix epoch, and of CPU until then.
    cpu: Vec<(f64, f64)>,
    pub peak_mb: f64,
}

/// Watches these processes and all below them until `run` returns.
pub fn watch<T>(roots: &[u32], run: impl FnOnce() -> T) -> (T, Usage) {
    let is_over = AtomicBool::new(false);
    let follow = || {
        let mut usage = Usage::default();
        loop {
            let is_last = is_over.load(Relaxed);
            let family = process::family(roots);
            let cpu = family.iter().flat_map(|&pid| process::cpu_seconds(pid)).sum();
            usage.cpu.push((now(), cpu));
            if usage.cpu.len() % MEMORY_INTERVALS == 0 {
                let memory = roots.iter().flat_map(|&pid| process::share_of_memory_mb(pid)).sum();
                usage.peak_mb = usage.peak_mb.max(memory);
            }
            if is_last {
                return usage;
            }
            std::thread::sleep(INTERVAL);
        }
    };
    std::thread::scope(|scope| {
        let follower = scope.spawn(follow);
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
        is_over.store(true, Relaxed);
        let both = result.and_then(|result| Ok((result, follower.join()?)));
        both.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Usage {
    pub fn cpu_seconds(&self) -> f64 {
        self.cpu.last().zip(self.cpu.first()).map_or(0.0, |(last, first)| last.1 - first.1)
    }

    /// A peer's figures for the second half of the time in which its input flowed, unless that was
    /// too short to tell; and all of that time.
    pub fn when_warm(&self, folder: &Path, units_per_record: f64) -> (Option<Sample>, f64) {
        let text = fs::read_to_string(folder.join("progress")).unwrap_or_default();
        let point = |line: &str| {
            let (millis, records) = line.split_once(' ')?;
            Some((millis.parse::<f64>().ok()? / 1e3, records.parse::<f64>().ok()?))
        };
        let all: Vec<(f64, f64)> = text.lines().filter_map(point).collect();
        let total = all.last().map_or(0.0, |last| last.1);
        let flowing: Vec<_> = all.iter().filter(|it| 0.0 < it.1 && it.1 < total).collect();
        let [first, .., last] = flowing[..] else { return (None, INTERVAL.as_secs_f64()) };
        let middle = flowing[flowing.partition_point(|it| it.0 < first.0.midpoint(last.0))];
        let rate = (last.1 - middle.1) * units_per_record / (last.0 - middle.0);
        let warm: Vec<_> =
            self.cpu.iter().filter(|it| (middle.0..last.0).contains(&it.0)).collect();
        let [from, .., to] = warm[..] else { return (None, last.0 - first.0) };
        let cpu_nanos = (to.1 - from.1) / (to.0 - from.0) * 1e9 / rate;
        (Some(Sample { rate, cpu_nanos, memory_mb: self.peak_mb, p99_ms: None }), last.0 - first.0)
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
