//! A child's standard error, which is always read, since a full pipe would block the child.

use std::future::pending;
use std::time::Duration;

use gale_operator::TaskLog;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::Level;

/// How much of the end is kept for the message about a crash.
const TAIL_BYTES: usize = 1500;

/// A process that has left the child's group may keep the pipe open for good.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// This many MiB with no message in between is a flood.
pub const FLOOD_MIB: u64 = 64;

#[derive(Default)]
struct Captured {
    bytes: u64,
    tail: Vec<u8>,
}

pub struct Stderr(watch::Receiver<Captured>);

impl Stderr {
    /// Logs the pipe's lines until the pipe closes.
    pub fn follow(pipe: ChildStderr, log: TaskLog) -> Self {
        let (captured, receiver) = watch::channel(Captured::default());
        tokio::spawn(async move {
            let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
            let longest = TaskLog::LINE_BYTES as u64;
            while let Ok(1..) = (&mut pipe).take(longest).read_until(b'\n', &mut line).await {
                // Once its task has ended, a child only complains that its pipes have closed.
                let level = if captured.is_closed() { Level::DEBUG } else { Level::INFO };
                if !line.trim_ascii().is_empty() {
                    log.line(level, line.trim_ascii_end());
                }
                captured.send_modify(|Captured { bytes, tail }| {
                    *bytes += line.len() as u64;
                    tail.append(&mut line);
                    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
                });
            }
        });
        Self(receiver)
    }

    /// Resolves if what the child writes from now on amounts to a flood.
    pub fn flood(&self) -> impl Future<Output = ()> + use<> {
        let mut captured = self.0.clone();
        let limit = captured.borrow().bytes + (FLOOD_MIB << 20);
        async move {
            if captured.wait_for(|it| it.bytes > limit).await.is_err() {
                pending().await
            }
        }
    }

    /// The end of what the child wrote. Call this once the child has exited.
    pub async fn tail_after_exit(&mut self) -> String {
        timeout(CLOSING_TIME, async { while self.0.changed().await.is_ok() {} }).await.ok();
        let tail = &self.0.borrow().tail;
        let text = String::from_utf8_lossy(tail.trim_ascii());
        let whole_lines = text.split_once('\n').filter(|_| tail.len() == TAIL_BYTES);
        whole_lines.map_or(&*text, |(_, rest)| rest).into()
    }
}
