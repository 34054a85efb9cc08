//! What a module was built from. Checking it takes far less time than asking Cargo.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::cache;

const MANIFESTS: [&str; 4] =
    ["Cargo.toml", "Cargo.lock", "rust-toolchain.toml", ".cargo/config.toml"];

/// A hash of each file.
#[derive(Serialize, Deserialize)]
pub struct Stamp(BTreeMap<PathBuf, String>);

impl Stamp {
    /// Covers `sources` and the manifests above them. `None` if they are not known, or if one
    /// was edited after the build `began`, since the module may then lack that edit.
    pub fn take(sources: &[PathBuf], began: SystemTime) -> Option<Self> {
        let during_build = began..=SystemTime::now();
        for source in sources {
            if during_build.contains(&fs::metadata(source).ok()?.modified().ok()?) {
                return None;
            }
        }
        let folders: BTreeSet<&Path> =
            sources.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let manifests = folders.iter().flat_map(|folder| MANIFESTS.map(|name| folder.join(name)));
        let files = manifests.filter(|path| path.is_file()).chain(sources.iter().cloned());
        let hashes =
            files.map(|path| hash(&path).map(|hash| (path, hash))).collect::<Option<_>>()?;
        (!sources.is_empty()).then_some(Self(hashes))
    }

    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub fn write(&self, path: &Path) -> std::io::Result<()> {
        cache::write(path, &serde_json::to_vec(self)?)
    }

    pub fn is_current(&self) -> bool {
        self.0.iter().all(|(path, then)| hash(path).as_ref() == Some(then))
    }
}

fn hash(path: &Path) -> Option<String> {
    fs::read(path).ok().map(|contents| cache::key(&contents))
}
