//! What every bolt that writes text has in common.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use gale_operator::{Bolt, Fault, Inputs, Output, async_trait};
use gale_tuple::abi::Action;

use crate::format::Writer;

/// Where the text goes. Its methods may block.
pub trait Destination: Send + 'static {
    fn start(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Returns only once all of `text` has left this process.
    fn write(&mut self, text: &[u8]) -> Result<(), Fault>;

    /// Makes what was written last through a loss of power.
    fn sync(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

/// Writes each batch before it returns, so that nothing unwritten is ever acked.
pub struct Sink<D> {
    writer: Box<dyn Writer>,
    destination: Arc<Mutex<D>>,
}

impl<D: Destination> Sink<D> {
    pub fn new(writer: Box<dyn Writer>, destination: D) -> Self {
        Self { writer, destination: Arc::new(Mutex::new(destination)) }
    }

    async fn off_thread(
        &mut self,
        work: impl FnOnce(&mut D) -> Result<(), Fault> + Send + 'static,
    ) -> Result<(), Fault> {
        let destination = Arc::clone(&self.destination);
        let work = move || work(&mut destination.lock().unwrap_or_else(PoisonError::into_inner));
        tokio::task::spawn_blocking(work).await.map_err(|error| Fault::Fatal(error.to_string()))?
    }
}

#[async_trait]
impl<D: Destination> Bolt for Sink<D> {
    async fn start(&mut self) -> Result<(), Fault> {
        self.off_thread(D::start).await
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let mut text = Vec::with_capacity(inputs.rows.len() * 2);
        self.writer.prepare(inputs);
        for (id, input, row) in inputs.iter() {
            let start = text.len();
            if let Err(error) = self.writer.write(input, row, &mut text) {
                text.truncate(start);
                out.actions.push(Action::Reject(id, error.into()));
            }
        }
        self.off_thread(move |destination| destination.write(&text)).await
    }

    async fn flush(&mut self, _out: &mut Output) -> Result<(), Fault> {
        self.off_thread(D::sync).await
    }

    fn waits_on_outside(&self) -> bool {
        true
    }
}

pub struct Stdout;

impl Destination for Stdout {
    fn write(&mut self, text: &[u8]) -> Result<(), Fault> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(text).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Fault::ReaderLeft,
            _ => Fault::Fatal(format!("cannot write to standard output: {error}")),
        })
    }
}
