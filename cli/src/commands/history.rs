//! `gale history`, `gale rewind` and `gale rollback`.

use gale_proto::change_request::Action;
use gale_proto::rewind::To;
use gale_proto::{ChangeRequest, Name, Rewind, Rollback};

use super::TopologyArgs;
use super::change::{PlanArgs, request};
use crate::{log, report};

#[derive(clap::Args)]
pub struct RewindArgs {
    #[command(flatten)]
    topology: TopologyArgs,
    /// The id of a kept checkpoint, a time such as `2024-05-01T12:00:00Z`, or an age such as `1h`. A
    /// time or an age means the last kept checkpoint by then
    #[arg(long, value_name = "ID|TIME|AGE", value_parser = target)]
    to: To,
    /// Give this sink nothing until the job is back where it was. May be repeated
    #[arg(long, value_name = "SINK")]
    mute: Vec<String>,
    /// Start this bolt empty, if the state that it had then does not fit the present code
    #[arg(long, value_name = "BOLT")]
    drop_state: Vec<String>,
    #[command(flatten)]
    plan: PlanArgs,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    topology: TopologyArgs,
    /// The version to return to [default: the one before the latest]
    #[arg(long, value_name = "VERSION")]
    to: Option<u64>,
    /// Discard this bolt's saved state, or this sink's backlog
    #[arg(long, value_name = "BOLT")]
    drop_state: Vec<String>,
    #[command(flatten)]
    plan: PlanArgs,
}

fn target(text: &str) -> Result<To, &'static str> {
    let age = || {
        gale_operator::units::parse_duration(text.trim_end_matches("ago").trim())?
            .as_micros()
            .try_into()
            .ok()
    };
    let time = || gale_operator::time::parse(text).map(To::Time);
    let found = text.parse().ok().map(To::Checkpoint).or_else(time).or_else(|| age().map(To::Age));
    found.ok_or("expected a checkpoint's id, a time with its zone such as `2024-05-01T12:00:00Z`, or an age such as `1h`")
}

pub fn list(TopologyArgs { name, nimbus, json }: &TopologyArgs) -> anyhow::Result<()> {
    nimbus.run(async |client| {
        let history =
            client.call(async |mut it| it.get_history(Name { name: name.clone() }).await).await?;
        match json {
            true => report::print_json(&gale_nimbus::json::history(&history)),
            false => report::print(&report::history(&history)),
        }
    })
}

pub fn rewind(args: &RewindArgs) -> anyhow::Result<()> {
    let TopologyArgs { name, nimbus, json } = &args.topology;
    let mut rewind =
        Rewind { to: Some(args.to), muted: args.mute.clone(), dropped: args.drop_state.clone() };
    nimbus.run(async |client| {
        if !args.plan.dry_run {
            let dry_run =
                ChangeRequest { dry_run: true, ..request(name, Action::Rewind(rewind.clone())) };
            let preview = client.change(&dry_run).await?;
            log::say(report::effects(&preview).trim_end());
            // An age would mean another checkpoint a moment later.
            rewind.to = preview.rewinds_to.map(|it| To::Checkpoint(it.id));
        }
        args.plan.apply(client, name, Action::Rewind(rewind), *json).await
    })
}

pub fn rollback(args: &RollbackArgs) -> anyhow::Result<()> {
    let TopologyArgs { name, nimbus, json } = &args.topology;
    let rollback =
        Action::Rollback(Rollback { version: args.to, dropped: args.drop_state.clone() });
    nimbus.run(async |client| args.plan.apply(client, name, rollback, *json).await)
}
