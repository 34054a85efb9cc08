//! The option `expire` of `aggregate` and `top`, which forgets keys that have not changed for a while.
//!
//! Each such key has a record in schedule 3, which is only the time of its last change.

use gale_operator::{Evolution, Options, clock};
use gale_state::State;

use crate::keyed_process::Key;
use crate::time::duration::{in_words, micros};

const SCHEDULE: u8 = 3;

pub const EXPECTED_EXPIRY: &str = "a time such as `24h`";

#[derive(Clone, Copy, Default, PartialEq)]
pub struct KeyExpiry(Option<i64>);

impl KeyExpiry {
    pub fn read(options: &mut Options<'_>) -> Self {
        Self(options.typed("expire", EXPECTED_EXPIRY, micros))
    }

    pub fn is_on(self) -> bool {
        self.0.is_some()
    }

    /// Notes that a key has changed, and whether it still has rows.
    pub fn touch(self, state: &mut State, key: &[u8], has_rows: bool) {
        if self.is_on() {
            state.put_scheduled(
                SCHEDULE,
                key,
                Some(&clock::now().0.to_le_bytes()[..]).filter(|_| has_rows),
            );
        }
    }

    pub fn next_due(self, state: &mut State) -> Option<i64> {
        let after = self.0?;
        state.first_scheduled(SCHEDULE).map(|(time, _)| time + after)
    }

    pub fn take_next(state: &mut State) -> Option<Key> {
        let key = Key::from_slice(state.first_scheduled(SCHEDULE)?.1);
        state.put_scheduled(SCHEDULE, &key, None);
        Some(key)
    }

    pub fn describe(self, old: Self, evolution: &mut Evolution) {
        if let Some(after) = self.0.filter(|_| self != old) {
            evolution
                .kept
                .push(format!("each key until it has not changed for {}", in_words(after)));
        }
    }

    /// `schedule` has a record of each key. The time of keys that had no expiry begins now.
    pub fn migrate(self, old: Self, schedule: u8, state: &mut State) {
        while !self.is_on() && Self::take_next(state).is_some() {}
        let prefix = State::schedule_prefix(schedule);
        for group in state.key_group_range().filter(|_| self.is_on() && !old.is_on()) {
            state.scan_builtin_records(group, prefix..=prefix, |state, name, _| {
                self.touch(state, &name[1..], true)
            });
        }
    }
}
