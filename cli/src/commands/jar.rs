//! `gale jar` and `gale local`: run a Storm program's `main`, with a cluster or this process as its Nimbus.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{ChangeRequest, Empty, State, Submit};
use gale_spec::Source;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use super::change::{micros, request};
use crate::client::{Client, DEFAULT_NIMBUS, NimbusArgs};
use crate::exit::{Interrupted, Usage};
use crate::java::{Call, Program};
use crate::local::LocalCluster;
use crate::signals::StopSignals;
use crate::{load, log, process, report};

/// A program that runs for a set time has no reason to wait long for tuples in flight.
const LOCAL_DRAIN_MICROS: u64 = 5_000_000;

#[derive(clap::Args)]
pub struct ProgramArgs {
    /// The jar, or the folder of a Maven project
    jar: String,
    /// The class that has `main`
    main: String,
    /// The arguments of `main`. After `--`, none is taken as Gale's own
    args: Vec<String>,
    /// Set one of Storm's settings. May be repeated
    #[arg(short = 'c', long = "config", value_name = "KEY=VALUE", value_parser = load::assignment)]
    config: Vec<(String, String)>,
    /// More jars for the class path
    #[arg(long, value_name = "JAR,..", value_delimiter = ',')]
    jars: Vec<String>,
}

#[derive(clap::Args)]
pub struct JarArgs {
    #[command(flatten)]
    program: ProgramArgs,
    #[command(flatten)]
    nimbus: NimbusArgs,
    /// Replace the running topology that has the same name
    #[arg(long)]
    update: bool,
    /// Submit nothing, and write each topology to this folder as a topology file
    #[arg(long, value_name = "DIR", conflicts_with = "update")]
    save: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct LocalArgs {
    #[command(flatten)]
    program: ProgramArgs,
    /// How long the topologies run after `main` has returned
    #[arg(long, value_name = "SECS", value_parser = micros, default_value = "20")]
    local_ttl: u64,
    /// Serve the web page, the API and /metrics meanwhile
    #[arg(long)]
    ui: bool,
}

/// As `storm` does, takes the options of `jar` and `local` from anywhere on the line, and leaves
/// every other word to `main`, even one that starts with a dash.
pub fn sort_arguments(cli: &clap::Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let command = words
        .get(1)
        .filter(|it| *it == "jar" || *it == "local")
        .and_then(|it| cli.find_subcommand(it));
    let Some(command) = command else { return words };
    let (mut rest, mut others) = (words.split_off(2).into_iter(), Vec::new());
    while let Some(word) = rest.next().filter(|it| it != "--") {
        let text = word.to_string_lossy();
        let name = text.split('=').next().unwrap_or_default();
        let is_named = |it: &&clap::Arg| {
            it.get_long().is_some_and(|long| name.strip_prefix("--") == Some(long))
                || it.get_short().is_some_and(|short| text == format!("-{short}"))
        };
        match command.get_arguments().chain(cli.get_arguments()).find(is_named) {
            Some(option) => {
                let has_value = option.get_action().takes_values() && name == text;
                words.push(word);
                words.extend(has_value.then(|| rest.next()).flatten());
            }
            None if others.len() < 2 && name.starts_with('-') => words.push(word),
            None => others.push(word),
        }
    }
    words.into_iter().chain(["--".into()]).chain(others).chain(rest).collect()
}

impl ProgramArgs {
    fn start(&self) -> anyhow::Result<Program> {
        let jars = [std::slice::from_ref(&self.jar), &self.jars].concat();
        Program::start(&jars, (&self.main, &self.args), &self.config, false)
    }
}

pub fn jar(args: &JarArgs) -> anyhow::Result<()> {
    let (client, runtime) = (Client(args.nimbus.locator()?), process::runtime()?);
    let folder = std::env::current_dir().context("cannot tell the current folder")?;
    let folder = folder.to_str().context("the current folder's name is not UTF-8")?;
    // As in Storm, a name is free again once its topology has been killed. Resuming keeps its dead letters.
    let mode = if args.update { Mode::Update } else { Mode::Resume };
    let (mut program, mut saved) = (args.program.start()?, 0);
    let mut carry_out = |call| match (call, &args.save) {
        (Call::Submit { folder: from }, Some(to)) => {
            saved += 1;
            save(&from, &if saved == 1 { to.clone() } else { to.join(saved.to_string()) })
        }
        (_, Some(_)) => Ok(()),
        (call, None) => act(call, (&client, runtime), folder, mode).map(drop),
    };
    // The program's other threads may go on after `main` has returned.
    while serve(&mut program, &mut carry_out)? {}
    Ok(())
}

fn save(from: &Path, to: &Path) -> anyhow::Result<()> {
    if to.join("topology.yaml").exists() {
        return Err(Usage(format!(
            "{} has a topology.yaml already; choose another folder",
            to.display()
        ))
        .into());
    }
    log::say(&format!("wrote {}", Program::save(from, to)?.name));
    Ok(())
}

/// Carries out calls until `main` returns, or until the program exits, which gives false.
fn serve(
    program: &mut Program,
    mut carry_out: impl FnMut(Call) -> anyhow::Result<()>,
) -> anyhow::Result<bool> {
    let mut last_error = None::<anyhow::Error>;
    while let Some(call) = program.next_call()? {
        match call {
            Call::Return => {
                program.answer(None);
                return Ok(true);
            }
            Call::Fail { error } => {
                return Err(last_error
                    .filter(|it| format!("{it:#}") == error)
                    .unwrap_or(anyhow!(error)));
            }
            call => {
                last_error = carry_out(call).err();
                program.answer(last_error.as_ref().map(|it| format!("{it:#}")));
            }
        }
    }
    Ok(false)
}

/// Returns the name of the topology, if the call has submitted one.
fn act(
    call: Call,
    (client, runtime): (&Client, &Runtime),
    data_folder: &str,
    mode: Mode,
) -> anyhow::Result<Option<String>> {
    let change = match call {
        Call::Submit { folder } => {
            let loaded =
                load::load(Source { folder: data_folder.into(), ..Program::source(&folder)? })?;
            let submit = Submit {
                submission: Some(loaded.submission(None)),
                mode: mode.into(),
                ..Submit::default()
            };
            let change = request(&loaded.topology.name, Action::Submit(submit));
            return runtime.block_on(async {
                client.upload(&loaded).await?;
                client.change(&change).await?;
                log::say(&report::headline(&client.outcome(&change).await?));
                Ok(Some(change.name.clone()))
            });
        }
        Call::Kill { name, wait_seconds } => ChangeRequest {
            wait_micros: wait_seconds.map(|it| it.saturating_mul(1_000_000)),
            ..request(&name, Action::Kill(Empty {}))
        },
        Call::Activate { name } => request(&name, Action::Activate(Empty {})),
        Call::Deactivate { name } => request(&name, Action::Deactivate(Empty {})),
        Call::Fail { .. } | Call::Return => return Ok(None),
    };
    runtime.block_on(client.change(&change)).map(|_| None)
}

pub fn local(args: LocalArgs) -> anyhow::Result<()> {
    let runtime = process::runtime()?;
    let mut program = args.program.start()?;
    let result = runtime.block_on(async {
        let mut stop = StopSignals::new()?;
        let mut cluster = LocalCluster::start(gale_catalogue::built_ins(), None, None).await?;
        if args.ui {
            cluster.show(DEFAULT_NIMBUS.parse()?, Vec::new())?;
        }
        let (client, (submitting, mut submitted)) =
            (Client(cluster.client.0.clone()), mpsc::unbounded_channel());
        let pid = program.pid();
        let mut main = tokio::task::spawn_blocking(move || {
            serve(&mut program, |call| {
                act(call, (&client, runtime), "", Mode::New)?.map(|name| submitting.send(name));
                Ok(())
            })
        });
        let (client, mut names) = (&cluster.client, Vec::new());
        let run = async {
            (&mut main).await??;
            names.extend(std::iter::from_fn(|| submitted.try_recv().ok()));
            let ended = async {
                for name in &names {
                    client.end(name).await?;
                }
                Ok(())
            };
            tokio::time::timeout(Duration::from_micros(args.local_ttl), ended)
                .await
                .unwrap_or(Ok(()))
        };
        let result: anyhow::Result<()> = tokio::select! {
            result = run => result,
            _ = stop.next() => Ok(()),
            Some(error) = cluster.services.join_next() => return Err(error?),
        };
        if !main.is_finished() {
            // SAFETY: `kill` takes no pointers, and the process is a child that has not been waited for.
            unsafe { libc::kill(pid as i32, libc::SIGTERM) };
        }
        names.extend(std::iter::from_fn(|| submitted.try_recv().ok()));
        tokio::select! {
            ended = end_all(client, &names) => result.and(ended),
            _ = stop.next() => Err(Interrupted.into()),
        }
    });
    crate::process::close_jvms(&result)?;
    result
}

/// Drains and stops each topology, prints its counts, and returns the first error.
async fn end_all(client: &Client, names: &[String]) -> anyhow::Result<()> {
    let mut error = None;
    for name in names {
        let kill = ChangeRequest {
            wait_micros: Some(LOCAL_DRAIN_MICROS),
            ..request(name, Action::Kill(Empty {}))
        };
        // A topology that has ended already needs no kill.
        client.change(&kill).await.ok();
        let status = client.end(name).await?;
        log::say(&report::summary(&status));
        error = error.or(status.error.clone().filter(|_| status.state() == State::Failed));
    }
    error.map_or(Ok(()), |error| Err(anyhow!(error)))
}
