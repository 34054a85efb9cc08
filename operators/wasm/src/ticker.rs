//! The thread that advances wasmtime's epoch, which makes a running guest yield.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

/// How long a guest runs before it lets other tasks have the thread.
const TIME_SLICE: Duration = Duration::from_millis(2);

/// Advances an engine's epoch while any guest is in a call, and sleeps while none is.
#[derive(Debug)]
pub struct Ticker {
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker going until it is dropped.
pub struct Ticking<'a>(&'a Ticker);

impl Ticker {
    pub fn start(engine: &Engine) -> io::Result<Self> {
        let (engine, calls) = (engine.weak(), Arc::new(AtomicUsize::new(0)));
        let watched = Arc::downgrade(&calls);
        let tick = move || {
            loop {
                thread::sleep(TIME_SLICE);
                engine.upgrade()?.increment_epoch();
                if watched.upgrade()?.load(Ordering::Acquire) == 0 {
                    thread::park();
                }
            }
        };
        let thread =
            thread::Builder::new().name("gale-epochs".into()).spawn::<_, Option<()>>(tick)?;
        Ok(Self { calls, thread: thread.thread().clone() })
    }

    pub fn enter(&self) -> Ticking<'_> {
        if self.calls.fetch_add(1, Ordering::AcqRel) == 0 {
            self.thread.unpark();
        }
        Ticking(self)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::AcqRel);
    }
}

/// Wakes the thread, which then finds that the ticker is gone, and ends.
impl Drop for Ticker {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}
