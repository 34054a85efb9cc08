//! Carries out the actions of a call.

use std::collections::HashSet;
use std::time::Instant;

use gale_operator::dead_letter::{Letter, Reason, is_too_large, too_large};
use gale_operator::{Output, Stamp};
use gale_proto::Cause;
use gale_tuple::abi::{Action, Anchors, Emit, InputId};
use gale_tuple::{MAX_ROW_BYTES, Row};

use super::Outbound;
use super::again::OwnInput;
use super::commit::{CallInputs, Commit, Cursor};
use crate::error::TaskError;
use crate::message::{Failure, Message};
use crate::tally::shorten;
use crate::track::{HeldInput, NewRoot, Parent, reason};

/// How much of a tuple that is too large its dead letter keeps, when it has no input to show.
const SAMPLE_BYTES: usize = 1 << 10;

type Inputs = Option<CallInputs>;

/// Why rows stopped being sent.
enum Stop {
    Done,
    Blocked,
    /// The row at the cursor.
    TooLarge,
    Untimed,
}

impl Outbound {
    /// Goes on with a commit, and says whether it is finished.
    pub(super) fn apply(&mut self, commit: &mut Commit, now: Instant) -> Result<bool, TaskError> {
        let Commit { output, inputs, cursor, failure } = commit;
        let letters = self.node().letter_stream();
        while let Some(action) = output.actions.get(cursor.action) {
            match action {
                Action::Emit(emit) => match self.emit(emit, output, inputs, cursor, now) {
                    Stop::Done => {}
                    Stop::Blocked => return Ok(false),
                    Stop::TooLarge | Stop::Untimed if !self.can_open(letters) => return Ok(false),
                    stop => {
                        match stop {
                            Stop::Untimed => self.replace_untimed_row(emit, output, cursor, now)?,
                            _ => self.replace_large_row(emit, output, cursor, inputs, now)?,
                        }
                        (cursor.sent, cursor.row) = (cursor.sent + 1, cursor.row + 1);
                        continue;
                    }
                },
                Action::Hold(id) => self.hold(*id, inputs, now),
                Action::Ack(id) => {
                    if let Some(input) = self.take_input(*id, inputs, now) {
                        self.tally.counters.acked += 1;
                        self.ack(&input.parents);
                    }
                }
                Action::Fail(id, error) => self.fail_id(*id, *failure, error, inputs, now)?,
                Action::Reject(..) if !self.router.has_room(letters) => return Ok(false),
                Action::Reject(id, error) => {
                    let is_late = output.late.binary_search(id).is_ok();
                    let cause = if is_late { Cause::Late } else { Cause::Rejected };
                    self.fail_id(*id, cause, error, inputs, now)?
                }
                Action::Release(id) => self.fail_id(*id, Cause::Released, "", inputs, now)?,
                Action::Positions(_) | Action::WakeAfter(_) | Action::Values(_) => {}
                Action::Unreadable(_) if !self.can_open(letters) => return Ok(false),
                Action::Unreadable(record) => {
                    let (reason, raw) = match record.raw.len() {
                        0..=MAX_ROW_BYTES if is_too_large(&record.error) => {
                            (Reason::TooLarge, &record.raw[..])
                        }
                        0..=MAX_ROW_BYTES => (Reason::Unreadable, &record.raw[..]),
                        _ => (Reason::TooLarge, &record.raw[..SAMPLE_BYTES]),
                    };
                    self.open_raw_letter(
                        reason,
                        &record.error,
                        record.origin.as_deref(),
                        raw,
                        now,
                    )?;
                }
            }
            (cursor.action, cursor.sent) = (cursor.action + 1, 0);
        }
        if let Some(inputs) = inputs {
            self.tally.counters.acked += inputs.ack_rest(&mut self.acks);
        }
        Ok(true)
    }

    /// Reports an input as not acked. The task that made its root decides what comes of it, since
    /// only that task knows its tries and where it came from.
    pub(super) fn fail(
        &mut self,
        mut input: HeldInput,
        cause: Cause,
        error: &str,
    ) -> Result<(), TaskError> {
        let error = shorten(error);
        match cause {
            Cause::Held => self.tally.counters.timed_out += 1,
            Cause::Failed | Cause::Crashed | Cause::Rejected => self.tally.counters.failed += 1,
            Cause::TooLarge | Cause::Released | Cause::Late => {}
        }
        if !matches!(cause, Cause::Released | Cause::Crashed) {
            self.tally.note(error.clone());
        }
        let is_final = cause.is_final();
        if self.graph.rules.is_exact && !is_final {
            return self.try_again(input, cause, &error);
        }
        input.parents.sort_by_key(|parent| parent.root);
        let by_owner = || input.parents.chunk_by(|a, b| a.root.owner() == b.root.owner());
        // With no such task there would be no letter, and with several there would be several.
        if is_final && by_owner().count() != 1 {
            return self.send_letter(input, reason(cause), &error);
        }
        for trees in by_owner() {
            let (error, row) = (error.clone(), input.row.clone());
            let failure = Failure { cause, error, input: input.input, row, trees: trees.into() };
            self.mail.push((trees[0].root.owner(), Message::Failure(Box::new(failure))));
        }
        Ok(())
    }

