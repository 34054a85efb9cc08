//! The join with no bound in time, which Flink calls a regular join.
//!
//! Maps 1 and 2 have the left and the right rows. Under `expire`, maps 3 and 4 have the place of each of
//! those rows, at the time when it came.

use std::collections::VecDeque;

use gale_operator::changes::redefines;
use gale_operator::{Evolution, Op, Output, StateSchema, StreamKind, clock};
use gale_state::State;
use gale_tuple::Value;
use gale_tuple::abi::Action;
use xxhash_rust::xxh3::xxh3_128;

use super::pair::{PairEmitter, paired};
use super::{Join, SIDES, check_sides};
use crate::builtin::BuiltinBolt;
use crate::emit::dead_letter;
use crate::inputs::has_null;
use crate::keyed_process::{
    ExpiringMap, Key, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple, Place, SortKey,
    SortedMap, Visit,
};
use crate::table::{Cause, Gathered, NEVER_INSERTED, RowSet, StoredRow};
use crate::time::duration::in_words;

/// A call looks at no more rows than this, since rows that do not match would not fill its output.
const SCANNED_AT_ONCE: usize = 1 << 16;

pub struct RegularJoin {
    is_outer: [bool; 2],
    /// For each side, how long a row is kept after it came.
    expiry: [Option<i64>; 2],
    options: Value,
    pub emitter: PairEmitter,
    config: KeyedProcessConfig,
    rows: [RowSet; 2],
    arrivals: [ExpiringMap; 2],
    /// The changes that have yet to meet all the rows of the other side.
    pending: VecDeque<Change>,
    scanned: usize,
    gathered: Gathered,
}

/// One row that is inserted or deleted.
struct Change {
    side: usize,
    op: Op,
    key: Key,
    place: SortKey,
    /// The row's entry as it was before the change.
    stored: StoredRow,
    cause: Cause,
    /// Where to go on among the rows of the other side.
    next: SortKey,
}

impl RegularJoin {
    pub fn new(
        is_outer: [bool; 2],
        (expiry, options): ([Option<i64>; 2], Value),
        emitter: PairEmitter,
        config: KeyedProcessConfig,
    ) -> Self {
        let rows = [0, 1].map(|side| {
            RowSet::new(1 + side as u8, &config.inputs[side].fields, &config.kinds[side])
        });
        let arrivals =
            [0, 1].map(|side| ExpiringMap::new(3 + side as u8, expiry[side].unwrap_or(0)));
        let gathered = Gathered::new(
            !is_outer.contains(&true) && !config.kinds.iter().any(StreamKind::has_deletes),
        );
        Self {
            is_outer,
            expiry,
            options,
            emitter,
            config,
            rows,
            arrivals,
            pending: VecDeque::new(),
            scanned: 0,
            gathered,
        }
    }

    /// An outer join takes back its row with nulls when a partner comes.
    pub fn kind(&self) -> StreamKind {
        let has_deletes =
            self.is_outer.contains(&true) || self.config.kinds.iter().any(StreamKind::has_deletes);
        if has_deletes { StreamKind::Retract } else { StreamKind::Append }
    }

    fn accept(&mut self, state: &mut State, tuple: &KeyedTuple<'_>) -> Result<(), String> {
        let (KeyedTuple { input: side, op, row, key, .. }, next) = (*tuple, SortKey::of(&[]));
        let (rows, fresh) =
            (&mut self.rows[side], || StoredRow { row: row.into(), ..StoredRow::default() });
        let mut add = |op, place, stored| {
            let change = Change {
                side,
                op,
                key: key.into(),
                place,
                stored,
                cause: Cause::of(tuple),
                next: next.clone(),
            };
            self.pending.push_back(change);
        };
        match op {
            _ if has_null(key) => add(op, next.clone(), fresh()),
            Op::Delete => match rows.find(state, key, &next, row) {
                Some((place, stored)) => add(op, place, stored),
                None if self.expiry[side].is_some() => {}
                None => return Err(NEVER_INSERTED.into()),
            },
            Op::Insert => {
                let place = rows.place(next.clone(), row);
                match rows.get(state, key, &place) {
                    // A bolt before this one has let the row expire, and so has not deleted it.
                    Some(replaced) if rows.has_key() => {
                        add(Op::Delete, place.clone(), replaced);
                        add(op, place, fresh());
                    }
                    equal => add(op, place, equal.unwrap_or_else(fresh)),
                }
            }
        }
        Ok(())
    }

