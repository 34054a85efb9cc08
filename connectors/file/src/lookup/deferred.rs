//! A task of `lookup` whose bucket could not be reached when the task opened. Its input waits until
//! the table is loaded, so that an outage during a restart is back-pressure like any other.

use std::sync::Arc;

use gale_operator::{Bolt, Fault, Gate, Inputs, Output, async_trait};

use super::bolt::LookupBolt;
use super::settings::Settings;
use super::watch;

pub struct DeferredLookup {
    pub settings: Arc<Settings>,
    pub gate: Gate,
    pub loaded: Option<LookupBolt>,
}

#[async_trait]
impl Bolt for DeferredLookup {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let bolt = match &mut self.loaded {
            Some(bolt) => bolt,
            unloaded => {
                let tables = watch::open(self.settings.clone(), self.gate.clone()).await?;
                unloaded.insert(LookupBolt::new(self.settings.clone(), tables))
            }
        };
        bolt.process(inputs, out).await
    }

    async fn ready(&mut self) {
        match &mut self.loaded {
            Some(bolt) => bolt.ready().await,
            None => std::future::pending().await,
        }
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if let Some(bolt) = &mut self.loaded { bolt.wake(out).await } else { Ok(()) }
    }

    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        if let Some(bolt) = &mut self.loaded { bolt.flush(out).await } else { Ok(()) }
    }

    fn waits_on_outside(&self) -> bool {
        true
    }
}
