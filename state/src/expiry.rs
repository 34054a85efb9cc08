//! Removes named states whose time to live is over. Until it is removed, expired state is only hidden.

use gale_tuple::Time;

use crate::layout::{self, StateKind, named_states};
use crate::{State, earlier};

/// How many records each round looks at, in memory and again in files.
const RECORDS: usize = 100_000;

/// How many records are read from files before those that have expired are removed.
const RECORDS_AT_ONCE: usize = 1024;

/// When a key group may next have expired state.
#[derive(Debug, Default)]
pub struct Expiry {
    pub in_table: Option<i64>,
    pub in_files: Option<i64>,
    /// A pass through the files that is under way: where it goes on, and the first expiry behind it.
    pass: Option<(Vec<u8>, Option<i64>)>,
}

/// The key, the name and the kind of a named state that has expired.
type Expired = (Vec<u8>, Vec<u8>, StateKind);

impl Expiry {
    /// Notes that the table has been emptied into files, with `next` as its first expiry.
    pub fn note_spill(&mut self, next: Option<i64>) {
        (self.in_table, self.in_files) = (None, earlier(self.in_files, next));
        self.pass.iter_mut().for_each(|(_, behind)| *behind = earlier(*behind, next));
    }
}

impl State {
    /// Removes expired state from some key groups, a different few each time.
    pub fn expire(&mut self, now: Time) {
        // Files are searched twice as fast as they are written, so that expired state cannot pile up.
        let mut allowance = RECORDS + 2 * std::mem::take(&mut self.spilled_records);
        for _ in 0..self.groups.len() {
            let index = self.sweep_from;
            let is_due = |next: Option<i64>| next.is_some_and(|next| next <= now.0);
            if is_due(self.groups[index].expiry.in_table) {
                allowance = allowance.saturating_sub(self.expire_table(index, now));
            }
            while is_due(self.groups[index].expiry.in_files) && self.failure.is_none() {
                allowance = allowance.saturating_sub(self.expire_files(index, now));
                if allowance == 0 || self.groups[index].expiry.pass.is_none() {
                    break;
                }
            }
            if self.groups[index].expiry.pass.is_none() {
                self.sweep_from = (index + 1) % self.groups.len();
            }
            if allowance == 0 {
                break;
            }
        }
    }

    /// Returns how many records were looked at.
    fn expire_table(&mut self, index: usize, now: Time) -> usize {
        let (group, mut expired, mut next) = (&mut self.groups[index], Vec::new(), None);
        for (key, head) in group.table.entries().filter(|(record, _)| layout::is_head(record)) {
            next = earlier(next, find_expired(key, head, now, &mut expired));
        }
        group.expiry.in_table = next;
        let scanned = group.table.len();
        self.clear_all(index, expired);
        scanned
    }

    /// Goes on with the pass through a group's files, and returns how many records were looked at.
    fn expire_files(&mut self, index: usize, now: Time) -> usize {
        let (group, mut expired, mut scanned) = (&mut self.groups[index], Vec::new(), 0);
        let (from, mut next) = group.expiry.pass.take().unwrap_or((vec![layout::FIRST_HEAD], None));
        let mut resume_at = None;
        for record in group.files.as_ref().map(|files| files.scan(&from)).into_iter().flatten() {
            let record = match record {
                Ok(record) => record,
                Err(error) => {
                    self.fail(error);
                    return scanned;
                }
            };
            if scanned == RECORDS_AT_ONCE {
                resume_at = Some(record.filed_key().to_vec());
                break;
            }
            scanned += 1;
            let (key, filed) = record.split();
            let head = if group.table.knows(key) { group.table.get(key) } else { Some(filed) };
            next = earlier(next, find_expired(key, head.unwrap_or_default(), now, &mut expired));
        }
        match resume_at {
            Some(from) => group.expiry.pass = Some((from, next)),
            None => group.expiry.in_files = next,
        }
        self.clear_all(index, expired);
        scanned
    }

    fn clear_all(&mut self, group: usize, expired: Vec<Expired>) {
        for (key, name, kind) in expired {
            self.clear(&mut None, group, &key, &name, kind);
        }
    }
}

/// Adds a head's expired states to `expired`, and returns the first expiry of its others.
fn find_expired(key: &[u8], head: &[u8], now: Time, expired: &mut Vec<Expired>) -> Option<i64> {
    let mut next = None;
    for named in named_states(head) {
        match named.is_live(now) {
            true => next = earlier(next, named.expires),
            false => expired.push((key.into(), named.name.into(), named.kind)),
        }
    }
    next
}
