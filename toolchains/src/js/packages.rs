//! Installs the dependencies of a user's package.json.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::local::{self, Workspace};
use super::npm;
use crate::language::BuildError;
use crate::{cache, console};
use crate::{fingerprint, tools};

/// The files beside a package.json from which npm resolves versions and registries.
const NPM_FILES: [&str; 4] = ["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", ".npmrc"];

#[derive(Default)]
pub struct Provided {
    /// The folder in the cache with the dependencies, or `None` if the user's own `node_modules`
    /// has them.
    pub installed: Option<PathBuf>,
    /// The folder of each local dependency, by name. These are bundled from where they are, because
    /// a copy in `node_modules` may be stale.
    pub local: BTreeMap<String, PathBuf>,
    pub manifests: Vec<PathBuf>,
}

/// The part of a package.json that says what its code needs to run.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct RuntimeDependencies {
    dependencies: Map<String, Value>,
    optional_dependencies: Map<String, Value>,
    overrides: Map<String, Value>,
}

/// Makes sure that the dependencies of the package in this folder are installed somewhere.
pub fn provide(package: &Path, shared: &Path) -> anyhow::Result<Provided> {
    let mut wanted = RuntimeDependencies::of(package)?;
    if wanted.is_empty() {
        return Ok(Provided::default());
    }
    let is_satisfied = npm::is_satisfied(package)?;
    let workspace = if is_satisfied { Workspace::default() } else { Workspace::around(package)? };
    let (archives, mut local): (BTreeMap<_, _>, BTreeMap<_, _>) =
        find_local(package, &workspace).into_iter().partition(|(_, path)| path.is_file());
    let mut manifests: Vec<PathBuf> = NPM_FILES.map(|name| package.join(name)).into();
    manifests.extend(local.values().map(|folder| folder.join("package.json")));
    manifests.extend(archives.values().cloned());

    for listed in [&mut wanted.dependencies, &mut wanted.optional_dependencies] {
        listed.retain(|name, _| {
            !is_satisfied && !local.contains_key(name) && !archives.contains_key(name)
        });
    }
    for (name, archive) in &archives {
        wanted.dependencies.insert(name.clone(), format!("file:{}", archive.display()).into());
    }
    if wanted.is_empty() {
        return Ok(Provided { installed: None, local, manifests });
    }
    let folder = install(package, &wanted, &archives, shared)?;
    let unpacked = |name: String| (name.clone(), folder.join("node_modules").join(name));
    local.extend(archives.into_keys().map(unpacked));
    Ok(Provided { installed: (!is_satisfied).then_some(folder), local, manifests })
}

/// Finds the local dependencies, transitively. Of two with the same name, the nearer to `package`
/// wins.
fn find_local(package: &Path, workspace: &Workspace) -> BTreeMap<String, PathBuf> {
    let (mut found, mut queue) = (BTreeMap::new(), VecDeque::from([package.to_owned()]));
    while let Some(folder) = queue.pop_front() {
        let RuntimeDependencies { dependencies, optional_dependencies, .. } =
            RuntimeDependencies::of(&folder).unwrap_or_default();
        for (name, version) in dependencies.into_iter().chain(optional_dependencies) {
            let version = version.as_str().unwrap_or_default();
            let path = local::path_of(&folder, &name, version);
            let path = path.or_else(|| workspace.folder_of(&name, version));
            if let Some(path) = path.filter(|_| !found.contains_key(&name)) {
                queue.extend(path.canonicalize().ok());
                found.insert(name, path);
            }
        }
    }
    found
}

/// Installs the dependencies into the cache, and returns their folder.
fn install(
    package: &Path,
    wanted: &RuntimeDependencies,
    archives: &BTreeMap<String, PathBuf>,
    shared: &Path,
) -> anyhow::Result<PathBuf> {
    let present = |name| Some((name, fs::read(package.join(name)).ok()?));
    let mut files: Vec<_> = NPM_FILES.into_iter().filter_map(present).collect();
    files.push(("package.json", serde_json::to_vec(wanted)?));
    let hashes: Vec<_> = archives.values().map(|archive| fingerprint::hash_file(archive)).collect();
    let folder = shared.join("packages").join(cache::key(&serde_json::to_vec(&(&files, hashes))?));
    tools::install(&folder, |folder| {
        console::say("installing the dependencies of package.json into Gale's cache");
        files.iter().try_for_each(|(name, contents)| fs::write(folder.join(name), contents))?;
        forget_archives(folder, archives)?;
        // `npm ci` would refuse a lock file that has more than the runtime dependencies.
        let installed = npm::install(folder, &["install"], "the dependencies of package.json");
        // An .npmrc may hold a token, so it must not stay in the cache.
        fs::remove_file(folder.join(".npmrc")).ok();
        Ok(installed?)
    })?;
    Ok(folder)
}

/// Removes local archives from the lock file. It has an archive's earlier checksum, by which npm
/// would find a stale copy in its own cache.
fn forget_archives(folder: &Path, archives: &BTreeMap<String, PathBuf>) -> anyhow::Result<()> {
    for path in ["package-lock.json", "npm-shrinkwrap.json"].map(|name| folder.join(name)) {
        let text = fs::read(&path).unwrap_or_default();
        let mut lock: Value = serde_json::from_slice(&text).unwrap_or_default();
        if let Some(locked) = lock.get_mut("packages").and_then(Value::as_object_mut) {
            archives.keys().for_each(|name| drop(locked.remove(&format!("node_modules/{name}"))));
            fs::write(path, serde_json::to_vec(&lock)?)?;
        }
    }
    Ok(())
}

impl RuntimeDependencies {
    fn of(package: &Path) -> Result<Self, BuildError> {
        let path = package.join("package.json");
        let refuse = |cause: &dyn std::fmt::Display| {
            BuildError::new(format!("cannot read {}: {cause}", path.display()), "fix that file")
        };
        let text = fs::read_to_string(&path).map_err(|error| refuse(&error))?;
        let mut wanted: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| refuse(&error))?;
        // The SDK is embedded in the binary, so npm need not install it.
        wanted.dependencies.remove("gale");
        wanted.optional_dependencies.remove("gale");
        Ok(wanted)
    }

    fn is_empty(&self) -> bool {
        self.dependencies.is_empty() && self.optional_dependencies.is_empty()
    }
}
