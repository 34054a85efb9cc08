//! Enforces `limits.tuple`, on a guest that sleeps as on one that spins.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::ticker::Ticker;

/// The time in a call that is not held against the guest.
#[derive(Debug, Default)]
pub struct Pauses {
    /// Nanoseconds in which the guest was ready to run, but other tasks had the thread.
    yielded_nanos: AtomicU64,
    is_on_network: AtomicBool,
}

impl Pauses {
    /// Lets other tasks run, and notes how long they took.
    pub async fn yield_now(self: Arc<Self>) {
        let start = Instant::now();
        gale_operator::scheduling::yield_now().await;
        self.yielded_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    }

    pub async fn on_network<T>(&self, wait: impl Future<Output = T>) -> T {
        self.is_on_network.store(true, Relaxed);
        let result = wait.await;
        self.is_on_network.store(false, Relaxed);
        result
    }
}

pub struct CallTimer {
    pub ticker: Arc<Ticker>,
    pub limit: Duration,
    pub pauses: Arc<Pauses>,
}

impl CallTimer {
    /// Returns `None` if the call runs out of time.
    pub async fn run<T>(&self, call: impl Future<Output = T>) -> Option<T> {
        let _ticking = self.ticker.enter();
        let step = (self.limit / 4).min(Duration::from_millis(100));
        let (mut call, mut used, mut last) = (pin!(call), Duration::ZERO, Instant::now());
        self.pauses.yielded_nanos.store(0, Relaxed);
        while used < self.limit {
            if let Ok(result) = tokio::time::timeout(step, &mut call).await {
                return Some(result);
            }
            let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
            let waited = Duration::from_nanos(self.pauses.yielded_nanos.swap(0, Relaxed));
            if !self.pauses.is_on_network.load(Relaxed) {
                // Counted in capped steps, so that a suspended process does not blame its guests.
                used += elapsed.saturating_sub(waited).min(2 * step);
            }
        }
        None
    }
}
