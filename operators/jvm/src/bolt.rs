//! A Storm bolt. A call sends its batch and reads until the JVM has executed it. Inputs that are not
//! acked by then are held, and what the bolt's own threads do later wakes the task.

use std::collections::BTreeSet;
use std::future::pending;

use bytes::BufMut;
use gale_operator::{Bolt, Fault, Inputs, Output, async_trait};
use gale_tuple::abi::{Action, Anchors, InputId};
use tokio::time::timeout;

use crate::protocol::{Record, Request};
use crate::session::{CALL_BYTES, Session, next_record, take_report};

/// A bolt may never ack or fail its inputs, so the oldest beyond this many are no longer waited for.
const MAX_HELD: usize = 1 << 17;

pub struct JavaBolt {
    session: Session,
    /// How many requests await their answer.
    unanswered: usize,
    /// During `process`: the first input, and for each input whether it is still open.
    call: (u64, Vec<bool>),
    held: BTreeSet<InputId>,
    /// An exception that is reported at the next call, once what came before it has been applied.
    crash: Option<String>,
    has_finished: bool,
}

impl JavaBolt {
    pub fn new(session: Session) -> Self {
        Self {
            session,
            unanswered: 0,
            call: (0, Vec::new()),
            held: BTreeSet::new(),
            crash: None,
            has_finished: false,
        }
    }

    async fn begin_call(&mut self) -> Result<(), Fault> {
        self.crash.take().map_or(Ok(()), |trace| Err(Fault::Crashed(trace)))?;
        self.has_finished &= !self.session.restart_if_needed().await?;
        Ok(())
    }

    /// Makes a request with no inputs, unless the call only continues one that stopped early.
    async fn request(&mut self, request: Request, out: &mut Output) -> Result<(), Fault> {
        if self.has_finished && self.unanswered == 0 {
            return Ok(());
        }
        self.begin_call().await?;
        if self.unanswered == 0 {
            self.session.connection.send(request, |_| {});
            self.unanswered = 1;
        }
        self.read(out).await
    }

    /// Reads until every request is answered. It stops early when the output is full, and for what
    /// must not wait for a slow bolt: a longer timeout, or a reply.
    async fn read(&mut self, out: &mut Output) -> Result<(), Fault> {
        while self.crash.is_none()
            && out.rows.len() < CALL_BYTES
            && out.actions.len() < CALL_BYTES / 16
        {
            match self.session.take().await? {
                Some(frame) => self.take_frame(&frame, out)?,
                None if self.unanswered == 0
                    || !out.extended.is_empty()
                    || !out.replies.is_empty() =>
                {
                    break;
                }
                None => self.session.readable().await,
            }
        }
        out.has_more = self.unanswered > 0 || self.crash.is_some();
        Ok(())
    }

    fn take_frame(&mut self, mut frame: &[u8], out: &mut Output) -> Result<(), Fault> {
        while let Some(record) = next_record(&mut frame)? {
            match record {
                Record::Emit { stream, task, ids, row } => self.emit((stream, task), ids, row, out),
                Record::Ack(id) => {
                    if !self.close_in_call(id) {
                        self.held.remove(&InputId(id));
                        out.actions.push(Action::Ack(InputId(id)));
                    }
                }
                Record::Fail(id, error) => self.fail(id, &error, out),
                Record::Extend(id) => out.extended.push(InputId(id)),
                Record::Done => self.unanswered = self.unanswered.saturating_sub(1),
                Record::Crash(input, trace) => self.note_crash(input, trace, out),
                other => take_report(other, out),
            }
        }
        Ok(())
    }

    /// Returns whether the input is of the present call, and was open.
    fn close_in_call(&mut self, id: u64) -> bool {
        let is_open = id.checked_sub(self.call.0).and_then(|at| self.call.1.get_mut(at as usize));
        is_open.is_some_and(std::mem::take)
    }

    /// As in Storm, an input that has been acked can no longer fail.
    fn fail(&mut self, id: u64, error: &str, out: &mut Output) {
        let is_of_call =
            id.checked_sub(self.call.0).is_some_and(|at| at < self.call.1.len() as u64);
        if self.close_in_call(id) || !is_of_call {
            self.held.remove(&InputId(id));
            out.actions.push(Action::Fail(InputId(id), error.into()));
        }
    }

