//! `gale status` and `gale wait`: show a topology's status now, or once it has ended.

use anyhow::{Context, anyhow};
use gale_proto::{State, Status};

use super::TopologyArgs;
use crate::client::Client;
use crate::{log, report};

pub async fn fetch(client: &Client, name: &str) -> anyhow::Result<Status> {
    client.watch(name).next().await?.context("Nimbus gave no status")
}

pub fn execute(args: &TopologyArgs) -> anyhow::Result<()> {
    args.nimbus.run(async |client| {
        let status = fetch(client, &args.name).await?;
        match args.json {
            true => report::print_json(&gale_nimbus::json::status(&status)),
            false => report::print(&report::status(&status)),
        }
    })
}

pub fn wait(args: &TopologyArgs) -> anyhow::Result<()> {
    args.nimbus.run(async |client| {
        let status = client.end(&args.name).await?;
        match args.json {
            true => report::print_json(&gale_nimbus::json::status(&status))?,
            false => log::say(&report::summary(&status)),
        }
        let failure = status.error.clone().filter(|_| status.state() == State::Failed);
        failure.map_or(Ok(()), |error| Err(anyhow!(error)))
    })
}
