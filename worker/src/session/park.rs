//! The bolt that a cluster adds to each topology, for the dead letters that no other bolt takes.

use bytes::Bytes;
use gale_operator::{
    Bolt, Declaration, Description, Fault, Inputs, Kind, Opening, Operator, Output, async_trait,
};
use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Letters, Locator, transport};
use tokio::time::timeout;

#[derive(Clone)]
pub struct Park {
    pub topology: String,
    pub nimbus: Locator,
}

#[async_trait]
impl Kind for Park {
    fn describe(&self, _: &Declaration<'_>) -> Description {
        Description::default()
    }

    async fn open(&self, _: &Opening) -> Result<Operator, Fault> {
        Ok(Operator::Bolt(Box::new(self.clone())))
    }
}

#[async_trait]
impl Bolt for Park {
    async fn process(&mut self, inputs: &Inputs<'_>, _: &mut Output) -> Result<(), Fault> {
        let retry = |cause: String| Fault::Retry(format!("cannot park dead letters: {cause}"));
        let leader = timeout(transport::NIMBUS_PATIENCE, self.nimbus.leader()).await;
        let leader = leader.map_err(|_| retry(self.nimbus.failures().to_string()))?;
        let letters =
            Letters { topology: self.topology.clone(), rows: Bytes::copy_from_slice(inputs.rows) };
        let parked = CoordinationClient::new(leader).park(letters).await;
        parked.map(drop).map_err(|status| retry(transport::cause(&status)))
    }

    fn waits_on_outside(&self) -> bool {
        true
    }
}
