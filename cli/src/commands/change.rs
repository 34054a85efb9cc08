//! `gale activate`, `deactivate`, `reset-watermark`, `kill` and `remove`, and the change requests
//! that they share with `submit` and `rebalance`.

use gale_proto::change_request::Action;
use gale_proto::{ChangeRequest, Empty, Status};

use super::TopologyArgs;
use crate::client::Client;
use crate::{log, report};

#[derive(clap::Args)]
pub struct WaitArgs {
    /// The longest time to wait for tuples in flight to drain. The wait ends as soon as they have
    /// [default: the topology's `message_timeout`]
    #[arg(short = 'w', long = "wait", value_name = "SECS", value_parser = micros)]
    pub micros: Option<u64>,
}

/// Parses a number of seconds, or a time with a unit, into microseconds.
pub fn micros(text: &str) -> Result<u64, String> {
    let seconds = text.parse().ok().and_then(|it| std::time::Duration::try_from_secs_f64(it).ok());
    let time = seconds.or_else(|| gale_operator::units::parse_duration(text));
    time.and_then(|it| it.as_micros().try_into().ok())
        .ok_or_else(|| "expected seconds, such as `30`".into())
}

/// The flags that the commands which change a plan share.
#[derive(clap::Args)]
pub struct PlanArgs {
    #[command(flatten)]
    wait: WaitArgs,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Return once Nimbus has the request, without waiting for it to take effect
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
}

#[derive(clap::Args)]
pub struct KillArgs {
    #[command(flatten)]
    topology: TopologyArgs,
    #[command(flatten)]
    wait: WaitArgs,
    /// Return once Nimbus has the request, without waiting for the topology to stop
    #[arg(long)]
    detach: bool,
}

#[derive(clap::Args)]
pub struct RemoveArgs {
    #[command(flatten)]
    topology: TopologyArgs,
    /// Leave the replication slots of its `postgres` spouts, as when their database is gone
    #[arg(long)]
    keep_slots: bool,
}

#[derive(clap::Args)]
pub struct ResetWatermarkArgs {
    #[command(flatten)]
    topology: TopologyArgs,
    /// The id of a spout with `event_time`
    spout: String,
    #[command(flatten)]
    wait: WaitArgs,
}

pub fn request(name: &str, action: Action) -> ChangeRequest {
    ChangeRequest {
        name: name.into(),
        id: fastrand::u64(..),
        action: Some(action),
        ..ChangeRequest::default()
    }
}

impl PlanArgs {
    pub async fn apply(
        &self,
        client: &Client,
        name: &str,
        action: Action,
        json: bool,
    ) -> anyhow::Result<()> {
        let request = ChangeRequest {
            wait_micros: self.wait.micros,
            dry_run: self.dry_run,
            ..request(name, action)
        };
        let preview = client.change(&request).await?;
        match (self.dry_run, json) {
            (true, true) => report::print_json(&gale_nimbus::json::preview(&preview)),
            (true, false) => report::print(&report::preview(&preview)),
            _ if self.detach => print_status(&super::status::fetch(client, name).await?, json),
            _ => {
                let status = client.outcome(&request).await?;
                report::notes(&preview).for_each(|note| log::say(&note));
                report::reopened(&status.reopened, "have been")
                    .inspect(|warning| log::say(warning));
                print_status(&status, json)
            }
        }
    }
}

pub fn set_active(args: &TopologyArgs, is_active: bool) -> anyhow::Result<()> {
    let action = if is_active { Action::Activate(Empty {}) } else { Action::Deactivate(Empty {}) };
    args.nimbus.run(async |client| {
        client.change(&request(&args.name, action)).await?;
        print_status(&super::status::fetch(client, &args.name).await?, args.json)
    })
}

pub fn reset_watermark(
    ResetWatermarkArgs { topology, spout, wait }: &ResetWatermarkArgs,
) -> anyhow::Result<()> {
    let request = request(&topology.name, Action::ResetWatermark(spout.clone()));
    let request = ChangeRequest { wait_micros: wait.micros, ..request };
    topology.nimbus.run(async |client| {
        client.change(&request).await?;
        let status = client.outcome(&request).await?;
        log::say(&format!("the watermark of `{spout}` is reset"));
        print_status(&status, topology.json)
    })
}

pub fn kill(KillArgs { topology, wait, detach }: &KillArgs) -> anyhow::Result<()> {
    let name = &topology.name;
    topology.nimbus.run(async |client| {
        client
            .change(&ChangeRequest {
                wait_micros: wait.micros,
                ..request(name, Action::Kill(Empty {}))
            })
            .await?;
        let status =
            if *detach { super::status::fetch(client, name).await } else { client.end(name).await };
        print_status(&status?, topology.json)
    })
}

pub fn remove(RemoveArgs { topology: args, keep_slots }: &RemoveArgs) -> anyhow::Result<()> {
    args.nimbus.run(async |client| {
        client
            .change(&request(
                &args.name,
                Action::Remove(gale_proto::Remove { keeps_slots: *keep_slots }),
            ))
            .await?;
        if args.json {
            return report::print_json(&serde_json::json!({ "name": args.name, "removed": true }));
        }
        log::say(&format!("{} is removed, with its positions and dead letters", args.name));
        Ok(())
    })
}

fn print_status(status: &Status, json: bool) -> anyhow::Result<()> {
    if json {
        return report::print_json(&gale_nimbus::json::status(status));
    }
    log::say(&report::headline(status));
    Ok(())
}
