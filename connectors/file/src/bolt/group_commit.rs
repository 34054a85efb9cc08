//! Acks the inputs of a `file` bolt only once their lines are on disk, with one sync for many batches.

use std::time::{Duration, Instant};

use gale_operator::{Bolt, Fault, Inputs, Output, SinkWriter, async_trait};
use gale_tuple::abi::{Action, InputId};

/// A bolt whose input never pauses syncs once it holds this many inputs, which is half of what a
/// spout task may have open. It also syncs at this many bytes, or when it has held an input for
/// this long.
const MOST_INPUTS: usize = 1 << 14;
const MOST_BYTES: usize = 4 << 20;
const LONGEST_HOLD: Duration = Duration::from_millis(50);

/// After a sync the bolt gathers inputs for as long as the sync took, but for no longer than this.
const LONGEST_GAP: Duration = Duration::from_millis(10);

/// Wraps a bolt that has written its inputs when `process` returns, and that syncs at `flush`.
pub struct GroupCommit {
    writer: Box<dyn Bolt>,
    /// The inputs that are written and not synced, their size, and when the first came.
    held: Vec<InputId>,
    bytes: usize,
    since: Instant,
    gathers_until: Instant,
    /// A failure that is reported at the next call, once the lines before it are acked.
    failure: Option<Fault>,
}

impl GroupCommit {
    pub fn new(writer: Box<dyn Bolt>) -> Self {
        let now = Instant::now();
        Self { writer, held: Vec::new(), bytes: 0, since: now, gathers_until: now, failure: None }
    }

    fn ack_held(&mut self, out: &mut Output) {
        out.actions.extend(self.held.drain(..).map(Action::Ack));
        self.bytes = 0;
    }
}

#[async_trait]
impl Bolt for GroupCommit {
    async fn start(&mut self) -> Result<(), Fault> {
        self.writer.start().await
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        self.failure.take().map_or(Ok(()), Err)?;
        match self.writer.process(inputs, out).await {
            // Lines that are written and not acked would be written again by the next run.
            Err(failure @ Fault::Fatal(_)) if !self.held.is_empty() => {
                out.actions.clear();
                out.taken = Some(0);
                self.flush(out).await.map_err(|_| failure.clone())?;
                self.failure = Some(failure);
                return Ok(());
            }
            result => result?,
        }
        if self.held.is_empty() {
            self.since = Instant::now();
        }
        self.bytes += inputs.rows.len();
        if self.held.len() + inputs.count() >= MOST_INPUTS
            || self.bytes >= MOST_BYTES
            || self.since.elapsed() >= LONGEST_HOLD
        {
            // The inputs of this call are acked when it returns.
            return self.flush(out).await;
        }
        let rejected = out.actions.iter().filter_map(|action| match action {
            Action::Reject(id, _) => Some(*id),
            _ => None,
        });
        let (rejected, before) = (Vec::from_iter(rejected), self.held.len());
        let ids = (inputs.first.0..).take(inputs.count()).map(InputId);
        self.held.extend(ids.filter(|id| rejected.binary_search(id).is_err()));
        out.actions.extend(self.held[before..].iter().copied().map(Action::Hold));
        Ok(())
    }

    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        let began = Instant::now();
        self.writer.flush(out).await?;
        self.gathers_until = Instant::now() + began.elapsed().min(LONGEST_GAP);
        self.ack_held(out);
        Ok(())
    }

    async fn last_flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.writer.last_flush(out).await?;
        self.ack_held(out);
        Ok(())
    }

    async fn ready(&mut self) {
        if self.held.is_empty() {
            return self.writer.ready().await;
        }
        // A task that has more input polls this future only once, so the yield delays the sync
        // until the input pauses.
        tokio::task::yield_now().await;
        if self.gathers_until > Instant::now() {
            tokio::time::sleep_until(self.gathers_until.into()).await;
        }
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if !self.held.is_empty() {
            self.flush(out).await?;
        }
        self.writer.wake(out).await
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    /// A checkpoint may have output that was staged before the bolt was changed to `commit: immediate`.
    fn sink_writer(&mut self) -> Option<&mut dyn SinkWriter> {
        self.writer.sink_writer()
    }
}
