//! Goes through keys in order, for a tick's report of open windows and for the end of input.
//!
//! The keys in the cache are listed in memory. The others are in a schedule, which may spill.

use gale_state::State;

use super::cache::WindowCache;
use super::key_windows::{InlineKey, KeyWindows};
use super::settings::{OutputMode, Settings};
use super::slot::{LISTS_UNREPORTED, Slot};

/// The keys that a report has yet to come to.
#[derive(Debug)]
pub struct KeysToReport {
    /// In reverse order.
    cached: Vec<InlineKey>,
    schedule: u8,
}

impl KeysToReport {
    /// The keys that have changed since the last tick.
    pub fn unreported(cache: &WindowCache, slot: Slot) -> Self {
        Self::cached(cache.keys().filter(|windows| !windows.unreported.is_empty()), slot)
    }

    pub fn all(cache: &WindowCache, slot: Slot, state: &mut State) -> Self {
        for group in state.key_group_range() {
            list_group(group, slot, state, |key| !cache.contains(key));
        }
        Self::cached(cache.keys(), slot)
    }

    fn cached<'a>(keys: impl Iterator<Item = &'a KeyWindows>, slot: Slot) -> Self {
        let mut cached = Vec::from_iter(keys.map(|windows| windows.key.clone()));
        cached.sort_unstable_by(|a, b| b.cmp(a));
        Self { cached, schedule: slot.to_report() }
    }

    pub fn first(&self, state: &mut State) -> Option<InlineKey> {
        let listed = state.first_scheduled(self.schedule).map(|(_, key)| key);
        listed.into_iter().chain(self.cached.last().map(|key| &key[..])).min().map(InlineKey::from)
    }

    /// Takes off the key that `first` gave.
    pub fn remove(&mut self, key: &[u8], state: &mut State) {
        self.cached.pop_if(|last| **last == *key);
        if state.first_scheduled(self.schedule).is_some_and(|(_, first)| first == key) {
            state.put_scheduled(self.schedule, key, None);
        }
    }
}

/// Lists a key that has just been saved if the next tick must report it, since the key may leave the
/// cache before then.
pub fn keep_listed(windows: &KeyWindows, settings: &Settings, state: &mut State) {
    if settings.output_mode == OutputMode::Update {
        let is_unreported = !windows.unreported.is_empty();
        state.put_scheduled(
            settings.slot.to_report(),
            &windows.key,
            is_unreported.then_some(&[0; 8]),
        );
    }
}

/// Brings the schedule in line with `output`, which an update of the topology may have changed.
pub fn start(settings: &Settings, state: &mut State) {
    let (is_update, slot) = (settings.output_mode == OutputMode::Update, settings.slot);
    let (name, schedule) = (slot.group_record(LISTS_UNREPORTED), slot.to_report());
    for group in state.key_group_range() {
        if state.builtin_record(group, &[&name]).is_some() != is_update {
            list_group(group, slot, state, |_| is_update);
            state.put_builtin_record(group, &[&name], is_update.then_some(&[]));
        }
    }
    while !is_update && let Some(key) = state.first_scheduled(schedule).map(|it| it.1.to_vec()) {
        state.put_scheduled(schedule, &key, None);
    }
}

fn list_group(group: u32, slot: Slot, state: &mut State, is_wanted: impl Fn(&[u8]) -> bool) {
    let prefix = State::schedule_prefix(slot.windows());
    state.scan_builtin_records(group, prefix..=prefix, |state, name, _| {
        if is_wanted(&name[1..]) {
            state.put_scheduled(slot.to_report(), &name[1..], Some(&[0; 8]));
        }
    });
}
