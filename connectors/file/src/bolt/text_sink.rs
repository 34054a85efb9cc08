//! The bolt behind `file` and `console`. It encodes tuples as text, and writes or stages the text.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use gale_formats::Writer;
use gale_operator::{Bolt, Committer, Fault, Inputs, Output, Refusals, SinkWriter, async_trait};
use gale_tuple::abi::Action;

/// Where the text goes. The methods may block.
pub trait Destination: Send + 'static {
    fn start(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Returns only once all of `text` has left this process.
    fn write(&mut self, text: &[u8]) -> Result<(), Fault>;

    /// Makes what has been written survive a loss of power.
    fn sync(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Makes a committable of `text`, without writing it. The call comes after an empty `write`,
    /// and must not block.
    fn stage(&mut self, text: Vec<u8>) -> Vec<u8> {
        text
    }

    /// Writes a committable from `stage`, except for any part that has been written already.
    fn commit(&mut self, staged: &[u8]) -> Result<(), Fault> {
        self.write(staged)
    }

    /// Whether some committed text cannot be read yet. Each checkpoint then gets a committable, even
    /// one with no text, so that a task which restores it with another path knows of that text.
    fn hides_rows(&self) -> bool {
        false
    }

    /// When the destination next wants `on_due` to be called, even if no text comes.
    fn due(&self) -> Option<Instant> {
        None
    }

    fn on_due(&mut self) -> Result<(), Fault> {
        self.close()
    }

    /// Runs when all the text so far has been written, and no more comes for now.
    fn close(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

/// Either writes each batch before `process` returns, so that nothing unwritten is ever acked, or
/// stages it for a commit.
pub struct TextSink<D> {
    writer: Box<dyn Writer>,
    shared: Arc<Shared<D>>,
    /// Present if text is kept back for a commit.
    staged: Option<Vec<u8>>,
    /// Whether the last flush has come, after which the destination is closed.
    is_ending: bool,
}

/// What a bolt and its committer both use, in turns.
struct Shared<D> {
    destination: Mutex<D>,
    /// How many committables have been taken and not yet committed.
    uncommitted: AtomicUsize,
    hides_rows: AtomicBool,
}

struct TextCommitter<D>(Arc<Shared<D>>);

impl<D: Destination> Shared<D> {
    fn lock(&self) -> MutexGuard<'_, D> {
        self.destination.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn off_thread(
        self: &Arc<Self>,
        work: impl FnOnce(&mut D) -> Result<(), Fault> + Send + 'static,
    ) -> Result<(), Fault> {
        let shared = Arc::clone(self);
        let work = move || {
            let mut destination = shared.lock();
            work(&mut destination)
                .inspect(|()| shared.hides_rows.store(destination.hides_rows(), Relaxed))
        };
        tokio::task::spawn_blocking(work).await.map_err(|error| Fault::Fatal(error.to_string()))?
    }
}

impl<D: Destination> TextSink<D> {
    pub fn new(writer: Box<dyn Writer>, destination: D, stages: bool) -> Self {
        let shared = Arc::new(Shared {
            destination: Mutex::new(destination),
            uncommitted: 0.into(),
            hides_rows: false.into(),
        });
        Self { writer, shared, staged: stages.then(Vec::new), is_ending: false }
    }

    fn is_committed(&self) -> bool {
        self.shared.uncommitted.load(Relaxed) == 0 && self.staged.as_ref().is_none_or(Vec::is_empty)
    }
}

#[async_trait]
impl<D: Destination> Bolt for TextSink<D> {
    async fn start(&mut self) -> Result<(), Fault> {
        self.shared.off_thread(D::start).await
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let mut text = Vec::with_capacity(inputs.rows.len() * 2);
        self.is_ending = false;
        self.writer.prepare(inputs);
        for (id, input, row) in inputs.iter() {
            let start = text.len();
            if let Err(error) = self.writer.write(input, row, &mut text) {
                text.truncate(start);
                out.actions.push(Action::Reject(id, error.into()));
            }
        }
        match &mut self.staged {
            Some(staged) => staged.append(&mut text),
            None => self.shared.off_thread(move |destination| destination.write(&text)).await?,
        }
        Ok(())
    }

    async fn flush(&mut self, _out: &mut Output) -> Result<(), Fault> {
        if self.staged.is_some() { Ok(()) } else { self.shared.off_thread(D::sync).await }
    }

    async fn last_flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.is_ending = true;
        self.flush(out).await?;
        if self.is_committed() { self.shared.off_thread(D::close).await } else { Ok(()) }
    }

    async fn ready(&mut self) {
        let due = self.is_committed().then(|| self.shared.lock().due()).flatten();
        match due {
            Some(due) => tokio::time::sleep_until(due.into()).await,
            None => std::future::pending().await,
        }
    }

    async fn wake(&mut self, _out: &mut Output) -> Result<(), Fault> {
        let is_committed = self.is_committed();
        self.shared
            .off_thread(move |destination| match destination.due() {
                Some(due) if is_committed && due <= Instant::now() => destination.on_due(),
                _ => Ok(()),
            })
            .await
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    fn sink_writer(&mut self) -> Option<&mut dyn SinkWriter> {
        Some(self)
    }
}

/// The bolt waits for commits, because a committable names the offset at which the file will then end.
impl<D: Destination> SinkWriter for TextSink<D> {
    fn staged_bytes(&self) -> usize {
        let reminder = !self.is_ending
            && self.shared.hides_rows.load(Relaxed)
            && self.shared.uncommitted.load(Relaxed) == 0;
        self.staged.as_ref().map_or(0, |text| text.len().max(reminder.into()))
    }

    fn take_staged(&mut self) -> Vec<u8> {
        let text = self.staged.as_mut().map(std::mem::take).unwrap_or_default();
        self.shared.uncommitted.fetch_add(1, Relaxed);
        self.shared.lock().stage(text)
    }

    fn committer(&mut self) -> Box<dyn Committer> {
        Box::new(TextCommitter(Arc::clone(&self.shared)))
    }
}

#[async_trait]
impl<D: Destination> Committer for TextCommitter<D> {
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        self.0.off_thread(|destination| destination.write(&[])).await
    }

    async fn commit(&mut self, staged: Bytes) -> Result<Refusals, Fault> {
        self.0.off_thread(move |destination| destination.commit(&staged)).await?;
        // An earlier task's committables are not counted. They are all committed before this task
        // has any of its own.
        self.0.uncommitted.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).ok();
        Ok(Refusals::default())
    }

    async fn close(&mut self) -> Result<(), Fault> {
        self.0.off_thread(D::close).await
    }
}

#[derive(Default)]
pub struct Stdout {
    /// The header line, which is written when the bolt starts.
    pub header: Vec<u8>,
}

impl Destination for Stdout {
    fn start(&mut self) -> Result<(), Fault> {
        let header = std::mem::take(&mut self.header);
        self.write(&header)
    }

    fn write(&mut self, text: &[u8]) -> Result<(), Fault> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(text).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Fault::ReaderLeft,
            _ => Fault::Fatal(format!("cannot write to standard output: {error}")),
        })
    }
}
