//! Keeps each key's [`NfaState`] in map 2, at the time when its oldest partial match times out.
//!
//! A large state would take long to decode and encode for each tuple. So it is cached as it is, and
//! its entry is written only before a snapshot or when the cache is full.

use std::collections::HashMap;

use gale_state::State;
use gale_tuple::Reader;
use smallvec::SmallVec;

use super::nfa_state::NfaState;
use crate::keyed_process::{ExpiringMap, Key, Place};

const LARGE_BYTES: usize = 1024;

pub struct NfaStore {
    map: ExpiringMap,
    /// The large states, each with whether its entry is up to date.
    cache: HashMap<(Key, (i64, i64)), (NfaState, bool)>,
    cache_bytes: usize,
    value: Vec<u8>,
}

impl NfaStore {
    pub fn new() -> Self {
        Self {
            map: ExpiringMap::new(2, 0),
            cache: HashMap::new(),
            cache_bytes: 0,
            value: Vec::new(),
        }
    }

    pub fn next_due(&self, state: &mut State) -> Option<i64> {
        self.map.next_due(state)
    }

    pub fn upgrade(&mut self, state: &mut State) {
        self.map.upgrade_places(state);
    }

    /// Calls `change` on every state, before any is cached. It returns when the state now times out.
    pub fn rewrite(&mut self, state: &mut State, change: impl Fn(&mut NfaState) -> Option<i64>) {
        self.map.each_key(state, |map, state, key| {
            let all = map.values(state, key);
            all.iter().for_each(|(place, _)| map.remove(state, key, place));
            for (place, value) in all {
                let loaded = NfaState::load(&mut Reader::new(&value));
                let Ok(mut nfa) = loaded.map_err(|error| state.report_malformed(error)) else {
                    return;
                };
                let due = change(&mut nfa).unwrap_or(place.time);
                self.value.clear();
                nfa.save(&mut self.value);
                map.push(state, key, (due, 0), &self.value);
            }
        });
    }

    /// Removes and returns the key's partial matches that a tuple at `time` can extend. After the
    /// watermark has gone back the key may have later ones, which stay in entries of their own
    /// until the watermark reaches them again.
    pub fn take_reached(&mut self, state: &mut State, key: &Key, time: i64) -> NfaState {
        let (mut all, mut malformed) = (SmallVec::<[_; 1]>::new(), None);
        self.map.visit(state, key, i64::MIN..=i64::MAX, |place, value| {
            let name = (key.clone(), (place.time, place.serial));
            match self.cache.get(&name) {
                Some((cached, _)) if cached.latest() > time => {}
                Some(_) => all.push((place, None)),
                None => match NfaState::load(&mut Reader::new(value)) {
                    Ok(nfa) => all.extend((nfa.latest() <= time).then_some((place, Some(nfa)))),
                    Err(error) => malformed = Some(error),
                },
            }
            false
        });
        malformed.into_iter().for_each(|error| state.report_malformed(error));
        let taken = all.into_iter().filter_map(|(place, nfa)| {
            self.map.remove(state, key, &place);
            nfa.or_else(|| self.take_cached(key, place))
        });
        taken.reduce(NfaState::merge).unwrap_or_default()
    }

    /// Removes the state that times out first, and returns it with its key and that time.
    pub fn take_next(&mut self, state: &mut State) -> Option<(Key, i64, NfaState)> {
        let (key, place) = self.map.take_next(state, &mut self.value)?;
        let cached = self.take_cached(&key, place);
        let nfa = cached.map_or_else(|| NfaState::load(&mut Reader::new(&self.value)), Ok);
        Some((key, place.time, nfa.map_err(|error| state.report_malformed(error)).ok()?))
    }

    pub fn put(&mut self, state: &mut State, key: &Key, due: i64, nfa: NfaState) {
        let bytes = nfa.bytes();
        self.value.clear();
        if bytes < LARGE_BYTES {
            nfa.save(&mut self.value);
            self.map.push(state, key, (due, 0), &self.value);
            return;
        }
        if self.cache_bytes > state.cache_allowance() {
            self.save(state);
            (self.cache, self.cache_bytes) = Default::default();
        }
        let place = self.map.push(state, key, (due, 0), &[]);
        self.cache.insert((key.clone(), (place.time, place.serial)), (nfa, false));
        self.cache_bytes += bytes;
        state.set_cache_bytes(self.cache_bytes);
    }

    pub fn save(&mut self, state: &mut State) {
        for ((key, (time, serial)), (nfa, is_saved)) in &mut self.cache {
            if !std::mem::replace(is_saved, true) {
                self.value.clear();
                nfa.save(&mut self.value);
                let place = Place { time: *time, sequence: 0, serial: *serial };
                self.map.put(state, key, &place, &self.value);
            }
        }
        state.set_cache_bytes(self.cache_bytes);
    }

    fn take_cached(&mut self, key: &Key, place: Place) -> Option<NfaState> {
        let (nfa, _) = self.cache.remove(&(key.clone(), (place.time, place.serial)))?;
        self.cache_bytes -= nfa.bytes();
        Some(nfa)
    }
}
