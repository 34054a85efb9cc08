//! The metrics of the worker process as a whole.

use std::time::{Duration, Instant};

use gale_proto::{TaskMetricsReport, WorkerMetricsReport};
use rustix::time::{ClockId, clock_gettime};

/// Measures the worker's CPU use, and adds that to its tasks' metrics for each heartbeat.
pub struct WorkerMetrics {
    pub last: Instant,
    cpu_time: Duration,
    beats: u64,
    cores: u32,
}

impl WorkerMetrics {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        Self { last: Instant::now(), cpu_time: cpu_time(), beats: 0, cores }
    }

    pub fn beat(&mut self, epoch: u64, tasks: Vec<TaskMetricsReport>) -> WorkerMetricsReport {
        let (cpu_time, passed) = (cpu_time(), self.last.elapsed());
        let busy_cores = cpu_time.saturating_sub(self.cpu_time).div_duration_f64(passed);
        (self.last, self.cpu_time, self.beats) = (Instant::now(), cpu_time, self.beats + 1);
        WorkerMetricsReport { epoch, beat: self.beats, tasks, busy_cores, cores: self.cores }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
