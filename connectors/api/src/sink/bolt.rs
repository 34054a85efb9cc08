//! The bolt that drives a [`Sink`]: it acks and rejects tuples, and stages records.

use std::collections::BTreeMap;
use std::mem;

use gale_operator::{Bolt, Committer, Fault, Inputs, Output, SinkWriter, async_trait};
use gale_tuple::abi::{Action, InputId};

use super::committer::ResumingCommitter;
use super::{Progress, Sink, SinkCommitter};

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
        self.sink.flush(&mut self.staged);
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
        if !self.stages {
            self.sink.committer().close().await;
        }
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    fn sink_writer(&mut self) -> Option<&mut dyn SinkWriter> {
        Some(self)
    }
}

impl<S: Sink> SinkWriter for SinkBolt<S> {
    fn staged_bytes(&self) -> usize {
        S::staged_bytes(&self.staged)
    }

    fn take_staged(&mut self) -> Vec<u8> {
        self.sequence += 1;
        let committable = self.sink.to_committable(&self.staged, self.sequence);
        self.sink.on_taken(mem::take(&mut self.staged), self.sequence);
        committable
    }

    fn take_piece(&mut self) -> Vec<u8> {
        let tail = self.sink.split_off_tail(&mut self.staged);
        let piece = self.take_staged();
        self.staged = tail;
        piece
    }

    fn copy_staged(&mut self) -> Option<Vec<u8>> {
        Some(self.sink.to_committable(&self.staged, self.sequence + 1))
    }

    /// Output that is sent at once must not overtake what an earlier task has staged.
    fn waits_for_commits(&self) -> bool {
        !self.stages
    }

    fn committer(&mut self) -> Box<dyn Committer> {
        Box::new(ResumingCommitter::new(self.sink.committer()))
    }
}
