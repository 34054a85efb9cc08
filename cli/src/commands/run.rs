use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{ChangeRequest, Empty, State, Status, Submit};
use gale_spec::MAX_WORKERS;

use super::change::request;
use crate::client::Client;
use crate::exit::{Interrupted, Usage};
use crate::load::{self, FileArgs, Loaded};
use crate::local::LocalCluster;
use crate::log;
use crate::report::{self, Progress};
use crate::signals::StopSignals;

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
    /// Save the spouts' positions here, and go on from those that an earlier run saved
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let loaded = args.file.load()?;
    // Made first, so that a wrong path does not show only after a long run.
    let stats_file = args.stats.as_deref().filter(|path| *path != "-").map(create).transpose()?;

    let mut status = Status::default();
    let result = load::runtime()?.block_on(run(&loaded, args, &mut status));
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
async fn run(loaded: &Loaded, args: &Args, status: &mut Status) -> anyhow::Result<()> {
    let stop = StopSignals::new()?;
    let cluster = LocalCluster::start(loaded.catalogue.clone(), args.data_dir.as_deref()).await;
    let LocalCluster { client, nimbus, mut parts } = cluster?;
    let follow = async {
        submit(&client, loaded, args).await?;
        follow(&client, loaded, stop, status).await
    };
    let result = tokio::select! {
        result = follow => result,
        Some(error) = parts.join_next() => Err(error?),
    };
    // After a second Ctrl-C there may be positions that are not saved yet.
    nimbus.save_progress().await;
    result
}

async fn submit(client: &Client, loaded: &Loaded, args: &Args) -> anyhow::Result<()> {
    let name = &loaded.topology.name;
    if let Some(folder) = &args.data_dir {
        let stored = client.cluster().await?;
        if let Some(other) = stored.topologies.iter().find(|other| other.name != *name) {
            let (folder, other) = (folder.display(), &other.name);
            let help = "give each topology a `--data-dir` of its own";
            return Err(
                Usage(format!("{folder} belongs to `{other}`, not to `{name}`; {help}")).into()
            );
        }
        if stored.topologies.iter().any(|earlier| earlier.epoch > 0) {
            log::say(&format!("going on from the positions in {}", folder.display()));
        }
    }
    client.upload(loaded).await?;
    let submit =
        Submit { submission: Some(loaded.submission(args.workers)), mode: Mode::Resume.into() };
    client.change(&request(name, Action::Submit(submit))).await.map(drop)
}

async fn follow(
    client: &Client,
    loaded: &Loaded,
    mut stop: StopSignals,
    status: &mut Status,
) -> anyhow::Result<()> {
    let name = &loaded.topology.name;
    let (mut updates, progress, mut is_draining) =
        (client.watch(name), Progress::start(&loaded.topology), false);
    loop {
        tokio::select! {
            update = updates.next() => {
                let Some(update) = update? else { return Ok(()) };
                progress.show(&update, status);
                *status = update;
            }
            () = stop.next() => {
                if std::mem::replace(&mut is_draining, true) {
                    return Err(Interrupted.into());
                }
                log::say("draining; press Ctrl-C again to stop at once");
                let kill = request(name, Action::Kill(Empty {}));
                client.change(&ChangeRequest { wait_micros: Some(u64::MAX), ..kill }).await?;
            }
        }
    }
}
