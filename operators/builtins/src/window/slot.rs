//! The names under which the windows of one rule are stored, so that two rules never share a record.
//! These names are a stored format.

use crate::time::ClosedTime;

use super::assigner::MIN_TIME;

/// The first bytes of the records that each rule has in every key group.
pub const CLOSED: u8 = 0;
pub const LATEST_CLOSED_END: u8 = 4;
pub const LISTS_UNREPORTED: u8 = 5;
pub const RULE: u8 = 6;

/// A bolt's rules are numbered from 0, and take the slots in turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(u8);

impl Slot {
    pub const COUNT: u8 = 60;

    pub fn of_rule(number: i64) -> Self {
        Self(number.rem_euclid(Self::COUNT.into()) as u8)
    }

    /// The schedule of the keys that have open windows. Schedule 3 has the tuples that wait to be counted.
    #[inline]
    pub fn windows(self) -> u8 {
        if self.0 == 0 { 0 } else { 2 + 2 * self.0 }
    }

    /// The schedule of the keys that wait to be reported.
    pub fn to_report(self) -> u8 {
        self.windows() + 1
    }

    /// What ends the names of the slot's other records.
    pub fn suffix(&self) -> &[u8] {
        if self.0 == 0 { &[] } else { std::slice::from_ref(&self.0) }
    }

    pub fn group_record(self, first_byte: u8) -> Vec<u8> {
        [&[first_byte], self.suffix()].concat()
    }

    pub fn time(self, first_byte: u8) -> ClosedTime {
        ClosedTime::in_record(self.group_record(first_byte), MIN_TIME)
    }
}
