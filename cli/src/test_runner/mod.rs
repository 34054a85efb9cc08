//! Runs one of a topology's `tests` on the real engine.

mod compare;
mod mocks;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use gale_operator::Role;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{Module, Submit};
use gale_spec::{COLLECTOR, MOCK_SPOUT, TestCase};
use tempfile::TempDir;

use self::mocks::{Collector, MockingHost};
use crate::commands::change::request;
use crate::load::LoadedTopology;
use crate::local::LocalCluster;

/// Runs the test, and returns a line for each difference from what it expects.
pub async fn run(loaded: &LoadedTopology, case: &TestCase) -> anyhow::Result<Vec<String>> {
    let (mut catalogue, collector) =
        (loaded.catalogue.clone(), Collector::new(case.expected.len()));
    let host = catalogue.code().context("there is no host for code")?.clone();
    catalogue.set_code(Arc::new(MockingHost::new(host, &case.feeds)));
    catalogue.add(Role::Bolt, COLLECTOR, collector.clone());
    let scratch = TempDir::with_prefix("gale-").context("cannot make a folder for state")?;
    let LocalCluster { client, mut services, .. } =
        LocalCluster::start(catalogue, None, Some(scratch.path())).await?;

    client.upload(loaded).await?;
    let mock_spout =
        Module { hash: client.put(&MOCK_SPOUT.into()).await?, operator: MOCK_SPOUT.into() };
    let mut submission = loaded.submission(None);
    (submission.source, submission.variables) = (case.topology.clone(), Default::default());
    submission.modules.extend(case.mock_spouts.iter().map(|id| (id.clone(), mock_spout.clone())));
    let (name, submit) = (
        &loaded.topology.name,
        Submit { submission: Some(submission), mode: Mode::New.into(), ..Submit::default() },
    );
    client.change(&request(name, Action::Submit(submit))).await?;

    let status = tokio::select! {
        status = client.end(name) => status?,
        Some(error) = services.join_next() => return Err(error?),
        () = tokio::time::sleep(case.timeout) => {
            return Err(anyhow!("it has not ended within its `timeout` of {:?}", case.timeout));
        }
    };
    if let Some(error) = status.error {
        return Err(anyhow!(error));
    }
    let streams = case.expected.iter().zip(collector.take());
    Ok(streams.flat_map(|(expected, found)| compare::differences(expected, &found)).collect())
}
