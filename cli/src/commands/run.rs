//! `gale run`: runs a topology on a cluster inside this process.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{ChangeRequest, Empty, Guarantee, Remove, State, Status, Submit};
use gale_spec::MAX_WORKERS;
use tempfile::TempDir;
use tokio::sync::mpsc::Receiver;

use super::change::{micros, request};
use crate::client::{Client, DEFAULT_NIMBUS};
use crate::exit::{self, Interrupted, Usage};
use crate::load::{FileArgs, LoadedTopology};
use crate::local::LocalCluster;
use crate::report::{self, Progress};
use crate::signals::{Stop, StopSignals};
use crate::{log, process, security, watch};

/// The shortest default drain. A short `message_timeout` must not cut off a drain that is going
/// well.
const LEAST_DRAIN_MICROS: u64 = 30_000_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// The number of workers, in place of the file's `workers`
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_WORKERS)))]
    workers: Option<u32>,
    /// Write the final counts to this file as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Save the spouts' positions and the bolts' state in this folder, and resume from what an
    /// earlier run saved there
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Discard the state that an earlier run saved for this bolt
    #[arg(long, value_name = "BOLT", requires = "data_dir")]
    drop_state: Vec<String>,
    /// The longest time to drain after a signal [default: 30, or `message_timeout` if that is more;
    /// no limit after Ctrl-C at a terminal]
    #[arg(long, value_name = "SECS", value_parser = micros)]
    drain_timeout: Option<u64>,
    /// Forget the watermark that an earlier run saved for this spout
    #[arg(long, value_name = "SPOUT", requires = "data_dir")]
    reset_watermark: Vec<String>,
    /// Rebuild the topology whenever its file or its code is saved, and update the running
    /// topology, or run it again if it has ended
    #[arg(long)]
    watch: bool,
    /// Serve the web page, the API and /metrics while the topology runs
    #[arg(long)]
    ui: bool,
    /// The loopback address on which `--ui` serves
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_NIMBUS, requires = "ui", value_parser = loopback)]
    listen: SocketAddr,
    /// A token that the page and the API require, to keep out other users of this machine
    #[arg(long, env = "GALE_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.parse().ok().filter(|it: &SocketAddr| it.ip().is_loopback());
    address.ok_or("expected a loopback address and a port, such as `127.0.0.1:8080`")
}

pub fn execute(Args { file, options }: Args) -> anyhow::Result<()> {
    let (json, file) = (file.json, Arc::new(file));
    let mut saves = options.watch.then(|| watch::start(file.clone())).transpose()?;
    let loaded = match &mut saves {
        Some(saves) => saves.blocking_recv().context("cannot watch its files")?,
        None => file.load()?,
    };
    // The file is created now, so that a wrong path is reported before a long run and not after it.
    let stats_file = options.stats.as_deref().filter(|it| *it != "-").map(create).transpose()?;

    let mut run = Run {
        options: &options,
        json,
        loaded,
        saves,
        status: Status::default(),
        is_summary_printed: false,
    };
    let result = process::runtime()?.block_on(run.start());
    process::close_jvms(&result)?;
    if let Err(error) = &result {
        run.status.set_state(if error.is::<Interrupted>() { State::Killed } else { State::Failed });
        run.status.error = Some(format!("{error:#}"));
    }
    run.print_summary();
    let stats = format!("{:#}\n", gale_nimbus::json::status(&run.status));
    let saved = match stats_file {
        Some(mut file) => file.write_all(stats.as_bytes()).context("cannot write the stats"),
        None if options.stats.is_some() => report::print(&stats),
        None => Ok(()),
    };
    result.and(run.status.error.map_or(saved, |error| Err(anyhow!(error))))
}

fn undrained(status: &Status) -> String {
    let stuck = status.components.iter().filter(|it| it.counts().retries > 0);
    let causes = stuck.filter_map(|component| {
        let error = component.activity.as_ref()?.last_error.as_ref()?;
        Some(format!("\n  last error of `{}`: {error}", component.id))
    });
    format!(
        "it did not drain in time, so some tuples have not reached their sinks{}\n  \
         help: `--drain-timeout` allows longer; with `--data-dir`, the next run reads them again if its spouts can",
        causes.collect::<String>()
    )
}

