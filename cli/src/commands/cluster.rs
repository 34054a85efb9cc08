//! `gale cluster`: lists the supervisors, and drains, undrains or forgets one.

use std::time::Duration;

use gale_proto::{DrainRequest, Name};

use crate::client::{Client, NimbusArgs, WaitReasons};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    nimbus: NimbusArgs,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Move every worker off a supervisor's machine, and place no more there
    Drain {
        supervisor: String,
        /// Return without waiting until the workers have moved
        #[arg(long)]
        detach: bool,
    },
    /// Let a drained machine take workers again
    Undrain { supervisor: String },
    /// Stop listing a machine that is gone for good
    Forget { supervisor: String },
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    args.nimbus.run(async |client| {
        match &args.action {
            Some(Action::Drain { supervisor, detach }) => {
                set_drained(client, supervisor, true).await?;
                if !detach {
                    until_empty(client, supervisor).await?;
                }
            }
            Some(Action::Undrain { supervisor }) => set_drained(client, supervisor, false).await?,
            Some(Action::Forget { supervisor }) => {
                let name = Name { name: supervisor.clone() };
                client
                    .call(async |mut nimbus| nimbus.forget_supervisor(name.clone()).await)
                    .await?;
            }
            None => {}
        }
        let cluster = client.cluster().await?;
        match args.json {
            true => report::print_json(&gale_nimbus::json::cluster(&cluster)),
            false => report::print(&report::cluster(&cluster)),
        }
    })
}

async fn set_drained(client: &Client, supervisor: &str, is_drained: bool) -> anyhow::Result<()> {
    let request = DrainRequest { supervisor: supervisor.into(), is_drained };
    client.call(async |mut nimbus| nimbus.drain(request.clone()).await).await.map(drop)
}

async fn until_empty(client: &Client, name: &str) -> anyhow::Result<()> {
    let mut notices = WaitReasons::default();
    loop {
        let cluster = client.cluster().await?;
        match cluster.supervisors.iter().find(|supervisor| supervisor.name == name) {
            Some(supervisor) if supervisor.used > 0 => {
                anyhow::ensure!(supervisor.is_drained, "`{name}` was undrained meanwhile");
            }
            _ => return Ok(()),
        }
        let here = cluster
            .topologies
            .iter()
            .filter(|it| it.workers.iter().any(|it| it.supervisor == name));
        let reasons =
            here.flat_map(|it| it.waiting.iter().map(|why| format!("{}: {why}", it.name)));
        notices.show(&reasons.collect::<Vec<_>>());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
