//! The records that one call has changed, as they were before. A call may clear a list that is
//! larger than memory, so the older part of a long log waits in a file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::{Budget, files};

/// The most that the log keeps in memory once it is asked to spill.
const MEMORY_BYTES: u64 = 1 << 20;

/// The length of a value that did not exist.
const ABSENT: u32 = u32::MAX;

/// Where changes are logged, if they may have to be undone.
pub type Undo<'a> = Option<&'a mut UndoLog>;

/// A record as it was before a change: its group's index, its key and its value.
pub type UndoRecord = (usize, Vec<u8>, Option<Vec<u8>>);

/// Each entry is a key, a value, their two lengths and the group's index, so it is read from its end.
#[derive(Debug, Default)]
pub struct UndoLog {
    newest: Vec<u8>,
    file: Option<File>,
    /// The length of each piece in `file`, and their sum.
    pieces: Vec<usize>,
    spilled_bytes: u64,
}

impl UndoLog {
    /// A place in the log, which grows with each entry.
    pub fn end(&self) -> u64 {
        self.spilled_bytes + self.newest.len() as u64
    }

    pub fn clear(&mut self) {
        self.newest.clear();
        self.pieces.clear();
        (self.file, self.spilled_bytes) = (None, 0);
    }

    /// Returns the size of the entry.
    pub fn push(&mut self, group: usize, key: &[u8], value: Option<&[u8]>) -> usize {
        let start = self.newest.len();
        self.newest.extend_from_slice(key);
        self.newest.extend_from_slice(value.unwrap_or_default());
        for number in [key.len() as u32, value.map_or(ABSENT, |it| it.len() as u32), group as u32] {
            self.newest.extend_from_slice(&number.to_le_bytes());
        }
        self.newest.len() - start
    }

    pub fn spill(&mut self, budget: &Budget) -> io::Result<()> {
        if self.newest.len() as u64 > MEMORY_BYTES.min(budget.limit / 4) {
            let file = self.file.take().map_or_else(|| budget.backend.new_file(), Ok)?;
            self.file.insert(file).write_all_at(&self.newest, self.spilled_bytes)?;
            self.spilled_bytes = self.end();
            self.pieces.push(self.newest.len());
            self.newest.clear();
        }
        Ok(())
    }

    /// Removes the last entry, which must exist.
    pub fn pop(&mut self) -> io::Result<UndoRecord> {
        if self.newest.is_empty()
            && let Some((file, length)) = self.file.as_ref().zip(self.pieces.pop())
        {
            self.spilled_bytes -= length as u64;
            self.newest.resize(length, 0);
            file.read_exact_at(&mut self.newest, self.spilled_bytes)?;
        }
        self.pop_newest().ok_or_else(files::damaged)
    }

    fn pop_newest(&mut self) -> Option<UndoRecord> {
        let mut take = |length| Some(self.newest.split_off(self.newest.len().checked_sub(length)?));
        let mut number = || Some(u32::from_le_bytes(take(4)?.try_into().ok()?));
        let (group, value_length, key_length) = (number()?, number()?, number()?);
        let value = if value_length == ABSENT { None } else { Some(take(value_length as usize)?) };
        Some((group as usize, take(key_length as usize)?, value))
    }
}
