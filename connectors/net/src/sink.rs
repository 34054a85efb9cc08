//! The sink behind the `http` and `socket` bolts. Neither protocol has transactions, so a commit
//! that is repeated after a crash sends its records again.

use bytes::Bytes;
use gale_connector::sink::{Commit, Progress, Sink, SinkBolt};
use gale_formats::Writer;
use gale_operator::{Fault, Inputs, Operator, Refused, async_trait};
use gale_tuple::Row;

use crate::records::Records;

/// The protocol that carries records to a peer.
#[async_trait]
pub trait Transport: Send + 'static {
    /// The peer's host and port.
    fn destination(&self) -> String;

    /// Sends the records from `progress.done` on, and keeps `progress` true even if it fails.
    async fn send(&mut self, records: &Records, progress: &mut Progress) -> Result<(), Fault>;

    /// Whether `send` can refuse single records.
    fn may_refuse(&self) -> bool;

    /// Runs when all records have been sent. The process may exit afterwards.
    async fn close(&mut self) {}
}

pub fn bolt(writer: Box<dyn Writer>, transport: impl Transport, stages: bool) -> Operator {
    Operator::Bolt(Box::new(SinkBolt::new(NetSink { writer, transport }, stages)))
}

struct NetSink<T> {
    writer: Box<dyn Writer>,
    transport: T,
}

#[async_trait]
impl<T: Transport> Sink for NetSink<T> {
    type Batch = Records;

    const IS_TRANSACTIONAL: bool = false;

    fn may_refuse(&self) -> bool {
        self.transport.may_refuse()
    }

    async fn prepare_to_encode(&mut self, inputs: &Inputs<'_>) -> Result<(), Fault> {
        self.writer.prepare(inputs);
        Ok(())
    }

    #[inline]
    fn encode(&mut self, input: usize, row: Row<'_>, batch: &mut Records) -> Result<(), String> {
        batch.push(|text| self.writer.write(input, row, text))
    }

    async fn send(&mut self, batch: Records, progress: &mut Progress) -> Result<(), Fault> {
        self.transport.send(&batch, progress).await
    }

    fn staged_bytes(staged: &Records) -> usize {
        staged.encoded_bytes()
    }

    fn to_committable(&mut self, staged: Records, _sequence: i64) -> Vec<u8> {
        staged.encode()
    }

    async fn commit(
        &mut self,
        committable: Bytes,
        progress: &mut Progress<Refused>,
    ) -> Result<Commit, Fault> {
        let records = Records::decode(&committable).map_err(Fault::Fatal)?;
        let mut sent = Progress::starting_at(progress.done);
        let result = self.transport.send(&records, &mut sent).await;
        progress.done = sent.done;
        progress.refused.extend(sent.refused.into_iter().map(|(index, error)| Refused {
            destination: self.transport.destination(),
            error,
            parts: Vec::new(),
            raw: records.text(index..index + 1).into(),
        }));
        result.map(|()| Commit::Done)
    }

    async fn close(&mut self) {
        self.transport.close().await;
    }
}
