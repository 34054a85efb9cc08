//! Installs a Python file's requirements, and installs them again when a local package has changed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::REQUIREMENTS;
use super::pip::{self, LocalPackage};
use super::requirements::Requirements;
use crate::cache;
use crate::fingerprint::{self, Fingerprint};
use crate::language::BuildJob;
use crate::source_tree;

/// Files that mark the root of a project, above which no requirements file is looked for.
const PROJECT_MARKS: [&str; 3] = ["topology.yaml", "pyproject.toml", ".git"];

/// The files besides `setup.py` that say how a folder is made into a package.
const PACKAGING_FILES: [&str; 3] = ["pyproject.toml", "setup.cfg", "MANIFEST.in"];

pub struct Dependencies {
    pub folder: PathBuf,
    /// The fingerprint of the local packages, taken when they were installed.
    pub fingerprint: Fingerprint,
    /// The requirements files that were read, and the places where a nearer file could appear.
    pub manifests: Vec<PathBuf>,
    /// While this file is open, no other process installs into `folder`.
    _lock: File,
}

/// `root` is the folder that the file's imports start from.
pub fn provide(job: &BuildJob<'_>, root: &Path) -> anyhow::Result<Dependencies> {
    let mut manifests = places(job.source, root);
    let nearest = manifests.iter().find(|path| path.is_file());
    let requirements = nearest.map(|path| Requirements::read(path)).unwrap_or_default();
    manifests.extend(requirements.paths().map(Path::to_owned));
    let requirements = Some(requirements).filter(Requirements::has_packages).unwrap_or_default();

    // The key has the files' paths in it too, since a requirement may be a relative path.
    let all = job.shared.join("dependencies");
    let folder = all.join(cache::key(format!("{requirements:?}").as_bytes()));
    let record = folder.with_added_extension("json");
    fs::create_dir_all(&all)?;
    let lock = File::create(folder.with_added_extension("lock"))?;
    let current = || Fingerprint::read(&record).filter(|it| folder.is_dir() && it.is_current());
    lock.lock_shared().ok();
    let fingerprint = match current() {
        Some(fingerprint) => fingerprint,
        None => {
            lock.unlock().and_then(|()| lock.lock()).ok();
            let fingerprint =
                current().map_or_else(|| install(&requirements, &folder, &record), Ok)?;
            lock.lock_shared().ok();
            fingerprint
        }
    };
    Ok(Dependencies { folder, fingerprint, manifests, _lock: lock })
}

/// Where a requirements file may be, the nearest first.
fn places(source: &Path, root: &Path) -> Vec<PathBuf> {
    let folders: Vec<&Path> = source.ancestors().skip(1).collect();
    let is_top = |folder: &&Path| PROJECT_MARKS.iter().any(|mark| folder.join(mark).exists());
    let top = folders.iter().position(is_top).or(folders.iter().position(|it| *it == root));
    folders[..=top.unwrap_or(0)].iter().map(|folder| folder.join(REQUIREMENTS)).collect()
}

/// Installs into an emptied `folder`, and then writes the fingerprint to `record`.
fn install(
    requirements: &Requirements,
    folder: &Path,
    record: &Path,
) -> anyhow::Result<Fingerprint> {
    // A package's own build may write a file such as `_version.py`, with the same text each time.
    let before = Fingerprint::of(Fingerprint::read(record).unwrap_or_default().into_paths());
    let began = SystemTime::now();
    fs::remove_file(record).ok();
    fs::remove_dir_all(folder).ok();
    fs::create_dir(folder)?;
    let mut paths: Vec<PathBuf> = Vec::new();
    if let Some(home) = requirements.home() {
        // The copies are kept out of the cache, because a requirements file may hold a token.
        let scratch = tempfile::tempdir()?;
        let file = requirements.for_pip(scratch.path())?;
        let origins = pip::install(folder, REQUIREMENTS, home, &["-r".as_ref(), file.as_ref()])?;
        paths.extend(origins.iter().flat_map(|origin| inputs_of(origin, home)));
        paths.extend(requirements.link_folders().flat_map(|folder| archives_in(&folder)));
    }
    let mut fingerprint = Fingerprint::of(paths);
    fingerprint.mark_changes_dirty(began, &before);
    fingerprint.write(record)?;
    Ok(fingerprint)
}

/// The paths whose change makes an installed local package stale.
fn inputs_of(LocalPackage { path, names }: &LocalPackage, home: &Path) -> Vec<PathBuf> {
    let holds_project = |folder: &Path| folder.canonicalize().is_ok_and(|it| home.starts_with(it));
    // A `git+file:` requirement installs the last commit, and this file changes with each commit.
    let mut inputs = vec![path.join(".git/logs/HEAD")];
    if !holds_project(path) {
        inputs.extend(fingerprint::all_of(path));
        return inputs;
    }
    // The package's folder holds the project, as with `-e .`. The topology's input and output are
    // there too, and must not cause a rebuild.
    inputs.push(fingerprint::sources_below(path));
    for file in source_tree::files(path) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let folder = file.parent().unwrap_or(path);
        let is_top_package = name == "__init__.py" && !folder.with_file_name(&*name).exists();
        if is_top_package && !holds_project(folder) {
            inputs.extend(fingerprint::all_of(folder));
        }
        if name.ends_with(".py") || names.contains(&*name) || PACKAGING_FILES.contains(&&*name) {
            inputs.push(file.clone());
        }
    }
    inputs
}

fn archives_in(folder: &Path) -> Vec<PathBuf> {
    let is_archive = |path: &PathBuf| {
        path.extension().is_some_and(|it| ["whl", "gz", "zip"].iter().any(|known| it == *known))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(is_archive).chain([fingerprint::listing_of(folder), folder.to_owned()]).collect()
}
