//! A child's standard error, which is always read, since a full pipe would block the child.

use std::time::Duration;

use gale_operator::TaskLog;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::Level;

/// How much is kept for the message about a crash.
const TAIL_BYTES: usize = 1500;

/// A process that has left the child's group may keep the pipe open for good.
const CLOSING_TIME: Duration = Duration::from_secs(1);

pub struct Stderr(watch::Receiver<Vec<u8>>);

impl Stderr {
    /// Logs its lines until it closes.
    pub fn follow(pipe: ChildStderr, log: TaskLog) -> Self {
        let (tail, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
            let longest = TaskLog::LINE_BYTES as u64;
            while let Ok(1..) = (&mut pipe).take(longest).read_until(b'\n', &mut line).await {
                // Once its task has left, a child only complains that its pipes have closed.
                let level = if tail.is_closed() { Level::DEBUG } else { Level::INFO };
                if !line.trim_ascii().is_empty() {
                    log.line(level, line.trim_ascii_end());
                }
                tail.send_modify(|tail| {
                    tail.append(&mut line);
                    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
                });
            }
        });
        Self(receiver)
    }

    /// The end of what a child that is gone has written.
    pub async fn last_words(&mut self) -> String {
        timeout(CLOSING_TIME, async { while self.0.changed().await.is_ok() {} }).await.ok();
        let tail = self.0.borrow();
        let text = String::from_utf8_lossy(tail.trim_ascii());
        let whole_lines = text.split_once('\n').filter(|_| tail.len() == TAIL_BYTES);
        whole_lines.map_or(&*text, |(_, rest)| rest).into()
    }
}
