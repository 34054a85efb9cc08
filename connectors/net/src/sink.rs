//! The sink behind the `http` and `socket` bolts. Neither protocol has transactions, so a commit
//! that is repeated after a crash sends its records again.

use std::sync::Arc;

use bytes::Bytes;
use gale_connector::sink::{Commit, Progress, Sink, SinkBolt, SinkCommitter};
use gale_formats::Writer;
use gale_operator::{Fault, Inputs, Operator, Refused, async_trait};
use gale_tuple::Row;
use tokio::sync::Mutex;

use crate::records::Records;

/// The protocol that carries records to a peer.
#[async_trait]
pub trait Transport: Send + 'static {
    /// Whether `send` can refuse single records.
    const MAY_REFUSE: bool;

    /// The peer's host and port.
    fn destination(&self) -> String;

    /// Sends the records from `progress.done` on, and keeps `progress` true even if it fails.
    async fn send(&mut self, records: &Records, progress: &mut Progress) -> Result<(), Fault>;

    /// Runs when all records have been sent. The process may exit afterwards.
    async fn close(&mut self) {}
}

pub fn bolt(writer: Box<dyn Writer>, transport: impl Transport, stages: bool) -> Operator {
    let transport = Arc::new(Mutex::new(transport));
    Operator::Bolt(Box::new(SinkBolt::new(NetSink { writer, transport }, stages)))
}

struct NetSink<T> {
    writer: Box<dyn Writer>,
    transport: Arc<Mutex<T>>,
}

pub struct NetCommitter<T>(Arc<Mutex<T>>);

#[async_trait]
impl<T: Transport> Sink for NetSink<T> {
    type Batch = Records;
    type Committer = NetCommitter<T>;

    const IS_TRANSACTIONAL: bool = false;

    async fn prepare_to_encode(&mut self, inputs: &Inputs<'_>) -> Result<(), Fault> {
        self.writer.prepare(inputs);
        Ok(())
    }

    #[inline]
    fn encode(&mut self, input: usize, row: Row<'_>, batch: &mut Records) -> Result<(), String> {
        batch.push(|text| self.writer.write(input, row, text))
    }

    async fn send(&mut self, batch: Records, progress: &mut Progress) -> Result<(), Fault> {
        self.transport.lock().await.send(&batch, progress).await
    }

    fn staged_bytes(staged: &Records) -> usize {
        staged.encoded_bytes()
    }

    fn to_committable(&self, staged: &Records, _sequence: i64) -> Vec<u8> {
        staged.encode()
    }

    fn committer(&self) -> NetCommitter<T> {
        NetCommitter(Arc::clone(&self.transport))
    }
}

#[async_trait]
impl<T: Transport> SinkCommitter for NetCommitter<T> {
    fn may_refuse(&self) -> bool {
        T::MAY_REFUSE
    }

    async fn commit(
        &mut self,
        committable: Bytes,
        progress: &mut Progress<Refused>,
    ) -> Result<Commit, Fault> {
        let records = Records::decode(&committable).map_err(Fault::Fatal)?;
        let mut sent = Progress::starting_at(progress.done);
        let mut transport = self.0.lock().await;
        let result = transport.send(&records, &mut sent).await;
        progress.done = sent.done;
        progress.refused.extend(sent.refused.into_iter().map(|(index, error)| Refused {
            destination: transport.destination(),
            error,
            parts: Vec::new(),
            raw: records.text(index..index + 1).into(),
        }));
        result.map(|()| Commit::Done)
    }

    async fn close(&mut self) {
        self.0.lock().await.close().await;
    }
}
