//! Carries out the actions of a call.

use std::time::Instant;

use gale_operator::Refused;
use gale_operator::dead_letter::{Letter, Reason};
use gale_proto::Cause;
use gale_proto::span::Outcome;
use gale_tuple::abi::{Action, InputId};
use gale_tuple::{EncodeRow, Field, MAX_ROW_BYTES, Row};

use super::Outbound;
use super::call_output::CallOutput;
use super::emit::{Inputs, SAMPLE_BYTES};
use super::retry_queue::QueuedInput;
use crate::acking::{HeldInput, NewRoot, reason};
use crate::anchor::Parent;
use crate::error::{TaskError, truncate_error};
use crate::message::{Failure, Message};

impl Outbound {
    /// Applies as much of a call's output as there is room for, and returns whether all is applied.
    pub(super) fn apply(&mut self, call: &mut CallOutput, now: Instant) -> Result<bool, TaskError> {
        let CallOutput { output, inputs, cursor, failure } = call;
        let letters = self.node().dead_letter_stream();
        while let Some(action) = output.actions.get(cursor.action) {
            match action {
                Action::Emit(emit) => {
                    if !self.emit_all(emit, output, inputs, cursor, now)? {
                        return Ok(false);
                    }
                }
                Action::Offspring(offspring) => {
                    if !self.emit_offspring(offspring, output, inputs, cursor, now)? {
                        return Ok(false);
                    }
                }
                Action::Hold(id) => self.hold(*id, inputs, now),
                Action::Ack(id) => {
                    if let Some(input) = self.take_input(*id, inputs, now) {
                        self.metrics.counters.acked += 1;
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
                    let is_capped = output.capped_letters.binary_search(&cursor.action).is_ok();
                    let is_cut = output.too_large_letters.binary_search(&cursor.action).is_ok();
                    let (reason, raw) = match record.raw.len() {
                        0..=MAX_ROW_BYTES if is_capped => (Reason::Capped, &record.raw[..]),
                        0..=MAX_ROW_BYTES if is_cut => (Reason::TooLarge, &record.raw[..]),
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
            (cursor.action, cursor.input, cursor.sent) = (cursor.action + 1, 0, 0);
        }
        if let Some(inputs) = inputs {
            self.metrics.counters.acked += inputs.ack_rest(&mut self.acks);
            if let Some(tracer) = self.probes.tracer() {
                tracer.record(inputs.all_parents(), Some(Outcome::Processing), Outcome::Acked);
            }
        }
        Ok(true)
    }

    /// Reports that an input failed. The task that made the input's root decides what follows,
    /// since only that task knows the input's tries and origin.
    pub(super) fn fail(
        &mut self,
        mut input: HeldInput,
        cause: Cause,
        error: &str,
    ) -> Result<(), TaskError> {
        let error = truncate_error(error);
        match cause {
            Cause::Held => self.metrics.counters.timed_out += 1,
            Cause::Failed | Cause::Crashed | Cause::Rejected => self.metrics.counters.failed += 1,
            Cause::TooLarge | Cause::Released | Cause::Late => {}
        }
        if !matches!(cause, Cause::Released | Cause::Crashed) {
            self.metrics.record_error(error.clone());
        }
        if let Some(tracer) = self.probes.tracer() {
            tracer.fail(input.input, &input.row, &input.parents, cause.into(), &error);
        }
        let is_retried = self.config().is_exactly_once && cause == Cause::Released;
        let told = if cause == Cause::Released {
            "it started afresh while it held the tuple"
        } else {
            &error
        };
        if !is_retried && self.fail_requests(&input.parents, self.me.component(), told) {
            return if self.has_letter_reader() {
                self.send_letter(input, cause, told)
            } else {
                Ok(())
            };
        }
        let is_final = cause.is_final();
        if self.config().is_exactly_once && !is_final {
            input.parents.retain(|parent| !parent.root.is_trace());
            return self.try_again(input, cause, &error);
        }
        input.parents.retain(|parent| parent.root.is_tracked());
        input.parents.sort_by_key(|parent| parent.root);
        let by_owner = || input.parents.chunk_by(|a, b| a.root.owner() == b.root.owner());
        // The root's task makes the dead letter. With no such task there would be no letter, and
        // with several there would be several, so in those cases this task makes the letter.
        if is_final && by_owner().count() != 1 {
            return self.send_letter(input, cause, &error);
        }
        for trees in by_owner() {
            let (error, row) = (error.clone(), input.row.clone());
            let failure = Failure { cause, error, input: input.input, row, trees: trees.into() };
            self.outbox.push((trees[0].root.owner(), Message::Failure(Box::new(failure))));
        }
        Ok(())
    }

    /// Queues a failed input for another try. Under `exactly-once` there is no tree to replay.
    fn try_again(&mut self, input: HeldInput, cause: Cause, error: &str) -> Result<(), TaskError> {
        let (config, is_charged) = (*self.config(), cause != Cause::Released);
        if is_charged && input.tries >= config.max_retries {
            return self.send_letter(input, cause, error);
        }
        let (HeldInput { input, row, stamp, since, parents, .. }, tries) =
            (&input, input.tries + u32::from(is_charged));
        let due = if is_charged { *since + config.backoff(tries) } else { *since };
        self.retry_queue.push(QueuedInput {
            input: *input,
            row: row.clone(),
            stamp: *stamp,
            marks: parents.clone(),
            tries,
            due,
            is_suspect: cause == Cause::Crashed,
        });
        self.metrics.counters.replayed += 1;
        Ok(())
    }

    /// Removes an input from the call or from the held inputs. An unknown id is not an error: the
    /// input may have timed out since the bolt took it.
    fn take_input(&mut self, id: InputId, inputs: &mut Inputs, now: Instant) -> Option<HeldInput> {
        inputs.as_mut().and_then(|inputs| inputs.remove(id, now)).or_else(|| self.held.remove(id))
    }

    fn hold(&mut self, id: InputId, inputs: &mut Inputs, now: Instant) {
        if let Some(input) = inputs.as_mut().and_then(|inputs| inputs.remove(id, now)) {
            input.parents.iter().for_each(|parent| self.acks.hold(parent.root));
            if let Some(tracer) = self.probes.tracer() {
                tracer.record(input.parents.iter().copied(), None, Outcome::Held);
            }
            self.held.insert(id, input);
        }
    }

    fn ack(&mut self, parents: &[Parent]) {
        if let Some(tracer) = self.probes.tracer() {
            tracer.record(parents.iter().copied(), None, Outcome::Acked);
        }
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

    /// Sends a dead letter as a child of the input, and acks the input.
    fn send_letter(
        &mut self,
        mut input: HeldInput,
        cause: Cause,
        error: &str,
    ) -> Result<(), TaskError> {
        let node = self.node();
        let record = Some((Row(&input.row), &*node.inputs[input.input as usize].fields));
        let letter = Letter {
            component: &node.id,
            reason: reason(cause),
            error,
            attempts: input.tries + 1,
            origin: None,
            record,
            raw: None,
            delivery: self.me.graph().delivery(self.me.task(), input.input, input.stamp, cause),
        };
        let (stream, letter) = (
            node.dead_letter_stream(),
            self.me.graph().encode_dead_letter(self.me.component(), &letter)?,
        );
        self.router.route(stream, &letter, None, &mut input.parents);
        self.metrics.letters.push(self.me.component());
        self.ack(&input.parents);
        Ok(())
    }

    /// Sends a dead letter for bytes that could not become a tuple.
    pub(super) fn open_raw_letter(
        &mut self,
        reason: Reason,
        error: &str,
        origin: Option<&str>,
        raw: &[u8],
        now: Instant,
    ) -> Result<(), TaskError> {
        let (component, error, origin) =
            (&self.node().id.clone(), &truncate_error(error), origin.map(truncate_error));
        let (origin, raw) = (origin.as_deref(), Some(raw));
        let letter = Letter {
            component,
            reason,
            error,
            attempts: 1,
            origin,
            record: None,
            raw,
            delivery: None,
        };
        self.open_letter(&letter, None, now)
    }

    pub(super) fn open_refusal_letter(
        &mut self,
        Refused { destination, error, parts, raw }: &Refused,
        now: Instant,
    ) -> Result<(), TaskError> {
        let (fields, values): (Vec<_>, Vec<_>) =
            parts.iter().map(|(name, value)| (Field::any(name), value)).unzip();
        let mut row = Vec::new();
        values.encode_row(&mut row);
        let letter = Letter {
            component: &self.node().id.clone(),
            reason: Reason::Rejected,
            error: &truncate_error(&format!("refused at commit: {error}")),
            attempts: 1,
            origin: Some(destination),
            record: (!fields.is_empty()).then_some((Row(&row), &fields)),
            raw: Some(raw),
            delivery: None,
        };
        self.metrics.counters.failed += 1;
        self.open_letter(&letter, None, now)
    }

    /// Sends a dead letter that descends from no input, as a root.
    pub(super) fn open_letter(
        &mut self,
        letter: &Letter<'_>,
        tag: Option<i64>,
        now: Instant,
    ) -> Result<(), TaskError> {
        self.open_letter_row(
            &self.me.graph().encode_dead_letter(self.me.component(), letter)?,
            tag,
            now,
        );
        self.metrics.letters.push(self.me.component());
        let Letter { origin, error, .. } = *letter;
        self.metrics.record_error(
            origin.map_or_else(|| error.into(), |origin| format!("{origin}: {error}")),
        );
        Ok(())
    }

    pub(super) fn open_letter_row(&mut self, row: &[u8], tag: Option<i64>, now: Instant) {
        let root_batch = self.roots.begin(now, None, None);
        let root = NewRoot { stream: self.node().dead_letter_stream(), row, task: None, tag };
        self.roots.open(root, root_batch, None, &mut self.router, &mut self.metrics);
    }
}
