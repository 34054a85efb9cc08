use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use gale_proto::{Name, State, Status, Submission, transport};
use gale_spec::MAX_WORKERS;
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::{Interrupted, Usage};
use crate::load::{FileArgs, Loaded};
use crate::local::LocalCluster;
use crate::log;
use crate::report::{self, Progress};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// How many workers, in place of the file's `workers`
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_WORKERS)))]
    workers: Option<u32>,
    /// Write the closing counts here as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let loaded = args.file.load()?;
    // Made first, so that a wrong path does not show only after a long run.
    let stats_file = args.stats.as_deref().filter(|path| *path != "-").map(create).transpose()?;

    let mut status = Status::default();
    let result = loaded.runtime.block_on(run(&loaded, args.workers, &mut status));
    if let Err(error) = &result {
        status.set_state(if error.is::<Interrupted>() { State::Killed } else { State::Failed });
        status.error = Some(format!("{error:#}"));
    }
    let json = format!("{:#}\n", report::status_json(&status));
    if args.file.json {
        log::say(&json);
    } else if status.elapsed_micros > 0 {
        log::say(&report::summary(&status));
    }
    let saved = match stats_file {
        Some(mut file) => file.write_all(json.as_bytes()).context("cannot write the stats"),
        None if args.stats.is_some() => report::print(&json),
        None => Ok(()),
    };
    result.and(status.error.map_or(saved, |error| Err(anyhow!(error))))
}

fn create(path: &Path) -> Result<File, Usage> {
    File::create(path).map_err(|error| Usage(format!("cannot write {}: {error}", path.display())))
}

/// Keeps `status` up to date until the topology is over.
async fn run(loaded: &Loaded, workers: Option<u32>, status: &mut Status) -> anyhow::Result<()> {
    let (mut interrupts, mut terminations) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut cluster = LocalCluster::start(loaded.catalogue.clone()).await?;
    let name = Name { name: loaded.topology.name.clone() };
    submit(&mut cluster, loaded, workers).await.map_err(refused)?;
    let mut updates = cluster.control.watch(name.clone()).await.map_err(refused)?.into_inner();

    let (progress, mut is_draining) = (Progress::start(&loaded.topology), false);
    loop {
        let stop_signal = async {
            tokio::select! {
                _ = interrupts.recv() => {}
                _ = terminations.recv() => {}
            }
        };
        tokio::select! {
            update = updates.message() => {
                let Some(update) = update.map_err(refused)? else { return Ok(()) };
                progress.show(&update, status);
                *status = update;
            }
            () = stop_signal => {
                if std::mem::replace(&mut is_draining, true) {
                    return Err(Interrupted.into());
                }
                log::say("draining; press Ctrl-C again to stop at once");
                cluster.control.kill(name.clone()).await.map_err(refused)?;
            }
            error = cluster.failure() => return Err(error),
        }
    }
}

async fn submit(
    cluster: &mut LocalCluster,
    loaded: &Loaded,
    workers: Option<u32>,
) -> tonic::Result<()> {
    let mut sent = std::collections::HashSet::new();
    for found in loaded.modules.iter().filter(|found| sent.insert(&found.module.hash)) {
        cluster
            .control
            .put_module(tokio_stream::iter(transport::chunks(&found.wasm.bytes)))
            .await?;
    }
    let submission = Submission {
        file_name: loaded.source.name.clone(),
        source: loaded.source.text.clone(),
        variables: loaded.source.variables.clone().into_iter().collect(),
        modules: loaded
            .modules
            .iter()
            .map(|found| (found.component.clone(), found.module.clone()))
            .collect(),
        workers,
    };
    cluster.control.submit(submission).await.map(drop)
}

fn refused(status: tonic::Status) -> anyhow::Error {
    anyhow!("{}", status.message())
}
