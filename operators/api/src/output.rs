//! What one call of a spout or a bolt emits, acks and fails.

use std::sync::Arc;
use std::time::Instant;

use gale_tuple::abi::{Action, Anchors, Emit, InputId, Offspring, Unreadable};
use gale_tuple::{EncodeRow, Row};

use crate::{Inputs, Stamp};

/// One call of a built-in bolt emits about this much.
const CALL_BYTES: usize = 128 << 10;

/// A flag on the task of an emit. Without the flag the tuple goes to the task that is named, and to
/// every reader whose task Gale picks. With the flag it goes to the named task alone.
pub const ONLY_CHOSEN: u32 = 1 << 31;

/// Everything that one call did, in order. The engine applies it after the call has returned.
///
/// The spout or bolt guarantees that each row fits its stream, and that the `Emit` actions cover
/// the rows.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub rows: Vec<u8>,
    /// Where each row ends in `rows`.
    pub ends: Vec<u32>,
    pub actions: Vec<Action>,
    /// How many inputs `process` dealt with. If unset, that is all of them after success and none
    /// after `Retry`.
    pub taken: Option<usize>,
    /// Set by a bolt that stopped early to keep this output small. Once the output has been sent,
    /// the engine lets the bolt go on before any other call: it repeats `last_flush` or `finish`,
    /// and follows any other call with `wake`.
    pub has_more: bool,
    /// When these tuples were due, for a spout that keeps a schedule. Latency counts from here.
    pub due: Option<Instant>,
    /// The file or the partition that the tuples came from, if their tags are its lines or offsets.
    pub origin: Option<Arc<str>>,
    /// The split that the tuples came from, for a spout that [names its splits](crate::Splitting).
    pub split: Option<Arc<str>>,
    /// Empty, or one stamp for each row. A stamp applies only if its row has no anchor.
    pub stamps: Vec<Stamp>,
    /// The inputs that came too late, in order.
    pub late: Vec<InputId>,
    /// How many late inputs were dropped under `late: drop`.
    pub dropped: u64,
    /// How many partial matches of a `pattern` were dropped at `max_partial`.
    pub capped: u64,
    /// The indexes of the `Unreadable` actions that are the dead letters of such matches, in order.
    pub capped_letters: Vec<usize>,
    /// The indexes of the `Unreadable` actions that hold only the start of an oversized record, in order.
    pub too_large_letters: Vec<usize>,
    /// The answers to requests, each a MessagePack map.
    pub replies: Vec<(crate::ReturnAddress, Vec<u8>)>,
    /// The inputs whose trees get their whole `message_timeout` again. This is Storm's `resetTimeout`.
    pub extended: Vec<InputId>,
    /// The present values of all the metrics that the user's code has registered.
    pub metrics: Option<Vec<(String, f64)>>,
    /// Errors that the user's code has reported, and that fail no tuple.
    pub errors: Vec<String>,
}

impl Output {
    /// The file and the line of the row with this tag.
    pub fn place(&self, tag: Option<i64>) -> Option<String> {
        self.origin.as_ref().zip(tag).map(|(file, line)| format!("{file}:{line}"))
    }

    /// About how much memory the output takes.
    pub fn bytes(&self) -> usize {
        let raw = |action: &Action| match action {
            Action::Unreadable(record) => record.raw.len() + record.error.len(),
            _ => 0,
        };
        let parts = size_of_val(&*self.ends) + size_of_val(&*self.actions);
        let raw: usize = self.actions.iter().map(raw).sum();
        size_of::<Self>() + self.rows.len() + parts + size_of_val(&*self.stamps) + raw
    }

    /// Whether a bolt that can stop early should stop now.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.len() >= CALL_BYTES
    }

    /// Calls `answer` for each input until the output is full. `answer` appends the input's
    /// children to `rows` and `ends` and returns their count, or returns [`Offspring::ITSELF`] to
    /// forward the input unchanged. An error makes a dead letter of the input.
    #[inline]
    pub fn for_each<'a>(
        &mut self,
        inputs: &Inputs<'a>,
        mut answer: impl FnMut(Row<'a>, &mut Self) -> Result<u8, String>,
    ) {
        let (mut counts, mut rejects) = (Vec::with_capacity(inputs.count()), Vec::new());
        for (id, _, row) in inputs.iter() {
            if self.is_full() {
                self.taken = Some(counts.len());
                break;
            }
            counts.push(answer(row, self).unwrap_or_else(|error| {
                rejects.push(Action::Reject(id, error.into()));
                0
            }));
        }
        self.actions
            .push(Action::Offspring(Offspring { stream: 0, first: inputs.first, counts }.into()));
        self.actions.append(&mut rejects);
    }

    pub fn emit(&mut self, stream: u32, anchors: Anchors, row: impl EncodeRow) {
        row.encode_row(&mut self.rows);
        self.cover_last_row(stream, anchors);
    }

    /// Emits the bytes that have been appended to `rows` since the last emit.
    #[inline]
    pub fn cover_last_row(&mut self, stream: u32, anchors: Anchors) {
        self.ends.push(self.rows.len() as u32);
        match self.actions.last_mut() {
            Some(Action::Emit(last)) if last.stream == stream && continues(last, &anchors) => {
                last.count += 1;
            }
            _ => self.actions.push(Action::Emit(Emit { stream, count: 1, anchors, task: None })),
        }
    }

    /// Emits a prefix of `rows` on the default stream with one copy, and returns its length in
    /// bytes. `sizes` has the tag and the length of each row to emit.
    #[inline]
    pub fn emit_tagged(&mut self, rows: &[u8], sizes: impl Iterator<Item = (i64, usize)>) -> usize {
        let (start, mut length, mut next_tag) = (self.rows.len(), 0, None);
        for (tag, size) in sizes {
            length += size;
            self.ends.push((start + length) as u32);
            match self.actions.last_mut() {
                Some(Action::Emit(last)) if next_tag == Some(tag) => last.count += 1,
                _ => self.actions.push(Action::Emit(Emit {
                    stream: 0,
                    count: 1,
                    anchors: Anchors::Tagged(tag),
                    task: None,
                })),
            }
            next_tag = tag.checked_add(1);
        }
        self.rows.extend_from_slice(&rows[..length]);
        length
    }

    /// Makes a dead letter of a record that cannot be parsed.
    pub fn unreadable(&mut self, raw: &[u8], origin: String, error: String) {
        let record = Unreadable { error, origin: Some(origin), raw: raw.to_vec() };
        self.actions.push(Action::Unreadable(Box::new(record)));
    }

    /// Makes a dead letter of a record that is over the size limit, from its first bytes.
    pub fn too_large(&mut self, sample: &[u8], origin: String, error: String) {
        self.too_large_letters.push(self.actions.len());
        self.unreadable(sample, origin, error);
    }

    pub fn row(&self, index: usize) -> &[u8] {
        &self.rows[self.start(index)..self.ends[index] as usize]
    }

    #[inline]
    pub fn rows_from(&self, first: usize, count: usize) -> impl Iterator<Item = &[u8]> {
        let mut start = self.start(first);
        self.ends[first..first + count]
            .iter()
            .map(move |&end| &self.rows[std::mem::replace(&mut start, end as usize)..end as usize])
    }

    /// Where a row begins in `rows`.
    #[inline]
    pub fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }
}

#[inline]
fn continues(last: &Emit, anchors: &Anchors) -> bool {
    last.task.is_none()
        && match (&last.anchors, anchors) {
            (Anchors::Tagged(first), Anchors::Tagged(next)) => {
                first.checked_add(last.count.into()) == Some(*next)
            }
            (last, next) => last == next,
        }
}
