//! The commands that do one thing and exit, in one module for each command or group of commands.

pub mod build;
pub mod change;
pub mod cluster;
pub mod compile;
pub mod convert;
pub mod dead_letters;
pub mod graph;
pub mod history;
pub mod jar;
pub mod list;
pub mod logs;
pub mod new;
pub mod query;
pub mod rebalance;
pub mod run;
pub mod sampling;
pub mod savepoint;
pub mod status;
pub mod submit;
pub mod test;
pub mod top;
pub mod validate;

use crate::client::NimbusArgs;

/// The arguments of every command that acts on one topology of a cluster.
#[derive(clap::Args)]
pub struct TopologyArgs {
    /// The topology's name
    name: String,
    #[command(flatten)]
    nimbus: NimbusArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}
