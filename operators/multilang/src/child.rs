//! Sends messages to one child process, and receives its messages.

use std::future::ready;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use gale_operator::{Fault, TaskLog};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Level;

use super::frames::{END, Frames};
use super::message::Message;
use super::process::Process;
use super::stderr::{FLOOD_MIB, Stderr};
use super::{Launch, handshake};

/// A child may take at least this long to start, which may include loading a model.
const START_TIME: Duration = Duration::from_secs(60);

/// How far apart a child's exit and the end of its output may be.
const EXIT_TIME: Duration = Duration::from_secs(2);

/// How much of each end of a long `error` is kept. A traceback has its cause last.
const ERROR_END_BYTES: usize = 1500;

/// A running child. Writing and reading go on together, so that neither side can block the other on
/// a full pipe.
pub struct Child {
    process: Process,
    stdin: Option<ChildStdin>,
    stdout: ChildStdout,
    stderr: Stderr,
    /// The bytes for the child's standard input. Those before `written` have been sent.
    outgoing: Vec<u8>,
    written: usize,
    frames: Frames,
    /// The next message, or a description of how the child broke the protocol.
    next: Option<Result<Message, String>>,
    /// The last line of stray text since the child's last message.
    printed: String,
    exited: Option<Instant>,
    has_closed: bool,
    /// The component's `limits.tuple`, which applies from the child's first `sync`.
    limit: Duration,
    has_synced: bool,
    /// The child's latest `error`, and whether a `sync` has followed it. It is cleared once the
    /// child goes on working.
    error: Option<(String, bool)>,
    is_stdin_closed: bool,
    log: TaskLog,
}

/// Why no more messages can come from a child.
#[derive(Debug)]
pub enum ChildFailure {
    Closed,
    TimedOut(Duration),
    /// What the child did that the protocol does not allow.
    ProtocolError(String),
}

/// How a child ended.
pub struct ExitReport {
    /// Whether the child exited with status 0, and not straight after an `error`.
    pub is_clean: bool,
    pub fault: Fault,
}

impl Child {
    /// Returns once the child has answered the handshake.
    pub async fn start(launch: &Launch) -> Result<Self, Fault> {
        let (process, (stdin, stdout, stderr)) =
            Process::start(&launch.opening, &launch.shell, |_, _| {})
                .await
                .map_err(Fault::Fatal)?;
        let handshake = handshake::write(launch, &process.pid_folder()).map_err(Fault::Fatal)?;
        let mut child = Self {
            process,
            stdin: Some(stdin),
            stdout,
            stderr: Stderr::follow(stderr, launch.log.clone()),
            outgoing: Vec::new(),
            written: 0,
            frames: Frames::default(),
            next: None,
            printed: String::new(),
            exited: None,
            has_closed: false,
            limit: launch.shell.time,
            has_synced: false,
            error: None,
            is_stdin_closed: false,
            log: launch.log.clone(),
        };
        child.send(&handshake);
        let answer = timeout(child.time_limit(), async {
            loop {
                match child.receive().await? {
                    Message::Pid => return Ok(()),
                    Message::Log(..) | Message::Error(_) => {}
                    _ => {
                        return Err(ChildFailure::ProtocolError(
                            "did not answer the handshake with `pid`".into(),
                        ));
                    }
                }
            }
        });
        match answer.await.unwrap_or_else(|_| Err(ChildFailure::TimedOut(child.time_limit()))) {
            Ok(()) => Ok(child),
            Err(failure) => Err(child.reap(failure).await.fault),
        }
    }

    /// Queues a message. The bytes are written while the task waits for the child's output.
    pub fn send(&mut self, json: &[u8]) {
        if self.stdin.is_some() {
            self.outgoing.drain(..std::mem::take(&mut self.written));
            self.outgoing.extend_from_slice(json);
            self.outgoing.extend_from_slice(END);
        }
    }

    /// Closing standard input is how multilang tells a child that its host has gone.
    pub fn close_stdin(&mut self) {
        (self.stdin, self.is_stdin_closed) = (None, true);
    }

    /// Waits until `receive` would return at once. The future may be dropped at any point.
    pub async fn wait_for_output(&mut self) {
        while !self.has_next() && !self.has_closed {
            let unwritten = &self.outgoing[self.written..];
            let stdin = self.stdin.as_mut().filter(|_| !unwritten.is_empty());
            let write = async { Some(stdin?.write(unwritten).await) };
            let last_chance = async {
                sleep_until(self.exited? + EXIT_TIME).await;
                Some(())
            };
            let (mut has_exited, is_running) = (false, self.exited.is_none());
            tokio::select! {
                biased;
                Some(written) = write => match written {
                    Ok(count @ 1..) => self.written += count,
                    // The child's exit or its timeout will tell why the write failed.
                    _ => self.stdin = None,
                },
                read = self.stdout.read_buf(self.frames.space()) => {
                    self.has_closed = !matches!(read, Ok(1..));
                }
                _ = self.process.exit(), if is_running => has_exited = true,
                Some(()) = last_chance => self.has_closed = true,
            }
            if self.has_closed {
                // The child's last line needs no line end.
                self.frames.space().push(b'\n');
            }
            if has_exited {
                // Processes that the child started may be keeping its output open.
                self.process.kill();
                self.exited = Some(Instant::now());
            }
        }
    }

