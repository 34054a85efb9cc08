use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gale_operator::units::format_size;
use gale_operator::{Gate, Sandbox};
use wasmtime::{Store, Trap, UpdateDeadline};

use crate::bindings::exports::gale::guest::operator::{Manifest, Payload};
use crate::bindings::{Guest, GuestPre};
use crate::guest_log::GuestLog;
use crate::store::{GuestState, OverLimit};
use crate::ticker::Ticker;

/// One instance of a guest. After any error it must be dropped.
pub struct Instance {
    store: Store<GuestState>,
    guest: Guest,
    timer: CallTimer,
    /// The most that one call may return. The host must hold it, outside the guest's own limit.
    pub reply_limit: usize,
}

pub struct Reply {
    pub actions: Vec<u8>,
    pub rows: Vec<u8>,
}

impl Instance {
    pub async fn new(
        pre: &GuestPre<GuestState>,
        ticker: Arc<Ticker>,
        sandbox: &Sandbox,
        gate: &Gate,
        log: GuestLog,
    ) -> Result<Self, String> {
        let mut store = Store::new(pre.engine(), GuestState::new(sandbox, gate, log)?);
        let timer = CallTimer { ticker, limit: sandbox.time, waited: Arc::default() };
        let reply_limit = (sandbox.memory as usize / 4).max(64 << 20);
        store.limiter(|state| state);
        store.set_hostcall_fuel(reply_limit);
        store.set_epoch_deadline(1);
        let waited = Arc::clone(&timer.waited);
        store.epoch_deadline_callback(move |_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(give_way(waited.clone()))))
        });
        let guest = timer.run(pre.instantiate_async(&mut store)).await;
        let guest = conclude(guest, &store, &timer, reply_limit)?;
        Ok(Self { store, guest, timer, reply_limit })
    }

    pub async fn describe(&mut self) -> Result<Manifest, String> {
        self.store.set_epoch_deadline(1);
        let manifest =
            self.timer.run(self.guest.gale_guest_operator().call_describe(&mut self.store)).await;
        conclude(manifest, &self.store, &self.timer, self.reply_limit)
    }

    pub async fn call(&mut self, event: Vec<u8>, rows: &[u8]) -> Result<Reply, String> {
        let (event, rows) = (Payload::Bytes(event), Payload::Bytes(rows.to_vec()));
        self.store.set_epoch_deadline(1);
        let reply = self
            .timer
            .run(self.guest.gale_guest_operator().call_call(&mut self.store, &event, &rows))
            .await;
        let reply = conclude(reply, &self.store, &self.timer, self.reply_limit)?;
        Ok(Reply { actions: into_bytes(reply.actions), rows: into_bytes(reply.rows) })
    }
}

fn into_bytes(payload: Payload) -> Vec<u8> {
    match payload {
        Payload::Bytes(bytes) => bytes,
        Payload::Text(text) => text.into_bytes(),
    }
}

/// Ends a call's log, and puts its failure into words. `None` is a call that ran out of time.
fn conclude<T>(
    result: Option<wasmtime::Result<T>>,
    store: &Store<GuestState>,
    timer: &CallTimer,
    reply_limit: usize,
) -> Result<T, String> {
    let log = &store.data().log;
    let result = match result {
        Some(Ok(value)) => Ok(value),
        None => Err(format!("it went past its time limit of {:?} (`limits.tuple`)", timer.limit)),
        Some(Err(error)) => Err(explain(&error, log, reply_limit)),
    };
    log.end_call();
    result
}

fn explain(error: &wasmtime::Error, log: &GuestLog, reply_limit: usize) -> String {
    let cause = error.root_cause().to_string();
    if let Some(limit) = error.downcast_ref::<OverLimit>() {
        limit.to_string()
    } else if error.downcast_ref::<Trap>().is_some() {
        log.take_panic().unwrap_or(cause)
    } else if cause.contains("fuel") {
        let limit = format_size(reply_limit as u64);
        format!("it returned more than {limit} from one call (a quarter of `limits.memory`)")
    } else {
        cause
    }
}

/// Lets other tasks run, and notes how long they took.
async fn give_way(waited: Arc<AtomicU64>) {
    let start = Instant::now();
    tokio::task::yield_now().await;
    waited.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
}

/// Enforces `limits.tuple`, on a guest that sleeps as on one that spins.
struct CallTimer {
    ticker: Arc<Ticker>,
    limit: Duration,
    /// Nanoseconds in which the guest was ready to run and other tasks had the thread.
    waited: Arc<AtomicU64>,
}

impl CallTimer {
    async fn run<T>(&self, call: impl Future<Output = T>) -> Option<T> {
        let _ticking = self.ticker.enter();
        let step = (self.limit / 4).min(Duration::from_millis(100));
        let (mut call, mut used, mut last) = (pin!(call), Duration::ZERO, Instant::now());
        self.waited.store(0, Ordering::Relaxed);
        while used < self.limit {
            if let Ok(result) = tokio::time::timeout(step, &mut call).await {
                return Some(result);
            }
            let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
            let waited = Duration::from_nanos(self.waited.swap(0, Ordering::Relaxed));
            // Counted in capped steps, so that a suspended process does not blame its guests.
            used += elapsed.saturating_sub(waited).min(2 * step);
        }
        None
    }
}
