//! A search for bytes that are usually near, where a call of `memchr` costs more than it saves.

const ONES: u64 = u64::MAX / 255;

/// The index of the first byte, from `from` on, that is one of `wanted` or is less than `below`.
/// `below` must be ASCII.
#[inline(always)]
pub fn position<const N: usize>(
    bytes: &[u8],
    mut from: usize,
    wanted: [u8; N],
    below: u8,
) -> Option<usize> {
    // Only the lowest bit that `less` sets is reliable. Higher bits may come from a borrow.
    let less =
        |word: u64, than: u8| word.wrapping_sub(ONES * u64::from(than)) & !word & (ONES << 7);
    while let Some(word) = bytes.get(from..)?.first_chunk().copied().map(u64::from_le_bytes) {
        let hits = wanted
            .iter()
            .fold(less(word, below), |all, it| all | less(word ^ (ONES * u64::from(*it)), 1));
        if hits != 0 {
            return Some(from + hits.trailing_zeros() as usize / 8);
        }
        from += 8;
    }
    bytes[from..].iter().position(|it| *it < below || wanted.contains(it)).map(|it| from + it)
}
