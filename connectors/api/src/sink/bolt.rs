//! The bolt that drives a [`Sink`]: it acks and rejects tuples, stages records and commits them.

use std::collections::BTreeMap;
use std::mem;

use bytes::Bytes;
use gale_operator::{Bolt, Committer, Fault, Inputs, Output, Refusals, async_trait};
use gale_tuple::abi::{Action, InputId};

use super::{Commit, Progress, Sink};

/// Either sends each batch before `process` returns, so that nothing unsent is ever acked, or
/// stages it for a commit.
///
/// A bolt that does not stage can still commit, because a checkpoint may hold output that was staged
/// before the bolt was changed to `commit: immediate`.
pub struct SinkBolt<S: Sink> {
    sink: S,
    stages: bool,
    /// The records that wait for a dry run, and their tuples, which are not acked yet.
    held: S::Batch,
    held_ids: Vec<InputId>,
    /// The records for the next committable. Their tuples have been acked.
    staged: S::Batch,
    /// The sequence number of this task's latest committable.
    sequence: i64,
    /// How many of this task's own committables await their commit.
    uncommitted: usize,
    /// How many records of the oldest committable were done when its commit failed.
    resume_at: usize,
    refusals: Refusals,
    /// Whether input has ended or drained, and the sink has yet to be closed.
    is_closing: bool,
}

impl<S: Sink> SinkBolt<S> {
    pub fn new(sink: S, stages: bool) -> Self {
        Self {
            sink,
            stages,
            held: S::Batch::default(),
            held_ids: Vec::new(),
            staged: S::Batch::default(),
            sequence: 0,
            uncommitted: 0,
            resume_at: 0,
            refusals: Refusals::default(),
            is_closing: false,
        }
    }

    fn stage(&mut self, inputs: &Inputs<'_>, out: &mut Output) {
        let batch = if S::HAS_DRY_RUN { &mut self.held } else { &mut self.staged };
        for (id, input, row) in inputs.iter() {
            match self.sink.encode(input, row, batch) {
                Ok(()) if S::HAS_DRY_RUN => {
                    self.held_ids.push(id);
                    out.actions.push(Action::Hold(id));
                }
                Ok(()) => {}
                Err(cause) => out.actions.push(Action::Reject(id, cause.into())),
            }
        }
    }

    async fn send(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let (mut batch, mut ids, mut rejected) = (S::Batch::default(), Vec::new(), Vec::new());
        for (id, input, row) in inputs.iter() {
            match self.sink.encode(input, row, &mut batch) {
                Ok(()) => ids.push(id),
                Err(cause) => rejected.push((id, cause)),
            }
        }
        let mut progress = Progress::starting_at(0);
        let result = self.sink.send(batch, &mut progress).await;
        if result.is_err() && S::IS_TRANSACTIONAL {
            return result;
        }
        // The engine offers the tuples from the first unsent one again, so none of those is rejected yet.
        if let Some(first_unsent) = ids.get(progress.done).filter(|_| result.is_err()) {
            out.taken = Some((first_unsent.0 - inputs.first.0) as usize);
            rejected.retain(|(id, _)| id.0 < first_unsent.0);
        }
        rejected.extend(progress.refused.into_iter().map(|(index, cause)| (ids[index], cause)));
        out.actions.extend(rejected.into_iter().map(|(id, why)| Action::Reject(id, why.into())));
        result
    }

    async fn close_if_committed(&mut self) {
        if self.is_closing && self.uncommitted == 0 && self.staged_bytes() == 0 {
            self.sink.close().await;
            self.is_closing = false;
        }
    }
}

#[async_trait]
impl<S: Sink> Bolt for SinkBolt<S> {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        self.sink.prepare_to_encode(inputs).await?;
        if !self.stages {
            return self.send(inputs, out).await;
        }
        self.stage(inputs, out);
        Ok(())
    }

    /// A flush precedes each snapshot. A record that fails its dry run here still has its tuple, so
    /// its dead letter can be replayed, unlike that of a record that is refused at the commit.
    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.held_ids.is_empty() {
            return Ok(());
        }
        let refused = self.sink.dry_run(&mut self.held, &mut self.staged).await?;
        let mut refused = BTreeMap::from_iter(refused);
        for (index, id) in mem::take(&mut self.held_ids).into_iter().enumerate() {
            out.actions.push(match refused.remove(&index) {
                Some(cause) => Action::Reject(id, cause.into()),
                None => Action::Ack(id),
            });
        }
        Ok(())
    }

    async fn last_flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.flush(out).await?;
        self.is_closing = true;
        self.close_if_committed().await;
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }
}

#[async_trait]
impl<S: Sink> Committer for SinkBolt<S> {
    fn staged_bytes(&self) -> usize {
        S::staged_bytes(&self.staged)
    }

    fn take_staged(&mut self) -> Vec<u8> {
        self.sequence += 1;
        self.uncommitted += 1;
        self.sink.to_committable(mem::take(&mut self.staged), self.sequence)
    }

    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        self.sink.prepare_to_commit().await
    }

    async fn commit(&mut self, committable: Bytes) -> Result<(), Fault> {
        let mut progress = Progress::starting_at(self.resume_at);
        let result = self.sink.commit(committable, &mut progress).await;
        self.refusals.records.append(&mut progress.refused);
        self.resume_at = if result.is_ok() { 0 } else { progress.done };
        match result? {
            Commit::RolledBack(mut rollback) => {
                self.refusals.records.append(&mut rollback.dead_letters);
                self.refusals.rest = Some(rollback.rest);
            }
            Commit::Done => {
                // An earlier task's committables are not counted. They are all committed before this
                // task has any of its own.
                self.uncommitted = self.uncommitted.saturating_sub(1);
                self.close_if_committed().await;
            }
        }
        Ok(())
    }

    fn refusals(&mut self) -> Option<&mut Refusals> {
        self.sink.may_refuse().then_some(&mut self.refusals)
    }
}