    /// Works on the pending changes until enough has been gathered.
    fn proceed(&mut self, state: &mut State, out: &mut Output) {
        while let Some(mut change) = self.pending.pop_front() {
            let is_stored = !has_null(&change.key);
            if is_stored && !self.meet_partners(state, &mut change, out) {
                return self.pending.push_front(change);
            }
            let Change { side, op, key, place, mut stored, cause, .. } = change;
            if self.is_outer[side] && stored.matches == 0 {
                gather(
                    &self.emitter,
                    paired(side, &stored.row, None),
                    op.sign(),
                    cause,
                    &mut self.gathered,
                    out,
                );
            }
            if is_stored {
                let expires = self.expiry[side].is_some();
                if expires && stored.count > 0 {
                    self.arrivals[side].remove(state, &key, &arrival(&place, stored.arrival));
                }
                stored.count += op.sign();
                if expires && op == Op::Insert {
                    stored.arrival = clock::now().0;
                }
                if expires && stored.count > 0 {
                    self.arrivals[side].put(
                        state,
                        &key,
                        &arrival(&place, stored.arrival),
                        &place.bytes,
                    );
                }
                self.rows[side].put(state, &key, &place, &stored);
            }
        }
    }

    /// Returns whether the change has met all the rows of the other side.
    fn meet_partners(&mut self, state: &mut State, change: &mut Change, out: &mut Output) -> bool {
        let Change { side, op, ref key, ref mut stored, cause, ref mut next, .. } = *change;
        let (other, mut is_done, mut malformed) = (1 - side, true, None);
        self.rows[other].map.scan(state, key, &next.clone(), |place, value| {
            if self.gathered.is_full()
                || self.scanned >= SCANNED_AT_ONCE
                || out.actions.len() >= 8192
            {
                (*next, is_done) = (place.clone(), false);
                return Visit::Stop;
            }
            self.scanned += 1;
            let Ok((before, count, partner)) =
                StoredRow::parts(value).map_err(|error| malformed = Some(error))
            else {
                return Visit::Stop;
            };
            let mut add =
                |pair, count| gather(&self.emitter, pair, count, cause, &mut self.gathered, out);
            let (pair, alone) =
                (paired(side, &stored.row, Some(partner)), paired(other, partner, None));
            // A row with nulls is deleted before its first pair is inserted, and inserted after its last.
            let was_alone = self.is_outer[other] && before == 0 && op == Op::Insert;
            if was_alone && self.emitter.matches(pair) {
                add(alone, -count);
            }
            if !add(pair, op.sign() * count) {
                return Visit::Next;
            }
            // Equal rows share the number of partners that the first of them has counted.
            stored.matches += if stored.count == 0 { count } else { 0 };
            if !self.is_outer[other] {
                return Visit::Next;
            }
            if before + op.sign() == 0 {
                add(alone, count);
            }
            StoredRow::set_matches(value, before + op.sign());
            Visit::Changed
        });
        malformed.into_iter().for_each(|error| state.report_malformed(error));
        is_done
    }

    fn first_due(&self, state: &mut State) -> Option<(i64, usize)> {
        let sides = (0..2).filter(|side| self.expiry[*side].is_some());
        sides.filter_map(|side| Some((self.arrivals[side].next_due(state)?, side))).min()
    }
}

/// The place in `arrivals` of the row at `place`.
fn arrival(place: &SortKey, time: i64) -> Place {
    let hash = xxh3_128(&place.bytes);
    Place { time, sequence: (hash >> 64) as i64, serial: hash as i64 }
}

