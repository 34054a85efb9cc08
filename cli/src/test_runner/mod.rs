//! Runs one of a topology's `tests` on the real engine.

mod compare;
mod mocks;
mod steps;
mod tuple_file;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use gale_operator::{Role, clock};
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{Module, Submission, Submit};
use gale_spec::{COLLECTOR, MOCK_SPOUT, TestCase};
use gale_tuple::Time;
use tempfile::TempDir;

use self::mocks::{Collector, Feeds, MockingHost};
use self::steps::Script;
use crate::commands::change::request;
use crate::load::LoadedTopology;
use crate::local::LocalCluster;

/// Runs the test, and returns a line for each difference from what it expects.
pub async fn run(loaded: &LoadedTopology, case: &TestCase) -> anyhow::Result<Vec<String>> {
    clock::set((!case.steps.is_empty()).then(Time::now));
    let (mut catalogue, collector, feeds) =
        (loaded.catalogue.clone(), Collector::default(), Feeds::default());
    let host = catalogue.code().context("there is no host for code")?.clone();
    catalogue.set_code(Arc::new(MockingHost { host, feeds: feeds.clone() }));
    catalogue.add(Role::Bolt, COLLECTOR, collector.clone());
    let scratch = TempDir::with_prefix("gale-").context("cannot make a folder for state")?;
    let LocalCluster { client, mut services, .. } =
        LocalCluster::start(catalogue, None, Some(scratch.path())).await?;

    client.upload(loaded).await?;
    let mock_spout =
        Module { hash: client.put(&MOCK_SPOUT.into()).await?, operator: MOCK_SPOUT.into() };
    let (variables, values) = Default::default();
    let mut submission =
        Submission { source: case.topology.clone(), variables, values, ..loaded.submission(None) };
    submission
        .modules
        .extend(case.mock_spouts.iter().map(|it| (it.id.clone(), mock_spout.clone())));
    let (name, submit) = (
        &loaded.topology.name,
        Submit { submission: Some(submission), mode: Mode::New.into(), ..Submit::default() },
    );
    client.change(&request(name, Action::Submit(submit))).await?;

    let script = Script {
        case,
        catalogue: &loaded.catalogue,
        feeds,
        collector,
        statuses: client.watch(name),
        event_time: None,
        watermark: None,
    };
    tokio::select! {
        problems = script.play() => problems,
        Some(error) = services.join_next() => Err(error?),
        () = tokio::time::sleep(case.timeout) => {
            Err(anyhow!("it has not ended within its `timeout` of {:?}", case.timeout))
        }
    }
}
