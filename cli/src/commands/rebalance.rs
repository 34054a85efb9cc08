//! `gale rebalance`: changes the workers and the parallelism of a running topology.

use gale_proto::Rebalance;
use gale_proto::change_request::Action;
use gale_spec::MAX_WORKERS;

use super::TopologyArgs;
use super::change::PlanArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    topology: TopologyArgs,
    /// The new number of workers
    #[arg(short = 'n', long, value_name = "WORKERS", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_WORKERS)))]
    workers: Option<u32>,
    /// The new number of tasks for one spout or bolt. May be repeated
    #[arg(short = 'e', long = "tasks", value_name = "COMPONENT=TASKS", value_parser = tasks)]
    parallelism: Vec<(String, u32)>,
    #[command(flatten)]
    plan: PlanArgs,
}

fn tasks(text: &str) -> Result<(String, u32), String> {
    let parsed =
        text.split_once('=').and_then(|(id, tasks)| Some((id.into(), tasks.parse().ok()?)));
    parsed.ok_or_else(|| "expected COMPONENT=TASKS, such as `split=4`".into())
}

pub fn execute(Args { topology, workers, parallelism, plan }: &Args) -> anyhow::Result<()> {
    let wanted =
        Rebalance { workers: *workers, parallelism: parallelism.iter().cloned().collect() };
    let (name, action) = (&topology.name, Action::Rebalance(wanted));
    topology.nimbus.run(async |client| plan.apply(client, name, action, topology.json).await)
}