/// Adds the pair's row unless `where` rules it out, and returns whether the pair matched. A pair whose
/// expressions fail is a dead letter when it is inserted, and nothing when it is deleted.
fn gather(
    emitter: &PairEmitter,
    pair: [Option<&[u8]>; 2],
    count: i64,
    cause: Cause,
    gathered: &mut Gathered,
    out: &mut Output,
) -> bool {
    let (mut both, start) = (Vec::new(), out.rows.len());
    match emitter.write(pair, &mut both, &mut out.rows) {
        Ok(false) => return false,
        Ok(true) => gathered.add(&out.rows[start..], count, cause),
        Err(error) if count > 0 => {
            dead_letter(&both, &emitter.fields, "a pair of rows".into(), error, out)
        }
        Err(_) => {}
    }
    out.rows.truncate(start);
    true
}

impl KeyedProcessFunction for RegularJoin {
    const MAPS: &'static [u8] = &[1, 2];

    fn of_state(schema: &StateSchema) -> Option<Self> {
        if let Join::Regular(join) = Join::of_schema(schema)? { Some(*join) } else { None }
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, out: &mut Output) {
        match self.accept(state, &tuple) {
            Ok(()) => self.proceed(state, out),
            Err(error) => out.actions.push(Action::Reject(tuple.id, error.into())),
        }
    }

    fn is_full(&self) -> bool {
        !self.pending.is_empty() || self.gathered.is_full()
    }

    fn emit_gathered(&mut self, state: &mut State, has_inputs: bool, out: &mut Output) -> bool {
        let mut has_more = self.gathered.emit(has_inputs, out);
        if !has_more && !has_inputs {
            self.proceed(state, out);
            has_more = self.gathered.emit(has_inputs, out);
        }
        self.scanned = 0;
        has_more || !self.pending.is_empty()
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.first_due(state).map(|(due, _)| due)
    }

    fn fire_next(&mut self, state: &mut State, _: &mut Output) {
        let mut place = Vec::new();
        if let Some((_, side)) = self.first_due(state)
            && let Some((key, _)) = self.arrivals[side].take_next(state, &mut place)
        {
            self.rows[side].map.remove(state, &key, &SortKey::of(&place));
        }
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        check_sides(&self.config, &old.config)?;
        if let Some(option) = redefines(&old.options, &self.options)
            .filter(|_| old.kind().has_deletes() || self.kind().has_deletes())
        {
            return Err(format!(
                "with another {option}, it could not delete the rows that it has emitted"
            ));
        }
        let mut evolution = Evolution::default();
        for (side, name) in SIDES.into_iter().enumerate() {
            let (what, mapping) =
                (format!("the {name} rows"), self.config.mapping(&old.config, Some(side))?);
            self.rows[side].describe(&old.rows[side], &mapping, &what, &mut evolution)?;
            let expiry = self.expiry[side].filter(|_| self.expiry[side] != old.expiry[side]);
            evolution.kept.extend(expiry.map(|it| format!("{what}, each for {}", in_words(it))));
        }
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        for (side, (rows, arrivals)) in self.rows.iter_mut().zip(&mut self.arrivals).enumerate() {
            rows.migrate(&self.config.mapping(&old.config, Some(side))?, state);
            match (old.expiry[side], self.expiry[side]) {
                (Some(_), None) => {
                    arrivals.each_key(state, |map, state, key| map.clear(state, key))
                }
                // The time of the rows that had no expiry begins now.
                (None, Some(_)) => {
                    SortedMap::new(1 + side as u8, 0).each_key(state, |_, state, key| {
                        for (place, mut stored) in
                            rows.first(state, key, &SortKey::of(&[]), i64::MAX)
                        {
                            stored.arrival = clock::now().0;
                            rows.put(state, key, &place, &stored);
                            arrivals.put(
                                state,
                                key,
                                &arrival(&place, stored.arrival),
                                &place.bytes,
                            );
                        }
                    })
                }
                _ => {}
            }
        }
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        SIDES
            .into_iter()
            .zip(&mut self.rows)
            .map(|(name, rows)| (name, rows.show(state, key)))
            .collect()
    }
}
