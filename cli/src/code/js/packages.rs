//! The dependencies of a user's package.json.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::npm;
use crate::code::language::BuildError;
use crate::code::tools;
use crate::{cache, log};

/// What npm reads beside a package.json, to settle versions and where they come from.
const NPM_FILES: [&str; 4] = ["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", ".npmrc"];

#[derive(Default)]
pub struct Provided {
    /// The folder in the cache that has them, unless the user's own `node_modules` does.
    pub installed: Option<PathBuf>,
    pub manifests: Vec<PathBuf>,
}

/// The part of a package.json that says what its code needs to run.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Needs {
    dependencies: Map<String, Value>,
    optional_dependencies: Map<String, Value>,
    overrides: Map<String, Value>,
}

/// Sees that the dependencies of the package in this folder are installed somewhere.
pub fn provide(package: &Path, shared: &Path) -> anyhow::Result<Provided> {
    let needs = Needs::of(package)?;
    if needs.dependencies.is_empty() && needs.optional_dependencies.is_empty() {
        return Ok(Provided::default());
    }
    let manifests = NPM_FILES.map(|name| package.join(name)).into();
    if npm::is_satisfied(package)? {
        return Ok(Provided { installed: None, manifests });
    }
    let present = |name| Some((name, fs::read(package.join(name)).ok()?));
    let mut files: Vec<_> = NPM_FILES.into_iter().filter_map(present).collect();
    files.push(("package.json", serde_json::to_vec(&needs)?));
    let folder = shared.join("packages").join(cache::key(&serde_json::to_vec(&files)?));
    tools::install(&folder, |folder| {
        log::say("installing the dependencies of package.json into Gale's cache");
        files.iter().try_for_each(|(name, contents)| fs::write(folder.join(name), contents))?;
        // Not `ci`, which would refuse a lock file that has more than these needs.
        let installed = npm::install(folder, &["install"], "the dependencies of package.json");
        // It may hold a token.
        fs::remove_file(folder.join(".npmrc")).ok();
        Ok(installed?)
    })?;
    Ok(Provided { installed: Some(folder), manifests })
}

impl Needs {
    fn of(package: &Path) -> Result<Self, BuildError> {
        let path = package.join("package.json");
        let refuse = |cause: &dyn std::fmt::Display| {
            BuildError::new(format!("cannot read {}: {cause}", path.display()), "mend that file")
        };
        let text = fs::read_to_string(&path).map_err(|error| refuse(&error))?;
        let mut needs: Self = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| refuse(&error))?;
        for listed in [&mut needs.dependencies, &mut needs.optional_dependencies] {
            // The binary carries the SDK.
            listed.remove("gale");
            for version in listed.values_mut() {
                if let Some(local) = version.as_str().and_then(|it| it.strip_prefix("file:")) {
                    *version = format!("file:{}", package.join(local).display()).into();
                }
            }
        }
        Ok(needs)
    }
}
