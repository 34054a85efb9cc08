//! `gale submit`: starts, updates or resumes a topology on a cluster.

use std::path::{Path, PathBuf};

use anyhow::Context;
use gale_proto::change_request::Action;
use gale_proto::need::Kind;
use gale_proto::submit::Mode;
use gale_proto::{ChangeRequest, Savepoint, Submit, Topology};
use gale_spec::{MAX_WORKERS, Source};

use super::change::{PlanArgs, request};
use crate::checkpoint::Upload;
use crate::client::{Client, NimbusArgs};
use crate::load::{self, FileArgs};
use crate::{log, process};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    nimbus: NimbusArgs,
    /// The number of workers, in place of the file's `workers`
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_WORKERS)))]
    workers: Option<u32>,
    /// Replace the code, options or graph of the running topology
    #[arg(long, group = "mode")]
    update: bool,
    /// Resume from where a topology of this name stopped
    #[arg(long, group = "mode")]
    resume: bool,
    /// Start from the beginning, and forget where a topology of this name stopped
    #[arg(long, group = "mode")]
    fresh: bool,
    /// Start from the state and positions in a file that `gale savepoint` wrote
    #[arg(long, group = "mode", value_name = "SAVEPOINT")]
    from: Option<PathBuf>,
    /// Keep no `--set` and no `--values` of an earlier submit, so that this command's files and flags
    /// alone decide
    #[arg(long)]
    reset_values: bool,
    /// Discard this bolt's saved state, or this sink's backlog
    #[arg(long, value_name = "BOLT", conflicts_with = "fresh")]
    drop_state: Vec<String>,
    #[command(flatten)]
    plan: PlanArgs,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let modes = [
        (args.update, Mode::Update),
        (args.resume, Mode::Resume),
        (args.fresh || args.from.is_some(), Mode::Fresh),
    ];
    let mode =
        modes.into_iter().find_map(|(is_set, mode)| is_set.then_some(mode)).unwrap_or(Mode::New);
    let folder = std::env::current_dir().context("cannot tell the current folder")?;
    let folder = folder.to_str().context("the current folder's name is not UTF-8")?.into();
    let (mut source, client) =
        (Source { folder, ..args.file.read()? }, Client(args.nimbus.locator()?));
    if args.update || args.resume {
        process::runtime()?.block_on(inherit(&client, &mut source, mode, args.reset_values))?;
    }
    let from = args.from.as_deref().map(Upload::open).transpose()?;
    let loaded = load::load(source)?;
    let Topology { name, .. } = &loaded.topology;
    from.iter().for_each(|from| warn_of_other_files(&from.savepoint, &loaded.topology));
    let submit = Submit {
        submission: Some(loaded.submission(args.workers)),
        mode: mode.into(),
        dropped: args.drop_state.clone(),
        from: from.as_ref().map(|it| it.savepoint.clone()),
    };
    process::runtime()?.block_on(async {
        if let Some(from) = from.filter(|_| !args.plan.dry_run) {
            // A dry run comes first, so that a refused submit leaves no blobs in storage.
            let dry_run =
                ChangeRequest { dry_run: true, ..request(name, Action::Submit(submit.clone())) };
            client.call(async |mut nimbus| nimbus.change(dry_run.clone()).await).await?;
            from.send(&client, name).await?;
        }
        if !args.plan.dry_run {
            client.upload(&loaded).await?;
        }
        args.plan.apply(&client, name, Action::Submit(submit), args.file.json).await
    })
}

/// Warns of each input file in which the savepoint has no position. Positions name a file by its
/// absolute path, which may differ on another cluster.
fn warn_of_other_files(savepoint: &Savepoint, topology: &Topology) {
    for spout in &topology.components {
        let Some(saved) = savepoint.positions.get(&spout.id).filter(|it| !it.splits.is_empty())
        else {
            continue;
        };
        let files = spout.needs().filter(|it| it.kind() == Kind::Read);
        for file in
            files.filter_map(|it| std::path::absolute(Path::new(&it.folder).join(&it.name)).ok())
        {
            // The names of the splits of a folder, a pattern or a shared file only start with its
            // path.
            if !saved.splits.keys().any(|split| split.starts_with(&*file.to_string_lossy())) {
                let (id, file, known) = (
                    &spout.id,
                    file.display(),
                    Vec::from_iter(saved.splits.keys().cloned()).join(", "),
                );
                log::say(&format!(
                    "warning: the savepoint has no position in {file}, only in {known:.500}; `{id}` will read it from its start"
                ));
            }
        }
    }
}

/// Carries over the `--set` values and the values files of the topology that is being updated or
/// resumed, unless it `resets` them.
async fn inherit(
    client: &Client,
    source: &mut Source,
    mode: Mode,
    resets: bool,
) -> anyhow::Result<()> {
    let Some(name) = gale_spec::name_of(source) else { return Ok(()) };
    let Some(earlier) = client.submission(&name).await? else {
        if mode == Mode::Resume {
            log::say(&format!(
                "note: there is no `{name}` to resume, so it starts from the beginning"
            ));
        }
        return Ok(());
    };
    let (given, old) = (source.variables.clone(), Source::of(&earlier));
    if resets {
        let forgotten = old.variables.keys().filter(|name| !given.contains_key(*name));
        forgotten.for_each(|name| log::say(&format!("forgetting the earlier `--set {name}`")));
    } else {
        if source.values.is_empty() {
            source.values.clone_from(&old.values);
            old.values.iter().for_each(|file| {
                log::say(&format!("keeping `--values {}`, as that file was then", file.name))
            });
        }
        for variable in gale_spec::inherit_variables(&old, source) {
            log::say(&format!(
                "note: the file has changed `{variable}`, so its earlier `--set` no longer holds"
            ));
        }
        for (variable, value) in
            source.variables.iter().filter(|(name, _)| !given.contains_key(*name))
        {
            log::say(&format!("keeping `--set {variable}={value}`"));
        }
    }
    if earlier.folder != source.folder {
        let (now, before) = (&source.folder, &earlier.folder);
        log::say(&format!("note: relative paths to data now start from {now}, not from {before}"));
    }
    Ok(())
}
