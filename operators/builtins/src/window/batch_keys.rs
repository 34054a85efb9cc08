//! The keys of one batch of tuples, computed ahead so that their windows can be prefetched
//! together.

use gale_operator::{Inputs, key};
use xxhash_rust::xxh3::xxh3_64;

pub type HashedKey<'a> = (&'a [u8], u64);

pub struct BatchKeys {
    bytes: Vec<u8>,
    /// Where each key begins in `bytes`, and where the last key ends.
    bounds: Vec<usize>,
    pub hashes: Vec<u64>,
}

impl BatchKeys {
    /// `by` has the key's fields for each input.
    pub fn of(inputs: &Inputs<'_>, by: &[Vec<usize>]) -> Self {
        let count = inputs.count();
        let (mut bytes, mut bounds) =
            (Vec::with_capacity(16 * count), Vec::with_capacity(count + 1));
        bounds.push(0);
        for (_, input, row) in inputs.iter() {
            key::write(row.0, &by[input], &mut bytes);
            bounds.push(bytes.len());
        }
        let hashes = bounds.windows(2).map(|span| xxh3_64(&bytes[span[0]..span[1]])).collect();
        Self { bytes, bounds, hashes }
    }

    #[inline]
    pub fn get(&self, index: usize) -> HashedKey<'_> {
        (&self.bytes[self.bounds[index]..self.bounds[index + 1]], self.hashes[index])
    }
}
