//! The bolt that stores dead letters in the dead-letter queue. A cluster adds this bolt to each
//! topology, for the letters that no other bolt takes.

use bytes::Bytes;
use gale_operator::{
    Bolt, Committer, Declaration, Description, Fault, Inputs, Kind, OpenContext, Operator, Output,
    Refusals, SinkWriter, async_trait,
};
use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{DeadLetterBatch, Locator, transport};
use tokio::time::timeout;

#[derive(Clone)]
pub struct DeadLetterSink {
    pub topology: String,
    pub nimbus: Locator,
    /// The letters that wait for a commit. Present under `exactly-once`.
    pub staged: Option<Vec<u8>>,
}

impl DeadLetterSink {
    async fn store(&self, rows: &[u8], time: Option<u64>) -> Result<(), Fault> {
        let retry = |cause: String| Fault::Retry(format!("cannot park dead letters: {cause}"));
        let leader = timeout(transport::NIMBUS_PING_TIMEOUT, self.nimbus.leader()).await;
        let leader = leader.map_err(|_| retry(self.nimbus.failures().to_string()))?;
        let letters = DeadLetterBatch {
            topology: self.topology.clone(),
            rows: Bytes::copy_from_slice(rows),
            time,
            ..DeadLetterBatch::default()
        };
        let parked = CoordinationClient::new(leader).park(letters).await;
        parked.map(drop).map_err(|status| retry(transport::cause(&status)))
    }
}

#[async_trait]
impl Kind for DeadLetterSink {
    fn describe(&self, _: &Declaration<'_>) -> Description {
        Description::default()
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        Ok(Operator::Bolt(Box::new(Self { staged: opening.stages.then(Vec::new), ..self.clone() })))
    }
}

#[async_trait]
impl Bolt for DeadLetterSink {
    async fn process(&mut self, inputs: &Inputs<'_>, _: &mut Output) -> Result<(), Fault> {
        match &mut self.staged {
            Some(staged) => staged.extend_from_slice(inputs.rows),
            None => self.store(inputs.rows, None).await?,
        }
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    fn sink_writer(&mut self) -> Option<&mut dyn SinkWriter> {
        Some(self)
    }
}

impl SinkWriter for DeadLetterSink {
    fn staged_bytes(&self) -> usize {
        self.staged.as_ref().map_or(0, Vec::len)
    }

    /// Returns the rows, followed by the time that they will be filed under. This is a stored
    /// format.
    fn take_staged(&mut self) -> Vec<u8> {
        let mut staged = self.staged.as_mut().map(std::mem::take).unwrap_or_default();
        staged.extend(gale_proto::wall_micros().to_be_bytes());
        staged
    }

    fn committer(&mut self) -> Box<dyn Committer> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Committer for DeadLetterSink {
    async fn commit(&mut self, staged: Bytes) -> Result<Refusals, Fault> {
        let (rows, time) = staged
            .split_last_chunk()
            .ok_or(Fault::Fatal("its staged letters are damaged".into()))?;
        self.store(rows, Some(u64::from_be_bytes(*time))).await.map(|()| Refusals::default())
    }
}
