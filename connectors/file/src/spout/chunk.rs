//! The events that the reader thread sends to its spout task, most of them chunks of rows.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::{Fault, SplitChange};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;
use tokio::sync::oneshot;

use super::position::entry::{Change, Entry, Key};
use super::position::{Cursor, FilePosition};

/// A chunk is sent once it has this many bytes.
const CHUNK_BYTES: usize = 128 << 10;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

#[expect(clippy::large_enum_variant, reason = "nearly every event is a chunk")]
pub enum ReaderEvent {
    Chunk(Chunk),
    /// Changes to the journal that belong together: no saved position may have only some of them.
    Changes(Vec<Change>),
    /// The whole journal so far is now stored in these blobs.
    JournalStored(Vec<String>),
    /// Changes to the splits of a folder, under event time.
    Splits(Vec<SplitChange>),
    /// Everything that the followed files held at this moment has been sent.
    CaughtUp(Instant),
    /// The bucket cannot be reached, and the thread tries again by itself.
    Outage(String),
    End(Result<(), String>),
}

/// Records of one file, in order.
#[derive(Default)]
pub struct Chunk {
    pub name: Arc<str>,
    /// In a folder under event time, the file's name before any rotation.
    pub split: Option<Arc<str>>,
    /// The file's entry in the journal, if there is a journal. The entry's position moves as the
    /// records are emitted.
    pub entry: Option<(Key, Entry)>,
    /// The file's position after the last record.
    pub position: FilePosition,
    pub rows: Vec<u8>,
    pub records: VecDeque<Record>,
    /// For each record that has no row: its bytes, the cause, and whether it is over the size limit.
    pub unread: VecDeque<(Vec<u8>, String, bool)>,
    unread_bytes: usize,
}

pub struct Record {
    pub row_bytes: u32,
    /// The line on which the record begins, or 0 for an error about a whole file.
    pub line: i64,
    pub after: Cursor,
}

/// The reader thread's end of the channel to the task, with the chunk that it is filling.
pub struct EventSender {
    pub chunk: Chunk,
    /// How many bytes of `chunk.rows` belong to the records added so far.
    covered: usize,
    /// This is `None` when only the first record is wanted. The first attempt to send then stops
    /// the scan.
    sender: Option<Sender<ReaderEvent>>,
    full_bytes: usize,
}

impl EventSender {
    pub fn new(sender: Sender<ReaderEvent>) -> Self {
        Self { chunk: Chunk::default(), covered: 0, sender: Some(sender), full_bytes: CHUNK_BYTES }
    }

    pub fn for_first_record() -> Self {
        Self { chunk: Chunk::default(), covered: 0, sender: None, full_bytes: 1 }
    }

    pub fn is_delivered(&self) -> bool {
        self.sender.is_some()
    }

    pub fn is_closed(&self) -> bool {
        self.sender.as_ref().is_some_and(Sender::is_closed)
    }

    /// Runs a request, and gives up if the spout has gone.
    pub fn wait<T: Send + 'static>(
        &self,
        runtime: &Handle,
        request: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        let ((answer, answered), sender) =
            (oneshot::channel(), self.sender.clone().ok_or(io::ErrorKind::BrokenPipe)?);
        runtime.spawn(async move {
            tokio::select! {
                result = request => drop(answer.send(result)),
                () = sender.closed() => {}
            }
        });
        answered.blocking_recv().map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Repeats a request for as long as it meets an outage, and tells the spout of that.
    pub fn retry<T: Send + 'static, F>(
        &self,
        runtime: &Handle,
        mut request: impl FnMut() -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = Result<T, Fault>> + Send + 'static,
    {
        loop {
            match self.wait(runtime, request())? {
                // If the channel is not empty, the task has other work, and hears of the next try.
                Err(Fault::Retry(cause))
                    if self
                        .sender
                        .as_ref()
                        .is_some_and(|it| it.capacity() == it.max_capacity()) =>
                {
                    self.send_event(ReaderEvent::Outage(cause))?
                }
                Err(Fault::Retry(_)) => {}
                result => return result.map_err(io::Error::other),
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    /// Adds the row that has been appended to `chunk.rows`.
    #[inline]
    pub fn add_row(&mut self, line: i64, after: Cursor) {
        let end = self.chunk.rows.len();
        let row_bytes = (end - std::mem::replace(&mut self.covered, end)) as u32;
        self.chunk.records.push_back(Record { row_bytes, line, after });
    }

    pub fn add_unread(&mut self, line: i64, after: Cursor, raw: Vec<u8>, error: String) {
        self.chunk.unread_bytes += raw.len() + error.len();
        self.chunk.records.push_back(Record { row_bytes: 0, line, after });
        self.chunk.unread.push_back((raw, error, false));
    }

    /// Adds a record that is over the size limit. `sample` is its first bytes.
    pub fn add_too_large(&mut self, line: i64, after: Cursor, sample: Vec<u8>, error: String) {
        self.add_unread(line, after, sample, error);
        if let Some((.., is_too_large)) = self.chunk.unread.back_mut() {
            *is_too_large = true;
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.covered + self.chunk.unread_bytes >= self.full_bytes
    }

    /// Sends the chunk so far, which ends at `position`. This blocks while the spout is behind.
    pub fn send(&mut self, position: FilePosition) -> io::Result<()> {
        if !self.is_delivered() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let Chunk { name, split, entry, records, .. } = &self.chunk;
        let (rows, records) = (
            Vec::with_capacity(self.covered + self.covered / 8),
            VecDeque::with_capacity(records.len() + records.len() / 8),
        );
        let (name, split) = (name.clone(), split.clone());
        let next = Chunk { name, split, entry: entry.clone(), rows, records, ..Chunk::default() };
        let chunk = Chunk { position, ..std::mem::replace(&mut self.chunk, next) };
        self.covered = 0;
        self.send_event(ReaderEvent::Chunk(chunk))
    }

    pub fn send_event(&self, event: ReaderEvent) -> io::Result<()> {
        let sent = self.sender.as_ref().and_then(|sender| sender.blocking_send(event).ok());
        sent.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }
}
