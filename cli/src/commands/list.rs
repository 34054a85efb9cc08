//! `gale list`: lists a cluster's topologies.

use crate::client::NimbusArgs;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    nimbus: NimbusArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    args.nimbus.run(async |client| {
        let topologies = client.cluster().await?.topologies;
        match args.json {
            true => {
                report::print_json(&topologies.iter().map(gale_nimbus::json::listing).collect())
            }
            false => report::print(&report::list(&topologies)),
        }
    })
}
