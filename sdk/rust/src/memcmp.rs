//! Replaces libc's `memcmp`, which goes byte by byte in WebAssembly. Every comparison of strings,
//! and so every lookup in a map of them, calls it.

use std::ffi::{c_int, c_void};

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(a: *const c_void, b: *const c_void, len: usize) -> c_int {
    let (a, b) = (a.cast::<u8>(), b.cast::<u8>());
    // SAFETY: the caller gives `len` readable bytes at each, and no read goes past them.
    let (a, b) = unsafe {
        if len <= 8 { (short(a, len), short(b, len)) } else { first_unequal_words(a, b, len) }
    };
    if a == b {
        return 0;
    }
    // The lowest byte that differs is the first.
    let shift = (a ^ b).trailing_zeros() & !7;
    c_int::from((a >> shift) as u8) - c_int::from((b >> shift) as u8)
}

/// Up to 8 bytes in one number, in order from the low end. Some may be there twice.
#[inline(always)]
unsafe fn short(bytes: *const u8, len: usize) -> u64 {
    unsafe {
        let byte = |at: usize| u64::from(bytes.add(at).read());
        let half = |at: usize| u64::from(bytes.add(at).cast::<u32>().read_unaligned());
        match len {
            4.. => half(0) | half(len - 4) << 32,
            1.. => byte(0) | byte(len / 2) << 8 | byte(len - 1) << 16,
            0 => 0,
        }
    }
}

/// Or else the last words, which may overlap the ones before. `len` is more than 8.
#[inline(always)]
unsafe fn first_unequal_words(a: *const u8, b: *const u8, len: usize) -> (u64, u64) {
    let words = |at: usize| unsafe {
        (a.add(at).cast::<u64>().read_unaligned(), b.add(at).cast::<u64>().read_unaligned())
    };
    let mut at = 0;
    while at < len - 8 {
        let (a, b) = words(at);
        if a != b {
            return (a, b);
        }
        at += 8;
    }
    words(len - 8)
}
