//! What a guest prints and logs, on its way to Gale's log.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::bindings::gale::guest::log::Level;

/// A task may log this many lines at once, and from then on this many a second.
const BURST_LINES: f64 = 1000.0;
const LINES_PER_SECOND: f64 = 100.0;

/// Longer lines are cut, or broken if they were printed.
const LINE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub enum Pipe {
    Stdout,
    Stderr,
}

/// One task's log. It outlives the task's instances, so that crashing does not reset its budget.
#[derive(Clone, Debug)]
pub struct GuestLog(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    task: String,
    /// The line that is being printed.
    stdout: Vec<u8>,
    /// Kept until the call ends, because only here does a guest say why it is about to trap.
    stderr: Vec<u8>,
    budget: f64,
    refilled: Instant,
    dropped: u64,
}

impl GuestLog {
    pub fn new(task: String) -> Self {
        let (stdout, stderr, refilled) = (Vec::new(), Vec::new(), Instant::now());
        Self(Arc::new(Mutex::new(State {
            task,
            stdout,
            stderr,
            budget: BURST_LINES,
            refilled,
            dropped: 0,
        })))
    }

    pub fn write(&self, level: Level, message: &str) {
        self.lock().line(level, message.as_bytes());
    }

    pub fn pipe(&self, pipe: Pipe) -> impl StdoutStream + 'static {
        Printer(self.clone(), pipe)
    }

    /// Logs what the call has left unsaid.
    pub fn end_call(&self) {
        let mut state = self.lock();
        state.flush(Pipe::Stdout, usize::MAX);
        state.flush(Pipe::Stderr, usize::MAX);
    }

    /// Takes the report of a panic out of what the call printed, if there is one.
    pub fn take_panic(&self) -> Option<String> {
        let stderr = &mut self.lock().stderr;
        let text = String::from_utf8_lossy(stderr).into_owned();
        let report = text.rfind("panicked at ")?;
        *stderr = text[..text[..report].rfind("thread '").unwrap_or(report)].trim_end().into();
        let lines = text[report..].lines().filter(|line| !line.starts_with("note: run with"));
        Some(lines.collect::<Vec<_>>().join(" "))
    }

    fn print(&self, pipe: Pipe, bytes: &[u8]) {
        let mut state = self.lock();
        for piece in bytes.chunks(LINE_BYTES) {
            state.buffer(pipe).extend_from_slice(piece);
            let buffer = state.buffer(pipe);
            let ready = match pipe {
                Pipe::Stdout => buffer.len(),
                Pipe::Stderr => buffer.len().saturating_sub(LINE_BYTES),
            };
            match buffer[..ready].iter().rposition(|&byte| byte == b'\n') {
                Some(newline) => state.flush(pipe, newline + 1),
                None if ready >= LINE_BYTES => state.flush(pipe, LINE_BYTES),
                None => {}
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn buffer(&mut self, pipe: Pipe) -> &mut Vec<u8> {
        match pipe {
            Pipe::Stdout => &mut self.stdout,
            Pipe::Stderr => &mut self.stderr,
        }
    }

    /// Logs up to `count` bytes from the front of a pipe's buffer.
    fn flush(&mut self, pipe: Pipe, count: usize) {
        let buffer = self.buffer(pipe);
        let text: Vec<u8> = buffer.drain(..count.min(buffer.len())).collect();
        for line in text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            self.line(Level::Info, line);
        }
    }

    fn line(&mut self, level: Level, text: &[u8]) {
        let waited = std::mem::replace(&mut self.refilled, Instant::now()).elapsed();
        self.budget = BURST_LINES.min(self.budget + waited.as_secs_f64() * LINES_PER_SECOND);
        // Once over budget it must save up, or a flood would alternate with notices about it.
        if self.budget < if self.dropped > 0 { LINES_PER_SECOND } else { 1.0 } {
            if self.dropped == 0 {
                tracing::warn!(task = self.task, "it logs too fast, so lines are being dropped");
            }
            self.dropped += 1;
            return;
        }
        self.report_dropped();
        self.budget -= 1.0;
        let (task, text) =
            (&self.task, String::from_utf8_lossy(&text[..text.len().min(LINE_BYTES)]));
        match level {
            Level::Debug => tracing::debug!(task, "{text}"),
            Level::Info => tracing::info!(task, "{text}"),
            Level::Warn => tracing::warn!(task, "{text}"),
            Level::Error => tracing::error!(task, "{text}"),
        }
    }

    fn report_dropped(&mut self) {
        if self.dropped > 0 {
            let dropped = std::mem::take(&mut self.dropped);
            tracing::warn!(task = self.task, "{dropped} lines of its log were dropped");
        }
    }
}

/// A guest's standard output or error. It never waits, so printing cannot stall a task.
#[derive(Clone)]
struct Printer(GuestLog, Pipe);

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {}
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.print(self.1, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

impl AsyncWrite for Printer {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.print(self.1, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
