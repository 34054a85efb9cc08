//! For `gale run --watch`: rebuilds a topology whenever one of its files is saved.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use gale_toolchains::is_source;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::load::{FileArgs, LoadedTopology};
use crate::{exit, log};

/// Files are polled, because polling works on every file system and sees an editor that saves by
/// renaming.
const POLL: Duration = Duration::from_millis(200);

/// A file's modification time may lag the clock by this much.
const CLOCK_STEP: Duration = Duration::from_millis(20);

/// The inputs of a failed build are not known, so sources up to this many folders below the
/// topology file are watched.
const NEARBY_DEPTH: u32 = 3;
const NEARBY_FILES: usize = 2000;
const NOT_SOURCES: [&str; 5] = ["gale-sdk", "node_modules", "site-packages", "target", "vendor"];
const MANIFESTS: [&str; 4] = ["Cargo.toml", "go.mod", "package.json", "requirements.txt"];

/// When each path was last changed, if it exists.
type Snapshot = BTreeMap<PathBuf, Option<SystemTime>>;

/// Sends the topology now, and again after each change. A version with mistakes is reported and not
/// sent.
pub fn start(file: Arc<FileArgs>) -> anyhow::Result<Receiver<LoadedTopology>> {
    let (path, (sender, receiver)) = (PathBuf::from(file.read()?.name), channel(1));
    thread::Builder::new().name("gale-watch".into()).spawn(move || watch(&file, &path, &sender))?;
    Ok(receiver)
}

fn watch(file: &FileArgs, topology: &Path, sender: &Sender<LoadedTopology>) {
    let (mut inputs, mut last) = (file.values.clone(), None);
    loop {
        let (began, before) = (SystemTime::now() - CLOCK_STEP, look(topology, &inputs, true));
        let loaded = file.load();
        let has_failed = loaded.is_err();
        match loaded {
            Ok(loaded) => {
                inputs = loaded.modules.iter().flat_map(|it| it.wasm.inputs.clone()).collect();
                inputs.extend(loaded.resources.values().flat_map(|it| it.inputs.clone()));
                let subgraphs =
                    loaded.source.subgraphs.keys().map(|path| topology.with_file_name(path));
                inputs.extend(subgraphs.chain(file.values.clone()));
                let submission = Some(loaded.submission(None));
                if submission != last && sender.blocking_send(loaded).is_err() {
                    return;
                }
                last = submission;
            }
            Err(error) => {
                exit::report(Err(error));
                log::say("waiting for a change");
            }
        }
        let (built, during_build) = (look(topology, &inputs, has_failed), began..SystemTime::now());
        let is_outdated = built.iter().any(|(path, changed)| match before.get(path) {
            Some(earlier) => earlier != changed,
            None => changed.is_some_and(|time| during_build.contains(&time)),
        });
        let mut seen = built.clone();
        // Wait until the files have changed and then stopped changing, since a save may take
        // several writes.
        loop {
            thread::sleep(POLL);
            let earlier = std::mem::replace(&mut seen, look(topology, &inputs, has_failed));
            if seen == earlier && (is_outdated || seen != built) {
                break;
            }
        }
    }
}

fn look(topology: &Path, inputs: &[PathBuf], with_nearby: bool) -> Snapshot {
    let mut paths = vec![topology.to_owned()];
    if with_nearby {
        gather_sources(&Path::new(".").join(topology.with_file_name("")), NEARBY_DEPTH, &mut paths);
    }
    let changed = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
    paths.iter().chain(inputs).map(|path| (path.clone(), changed(path))).collect()
}

fn gather_sources(folder: &Path, depth: u32, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(NEARBY_FILES) {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if found.len() >= NEARBY_FILES || name.starts_with('.') || NOT_SOURCES.contains(&&*name) {
            continue;
        }
        if is_source(&path) || name.ends_with(".wasm") || MANIFESTS.contains(&&*name) {
            found.push(path);
        } else if depth > 0 && entry.file_type().is_ok_and(|it| it.is_dir()) {
            gather_sources(&path, depth - 1, found);
        }
    }
}