    /// Goes through what has been read as far as the next message, and logs any stray text.
    fn has_next(&mut self) -> bool {
        let Self { frames, next, printed, log, .. } = self;
        while next.is_none() {
            while let Some(line) = frames.take_stray() {
                print(log, &String::from_utf8_lossy(line), printed);
            }
            let Some(frame) = frames.take() else { return false };
            let parse = |frame| Message::parse(frame, |line| print(log, line, printed));
            *next = frame.and_then(parse).transpose();
        }
        true
    }

    /// Whether `receive` would return at once.
    pub async fn has_message(&mut self) -> bool {
        tokio::select! {
            biased;
            () = self.wait_for_output() => true,
            () = ready(()) => false,
        }
    }

    /// The next message, which has been logged if it is for the log. Any message shows that the
    /// child is alive, so one with a long queue is never taken for hung. The future may be dropped
    /// at any point.
    pub async fn receive(&mut self) -> Result<Message, ChildFailure> {
        let time_limit = self.time_limit();
        if !self.has_next() {
            let flood = self.stderr.flood();
            tokio::select! {
                biased;
                waited = timeout(time_limit, self.wait_for_output()) => waited.or(Err(ChildFailure::TimedOut(time_limit)))?,
                () = flood => {
                    let what = format!("flooded its standard error: {FLOOD_MIB} MiB, and no message");
                    return Err(ChildFailure::ProtocolError(what));
                }
            }
        }
        let mut message =
            self.next.take().ok_or(ChildFailure::Closed)?.map_err(ChildFailure::ProtocolError)?;
        self.printed.clear();
        match &mut message {
            Message::Log(level, text) => self.note(*level, text),
            Message::Error(text) => {
                abridge(text);
                self.note(Level::ERROR, text);
                self.error = Some((text.clone(), false));
            }
            Message::Sync => {
                self.has_synced = true;
                self.error = self.error.take().filter(|it| !it.1).map(|(text, _)| (text, true));
            }
            Message::Ack(_) => self.error = None,
            Message::Pid | Message::Emit(_) | Message::Fail(_) | Message::Unknown(_) => {}
        }
        Ok(message)
    }

    /// Kills what is left of the child's process group, and works out why the child ended.
    pub async fn reap(&mut self, failure: ChildFailure) -> ExitReport {
        let status = match failure {
            ChildFailure::Closed => timeout(EXIT_TIME, self.process.exit()).await.ok().flatten(),
            _ => None,
        };
        self.process.kill();
        let rest = self.frames.take_rest();
        String::from_utf8_lossy(&rest)
            .lines()
            .for_each(|line| print(&self.log, line, &mut self.printed));
        let what = match failure {
            ChildFailure::Closed => {
                status.map_or("closed its standard output".into(), describe_exit)
            }
            ChildFailure::TimedOut(time) if self.has_synced => {
                format!("hung: it sent nothing for {time:?} (`limits.tuple`)")
            }
            ChildFailure::TimedOut(time) => {
                format!("hung as it started: no `pid` or no `sync` in {time:?}")
            }
            ChildFailure::ProtocolError(what) => what,
        };
        let cause = match (&self.error, self.stderr.tail_after_exit().await) {
            (Some((error, _)), _) => format!("; its last error: {error}"),
            (None, words) if !words.is_empty() => format!("; its standard error ends: {words}"),
            (None, _) if !self.printed.is_empty() => {
                format!("; it last printed `{}`", self.printed)
            }
            (None, _) => String::new(),
        };
        let has_just_failed = matches!(self.error, Some((_, false)));
        ExitReport {
            is_clean: status.is_some_and(|status| status.success()) && !has_just_failed,
            fault: Fault::Crashed(format!("its process {what}{cause}")),
        }
    }

    fn time_limit(&self) -> Duration {
        if self.has_synced { self.limit } else { self.limit.max(START_TIME) }
    }

    fn note(&self, level: Level, text: &str) {
        // Libraries report the end of their input as trouble.
        let level = if self.is_stdin_closed { Level::DEBUG } else { level };
        // Lines that nobody sees must not use up the log's budget.
        if level != Level::DEBUG || tracing::enabled!(Level::DEBUG) {
            self.log.line(level, text.as_bytes());
        }
    }
}

/// Logs a line of standard output that is not a message, and keeps its start in `last`.
fn print(log: &TaskLog, line: &str, last: &mut String) {
    if !line.trim().is_empty() {
        log.line(Level::INFO, line.trim_end().as_bytes());
        *last = format!("{:.300}", line.trim());
    }
}

fn abridge(error: &mut String) {
    let head = error.floor_char_boundary(ERROR_END_BYTES);
    let tail = error.ceil_char_boundary(error.len().saturating_sub(ERROR_END_BYTES));
    if head < tail {
        error.replace_range(head..tail, " … ");
    }
}

fn describe_exit(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("was killed by signal {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}
