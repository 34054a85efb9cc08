//! Ends a bolt task after its drain has run out of time, under `at-least-once`.
//!
//! The task's inputs are replayed, since they are not acked. Nothing would replay what the bolt has
//! emitted with no anchor, as from `tick` or `flush`, so each such tuple becomes a dead letter of
//! its readers.

use gale_operator::Output;
use gale_tuple::abi::{Action, Anchors};

use super::{BoltCall, BoltFlow};
use crate::acking::NewRoot;
use crate::error::TaskError;
use crate::flow::call_output::{CallOutput, Cursor};
use crate::flow::output_queue::Job;

impl BoltFlow {
    pub(super) fn begin_abandoning(&mut self) -> Result<(), TaskError> {
        let (graph, node) = (self.out.me.graph().clone(), self.out.node());
        let emits = node.streams.iter().any(|stream| stream.is_read);
        // A bolt that handles dead letters must keep running, to take the letters of the other
        // bolts.
        if !graph.config.is_tracked
            || !emits
            || node.handles_dead_letters
            || self.out.queue.has_ended()
        {
            return Ok(());
        }
        self.input_queue.clear();
        self.lifecycle.abandon();
        self.call.mark_stale();
        self.follow_ups.cancel();
        // The pause causes a flush of any bolt that holds these dead letters.
        self.out.roots.is_paused = true;

        let mut letters = Output::default();
        for (stream, task, row) in self.out.roots.take_pending() {
            self.add_letters(NewRoot { stream, row: &row, task, tag: None }, &mut letters)?;
        }
        for job in self.out.queue.take_all() {
            if let Job::Apply(call) = job
                && let CallOutput { output, inputs: None, cursor, .. } = *call
            {
                self.add_unsent(&output, &cursor, &mut letters)?;
            }
        }
        self.out.enqueue(letters, None);
        Ok(())
    }

    /// Gives one more flush, for what the bolt has acked and not yet emitted.
    pub(super) fn last_call(&mut self) -> Option<BoltCall> {
        self.lifecycle.take_flush().then_some(BoltCall::Flush { then: None })
    }

    /// Takes the output of a call without inputs that has returned after a switch or a timeout.
    pub(super) fn enqueue_stale(&mut self, mut output: Output) -> Result<(), TaskError> {
        if self.lifecycle.is_abandoning() {
            if output.has_more {
                self.lifecycle.request_flush();
            }
            self.add_unsent(&std::mem::take(&mut output), &Cursor::default(), &mut output)?;
        }
        self.out.enqueue(output, None);
        Ok(())
    }

    pub(super) fn has_handed_over(&self) -> bool {
        let is_acked = self.out.queue.is_empty() && self.out.roots.pending() == 0;
        is_acked && !self.lifecycle.needs_flush() && !self.call.is_active()
    }

    /// Adds a dead letter for each row from `cursor` on. Rows anchored to held inputs are skipped,
    /// because those inputs will be replayed.
    fn add_unsent(
        &mut self,
        output: &Output,
        cursor: &Cursor,
        letters: &mut Output,
    ) -> Result<(), TaskError> {
        let (mut first, mut sent) = (cursor.row, cursor.sent);
        for action in &output.actions[cursor.action..] {
            let count = match action {
                Action::Emit(emit) => (emit.count - std::mem::take(&mut sent)) as usize,
                Action::Unreadable(_) => {
                    letters.actions.push(action.clone());
                    continue;
                }
                _ => continue,
            };
            if let Action::Emit(emit) = action
                && !emit.anchors.inputs().iter().any(|id| self.out.held.contains(*id))
            {
                for row in output.rows_from(first, count) {
                    let root = NewRoot { stream: emit.stream, row, task: emit.task, tag: None };
                    self.add_letters(root, letters)?;
                }
            }
            first += count;
        }
        Ok(())
    }

    fn add_letters(&mut self, root: NewRoot<'_>, letters: &mut Output) -> Result<(), TaskError> {
        let stream = self.out.node().dead_letter_stream();
        for (reader, letter) in self.out.me.graph().undelivered(
            self.out.me.component(),
            root.stream,
            root.row,
            root.task,
        )? {
            letters.rows.extend_from_slice(&letter);
            letters.cover_last_row(stream, Anchors::None);
            self.out.metrics.letters.push(reader);
        }
        Ok(())
    }
}
