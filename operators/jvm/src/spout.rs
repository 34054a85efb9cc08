//! A Storm spout. The JVM calls `nextTuple` for as long as it has credit, so it makes the next batch
//! while the task routes the last.

use bytes::BufMut;
use gale_operator::{Fault, Next, Output, Positions, Spout, async_trait};
use gale_tuple::abi::Anchors;

use crate::protocol::{Record, Request};
use crate::session::{CALL_BYTES, Session, next_record, take_report};

pub struct JavaSpout {
    session: Session,
    /// How many emits have come from this instance, and up to how many it has been allowed.
    emitted: u64,
    credit: u64,
    /// An exception that is reported at the next call, once the tuples before it have left.
    crash: Option<String>,
}

impl JavaSpout {
    pub fn new(session: Session) -> Self {
        Self { session, emitted: 0, credit: 0, crash: None }
    }

    /// Takes the frames that have come, and returns whether one of them answers a request.
    async fn read(&mut self, out: &mut Output) -> Result<bool, Fault> {
        let mut is_done = false;
        while out.rows.len() < CALL_BYTES && self.crash.is_none() {
            let frame = match self.session.take().await {
                Ok(Some(frame)) => frame,
                Err(fault) if out.ends.is_empty() => return Err(fault),
                _ => break,
            };
            let mut rest = &frame[..];
            while let Some(record) = next_record(&mut rest)? {
                match record {
                    Record::Emit { stream, task, ids, row } => {
                        self.emit((stream, task), ids, row, out)
                    }
                    Record::Done => is_done = true,
                    Record::Crash(_, trace) => self.crash = Some(trace),
                    other => take_report(other, out),
                }
            }
        }
        Ok(is_done)
    }

    fn emit(&mut self, target: (u32, Option<u32>), ids: &[u8], row: &[u8], out: &mut Output) {
        self.emitted += 1;
        let tag = ids.first_chunk().copied().map(i64::from_be_bytes);
        if let Err(error) =
            self.session.emit(target, tag.map_or(Anchors::None, Anchors::Tagged), row, out)
        {
            out.unreadable(row, self.session.opening.setup.component.clone(), error);
            // The dead letter takes the tuple's place, and the spout would only send it again.
            self.send_settled(tag.as_slice(), &[]);
        }
    }

    fn send_settled(&mut self, acked: &[i64], failed: &[i64]) {
        self.session.connection.send(Request::Settled, |frame| {
            frame.put_u32(acked.len() as u32);
            acked.iter().chain(failed).for_each(|tag| frame.put_i64(*tag));
        });
    }
}

#[async_trait]
impl Spout for JavaSpout {
    async fn start(&mut self, _saved: &Positions) -> Result<(), Fault> {
        self.session.start().await
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        self.crash.take().map_or(Ok(()), |trace| Err(Fault::Crashed(trace)))?;
        self.session.restart_if_needed().await?;
        self.read(out).await?;
        // Credit is renewed when half is used, so that a slow spout is not written to for each tuple.
        if self.credit <= self.emitted + max as u64 / 2 {
            self.credit = self.emitted + max as u64;
            self.session.connection.send(Request::Credit, |frame| frame.put_u64(self.credit));
        }
        Ok(if out.actions.is_empty() && self.crash.is_none() { Next::Idle } else { Next::More })
    }

    async fn ready(&mut self) {
        if self.credit > 0 && self.crash.is_none() {
            self.session.readable().await;
        }
    }

    async fn pause(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.credit = 0;
        if self.session.is_started {
            self.session.connection.send(Request::Deactivate, |_| {});
            // The spout's credit bounds what comes before the answer.
            while self.crash.is_none() && out.rows.len() < CALL_BYTES && !self.read(out).await? {
                if self.session.connection.is_lost() {
                    break;
                }
                self.session.readable().await;
            }
        }
        Ok(())
    }

    fn wants_acks(&self) -> bool {
        true
    }

    async fn settled(
        &mut self,
        acked: Vec<i64>,
        failed: Vec<i64>,
        _out: &mut Output,
    ) -> Result<(), Fault> {
        self.send_settled(&acked, &failed);
        self.session.connection.flush().await;
        Ok(())
    }
}
