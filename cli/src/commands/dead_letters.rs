//! `gale dead-letters`: prints, replays or clears a topology's dead-letter queue.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{anyhow, bail};
use gale_formats::{JsonLines, Writer};
use gale_operator::dead_letter;
use gale_proto::change_request::Action;
use gale_proto::{Batches, Name, Replay, ReplayRequest, State, Status, transport};
use gale_tuple::{Reader, Row};

use super::{TopologyArgs, change, status};
use crate::client::{Client, WaitReasons};
use crate::{log, report};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    topology: TopologyArgs,
    /// Send the dead letters back to the bolts that failed them. Those that fail again return to
    /// the dead-letter queue
    #[arg(long)]
    replay: bool,
    /// Print the dead letters, and then delete those that were printed
    #[arg(long, conflicts_with = "replay")]
    clear: bool,
}

pub fn execute(Args { topology, replay, clear }: &Args) -> anyhow::Result<()> {
    if *replay {
        topology.nimbus.run(async |client| replay_all(client, topology).await)
    } else {
        print(topology, *clear)
    }
}

async fn replay_all(
    client: &Client,
    TopologyArgs { name, json, .. }: &TopologyArgs,
) -> anyhow::Result<()> {
    let mut status = status::fetch(client, name).await?;
    let request = change::request(name, Action::Replay(ReplayRequest::default()));
    if status.parked > 0 || has_any(client, name).await? {
        client.change(&request).await?;
        status = client.outcome(&request).await?;
    }
    let mut notices = WaitReasons::default();
    while status.replay.is_some_and(|it| it.id == request.id && !it.is_done) {
        if matches!(status.state(), State::Failed | State::Killed) {
            let cause = status.error.map(|error| format!(": {error}")).unwrap_or_default();
            bail!(
                "`{name}` has stopped{cause}\n  help: `gale submit --resume` goes on with the replay"
            );
        }
        notices.show(&status.waiting);
        tokio::time::sleep(Duration::from_millis(200)).await;
        status = status::fetch(client, name).await?;
    }
    let replay = status.replay.filter(|it| it.id == request.id);
    match json {
        true => report::print_json(&gale_nimbus::json::status(&status))?,
        false => print_outcome(&status, replay),
    }
    if replay.is_some_and(|it| it.fed == 0 && it.kept > 0) {
        bail!(
            "none of them could be replayed: each has no tuple, or its bolt no longer has that \
             input\n  help: `gale dead-letters {name}` prints them, and `--clear` deletes them"
        );
    }
    Ok(())
}

/// Whether the dead-letter queue holds anything. This asks storage, because the count in a status
/// can be too low after a worker is killed.
async fn has_any(client: &Client, name: &str) -> anyhow::Result<bool> {
    let name = Name { name: name.into() };
    let mut batches = client.call(async |mut it| it.get_dead_letters(name.clone()).await).await?;
    Ok(batches.message().await.map_err(|it| anyhow!(transport::cause(&it)))?.is_some())
}

fn print_outcome(status: &Status, replay: Option<Replay>) {
    if let Some(Replay { fed, kept, .. }) = replay {
        log::say(&format!("replayed {}", report::counted(fed, "dead letter")));
        if let again @ 1.. = status.parked.saturating_sub(kept) {
            log::say(&format!(
                "warning: {} failed again, or for the first time meanwhile",
                report::counted(again, "tuple")
            ));
        }
        if kept > 0 {
            log::say(&format!(
                "{} had no tuple that a bolt could take",
                report::counted(kept, "other")
            ));
        }
    }
    print_count(&status.name, status.parked);
}

fn print_count(name: &str, parked: u64) {
    log::say(&format!("{name} has {} parked", report::counted(parked, "dead letter")));
}

/// Prints JSON Lines, with or without `--json`.
fn print(args: &TopologyArgs, clears: bool) -> anyhow::Result<()> {
    let (name, mut writer) =
        (Name { name: args.name.clone() }, JsonLines::new(&[dead_letter::input()]));
    args.nimbus.run(async |client| {
        let mut batches =
            client.call(async |mut it| it.get_dead_letters(name.clone()).await).await?;
        let (mut count, mut printed) = (0, Vec::new());
        while let Some(batch) =
            batches.message().await.map_err(|it| anyhow!(transport::cause(&it)))?
        {
            let (mut rows, mut text) = (Reader::new(&batch.rows), Vec::new());
            while !rows.rest().is_empty() {
                writer.write(0, Row(rows.skip()?), &mut text).map_err(|error| anyhow!(error))?;
                count += 1;
            }
            if !report::print_if_read(&text)? {
                return if clears {
                    Err(anyhow!("their reader has left, so none was deleted"))
                } else {
                    Ok(())
                };
            }
            printed.push(batch.batch);
        }
        if clears {
            clear(client, &args.name, &printed).await?;
            log::say(&format!("deleted {}", report::counted(count, "dead letter")));
        } else if !args.json {
            print_count(&args.name, count);
        }
        Ok(())
    })
}

async fn clear(client: &Client, name: &str, batches: &[String]) -> anyhow::Result<()> {
    // If standard output is a file, the printed letters must reach its disk before they are
    // deleted. Syncing a pipe fails, which does no harm.
    std::io::stdout().as_fd().try_clone_to_owned().and_then(|out| File::from(out).sync_all()).ok();
    for some in batches.chunks(1000) {
        let request = Batches { topology: name.into(), batches: some.into() };
        client.call(async |mut nimbus| nimbus.delete_dead_letters(request.clone()).await).await?;
    }
    Ok(())
}
