//! Sends the rows of a call, as children of its inputs or as roots.

use std::collections::HashSet;
use std::time::Instant;

use gale_operator::dead_letter::{Reason, too_large};
use gale_operator::{Output, Stamp};
use gale_proto::Cause;
use gale_tuple::MAX_ROW_BYTES;
use gale_tuple::abi::{Anchors, Emit, InputId, Offspring};

use super::Outbound;
use super::call_output::{CallInputs, Cursor};
use crate::acking::HeldInput;
use crate::anchor::Parent;
use crate::batch::PaddedRow;
use crate::error::TaskError;

/// How many bytes of an oversized tuple its dead letter keeps, when there is no input to show
/// instead.
pub const SAMPLE_BYTES: usize = 1 << 10;

/// A run of fewer inputs than this is faster to forward one input at a time.
const SHORTEST_RUN: usize = 8;

pub type Inputs = Option<CallInputs>;

/// Why rows stopped being sent.
pub(super) enum Stop {
    Done,
    Blocked,
    /// The row at the cursor is too large to send.
    TooLarge,
    Untimed,
}

impl Outbound {
    /// Sends as much of an emit as there is room for, and returns whether all is sent.
    pub(super) fn emit_all(
        &mut self,
        emit: &Emit,
        output: &Output,
        inputs: &mut Inputs,
        cursor: &mut Cursor,
        now: Instant,
    ) -> Result<bool, TaskError> {
        if inputs.as_ref().is_some_and(|it| it.have_timed_out(emit.anchors.inputs())) {
            cursor.row += emit.count as usize;
            return Ok(true);
        }
        loop {
            match self.emit(emit, output, inputs, cursor, now) {
                Stop::Done => {
                    self.end_siblings(inputs.as_mut(), emit.count);
                    return Ok(true);
                }
                Stop::Blocked => return Ok(false),
                _ if !self.can_open(self.node().dead_letter_stream()) => return Ok(false),
                Stop::Untimed => self.replace_untimed_row(emit, output, cursor, now)?,
                // A stored dead letter that is sent on may wrap a tuple of the largest size.
                Stop::TooLarge if emit.stream == self.node().dead_letter_stream() => {
                    self.open_letter_row(output.row(cursor.row), None, now);
                }
                Stop::TooLarge => self.replace_large_row(emit, output, cursor, inputs, now)?,
            }
            (cursor.sent, cursor.row) = (cursor.sent + 1, cursor.row + 1);
        }
    }

    /// Sends as much of an `Offspring` action as there is room for, and returns whether all is
    /// sent.
    pub(super) fn emit_offspring(
        &mut self,
        offspring: &Offspring,
        output: &Output,
        inputs: &mut Inputs,
        cursor: &mut Cursor,
        now: Instant,
    ) -> Result<bool, TaskError> {
        loop {
            if let Some(inputs) = inputs.as_mut().filter(|_| self.router.stamp.is_none()) {
                self.emit_untimed_offspring(offspring, output, inputs, cursor);
            }
            let is_done = match offspring.counts.get(cursor.input) {
                None => return Ok(true),
                Some(&Offspring::ITSELF) => self.forward_input(offspring, inputs, cursor),
                Some(&count) => self.emit_all(
                    &offspring.emit(cursor.input, count),
                    output,
                    inputs,
                    cursor,
                    now,
                )?,
            };
            if !is_done {
                return Ok(false);
            }
            (cursor.input, cursor.sent) = (cursor.input + 1, 0);
        }
    }

