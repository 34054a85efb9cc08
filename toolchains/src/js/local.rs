//! Dependencies that are on this machine: folders, archives, and members of a workspace.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::npm;
use crate::language::BuildError;

const PROTOCOLS: [&str; 4] = ["file://", "file:", "link:", "portal:"];

/// The path of a dependency of `package`, if its `version` is a path.
pub fn path_of(package: &Path, name: &str, version: &str) -> Option<PathBuf> {
    let is_bare = ["./", "../", "/", "~/"].iter().any(|start| version.starts_with(start));
    let path = PROTOCOLS.iter().find_map(|it| version.strip_prefix(it));
    match path.or(is_bare.then_some(version)) {
        Some(path) => match path.strip_prefix("~/") {
            Some(path) => Some(std::env::home_dir()?.join(path)),
            None => Some(package.join(path)),
        },
        // npm does not know this protocol, but pnpm and Yarn leave a link for it.
        None if version.starts_with("workspace:") => {
            let mut places = package.ancestors().map(|it| it.join("node_modules").join(name));
            places.find(|place| place.is_symlink())
        }
        None => None,
    }
}

/// The packages of an npm workspace, by name, each with its folder and its version.
#[derive(Default)]
pub struct Workspace(BTreeMap<String, (PathBuf, String)>);

impl Workspace {
    /// The workspace of which this package is a member or the root.
    pub fn around(package: &Path) -> Result<Self, BuildError> {
        let mut above = package.ancestors();
        let Some(top) = above.find(|it| manifest_in(it).get("workspaces").is_some()) else {
            return Ok(Self::default());
        };
        let mut folders = npm::workspace_folders(top)?;
        if top != package && !folders.iter().any(|folder| folder == package) {
            folders.clear();
        }
        let member = |folder: PathBuf| {
            let manifest = manifest_in(&folder);
            let version = manifest["version"].as_str().unwrap_or_default().to_owned();
            Some((manifest["name"].as_str()?.to_owned(), (folder, version)))
        };
        Ok(Self(folders.into_iter().filter_map(member).collect()))
    }

    /// The folder of a member, unless `wanted` names another major version, which then comes from
    /// the registry.
    pub fn folder_of(&self, name: &str, wanted: &str) -> Option<PathBuf> {
        let (folder, version) = self.0.get(name)?;
        let major = |text: &str| {
            let numbers = text.split(|it: char| !it.is_ascii_digit());
            numbers.filter_map(|it| it.parse::<u64>().ok()).next()
        };
        let is_open = wanted.starts_with("workspace:") || wanted.starts_with('>');
        let is_range = !wanted.contains([':', '/']);
        (is_open || (is_range && major(wanted).is_none_or(|it| Some(it) == major(version))))
            .then(|| folder.clone())
    }
}

/// The package.json in this folder, or null if it cannot be read.
fn manifest_in(folder: &Path) -> Value {
    let text = fs::read_to_string(folder.join("package.json")).unwrap_or_default();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// Makes a `node_modules` in `folder` that has a link for each of these packages, and nothing else.
pub fn link(folder: &Path, packages: &BTreeMap<String, PathBuf>) -> anyhow::Result<()> {
    fs::remove_dir_all(folder).ok();
    fs::create_dir_all(folder)?;
    for (name, target) in packages {
        let parts: Vec<Component<'_>> = Path::new(name).components().collect();
        let is_plain = parts.iter().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || parts.len() != 1 + usize::from(name.starts_with('@')) {
            let cause = format!("`{name}` is not the name of a package");
            return Err(BuildError::new(cause, "correct it in package.json").into());
        }
        let place = folder.join("node_modules").join(name);
        fs::create_dir_all(place.parent().unwrap_or(folder))?;
        symlink(target, place)?;
    }
    Ok(())
}
