//! The `gale` binary: commands, printing and building guests. It wires the other crates together.

mod cache;
mod code;
mod commands;
mod exit;
mod load;
mod local;
mod log;
mod report;
mod sdk;

use clap::{Parser, Subcommand};

use crate::commands::{build, graph, new, run, validate};

/// A stream processor with Storm's model and WebAssembly bolts.
#[derive(Parser)]
#[command(name = "gale", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a project that runs at once
    New(new::Args),
    /// Run a topology in this process
    Run(run::Args),
    /// Report every mistake in a topology, without running it
    Validate(validate::Args),
    /// Build a topology's code to WebAssembly
    Build(build::Args),
    /// Show who reads what
    Graph(graph::Args),
}

fn main() {
    let cli = Cli::parse();
    log::install();
    let result = match cli.command {
        Command::New(args) => new::execute(&args),
        Command::Run(args) => run::execute(&args),
        Command::Validate(args) => validate::execute(&args),
        Command::Build(args) => build::execute(&args),
        Command::Graph(args) => graph::execute(&args),
    };
    std::process::exit(exit::report(result));
}