    /// With no tree to replay, the task keeps the input and gives it to its bolt again.
    fn try_again(&mut self, input: HeldInput, cause: Cause, error: &str) -> Result<(), TaskError> {
        let (rules, is_charged) = (self.graph.rules, cause != Cause::Released);
        if is_charged && input.tries >= rules.max_retries {
            return self.send_letter(input, reason(cause), error);
        }
        let (HeldInput { input, row, stamp, since, .. }, tries) =
            (&input, input.tries + u32::from(is_charged));
        let due = if is_charged { *since + rules.backoff(tries) } else { *since };
        self.again.push(OwnInput {
            input: *input,
            row: row.clone(),
            stamp: *stamp,
            tries,
            due,
            is_suspect: cause == Cause::Crashed,
        });
        self.tally.counters.replayed += 1;
        Ok(())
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
            self.stamp_children(&emit.anchors, inputs.as_ref(), cursor);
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
        self.each_row(emit, output, cursor, |outbound, row, _| {
            let has_room = outbound.router.has_room(emit.stream);
            if has_room {
                outbound.router.route(emit.stream, row, emit.task, parents);
                outbound.router.pass_siblings(1);
            }
            has_room
        })
    }

    #[inline(never)]
    fn emit_roots(
        &mut self,
        emit: &Emit,
        output: &Output,
        cursor: &mut Cursor,
        now: Instant,
    ) -> Stop {
        if !self.can_open(emit.stream) {
            return Stop::Blocked;
        }
        let round = self.roots.begin(now, output.due, output.origin.as_ref());
        let stamps = output.stamps.get(cursor.row - cursor.sent as usize..).unwrap_or_default();
        let stop = self.each_row(emit, output, cursor, |outbound, row, place| {
            let stamp = stamps.get(place as usize);
            let has_room = outbound.can_open(emit.stream) && !outbound.lacks_time(emit, stamp);
            if has_room {
                if stamp.is_some() {
                    outbound.use_stamp(stamp.copied());
                }
                let root =
                    NewRoot { stream: emit.stream, row, task: emit.task, tag: emit.tag(place) };
                outbound.roots.open(root, round, &mut outbound.router, &mut outbound.tally);
            }
            has_room
        });
        match stop {
            Stop::Blocked if self.lacks_time(emit, output.stamps.get(cursor.row)) => Stop::Untimed,
            stop => stop,
        }
    }

    /// Offers `send` each row of `emit` that is left, with its place, until it refuses one.
    #[inline(always)]
    fn each_row(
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
        self.tally.counters.emitted += u64::from(sent - cursor.sent);
        (cursor.row, cursor.sent) = (cursor.row + (sent - cursor.sent) as usize, sent);
        stop
    }

    /// Lends `with` one parent for each tree of the anchors. `None` if no anchor is open or held.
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

    /// An unknown id is no error: the input may have timed out since the bolt took it.
    fn take_input(&mut self, id: InputId, inputs: &mut Inputs, now: Instant) -> Option<HeldInput> {
        inputs.as_mut().and_then(|inputs| inputs.remove(id, now)).or_else(|| self.held.remove(id))
    }

    fn hold(&mut self, id: InputId, inputs: &mut Inputs, now: Instant) {
        if let Some(input) = inputs.as_mut().and_then(|inputs| inputs.remove(id, now)) {
            input.parents.iter().for_each(|parent| self.acks.hold(parent.root));
            self.held.insert(id, input);
            self.holds_more = true;
        }
    }

    fn ack(&mut self, parents: &[Parent]) {
        self.acks.add(parents.iter().map(|parent| (parent.root, parent.owed)));
    }

    fn fail_id(
        &mut self,
        id: InputId,
        cause: Cause,
        error: &str,
        inputs: &mut Inputs,
        now: Instant,
    ) -> Result<(), TaskError> {
        self.take_input(id, inputs, now).map_or(Ok(()), |input| self.fail(input, cause, error))
    }

    #[inline]
    fn can_open(&self, stream: u32) -> bool {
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
                HeldInput { input, row, parents, stamp: Stamp::NONE, since: now, tries: 0 },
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

    /// Sends a dead letter as a child of the input, and acks the input.
    fn send_letter(
        &mut self,
        mut input: HeldInput,
        reason: Reason,
        error: &str,
    ) -> Result<(), TaskError> {
        let node = self.node();
        let record = Some((Row(&input.row), &*node.inputs[input.input as usize].fields));
        let letter = Letter {
            component: &node.id,
            reason,
            error,
            attempts: input.tries + 1,
            origin: None,
            record,
            raw: None,
        };
        let (stream, letter) = (node.letter_stream(), self.graph.address(self.component, &letter)?);
        self.router.route(stream, &letter, None, &mut input.parents);
        self.tally.letters.push(self.component);
        self.ack(&input.parents);
        Ok(())
    }

    /// For bytes that are no tuple.
    fn open_raw_letter(
        &mut self,
        reason: Reason,
        error: &str,
        origin: Option<&str>,
        raw: &[u8],
        now: Instant,
    ) -> Result<(), TaskError> {
        let (component, error, origin) =
            (&self.node().id.clone(), &shorten(error), origin.map(shorten));
        let (origin, raw) = (origin.as_deref(), Some(raw));
        let letter = Letter { component, reason, error, attempts: 1, origin, record: None, raw };
        self.open_letter(&letter, None, now)
    }

    /// Sends a dead letter that descends from no input, as a root.
    pub(super) fn open_letter(
        &mut self,
        letter: &Letter<'_>,
        tag: Option<i64>,
        now: Instant,
    ) -> Result<(), TaskError> {
        let (stream, row) =
            (self.node().letter_stream(), &self.graph.address(self.component, letter)?);
        let round = self.roots.begin(now, None, None);
        let root = NewRoot { stream, row, task: None, tag };
        self.roots.open(root, round, &mut self.router, &mut self.tally);
        self.tally.letters.push(self.component);
        let Letter { origin, error, .. } = *letter;
        self.tally.note(origin.map_or_else(|| error.into(), |origin| format!("{origin}: {error}")));
        Ok(())
    }
}
