//! How far the spout has come. As a stored format it is a list of the version and the fields of
//! [`Position`] in order, under the split `log`.

use std::collections::BTreeMap;

use gale_operator::changes::log::SNAPSHOT_TIME;
use gale_operator::{Fault, Positions};
use gale_tuple::Value;

const SPLIT: &str = "log";
const VERSION: i64 = 1;

/// A place in PostgreSQL's log.
pub type Lsn = i64;

/// An LSN as PostgreSQL writes it.
pub fn show(lsn: Lsn) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub slot: String,
    /// Every transaction that was committed before this has been emitted.
    pub lsn: Lsn,
    /// Where the transaction that is partly emitted was committed, and how many of its changes are.
    pub commit: Lsn,
    pub changes: i64,
    /// The latest event time so far.
    pub clock: i64,
    /// The tables whose snapshots have been emitted, by the names that the topology has for them.
    pub tables: BTreeMap<String, TablePosition>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TablePosition {
    /// See [`Table::layout`](super::catalog::Table::layout).
    pub layout: Vec<String>,
    pub snapshot: Snapshot,
}

/// Which transactions a snapshot has seen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// It has seen none that was committed from here on.
    pub until: Lsn,
    /// It has seen those with lower ids than `next`, apart from `running`.
    pub next: i64,
    pub running: Vec<i64>,
}

impl Snapshot {
    /// The log has only the low 32 bits of a transaction's id.
    pub fn has_seen(&self, commit: Lsn, xid: u32) -> bool {
        let id = self.next + i64::from(xid.wrapping_sub(self.next as u32) as i32);
        commit < self.until && id < self.next && !self.running.contains(&id)
    }
}

impl Position {
    pub fn new(slot: String, lsn: Lsn) -> Self {
        Self { slot, lsn, commit: 0, changes: 0, clock: SNAPSHOT_TIME, tables: BTreeMap::new() }
    }

    pub fn save(&self) -> Positions {
        let tables = self.tables.iter().map(|(name, TablePosition { layout, snapshot })| {
            let running = Value::List(snapshot.running.iter().copied().map(Value::Int).collect());
            let layout = Value::List(layout.iter().cloned().map(Value::String).collect());
            (
                name.clone(),
                Value::List(vec![layout, snapshot.until.into(), snapshot.next.into(), running]),
            )
        });
        let Self { slot, lsn, commit, changes, clock, .. } = self;
        let numbers = [lsn, commit, changes, clock].map(|it| Value::Int(*it));
        let all = [VERSION.into(), slot.as_str().into()]
            .into_iter()
            .chain(numbers)
            .chain([Value::map(tables)]);
        Positions::from([(SPLIT.into(), Value::List(all.collect()))])
    }

    pub fn restore(saved: &Positions) -> Result<Option<Self>, Fault> {
        let unreadable = || {
            Fault::Fatal("its saved position is damaged, or from a later release of Gale".into())
        };
        saved.get(SPLIT).map(|it| Self::read(it).ok_or_else(unreadable)).transpose()
    }

    fn read(value: &Value) -> Option<Self> {
        use Value::{Int, List, Map};
        let [Int(VERSION), slot, Int(lsn), Int(commit), Int(changes), Int(clock), Map(tables)] =
            value.as_list()?
        else {
            return None;
        };
        let table = |(name, value): &(String, Value)| {
            let [List(layout), Int(until), Int(next), List(running)] = value.as_list()? else {
                return None;
            };
            let snapshot = Snapshot {
                until: *until,
                next: *next,
                running: running.iter().map(Value::as_int).collect::<Option<_>>()?,
            };
            let layout =
                layout.iter().map(|it| it.as_str().map(String::from)).collect::<Option<_>>()?;
            Some((name.clone(), TablePosition { layout, snapshot }))
        };
        let (slot, tables) =
            (slot.as_str()?.into(), tables.iter().map(table).collect::<Option<_>>()?);
        Some(Self { slot, lsn: *lsn, commit: *commit, changes: *changes, clock: *clock, tables })
    }
}

#[cfg(test)]
mod tests {
    use gale_tuple::{Encode, Reader};

    use super::*;

    #[test]
    fn the_first_version_is_read_as_it_was_written() {
        let stored = b"\x97\x01\xa1s\x02\x03\x04\x05\x81\xa1t\x94\x91\xa1l\x06\x08\x91\x07";
        let saved = Positions::from([("log".into(), Reader::new(stored).read().unwrap())]);
        let table = TablePosition {
            layout: vec!["l".into()],
            snapshot: Snapshot { until: 6, next: 8, running: vec![7] },
        };
        let tables = BTreeMap::from([("t".into(), table)]);
        let (position, mut written) = (
            Position { slot: "s".into(), lsn: 2, commit: 3, changes: 4, clock: 5, tables },
            Vec::new(),
        );
        position.save()["log"].encode(&mut written);
        assert_eq!((Position::restore(&saved), &written[..]), (Ok(Some(position)), &stored[..]));
    }

    #[test]
    fn a_snapshot_knows_its_transactions_across_a_wraparound_of_their_ids() {
        let snapshot = Snapshot { until: 100, next: (1 << 32) + 5, running: vec![(1 << 32) - 2] };
        let seen = [u32::MAX - 2, u32::MAX - 1, 4, 5].map(|xid| snapshot.has_seen(99, xid));
        assert_eq!(seen, [true, false, true, false]);
        assert!(!snapshot.has_seen(100, 4));
    }
}
