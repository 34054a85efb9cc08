//! What the thread that reads hands to its spout.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use tokio::sync::mpsc::Sender;

use super::position::{Mark, Place};

/// A chunk leaves once it has this much.
const CHUNK_BYTES: usize = 128 << 10;

pub enum News {
    Chunk(Chunk),
    /// The file with this id is gone.
    Gone(i64),
    End(Result<(), String>),
}

/// Records of one file, in order.
#[derive(Default)]
pub struct Chunk {
    pub name: Arc<str>,
    pub id: i64,
    /// Where the file stands after all of them.
    pub mark: Mark,
    pub rows: Vec<u8>,
    pub records: VecDeque<Record>,
    /// The bytes and the cause of each record that has no row.
    pub unread: VecDeque<(Vec<u8>, String)>,
    unread_bytes: usize,
}

pub struct Record {
    pub row_bytes: u32,
    /// The line that it begins in; 0 for what is wrong with a whole file.
    pub line: i64,
    pub after: Place,
}

pub struct Outbox {
    pub chunk: Chunk,
    /// How much of `chunk.rows` belongs to its records.
    covered: usize,
    sender: Sender<News>,
}

impl Outbox {
    pub fn new(sender: Sender<News>) -> Self {
        Self { chunk: Chunk::default(), covered: 0, sender }
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// Adds the row that has been appended to `chunk.rows`.
    #[inline]
    pub fn add_row(&mut self, line: i64, after: Place) {
        let end = self.chunk.rows.len();
        let row_bytes = (end - std::mem::replace(&mut self.covered, end)) as u32;
        self.chunk.records.push_back(Record { row_bytes, line, after });
    }

    pub fn add_unread(&mut self, line: i64, after: Place, raw: Vec<u8>, error: String) {
        self.chunk.unread_bytes += raw.len() + error.len();
        self.chunk.records.push_back(Record { row_bytes: 0, line, after });
        self.chunk.unread.push_back((raw, error));
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.covered + self.chunk.unread_bytes >= CHUNK_BYTES
    }

    /// Sends what it has, and `mark`. It waits while the spout is behind.
    pub fn send(&mut self, mark: Mark) -> io::Result<()> {
        let Chunk { name, id, records, .. } = &self.chunk;
        let (rows, records) = (
            Vec::with_capacity(self.covered + self.covered / 8),
            VecDeque::with_capacity(records.len() + records.len() / 8),
        );
        let next = Chunk { name: name.clone(), id: *id, rows, records, ..Chunk::default() };
        let chunk = Chunk { mark, ..std::mem::replace(&mut self.chunk, next) };
        self.covered = 0;
        self.tell(News::Chunk(chunk))
    }

    pub fn tell(&self, news: News) -> io::Result<()> {
        self.sender.blocking_send(news).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
