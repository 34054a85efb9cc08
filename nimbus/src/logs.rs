//! The latest lines of each topology's log, in memory. They are sent again to a new leader.

use std::collections::{BTreeMap, VecDeque};

use gale_proto::{LogChunk, LogLine, wall_micros};

const MAX_BYTES: usize = 4 << 20;
const LINE_OVERHEAD: usize = 100;
const MAX_CURSORS: usize = 4096;

#[derive(Debug, Default)]
pub struct Log {
    lines: VecDeque<LogLine>,
    /// How many old lines have been dropped from the front.
    dropped: u64,
    bytes: usize,
    /// By worker slot id, the log file and the offset in it up to which lines have been received.
    cursors: BTreeMap<u64, (u64, u64)>,
}

/// The last lines that a search has found.
#[derive(Debug, Default)]
pub struct SearchResult {
    pub lines: Vec<LogLine>,
    /// How many more lines matched before `lines`.
    pub earlier: usize,
    /// How many lines the log has had, which is where the next search can begin.
    pub seen: u64,
    /// How many of the log's lines are no longer kept.
    pub dropped: u64,
}

impl Log {
    pub fn note(&mut self, text: String) {
        self.push(LogLine { time: wall_micros() as i64, source: "nimbus".into(), text });
    }

    pub fn add(&mut self, chunk: LogChunk) {
        if self.cursors.len() >= MAX_CURSORS {
            self.cursors.pop_first();
        }
        let slot_id = chunk.worker_slot.map_or(0, |worker_slot| worker_slot.id);
        for (line, end) in chunk.lines.into_iter().zip(chunk.ends) {
            let cursor = self.cursors.entry(slot_id).or_default();
            if cursor.0 != chunk.file || cursor.1 < end {
                *cursor = (chunk.file, end);
                self.push(line);
            }
        }
    }

    /// Returns the lines after the first `seen`, in order of time, and moves `seen` past them.
    pub fn read(&self, seen: &mut u64) -> Vec<LogLine> {
        let skip = seen.saturating_sub(self.dropped) as usize;
        let mut lines: Vec<LogLine> = self.lines.iter().skip(skip).cloned().collect();
        lines.sort_by_key(|line| line.time);
        *seen = self.dropped + self.lines.len() as u64;
        lines
    }

    /// Returns the last `limit` lines after the first `seen` that contain `text`, in upper or lower
    /// case.
    pub fn search(&self, seen: u64, text: &str, limit: usize) -> SearchResult {
        let (skip, text) = (seen.saturating_sub(self.dropped) as usize, text.to_lowercase());
        let fits = |line: &&LogLine| {
            text.is_empty()
                || format!("{} {}", line.source, line.text).to_lowercase().contains(&text)
        };
        let mut lines = Vec::from_iter(self.lines.iter().skip(skip).filter(fits));
        lines.sort_by_key(|line| line.time);
        let earlier = lines.len().saturating_sub(limit);
        SearchResult {
            lines: lines.drain(earlier..).cloned().collect(),
            earlier,
            seen: self.dropped + self.lines.len() as u64,
            dropped: self.dropped,
        }
    }

    pub fn clear(&mut self) {
        *self = Self { dropped: self.dropped + self.lines.len() as u64, ..Self::default() };
    }

    fn push(&mut self, line: LogLine) {
        self.bytes += line.text.len() + LINE_OVERHEAD;
        self.lines.push_back(line);
        while let Some(oldest) = self.lines.pop_front_if(|_| self.bytes > MAX_BYTES) {
            self.bytes -= oldest.text.len() + LINE_OVERHEAD;
            self.dropped += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunk(file: u64, ends: std::ops::Range<u64>) -> LogChunk {
        let line = |end| LogLine { time: end as i64, text: "x".repeat(1000), ..LogLine::default() };
        LogChunk {
            file,
            lines: ends.clone().map(line).collect(),
            ends: ends.collect(),
            ..LogChunk::default()
        }
    }

    #[test]
    fn lines_that_are_sent_again_are_kept_once_and_old_ones_give_way() {
        let (mut log, mut seen) = (Log::default(), 0);
        log.add(chunk(1, 1..4));
        log.add(chunk(1, 2..6));
        assert_eq!(log.read(&mut seen).len(), 5);
        log.add(chunk(2, 1..10_000));
        let lines = log.read(&mut seen);
        assert!((3000..4200).contains(&lines.len()) && lines.last().unwrap().time == 9999);
        assert_eq!(log.read(&mut seen), []);
    }
}
