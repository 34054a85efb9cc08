//! The `gale` binary: commands and printing. It wires the other crates together.

mod checkpoint;
mod client;
mod commands;
mod daemons;
mod exit;
mod java;
mod load;
mod local;
mod log;
mod process;
mod report;
mod resources;
mod security;
mod signals;
mod test_runner;
mod watch;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    TopologyArgs, build, change, cluster, compile, convert, dead_letters, graph, history, list,
    logs, new, query, rebalance, run, sampling, savepoint, status, submit, test, top, validate,
};
use crate::daemons::{nimbus, supervisor, worker};

/// A stream processor with Storm's model and WebAssembly bolts.
#[derive(Parser)]
#[command(name = "gale", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The format of the log on standard error
    #[arg(
        long,
        global = true,
        env = "GALE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: log::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Make a project that is ready to run
    New(new::Args),
    /// Run a topology in this process
    Run(run::Args),
    /// Report every mistake in a topology, without running it
    Validate(validate::Args),
    /// Run a topology's `tests`
    Test(test::Args),
    /// Build a topology's code to WebAssembly
    Build(build::Args),
    /// Show a topology's components and the streams between them
    Graph(graph::Args),
    /// Print a Storm Flux file as a Gale topology
    Convert(convert::Args),
    /// Run a Storm program's `main`, and submit its topologies to a cluster
    Jar(commands::jar::JarArgs),
    /// Run a Storm program's `main`, and its topologies in this process
    Local(commands::jar::LocalArgs),
    /// Run the daemon that stores a cluster's topologies and schedules their tasks
    Nimbus(nimbus::Args),
    /// Run the daemon that starts a cluster's workers on this machine
    Supervisor(supervisor::Args),
    #[command(hide = true)]
    Worker(worker::Args),
    #[command(hide = true)]
    Compile(compile::Args),
    /// Run a topology on a cluster, or update one that is running
    Submit(submit::Args),
    /// List a cluster's topologies
    List(list::Args),
    /// Show a topology's workers and counts, and what it is waiting for
    Status(TopologyArgs),
    /// Wait until a topology has ended
    Wait(TopologyArgs),
    /// Show a cluster's supervisors, or drain one
    Cluster(cluster::Args),
    /// Resume a topology's paused spouts
    Activate(TopologyArgs),
    /// Pause a topology's spouts
    Deactivate(TopologyArgs),
    /// Change how many workers and tasks a running topology has
    Rebalance(rebalance::Args),
    /// List a topology's versions, and the checkpoints that it can be rewound to
    History(TopologyArgs),
    /// Go on from an older checkpoint, with the present code
    Rewind(history::RewindArgs),
    /// Return to an earlier version, with the present state
    Rollback(history::RollbackArgs),
    /// Forget a spout's watermark, after bad data has pushed it ahead
    ResetWatermark(change::ResetWatermarkArgs),
    /// Drain and stop a topology, keeping its positions and state
    Kill(change::KillArgs),
    /// Delete a topology that has ended, with its positions, state and dead letters
    Remove(change::RemoveArgs),
    /// Print the log of all a topology's workers
    Logs(logs::Args),
    /// Show rates, where each component's time goes, and the bottleneck, live
    Top(top::Args),
    /// Print a live sample of what a spout or bolt emits
    Tap(sampling::TapArgs),
    /// Trace sampled tuples through their whole tuple trees
    Trace(sampling::TraceArgs),
    /// Print a topology's dead-letter queue as JSON Lines, or replay or clear it
    DeadLetters(dead_letters::Args),
    /// Print a stateful bolt's state at the last checkpoint, as JSON Lines
    Query(query::Args),
    /// Write a topology's state and positions to a file, for `submit --from`
    Savepoint(savepoint::Args),
    /// Print the JSON Schema of topology files, for an editor
    Schema,
    /// Print a script that completes Gale's commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() {
    let cli = Cli::parse_from(commands::jar::sort_arguments(
        &Cli::command(),
        std::env::args_os().collect(),
    ));
    // The parent process parses what `worker` and `compile` write, so they always log text.
    let is_read_by_gale = matches!(cli.command, Command::Worker(_) | Command::Compile(_));
    log::install(if is_read_by_gale { log::Format::Text } else { cli.log_format });
    let result = match cli.command {
        Command::New(args) => new::execute(&args),
        Command::Run(args) => run::execute(args),
        Command::Test(args) => test::execute(&args),
        Command::Validate(args) => validate::execute(&args),
        Command::Build(args) => build::execute(&args),
        Command::Graph(args) => graph::execute(&args),
        Command::Convert(args) => convert::execute(&args),
        Command::Jar(args) => commands::jar::jar(&args),
        Command::Local(args) => commands::jar::local(args),
        Command::Nimbus(args) => nimbus::execute(&args),
        Command::Supervisor(args) => supervisor::execute(&args),
        Command::Worker(args) => worker::execute(&args),
        Command::Compile(args) => compile::execute(&args),
        Command::Submit(args) => submit::execute(&args),
        Command::List(args) => list::execute(&args),
        Command::Status(args) => status::execute(&args),
        Command::Wait(args) => status::wait(&args),
        Command::Cluster(args) => cluster::execute(&args),
        Command::Activate(args) => change::set_active(&args, true),
        Command::Deactivate(args) => change::set_active(&args, false),
        Command::Rebalance(args) => rebalance::execute(&args),
        Command::History(args) => history::list(&args),
        Command::Rewind(args) => history::rewind(&args),
        Command::Rollback(args) => history::rollback(&args),
        Command::ResetWatermark(args) => change::reset_watermark(&args),
        Command::Kill(args) => change::kill(&args),
        Command::Remove(args) => change::remove(&args),
        Command::Logs(args) => logs::execute(&args),
        Command::Top(args) => top::execute(&args),
        Command::Tap(args) => sampling::tap(&args),
        Command::Trace(args) => sampling::trace(&args),
        Command::DeadLetters(args) => dead_letters::execute(&args),
        Command::Query(args) => query::execute(&args),
        Command::Savepoint(args) => savepoint::execute(&args),
        Command::Schema => report::print(gale_spec::SCHEMA),
        Command::Completions { shell } => print_completions(shell),
    };
    std::process::exit(exit::report(result));
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let (all, mut script) = (Cli::command(), Vec::new());
    // clap_complete would offer the hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut gale = clap::Command::new("gale").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    clap_complete::generate(shell, &mut gale, "gale", &mut script);
    report::print(&String::from_utf8(script)?)
}
