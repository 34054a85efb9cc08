//! What a Java spout and a Java bolt share: their lifecycle, and the records that need no input.

use std::sync::{Arc, PoisonError};

use bytes::Bytes;
use gale_operator::{Fault, OpenContext, Output, Shell};
use gale_tuple::abi::{Action, Anchors, Emit};
use gale_tuple::{Encode, Reader, Value, check_row, convert_numbers};

use crate::jvm::{Jvm, archive_hash};
use crate::protocol::{Connection, Record, Request};
use crate::{JavaKind, setup};

/// A call takes about this much output from the JVM, and leaves the rest for the next call.
pub const CALL_BYTES: usize = 1 << 20;

/// One instance of a component in the JVM.
pub struct Session {
    kind: JavaKind,
    pub opening: OpenContext,
    pub shell: Shell,
    jvm: Arc<Jvm>,
    pub connection: Connection,
    /// The frames that came while the component started.
    early: std::collections::VecDeque<Bytes>,
    pub is_started: bool,
}

impl Session {
    /// Makes the component's object, which changes nothing outside.
    pub async fn open(kind: JavaKind, opening: OpenContext) -> Result<Self, String> {
        let shell = opening.shell.clone().ok_or("it has no class")?;
        let mut has_retried = false;
        loop {
            let (jvm, socket) = kind.jvms.connect(&opening, &shell).await?;
            let (kind, opening, shell) = (kind.clone(), opening.clone(), shell.clone());
            let setup = setup::encode(&opening, &shell);
            let connection = Connection::new(socket);
            let mut session =
                Self { kind, opening, shell, jvm, connection, early: [].into(), is_started: false };
            session.connection.send(Request::Open, |frame| frame.extend_from_slice(&setup));
            match session.await_done().await {
                // A JVM that is dying may still have accepted the connection.
                Err(_)
                    if session.connection.is_lost()
                        && !std::mem::replace(&mut has_retried, true) => {}
                result => return result.map(|()| session),
            }
        }
    }

    /// Runs `open` or `prepare`. An exception is fatal only the first time: a task that has run
    /// before keeps trying, since what it needs may only be down.
    pub async fn start(&mut self) -> Result<(), Fault> {
        let setup = &self.opening.setup;
        let name = (
            self.opening.run,
            archive_hash(&self.shell).into(),
            setup.component.clone(),
            setup.task,
        );
        let result = self.prepare().await;
        let mut started = self.kind.started.lock().unwrap_or_else(PoisonError::into_inner);
        match result {
            Ok(()) => _ = started.insert(name),
            Err(error) if !started.contains(&name) && !self.connection.is_lost() => {
                return Err(Fault::Fatal(error));
            }
            Err(_) => {}
        }
        Ok(())
    }

    /// Starts a fresh instance, if the last has failed to start or has finished. Returns whether it did.
    pub async fn restart_if_needed(&mut self) -> Result<bool, Fault> {
        if self.is_started {
            return Ok(false);
        }
        *self = Self::open(self.kind.clone(), self.opening.clone()).await.map_err(Fault::Retry)?;
        self.prepare().await.map(|()| true).map_err(Fault::Retry)
    }

    async fn prepare(&mut self) -> Result<(), String> {
        self.connection.send(Request::Start, |_| {});
        self.await_done().await?;
        self.is_started = true;
        Ok(())
    }

    /// Keeps all that comes before the answer to a request.
    async fn await_done(&mut self) -> Result<(), String> {
        loop {
            self.connection.readable().await;
            let Some(frame) = self.connection.take() else {
                return Err(self.jvm.explain_loss().await);
            };
            let mut rest = &frame[..];
            while let (start, Some(record)) = (frame.len() - rest.len(), Record::read(&mut rest)) {
                match record {
                    Record::Crash(_, trace) => return Err(trace),
                    Record::Done => {
                        self.early.extend(
                            [frame.slice(..start), frame.slice_ref(rest)]
                                .into_iter()
                                .filter(|it| !it.is_empty()),
                        );
                        return Ok(());
                    }
                    _ => {}
                }
            }
            self.early.push_back(frame);
        }
    }

    pub async fn readable(&mut self) {
        if self.early.is_empty() {
            self.connection.readable().await;
        }
    }

    /// The next frame, if it has come.
    pub async fn take(&mut self) -> Result<Option<Bytes>, Fault> {
        match self.early.pop_front().or_else(|| self.connection.take()) {
            None if self.connection.is_lost() => Err(Fault::Crashed(self.jvm.explain_loss().await)),
            frame => Ok(frame),
        }
    }

    /// Adds an emitted row to `out`, if it fits its stream's fields.
    pub fn emit(
        &self,
        (stream, task): (u32, Option<u32>),
        anchors: Anchors,
        row: &[u8],
        out: &mut Output,
    ) -> Result<(), String> {
        let fields = &self
            .opening
            .setup
            .streams
            .get(stream as usize)
            .ok_or("it emitted on no stream")?
            .fields;
        let start = out.rows.len();
        if check_row(row, fields) == Ok(row.len()) {
            out.rows.extend_from_slice(row);
        } else {
            convert_numbers(&mut Reader::new(row), fields, &mut out.rows).ok();
            if let Err(error) = check_row(&out.rows[start..], fields) {
                out.rows.truncate(start);
                return Err(format!(
                    "it emitted a tuple that does not fit its stream: {}",
                    error.explain(fields)
                ));
            }
        }
        if task.is_none() {
            out.cover_last_row(stream, anchors);
        } else {
            out.ends.push(out.rows.len() as u32);
            out.actions.push(Action::Emit(Emit { stream, count: 1, anchors, task }));
        }
        Ok(())
    }
}

pub fn next_record<'a>(frame: &mut &'a [u8]) -> Result<Option<Record<'a>>, Fault> {
    let damaged = || Fault::Crashed("its JVM has sent a damaged frame".into());
    (!frame.is_empty()).then(|| Record::read(frame).ok_or_else(damaged)).transpose()
}

/// Takes a record that means the same from a spout as from a bolt.
pub fn take_report(record: Record<'_>, out: &mut Output) {
    match record {
        Record::Error(error) => out.errors.push(error),
        Record::Metrics(metrics) => out.metrics = Some(metrics),
        Record::Reply(address, result) => match address.parse() {
            Ok(address) => {
                let mut answer = Vec::new();
                Value::map([("result", result.into())]).encode(&mut answer);
                out.replies.push((address, answer));
            }
            Err(error) => out.errors.push(error),
        },
        _ => {}
    }
}
