//! Finds the hot key of a bolt task.

use std::time::{Duration, Instant};

use gale_operator::{json, key};
use gale_proto::HotKey;
use gale_tuple::Row;

const SAMPLES: usize = 128;

/// With fewer samples than this a share is only noise.
const FEWEST: usize = 16;

const INTERVAL: Duration = Duration::from_millis(5);
const SHOWN_BYTES: usize = 100;

/// Finds the commonest key among a task's inputs, from one tuple in each few milliseconds.
#[derive(Debug, Default)]
pub struct HotKeySampler {
    /// The hashes of the latest samples, as a ring.
    recent: Vec<u64>,
    taken: usize,
    last: Option<Instant>,
    top: Option<(u64, String)>,
}

impl HotKeySampler {
    pub fn is_due(&self, now: Instant) -> bool {
        self.last.is_none_or(|last| now - last >= INTERVAL)
    }

    /// Samples a row whose key is the fields `by`, and returns the commonest key so far.
    pub fn sample(&mut self, row: &[u8], by: &[usize], now: Instant) -> Option<HotKey> {
        let hash = key::hash(row, by);
        match self.recent.get_mut(self.taken % SAMPLES) {
            Some(oldest) => *oldest = hash,
            None => self.recent.push(hash),
        }
        (self.taken, self.last) = (self.taken.wrapping_add(1), Some(now));
        let count = |hash: u64| self.recent.iter().filter(|it| **it == hash).count();
        let (own, best) = (count(hash), self.top.as_ref().map_or(0, |(top, _)| count(*top)));
        if own > best {
            self.top = Some((hash, show(row, by)));
        }
        let (_, key) = self.top.as_ref().filter(|_| self.recent.len() >= FEWEST)?;
        Some(HotKey { key: key.clone(), share: own.max(best) as f64 / self.recent.len() as f64 })
    }
}

/// A key as text: its value, or a list if the key has several fields.
fn show(row: &[u8], by: &[usize]) -> String {
    let value = |&field: &usize| {
        let encoded = Row(row).seek(field).and_then(|mut reader| reader.skip());
        json::glimpse_value(encoded.unwrap_or_default(), SHOWN_BYTES)
    };
    let values = by.iter().map(value).collect::<Vec<_>>().join(",");
    if by.len() == 1 { values } else { format!("[{values}]") }
}

#[cfg(test)]
mod tests {
    use gale_tuple::EncodeRow;

    use super::*;

    #[test]
    fn the_hot_key_is_found_among_many_and_gives_way_to_the_next() {
        let (mut rng, mut keys) = (fastrand::Rng::with_seed(1), HotKeySampler::default());
        for hot in ["whale", "sea"] {
            let last = (0..1000).map(|_| {
                let (word, mut row) =
                    (if rng.bool() { hot.into() } else { rng.u16(..).to_string() }, Vec::new());
                (rng.i64(..), word).encode_row(&mut row);
                keys.sample(&row, &[1], Instant::now())
            });
            let HotKey { key, share } = last.flatten().fold(HotKey::default(), |_, next| next);
            assert_eq!(key, format!("\"{hot}\""));
            assert!((0.35..0.65).contains(&share), "{share}");
        }
    }
}
