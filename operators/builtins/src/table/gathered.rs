//! Folds the changes that one batch of input causes, so that only their net effect is emitted.

use std::ops::Range;

use gale_operator::{Op, Output, Stamp};
use gale_tuple::abi::{Anchors, InputId};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use crate::emit::emit_at;
use crate::keyed_process::KeyedTuple;

const FULL_BYTES: usize = 1 << 20;

/// The input that has led to a change.
#[derive(Clone, Copy)]
pub struct Cause {
    pub id: InputId,
    pub stamp: Stamp,
}

impl Cause {
    pub fn of(tuple: &KeyedTuple<'_>) -> Self {
        Self { id: tuple.id, stamp: tuple.event_stamp }
    }

    /// Emits a row, with its operation if it has one. `has_inputs` says whether the input is of this call.
    #[inline]
    pub fn emit(self, row: &[u8], op: Option<Op>, has_inputs: bool, out: &mut Output) {
        let start = out.rows.len();
        out.rows.extend_from_slice(row);
        op.into_iter().for_each(|op| op.append_to(&mut out.rows, start));
        match has_inputs {
            true => out.cover_last_row(0, Anchors::One(self.id)),
            // An update's insert must come after its delete in event time too.
            false => {
                let lineage = self.stamp.lineage.child(u32::from(op != Some(Op::Delete)));
                emit_at(Stamp { lineage, ..self.stamp }, 0, out)
            }
        }
    }
}

/// Rows in the order in which each first came, with how often each is inserted or, if that is negative,
/// deleted.
#[derive(Default)]
pub struct Gathered {
    /// Whether rows are only inserted, and so are emitted with no operation.
    is_append: bool,
    rows: Vec<u8>,
    changes: Vec<(Range<usize>, i64, Cause)>,
    /// The indexes of `changes`, with the hashes of their rows.
    index: HashTable<(u64, usize)>,
    emitted: usize,
}

impl Gathered {
    pub fn new(is_append: bool) -> Self {
        Self { is_append, ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= FULL_BYTES
    }

    pub fn add(&mut self, row: &[u8], count: i64, cause: Cause) {
        if !self.is_append {
            let hash = xxh3_64(row);
            let is_same = |(_, at): &(u64, usize)| self.rows[self.changes[*at].0.clone()] == *row;
            if let Some(&(_, at)) = self.index.find(hash, is_same) {
                let (_, total, latest) = &mut self.changes[at];
                (*total, *latest) = (*total + count, cause);
                return;
            }
            self.index.insert_unique(hash, (hash, self.changes.len()), |it| it.0);
        }
        self.changes.push((self.rows.len()..self.rows.len() + row.len(), count, cause));
        self.rows.extend_from_slice(row);
    }

    /// Emits until `out` is full, and returns whether more is left.
    pub fn emit(&mut self, has_inputs: bool, out: &mut Output) -> bool {
        self.index.clear();
        while let Some((span, count, cause)) = self.changes.get_mut(self.emitted) {
            let op = if *count < 0 { Op::Delete } else { Op::Insert };
            while *count != 0 {
                if out.is_full() {
                    return true;
                }
                cause.emit(
                    &self.rows[span.clone()],
                    Some(op).filter(|_| !self.is_append),
                    has_inputs,
                    out,
                );
                *count -= op.sign();
            }
            self.emitted += 1;
        }
        self.rows.clear();
        self.changes.clear();
        self.emitted = 0;
        false
    }
}
