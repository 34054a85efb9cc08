//! The windows of the keys that are in use, as a bounded write-back cache of their records.

use std::collections::VecDeque;
use std::hint::black_box;

use gale_state::State;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use xxhash_rust::xxh3::xxh3_64;

use super::batch_keys::HashedKey;
use super::key_windows::KeyWindows;
use super::settings::Settings;
use super::stored;
use crate::aggregate::Accumulator;

/// The memory that a key takes beyond its own bytes and its slices.
const KEY_BYTES: usize = 1280;

/// The windows of fewer keys than this stay in a core's cache.
const PREFETCH_FROM_KEYS: usize = 512;

/// A key with one small slice takes a tenth of the memory as a record, and is quick to read back.
/// So only about this many such keys are cached, whatever the budget allows.
const LIGHT_KEYS: usize = 100_000;
const LIGHT_BYTES: usize = 1024;

/// Many streams have keys that come only once. So a key that state has no record of is evicted after
/// this many more such keys, unless it has come again.
const NEW_KEYS: usize = 512;

#[derive(Debug, Default)]
pub struct WindowCache {
    by_key: HashTable<KeyWindows>,
    bytes: usize,
    /// How many keys were left after keys were last evicted.
    kept_keys: usize,
    /// The hashes of the latest new keys, oldest first.
    new_keys: VecDeque<u64>,
    /// A reusable buffer for records.
    value: Vec<u8>,
}

impl WindowCache {
    /// Loads the memory that tuples of these keys will probably change into the CPU's cache. A
    /// single tuple would miss the cache five times in a row, but here the misses of many tuples
    /// overlap.
    pub fn prefetch(&self, hashes: &[u64]) {
        if self.by_key.len() < PREFETCH_FROM_KEYS {
            return;
        }
        let by_key = || hashes.iter().filter_map(|&hash| self.by_key.find(hash, |_| true));
        let latest = || by_key().filter_map(|windows| Some(windows.slices.last_key_value()?.1));
        black_box(by_key().fold(0, |all, it| all ^ it.key.len() ^ it.slices.len() ^ it.bytes));
        black_box(latest().fold(0, |all, slice| all ^ slice.bytes));
        let accumulators = latest().flat_map(|slice| &slice.accumulators);
        black_box(
            accumulators.filter(|accumulator| matches!(accumulator, Accumulator::Count(_))).count(),
        );
    }

    pub fn keys(&self) -> impl Iterator<Item = &KeyWindows> {
        self.by_key.iter()
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.by_key.find(xxh3_64(key), |it| *it.key == *key).is_some()
    }

    /// Calls `change` on a key's windows, which are empty if the key has none. The schedule is then
    /// brought up to date with the key's `due`, and a key that has nothing left is removed.
    #[inline]
    pub fn with<T>(
        &mut self,
        (key, hash): HashedKey<'_>,
        settings: &Settings,
        state: &mut State,
        change: impl FnOnce(&mut KeyWindows, &mut State) -> T,
    ) -> T {
        let mut entry = match self.by_key.find_entry(hash, |it| *it.key == *key) {
            Ok(mut entry) => {
                entry.get_mut().is_reused = true;
                entry
            }
            Err(_) => {
                let windows = self.load((key, hash), settings, state);
                let entry = self.by_key.entry(hash, |_| false, |it| xxh3_64(&it.key));
                Entry::insert(entry, windows)
            }
        };
        let windows = entry.get_mut();
        let (bytes, due) = (windows.bytes, windows.due);
        let result = change(windows, state);
        self.bytes = self.bytes + windows.bytes - bytes;
        if windows.is_empty() {
            let (mut windows, _) = entry.remove();
            self.bytes -= bytes_of(&windows);
            stored::save(&mut windows, settings, state, &mut self.value);
        } else if windows.due != due && windows.is_stored {
            stored::reschedule(windows, settings.slot.windows(), state, &mut self.value);
        } else if windows.due != due {
            stored::save(windows, settings, state, &mut self.value);
        }
        result
    }

    /// Evicts keys if they have grown past the allowance, and returns what the rest take.
    pub fn end_call(&mut self, settings: &Settings, state: &mut State) -> usize {
        self.evict_if_full(settings, state, 1);
        self.bytes
    }

    pub fn save(&mut self, settings: &Settings, state: &mut State) {
        self.by_key.iter_mut().for_each(|it| stored::save(it, settings, state, &mut self.value));
    }

    #[inline(never)]
    fn load(
        &mut self,
        (key, hash): HashedKey<'_>,
        settings: &Settings,
        state: &mut State,
    ) -> KeyWindows {
        self.evict_if_full(settings, state, 0);
        let windows = stored::load(key, settings, state).unwrap_or_else(|error| {
            state.report_malformed(error);
            KeyWindows::new(key.into())
        });
        self.bytes += bytes_of(&windows);
        if !windows.is_stored {
            self.new_keys.push_back(hash);
            self.evict_oldest_new_key(settings, state);
        }
        windows
    }

    fn evict_oldest_new_key(&mut self, settings: &Settings, state: &mut State) {
        if self.new_keys.len() > NEW_KEYS
            && let Some(hash) = self.new_keys.pop_front()
            && let Ok(entry) =
                self.by_key.find_entry(hash, |it| !it.is_reused && xxh3_64(&it.key) == hash)
        {
            let (mut windows, _) = entry.remove();
            self.bytes -= bytes_of(&windows);
            stored::save(&mut windows, settings, state, &mut self.value);
        }
    }

    /// At least `least` keys stay, so that a lone large key is not read again for each call.
    fn evict_if_full(&mut self, settings: &Settings, state: &mut State, least: usize) {
        if self.by_key.len() >= self.kept_keys + LIGHT_KEYS {
            let is_light = |it: &KeyWindows| it.slices.len() <= 1 && it.bytes <= LIGHT_BYTES;
            self.evict(settings, state, |it, _, _| {
                is_light(it) && !std::mem::take(&mut it.is_reused)
            });
        }
        let allowance = state.cache_allowance();
        if self.bytes > allowance && self.by_key.len() > least {
            // The first pass spares the keys that have been used again since they were last spared.
            for spares in [true, false] {
                self.evict(settings, state, |it, keys, bytes| {
                    let is_spared = spares && std::mem::take(&mut it.is_reused);
                    !is_spared && keys > least && bytes > allowance / 4 * 3
                });
            }
            state.set_cache_bytes(self.bytes);
        }
    }

    /// `is_evicted` also gets the number of keys that are left, and their size.
    fn evict(
        &mut self,
        settings: &Settings,
        state: &mut State,
        is_evicted: impl Fn(&mut KeyWindows, usize, usize) -> bool,
    ) {
        self.kept_keys = self.by_key.len();
        self.by_key.retain(|windows| {
            let is_evicted = is_evicted(windows, self.kept_keys, self.bytes);
            if is_evicted {
                (self.kept_keys, self.bytes) = (self.kept_keys - 1, self.bytes - bytes_of(windows));
                stored::save(windows, settings, state, &mut self.value);
            }
            !is_evicted
        });
    }
}

fn bytes_of(windows: &KeyWindows) -> usize {
    KEY_BYTES + windows.key.len() + windows.bytes
}