    /// The fast path for tuples without event time. It stops where the general path must take over:
    /// at a full link, a row that is too large, or an input that is not open in this call.
    #[inline(never)]
    fn emit_untimed_offspring(
        &mut self,
        offspring: &Offspring,
        output: &Output,
        inputs: &mut CallInputs,
        cursor: &mut Cursor,
    ) {
        let (stream, router, mut passed) = (offspring.stream, &mut self.router, 0);
        let (mut input, mut sent, mut row) = (cursor.input, cursor.sent, cursor.row);
        let (mut start, takes_runs) = (output.start(row), router.is_one_to_one(stream));
        'inputs: while let Some(&count) = offspring.counts.get(input) {
            let (id, rest) = (offspring.input(input), &offspring.counts[input..]);
            if takes_runs
                && rest.starts_with(&[Offspring::ITSELF; SHORTEST_RUN])
                && router.has_room(stream)
                && let Some(run) = inputs.run(id, rest.iter().map(|&it| it == Offspring::ITSELF))
            {
                let taken = router.route_run(stream, run);
                (input, passed) = (input + taken, passed + taken as u64);
                continue;
            }
            let Some((own, parents)) = inputs.row_and_parents(id) else { break };
            if count == Offspring::ITSELF {
                if !router.has_room(stream) {
                    break;
                }
                router.route(stream, own, None, parents);
                (input, passed) = (input + 1, passed + 1);
                continue;
            }
            while sent < u32::from(count) {
                let len = output.ends[row] as usize - start;
                if len > MAX_ROW_BYTES || !router.has_room(stream) {
                    break 'inputs;
                }
                router.route(
                    stream,
                    PaddedRow { bytes: &output.rows[start..], len },
                    None,
                    parents,
                );
                (sent, row, start) = (sent + 1, row + 1, start + len);
            }
            (input, sent) = (input + 1, 0);
        }
        self.metrics.counters.emitted += (row - cursor.row) as u64 + passed;
        (cursor.input, cursor.sent, cursor.row) = (input, sent, row);
    }

    /// Forwards the input at the cursor unchanged, as its own child. Returns false if there is no
    /// room.
    fn forward_input(
        &mut self,
        offspring: &Offspring,
        inputs: &mut Inputs,
        cursor: &mut Cursor,
    ) -> bool {
        if !self.router.has_room(offspring.stream) {
            return false;
        }
        let id = offspring.input(cursor.input);
        self.begin_siblings(&[id], inputs.as_mut(), cursor.row);
        self.stamp_child(0);
        self.end_siblings(inputs.as_mut(), 1);
        if let Some((row, parents)) = inputs.as_mut().and_then(|it| it.row_and_parents(id)) {
            self.router.route(offspring.stream, row, None, parents);
            self.metrics.counters.emitted += 1;
        }
        true
    }

    #[inline]
    fn emit(
        &mut self,
        emit: &Emit,
        output: &Output,
        inputs: &mut Inputs,
        cursor: &mut Cursor,
        now: Instant,
    ) -> Stop {
        if self.router.stamp.is_some() {
            let first_row = cursor.row - cursor.sent as usize;
            self.begin_siblings(emit.anchors.inputs(), inputs.as_mut(), first_row);
        }
        if let (Anchors::One(id), Some(inputs)) = (&emit.anchors, &mut *inputs)
            && let Some(parents) = inputs.parents(*id)
        {
            return self.emit_children(emit, output, cursor, parents);
        }
        let sent = self.with_parents(&emit.anchors, inputs, |outbound, parents| {
            outbound.emit_children(emit, output, cursor, parents)
        });
        sent.unwrap_or_else(|| self.emit_roots(emit, output, cursor, now))
    }

    #[inline(always)]
    fn emit_children(
        &mut self,
        emit: &Emit,
        output: &Output,
        cursor: &mut Cursor,
        parents: &mut [Parent],
    ) -> Stop {
        self.each_row(emit, output, cursor, |outbound, row, place| {
            let has_room = outbound.router.has_room(emit.stream);
            if has_room {
                outbound.stamp_child(place);
                outbound.router.route(emit.stream, row, emit.task, parents);
            }
            has_room
        })
    }

    /// Offers `send` each remaining row of `emit` with the row's index, until `send` refuses a row.
    #[inline(always)]
    pub(super) fn each_row(
        &mut self,
        emit: &Emit,
        output: &Output,
        cursor: &mut Cursor,
        mut send: impl FnMut(&mut Self, &[u8], u32) -> bool,
    ) -> Stop {
        let (mut sent, mut stop) = (cursor.sent, Stop::Done);
        for row in output.rows_from(cursor.row, (emit.count - sent) as usize) {
            if row.len() > MAX_ROW_BYTES {
                stop = Stop::TooLarge;
                break;
            }
            if !send(self, row, sent) {
                stop = Stop::Blocked;
                break;
            }
            sent += 1;
        }
        self.metrics.counters.emitted += u64::from(sent - cursor.sent);
        (cursor.row, cursor.sent) = (cursor.row + (sent - cursor.sent) as usize, sent);
        stop
    }

    /// Calls `with` on one parent for each tree of the anchors. Returns `None` if no anchor is open
    /// or held.
    fn with_parents<T>(
        &mut self,
        anchors: &Anchors,
        inputs: &mut Inputs,
        with: impl FnOnce(&mut Self, &mut [Parent]) -> T,
    ) -> Option<T> {
        let (mut parents, mut places, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut is_anchored = false;
        for &id in anchors.inputs() {
            let Some(of_input) = self.parents_of(id, inputs) else { continue };
            is_anchored = true;
            for (index, parent) in of_input.iter().enumerate() {
                if seen.insert(parent.root) {
                    parents.push(*parent);
                    places.push((id, index));
                }
            }
        }
        let result = is_anchored.then(|| with(self, &mut parents))?;
        for (parent, (id, index)) in parents.into_iter().zip(places) {
            if let Some(of_input) = self.parents_of(id, inputs) {
                of_input[index] = parent;
            }
        }
        Some(result)
    }

    fn parents_of<'a>(
        &'a mut self,
        id: InputId,
        inputs: &'a mut Inputs,
    ) -> Option<&'a mut [Parent]> {
        let of_call = inputs.as_mut().and_then(|inputs| inputs.parents(id));
        of_call.or_else(|| self.held.get_mut(id).map(|input| &mut *input.parents))
    }

    #[inline]
    pub(super) fn can_open(&self, stream: u32) -> bool {
        self.router.has_room(stream) && self.roots.room() > 0
    }

    /// Sends a dead letter in place of the row, as a child of the same inputs.
    #[cold]
    fn replace_large_row(
        &mut self,
        emit: &Emit,
        output: &Output,
        cursor: &Cursor,
        inputs: &mut Inputs,
        now: Instant,
    ) -> Result<(), TaskError> {
        let row = output.row(cursor.row);
        let error = too_large(row.len() as u64);
        let record = emit.anchors.inputs().iter().rev().find_map(|&id| {
            let of_call = inputs.as_ref().and_then(|inputs| inputs.record(id));
            of_call.or_else(|| self.held.get_mut(id).map(|held| (held.input, held.row.clone())))
        });
        let children = self.with_parents(&emit.anchors, inputs, |_, parents| {
            parents.iter_mut().map(|parent| parent.child().into()).collect()
        });
        match record.zip(children) {
            Some(((input, row), parents)) => self.fail(
                HeldInput {
                    input,
                    row,
                    parents,
                    stamp: Stamp::NONE,
                    children: 0,
                    since: now,
                    tries: 0,
                },
                Cause::TooLarge,
                &error,
            ),
            None => {
                let origin = output.place(emit.tag(cursor.sent));
                let raw = &row[..SAMPLE_BYTES];
                self.open_raw_letter(Reason::TooLarge, &error, origin.as_deref(), raw, now)
            }
        }
    }
}
