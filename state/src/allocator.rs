//! Tunes the system's allocator for a process that handles many large buffers.

use std::sync::Once;

/// Fixes glibc's `mmap` threshold. Once glibc has freed a large block it would otherwise keep all
/// later blocks of that size, and tables that grow and spill would take twice their memory.
pub fn give_back_large_blocks() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        #[cfg(target_env = "gnu")]
        // SAFETY: `mallopt` takes no pointers.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        }
    });
}
