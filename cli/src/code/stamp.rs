//! What a module was built from. Checking it takes far less time than asking a build tool.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::language::Built;
use crate::cache;

const SOURCE_EXTENSIONS: [&str; 10] =
    ["rs", "py", "js", "mjs", "cjs", "ts", "mts", "cts", "go", "s"];

const EVERY_NAME: &str = "*";

/// A hash of each path, or none for one that was absent.
#[derive(Serialize, Deserialize)]
pub struct Stamp(BTreeMap<PathBuf, Option<String>>);

impl Stamp {
    /// `None` if the sources are not known, or if one was edited after the build `began`, since
    /// the module may then lack that edit.
    pub fn take(built: &Built, began: SystemTime) -> Option<Self> {
        let during_build = began..=SystemTime::now();
        for source in &built.sources {
            if during_build.contains(&fs::metadata(source).ok()?.modified().ok()?) {
                return None;
            }
        }
        let paths = built.sources.iter().chain(&built.manifests);
        (!built.sources.is_empty()).then(|| Self(paths.map(|it| (it.clone(), hash(it))).collect()))
    }

    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub fn write(&self, path: &Path) -> std::io::Result<()> {
        cache::write(path, &serde_json::to_vec(self)?)
    }

    pub fn is_current(&self) -> bool {
        self.0.iter().all(|(path, then)| hash(path) == *then)
    }

    pub fn into_paths(self) -> Vec<PathBuf> {
        self.0.into_keys().collect()
    }
}

pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|found| SOURCE_EXTENSIONS.iter().any(|known| found == *known))
}

/// A manifest that stands for all the names in `folder`, and not only those of source files.
pub fn listing_of(folder: &Path) -> PathBuf {
    folder.join(EVERY_NAME)
}

fn hash(path: &Path) -> Option<String> {
    let listed = path.parent().filter(|_| path.ends_with(EVERY_NAME));
    let Ok(entries) = fs::read_dir(listed.unwrap_or(path)) else {
        return fs::read(path).ok().map(|contents| cache::key(&contents));
    };
    let mut sources: Vec<_> = entries
        .flatten()
        .map(|it| it.path())
        .filter(|it| listed.is_some() || is_source(it))
        .collect();
    sources.sort();
    Some(cache::key(format!("{sources:?}").as_bytes()))
}
