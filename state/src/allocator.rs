//! Tunes the system's allocator for a process that handles many large buffers.

use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

const TRIM_INTERVAL: Duration = Duration::from_secs(1);

/// Returns to the system the pages that glibc holds free, unless that was done a moment ago.
pub fn give_back_free_pages() {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let Ok(mut last) = LAST.try_lock() else { return };
    if last.is_none_or(|last| last.elapsed() >= TRIM_INTERVAL) {
        #[cfg(target_env = "gnu")]
        // SAFETY: `malloc_trim` takes no pointers.
        unsafe {
            libc::malloc_trim(0);
        }
        *last = Some(Instant::now());
    }
}

/// Fixes glibc's `mmap` threshold. Once glibc has freed a large block it would otherwise keep all
/// later blocks of that size, and tables that grow and spill would take twice their memory.
///
/// It also stops glibc making an arena for each new thread. Tasks that wait for files move from thread
/// to thread, and each arena would keep the memory that they have freed there.
pub fn give_back_large_blocks() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        #[cfg(target_env = "gnu")]
        // SAFETY: `mallopt` takes no pointers.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
            let cores = std::thread::available_parallelism().map_or(1, |it| it.get());
            libc::mallopt(libc::M_ARENA_MAX, cores as libc::c_int);
        }
    });
}