    fn emit(&mut self, target: (u32, Option<u32>), ids: &[u8], row: &[u8], out: &mut Output) {
        let ids = || ids.as_chunks().0.iter().map(|id| u64::from_be_bytes(*id));
        let anchors = match (ids().next(), ids().len()) {
            (None, _) => Anchors::None,
            (Some(id), 1) => Anchors::One(InputId(id)),
            _ => Anchors::Many(ids().map(InputId).collect()),
        };
        match self.session.emit(target, anchors, row, out) {
            Ok(()) => {}
            Err(error) if ids().len() > 0 => ids().for_each(|id| self.fail(id, &error, out)),
            Err(error) => out.unreadable(row, self.session.opening.setup.component.clone(), error),
        }
    }

    /// Charges the input that was being executed, and gives back the others that the bolt had.
    fn note_crash(&mut self, input: Option<u64>, trace: String, out: &mut Output) {
        let Some(id) = input else { return self.crash = Some(trace) };
        if let Some(at) = id.checked_sub(self.call.0).filter(|at| *at < self.call.1.len() as u64) {
            self.call.1.truncate(at as usize + 1);
            out.taken = Some(self.call.1.len());
        }
        let is_charged = self.close_in_call(id) || self.held.remove(&InputId(id));
        if is_charged {
            out.actions.push(Action::Fail(InputId(id), trace.as_str().into()));
        }
        out.actions.extend(std::mem::take(&mut self.held).into_iter().map(Action::Release));
        // The failure of the input has shown the stack trace already.
        let summary = trace.lines().next().filter(|_| is_charged).map(String::from);
        self.crash = summary.or(Some(trace));
    }

    /// Waits for the bolt's own threads to ack what it holds, for as long as they make progress.
    async fn await_held(&mut self, out: &mut Output) -> Result<(), Fault> {
        let patience = self.session.shell.layout.message_timeout;
        let (mut before, mut deadline) = (usize::MAX, tokio::time::Instant::now());
        while !self.held.is_empty() && !out.has_more && out.rows.len() < CALL_BYTES {
            if std::mem::replace(&mut before, self.held.len()) != self.held.len() {
                deadline = tokio::time::Instant::now() + patience;
            }
            if timeout(deadline - tokio::time::Instant::now(), self.session.readable())
                .await
                .is_err()
            {
                self.held.clear();
                break;
            }
            self.read(out).await?;
        }
        out.has_more |= !self.held.is_empty();
        Ok(())
    }
}

#[async_trait]
impl Bolt for JavaBolt {
    async fn start(&mut self) -> Result<(), Fault> {
        self.session.start().await
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        // A fault elsewhere may bring input again after `cleanup`.
        self.session.is_started &= !self.has_finished;
        self.begin_call().await?;
        // Storm's bolts need not ack a tuple that belongs to no tree.
        let is_awaited = inputs.has_anchors
            || !inputs.stamps.is_empty()
            || self.session.shell.layout.is_exactly_once;
        self.session.connection.send(Request::Process, |frame| {
            frame.put_u64(inputs.first.0);
            frame.put_u32(inputs.sender);
            frame.put_u8(is_awaited.into());
            frame.put_u32(inputs.runs.len() as u32);
            inputs
                .runs
                .iter()
                .flat_map(|run| [run.input, run.count])
                .for_each(|it| frame.put_u32(it));
            frame.extend_from_slice(inputs.rows);
        });
        self.unanswered += 1;
        self.call = (inputs.first.0, vec![true; inputs.count()]);
        self.read(out).await?;
        let open = (self.call.0..)
            .zip(std::mem::take(&mut self.call.1))
            .filter(|(_, it)| *it && is_awaited);
        for id in open.map(|(id, _)| InputId(id)) {
            if self.crash.is_some() {
                out.actions.push(Action::Release(id));
            } else {
                self.held.insert(id);
                out.actions.push(Action::Hold(id));
            }
        }
        while self.held.len() > MAX_HELD {
            self.held.pop_first();
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.request(Request::Tick, out).await
    }

    /// Storm has no `flush`. With tuple trees the spouts wait for held inputs, and otherwise this does.
    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.session.shell.layout.is_exactly_once && !self.held.is_empty() {
            self.request(Request::Tick, out).await?;
            self.await_held(out).await?;
        }
        Ok(())
    }

    async fn last_flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        match self.session.is_started {
            true => self.request(Request::Sync, out).await,
            false => Ok(()),
        }
    }

    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.request(Request::Finish, out).await?;
        self.has_finished = self.crash.is_none();
        Ok(())
    }

    async fn ready(&mut self) {
        match (self.has_finished, self.session.is_started) {
            (true, _) => pending().await,
            (_, true) => self.session.readable().await,
            (_, false) => {}
        }
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.begin_call().await?;
        self.read(out).await
    }
}
