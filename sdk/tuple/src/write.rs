//! Appends MessagePack to a buffer, always in the shortest form.

use crate::Time;
use crate::read::{DECIMAL_EXTENSION, TIME_EXTENSION};

#[inline]
pub fn null(out: &mut Vec<u8>) {
    out.push(0xc0);
}

#[inline]
pub fn bool(out: &mut Vec<u8>, value: bool) {
    out.push(0xc2 | u8::from(value));
}

#[inline(always)]
pub fn int(out: &mut Vec<u8>, value: i64) {
    match value {
        -32..=0x7f => out.push(value as u8),
        0x100..=0xffff => short(out, value as u16),
        _ => wide_int(out, value),
    }
}

/// Always three bytes, so that neither end has a branch to guess.
#[inline(always)]
pub fn short(out: &mut Vec<u8>, value: u16) {
    let [high, low] = value.to_be_bytes();
    raw(out, &[0xcd, high, low]);
}

fn wide_int(out: &mut Vec<u8>, value: i64) {
    match value {
        0x80..=0xff => tagged(out, 0xcc, [value as u8]),
        0x1_0000..=0xffff_ffff => tagged(out, 0xce, (value as u32).to_be_bytes()),
        0x1_0000_0000.. => tagged(out, 0xcf, value.to_be_bytes()),
        -0x80..=-33 => tagged(out, 0xd0, [value as u8]),
        -0x8000..=-0x81 => tagged(out, 0xd1, (value as i16).to_be_bytes()),
        -0x8000_0000..=-0x8001 => tagged(out, 0xd2, (value as i32).to_be_bytes()),
        _ => tagged(out, 0xd3, value.to_be_bytes()),
    }
}

#[inline]
pub fn float(out: &mut Vec<u8>, value: f64) {
    tagged(out, 0xcb, value.to_be_bytes());
}

/// `text` must have passed [`decimal::is_valid`](crate::decimal::is_valid).
pub fn decimal(out: &mut Vec<u8>, text: &str) {
    match u8::try_from(text.len()) {
        Ok(len) => tagged(out, 0xc7, [len]),
        Err(_) => tagged(out, 0xc8, (text.len() as u16).to_be_bytes()),
    }
    out.push(DECIMAL_EXTENSION);
    raw(out, text.as_bytes());
}

#[inline(always)]
pub fn str(out: &mut Vec<u8>, value: &str) {
    match value.len() {
        len @ 0..32 => out.push(0xa0 | len as u8),
        len @ 32..0x100 => tagged(out, 0xd9, [len as u8]),
        len => long_length(out, 0xda, len),
    }
    raw(out, value.as_bytes());
}

pub fn bytes(out: &mut Vec<u8>, value: &[u8]) {
    match value.len() {
        len @ 0..0x100 => tagged(out, 0xc4, [len as u8]),
        len => long_length(out, 0xc5, len),
    }
    out.extend_from_slice(value);
}

pub fn time(out: &mut Vec<u8>, value: Time) {
    out.push(0xd7);
    tagged(out, TIME_EXTENSION, value.0.to_be_bytes());
}

/// Starts a list, or a row; `len` values must follow.
#[inline]
pub fn list(out: &mut Vec<u8>, len: usize) {
    match len {
        0..16 => out.push(0x90 | len as u8),
        _ => long_length(out, 0xdc, len),
    }
}

/// Starts a map; `len` pairs of a string and a value must follow.
pub fn map(out: &mut Vec<u8>, len: usize) {
    match len {
        0..16 => out.push(0x80 | len as u8),
        _ => long_length(out, 0xde, len),
    }
}

/// Puts the start of a list or a map in place of the one byte at `at`, which was kept for it while
/// its length was not known.
#[inline]
pub fn patch_length(out: &mut Vec<u8>, at: usize, len: usize, start: fn(&mut Vec<u8>, usize)) {
    let end = out.len();
    start(out, len);
    let added = out.len() - end;
    if added > 1 {
        out[at..].rotate_right(added);
        out.remove(at + added);
    } else {
        out.swap_remove(at);
    }
}

/// Appends bytes as they are. A few are moved inline, because calling `memcpy` costs more than
/// copying them, above all from WebAssembly.
#[inline(always)]
pub fn raw(out: &mut Vec<u8>, bytes: &[u8]) {
    let (start, len) = (out.len(), bytes.len());
    if !(1..=16).contains(&len) {
        return out.extend_from_slice(bytes);
    }
    out.reserve(16);
    let (from, to) = (bytes.as_ptr(), out.spare_capacity_mut().as_mut_ptr().cast::<u8>());
    // SAFETY: there is room for 16 bytes at `to`. Each pair of moves lies within `len` bytes of
    // both, and together they cover all of them.
    unsafe {
        if len >= 8 {
            to.copy_from_nonoverlapping(from, 8);
            to.add(len - 8).copy_from_nonoverlapping(from.add(len - 8), 8);
        } else if len >= 4 {
            to.copy_from_nonoverlapping(from, 4);
            to.add(len - 4).copy_from_nonoverlapping(from.add(len - 4), 4);
        } else {
            for at in [0, len / 2, len - 1] {
                to.add(at).write(from.add(at).read());
            }
        }
        out.set_len(start + len);
    }
}

#[inline]
fn tagged<const N: usize>(out: &mut Vec<u8>, tag: u8, bytes: [u8; N]) {
    out.push(tag);
    out.extend_from_slice(&bytes);
}

/// In every family the tag for a 32-bit length follows the one for a 16-bit length.
fn long_length(out: &mut Vec<u8>, tag: u8, len: usize) {
    match u16::try_from(len) {
        Ok(len) => tagged(out, tag, len.to_be_bytes()),
        Err(_) => tagged(out, tag + 1, (len as u32).to_be_bytes()),
    }
}
