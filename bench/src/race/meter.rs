//! The CPU and memory of all of an engine's processes, while a job runs.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use super::job::Sample;
use super::warm_up;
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

    /// A peer's figures for the last `measured` seconds in which its input flowed, as far as it was
    /// warm in them; and for how long its input flowed. There are no figures if it was warm too briefly.
    pub fn when_warm(
        &self,
        folder: &Path,
        units_per_record: f64,
        measured: f64,
    ) -> (Option<Sample>, f64) {
        let mut flowing = warm_up::progress(folder);
        let total = flowing.last().map_or(0.0, |last| last.records);
        flowing.retain(|it| it.records < total);
        let [first, .., last] = flowing[..] else { return (None, INTERVAL.as_secs_f64()) };
        let sample = || {
            let steady = warm_up::steady_from(&flowing, measured)?;
            let from = *flowing.iter().find(|it| it.time >= steady.max(last.time - measured))?;
            let rate = warm_up::rate(from, last) * units_per_record;
            let cpu = self.cpu.iter().filter(|it| (from.time..last.time).contains(&it.0));
            let [before, .., after] = Vec::from_iter(cpu)[..] else { return None };
            let cpu_nanos = (after.1 - before.1) / (after.0 - before.0) * 1e9 / rate;
            (last.time - from.time >= measured / 2.0).then_some(Sample {
                rate,
                cpu_nanos,
                memory_mb: self.peak_mb,
                p99_ms: None,
            })
        };
        (sample(), last.time - first.time)
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
