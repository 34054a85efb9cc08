//! Fetches modules and archives of `resources`: from S3 if this worker can, or else through Nimbus.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Locator, ModuleHash, transport};
use gale_storage::{MAX_MODULE_BYTES, Storage};

const HELP: &str = "submit it again, and see that every Nimbus has the same `--storage`";

pub struct ModuleFetcher<'a> {
    pub nimbus: &'a Locator,
    pub s3_url: Option<&'a str>,
    pub fetched: HashMap<String, Bytes>,
}

impl ModuleFetcher<'_> {
    pub async fn get(&mut self, hash: &str) -> Result<Bytes, String> {
        if let Some(module) = self.fetched.get(hash) {
            return Ok(module.clone());
        }
        let module = match self.ask_s3(hash).await {
            Some(module) => module,
            None => self.ask_nimbus(hash).await?,
        };
        self.fetched.insert(hash.into(), module.clone());
        Ok(module)
    }

    async fn ask_s3(&self, hash: &str) -> Option<Bytes> {
        let url = self.s3_url.filter(|_| gale_storage::has_s3_keys())?;
        let fetched = async { Storage::open(url)?.get_module(hash).await }.await;
        fetched.inspect_err(|error| tracing::warn!("{error}; asking Nimbus instead")).ok()
    }

    /// An outage is waited out. Only a module that is missing or damaged is an error.
    async fn ask_nimbus(&self, hash: &str) -> Result<Bytes, String> {
        loop {
            let mut client = CoordinationClient::new(self.nimbus.leader().await);
            let fetch = async {
                let chunks = client.get_module(ModuleHash { hash: hash.into() }).await?;
                transport::gather(chunks.into_inner(), MAX_MODULE_BYTES).await
            };
            let cause = match fetch.await {
                Ok(module) if gale_storage::hash(&module) == hash => return Ok(module),
                Ok(_) => "it was damaged on the way here".into(),
                Err(status) if transport::is_transient(&status) => transport::cause(&status),
                Err(status) => {
                    return Err(format!("cannot get its module: {}; {HELP}", status.message()));
                }
            };
            tracing::warn!("cannot get the module {hash:.8} yet: {cause}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