fn create(path: &Path) -> Result<File, Usage> {
    File::create(path).map_err(|error| Usage(format!("cannot write {}: {error}", path.display())))
}

struct Run<'a> {
    options: &'a Options,
    json: bool,
    loaded: LoadedTopology,
    /// Under `--watch`, receives each rebuilt version of the topology, until Ctrl-C.
    saves: Option<Receiver<LoadedTopology>>,
    status: Status,
    /// Whether the final counts in `status` have been printed.
    is_summary_printed: bool,
}

impl Run<'_> {
    /// Runs the topology to its end, and keeps `status` up to date meanwhile.
    async fn start(&mut self) -> anyhow::Result<()> {
        let stop = StopSignals::new()?;
        let (catalogue, data_dir) =
            (self.loaded.catalogue.clone(), self.options.data_dir.as_deref());
        // Checkpoints go to a temporary folder, because in memory they would double the size of
        // state.
        let is_exact = self.loaded.topology.guarantee() == Guarantee::ExactlyOnce;
        let scratch =
            (is_exact && data_dir.is_none()).then(|| TempDir::with_prefix("gale-")).transpose();
        let scratch = scratch.context("cannot make a folder for checkpoints; give `--data-dir`")?;
        let blobs = data_dir.or(scratch.as_ref().map(TempDir::path));
        let mut cluster = LocalCluster::start(catalogue, data_dir, blobs).await?;
        if self.options.ui {
            cluster.show(
                self.options.listen,
                security::tokens("--token", self.options.token.as_deref(), None)?,
            )?;
        }
        let LocalCluster { client, nimbus, mut services } = cluster;
        let result = tokio::select! {
            result = self.each_version(&client, stop) => result,
            Some(error) = services.join_next() => Err(error?),
        };
        if data_dir.is_none() {
            self.drop_slots(&client).await;
        }
        // After a second Ctrl-C there may be positions that are not saved yet.
        nimbus.save_progress().await;
        nimbus.collect_blobs(&self.loaded.topology.name).await;
        result
    }

    /// No later run can go on from a replication slot, and it would hold back its database's log.
    async fn drop_slots(&self, client: &Client) {
        let topology = &self.loaded.topology;
        let spouts = Vec::from_iter(topology.components.iter().filter(|it| it.needs_release));
        let remove = request(&topology.name, Action::Remove(Remove::default()));
        if spouts.is_empty() || client.change(&remove).await.is_ok() {
            return;
        }
        let started = self.status.components.iter().filter(|it| it.counts().emitted > 0);
        for spout in started.filter(|it| spouts.iter().any(|spout| spout.id == it.id)) {
            log::say(&format!("warning: {}", gale_nimbus::slot_stays(&spout.id)));
        }
    }

    async fn each_version(&mut self, client: &Client, mut stop: StopSignals) -> anyhow::Result<()> {
        self.check_data_dir(client).await?;
        for spout in &self.options.reset_watermark {
            let reset = Action::ResetWatermark(spout.clone());
            client.change(&request(&self.loaded.topology.name, reset)).await?;
        }
        let mode = if self.options.data_dir.is_some() { Mode::Resume } else { Mode::Fresh };
        let mut dropped = self.options.drop_state.clone();
        loop {
            self.submit(client, &self.loaded, mode, std::mem::take(&mut dropped)).await?;
            (self.status, self.is_summary_printed) = (Status::default(), false);
            let missed = self.follow(client, &mut stop).await?;
            if self.saves.is_none() {
                return Ok(());
            }
            self.print_summary();
            exit::report(self.status.error.clone().map_or(Ok(()), |error| Err(anyhow!(error))));
            self.loaded = match missed {
                Some(loaded) => loaded,
                None => {
                    log::say("waiting for a change");
                    tokio::select! {
                        loaded = next_version(&mut self.saves) => loaded,
                        _ = stop.next() => return Ok(()),
                    }
                }
            };
        }
    }

    async fn check_data_dir(&self, client: &Client) -> anyhow::Result<()> {
        let Some(folder) = self.options.data_dir.as_ref().map(|it| it.display()) else {
            return Ok(());
        };
        let (name, stored) = (&self.loaded.topology.name, client.cluster().await?);
        if let Some(Status { name: other, .. }) =
            stored.topologies.iter().find(|it| it.name != *name)
        {
            let help = "give each topology a `--data-dir` of its own";
            return Err(
                Usage(format!("{folder} belongs to `{other}`, not to `{name}`; {help}")).into()
            );
        }
        match stored.topologies.iter().find(|earlier| earlier.epoch > 0).map(|it| it.checkpoint) {
            Some(0) => log::say(&format!("going on from the positions in {folder}")),
            Some(id) => log::say(&format!("going on from checkpoint {id} in {folder}")),
            None => {}
        }
        Ok(())
    }

    async fn submit(
        &self,
        client: &Client,
        loaded: &LoadedTopology,
        mode: Mode,
        dropped: Vec<String>,
    ) -> anyhow::Result<ChangeRequest> {
        client.upload(loaded).await?;
        let submit = Submit {
            submission: Some(loaded.submission(self.options.workers)),
            mode: mode.into(),
            dropped,
            from: None,
        };
        let request = request(&loaded.topology.name, Action::Submit(submit));
        client.change(&request).await.map(|_| request)
    }

    /// Follows the topology until it ends. Returns the last rebuilt version, if it never took
    /// effect.
    async fn follow(
        &mut self,
        client: &Client,
        stop: &mut StopSignals,
    ) -> anyhow::Result<Option<LoadedTopology>> {
        let name = self.loaded.topology.name.clone();
        let (mut updates, progress) = (client.watch(&name), Progress::start(&self.loaded.topology));
        let (mut is_draining, mut missed, mut swapping) = (false, None, None);
        loop {
            tokio::select! {
                update = updates.next() => {
                    let Some(update) = update? else { return Ok(missed) };
                    progress.show(&update, &self.status);
                    if let Some(outcome) = update.outcomes.iter().find(|it| it.is_done && Some(it.request) == swapping) {
                        swapping = None;
                        match &outcome.error {
                            Some(error) => log::say(&format!("error: the change was not swapped in: {error}")),
                            None => {
                                missed = None;
                                log::say("swapped in the change");
                            }
                        }
                    }
                    self.status = update;
                    if is_draining && self.status.is_undrained {
                        self.status.error = Some(undrained(&self.status));
                    }
                }
                loaded = next_version(&mut self.saves) => {
                    let swap = match loaded.topology.name == name {
                        true => self.submit(client, &loaded, Mode::Update, Vec::new()).await,
                        false => Err(anyhow!("a running topology cannot change its `name`")),
                    };
                    let swap = swap.inspect_err(|error| log::say(&format!("error: the change was not swapped in: {error:#}")));
                    (swapping, missed) = (swap.ok().map(|request| request.id), Some(loaded));
                }
                signal = stop.next() => {
                    if std::mem::replace(&mut is_draining, true) {
                        return Err(Interrupted.into());
                    }
                    self.saves = None;
                    log::say("draining; press Ctrl-C again to stop at once");
                    let kill = request(&name, Action::Kill(Empty {}));
                    let wait_micros = Some(self.drain_micros(signal));
                    client.change(&ChangeRequest { wait_micros, ..kill }).await?;
                }
            }
        }
    }

    fn drain_micros(&self, signal: Stop) -> u64 {
        match self.options.drain_timeout {
            Some(micros) => micros,
            // Only a person at a terminal can be counted on to send a second signal.
            None if signal == Stop::Interrupt && std::io::stderr().is_terminal() => u64::MAX,
            None => self.loaded.topology.message_timeout_micros.max(LEAST_DRAIN_MICROS),
        }
    }

    fn print_summary(&mut self) {
        match std::mem::replace(&mut self.is_summary_printed, true) {
            false if self.json => {
                log::say(&format!("{:#}", gale_nimbus::json::status(&self.status)))
            }
            false if self.status.elapsed_micros > 0 => log::say(&report::summary(&self.status)),
            _ => {}
        }
    }
}

async fn next_version(saves: &mut Option<Receiver<LoadedTopology>>) -> LoadedTopology {
    if let Some(saves) = saves
        && let Some(loaded) = saves.recv().await
    {
        return loaded;
    }
    std::future::pending().await
}
