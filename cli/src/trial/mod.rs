//! Runs one of a topology's `tests` on the real engine.

mod compare;
mod stand_ins;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use gale_operator::Role;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{Module, Submit};
use gale_spec::{COLLECTOR, Case, STAND_IN};

use self::stand_ins::{Collector, Feeder};
use crate::commands::change::request;
use crate::load::Loaded;
use crate::local::LocalCluster;

/// How the outcome differs from what was expected, a line for each difference.
pub async fn run(loaded: &Loaded, case: &Case) -> anyhow::Result<Vec<String>> {
    let (mut catalogue, collector) =
        (loaded.catalogue.clone(), Collector::new(case.expected.len()));
    let host = catalogue.code().context("there is no host for code")?.clone();
    catalogue.set_code(Arc::new(Feeder::new(host, &case.feeds)));
    catalogue.add(Role::Bolt, COLLECTOR, collector.clone());
    let LocalCluster { client, mut parts, .. } = LocalCluster::start(catalogue, None, None).await?;

    client.upload(loaded).await?;
    let stand_in = Module { hash: client.put(&STAND_IN.into()).await?, operator: STAND_IN.into() };
    let mut submission = loaded.submission(None);
    (submission.source, submission.variables) = (case.topology.clone(), Default::default());
    submission.modules.extend(case.stand_ins.iter().map(|id| (id.clone(), stand_in.clone())));
    let (name, submit) = (
        &loaded.topology.name,
        Submit { submission: Some(submission), mode: Mode::New.into(), ..Submit::default() },
    );
    client.change(&request(name, Action::Submit(submit))).await?;

    let status = tokio::select! {
        status = client.end(name) => status?,
        Some(error) = parts.join_next() => return Err(error?),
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
