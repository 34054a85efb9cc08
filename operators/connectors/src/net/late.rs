//! Dead letters for what a destination refuses at a commit, when its tuples are long gone.

use gale_operator::{Output, TaskLog};
use gale_tuple::abi::Setup;
use tracing::Level;

use crate::format::printable;

/// With more than this waiting, a record is only logged.
const MAX_BYTES: usize = 64 << 20;

/// They leave with the next `wake`. The topology may end or crash first, so each is also logged.
pub struct LateLetters {
    /// Each one's record, origin and cause.
    waiting: Vec<(Vec<u8>, String, String)>,
    bytes: usize,
    log: TaskLog,
}

impl LateLetters {
    pub fn new(setup: &Setup) -> Self {
        let log = TaskLog::new(format!("{}[{}]", setup.component, setup.task));
        Self { waiting: Vec::new(), bytes: 0, log }
    }

    pub fn add(&mut self, record: &[u8], origin: String, cause: String) {
        let text = String::from_utf8_lossy(&record[..record.len().min(TaskLog::LINE_BYTES)]);
        let line = format!("{origin}: refused at commit: {cause:.500}: {}", text.trim_end());
        self.log.line(Level::ERROR, printable(&line).as_bytes());
        if self.bytes < MAX_BYTES {
            self.bytes += record.len() + origin.len() + cause.len();
            self.waiting.push((record.into(), origin, cause));
        }
    }

    pub async fn ready(&self) {
        if self.waiting.is_empty() {
            std::future::pending().await
        }
    }

    pub fn send(&mut self, out: &mut Output) {
        self.bytes = 0;
        for (record, origin, cause) in std::mem::take(&mut self.waiting) {
            out.unreadable(&record, origin, format!("refused at commit: {cause}"));
        }
    }
}
