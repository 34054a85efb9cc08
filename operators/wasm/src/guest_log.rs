//! What a guest prints and logs, on its way to Gale's log.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use gale_operator::TaskLog;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::bindings::gale::guest::log::Level;

/// Longer lines are cut, or broken if they were printed.
const LINE_BYTES: usize = TaskLog::LINE_BYTES;

#[derive(Clone, Copy, Debug)]
pub enum Pipe {
    Stdout,
    Stderr,
}

/// One task's log. It outlives the task's instances, so that crashing does not reset its budget.
#[derive(Clone, Debug)]
pub struct GuestLog(Arc<Mutex<LogBuffers>>);

#[derive(Debug)]
struct LogBuffers {
    log: TaskLog,
    /// The line that is being printed.
    stdout: Vec<u8>,
    /// Standard error is buffered until the call ends, because only there does a guest say why it
    /// is about to trap.
    stderr: Vec<u8>,
}

impl GuestLog {
    pub fn new(task: String) -> Self {
        let state = LogBuffers { log: TaskLog::new(task), stdout: Vec::new(), stderr: Vec::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn write(&self, level: Level, message: &str) {
        let level = match level {
            Level::Debug => tracing::Level::DEBUG,
            Level::Info => tracing::Level::INFO,
            Level::Warn => tracing::Level::WARN,
            Level::Error => tracing::Level::ERROR,
        };
        self.lock().log.line(level, message.as_bytes());
    }

    pub fn pipe(&self, pipe: Pipe) -> impl StdoutStream + 'static {
        Printer(self.clone(), pipe)
    }

    /// Logs whatever the call has left in the buffers.
    pub fn end_call(&self) {
        let mut state = self.lock();
        state.flush(Pipe::Stdout, usize::MAX);
        state.flush(Pipe::Stderr, usize::MAX);
    }

    /// Takes the report of a panic out of what the call printed, if there is one.
    pub fn take_panic(&self) -> Option<String> {
        let stderr = &mut self.lock().stderr;
        let text = String::from_utf8_lossy(stderr).into_owned();
        let Some(report) = text.rfind("panicked at ") else {
            // Looks for the report of a Go guest. Its stack traces are left for the log.
            let is_report =
                |line: &&str| ["panic: ", "fatal error: "].iter().any(|it| line.starts_with(it));
            return text.lines().find(is_report).map(str::to_owned);
        };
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

    fn lock(&self) -> MutexGuard<'_, LogBuffers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LogBuffers {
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
            self.log.line(tracing::Level::INFO, line);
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
