//! Turns a go.work file into the `replace` lines that have the same effect on one module.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::toolchain::{self, Toolchain};

#[derive(Default)]
pub struct Workspace {
    /// Replacements as `old=new`, for `go mod edit -replace`. A later entry overrides an earlier
    /// one.
    pub replacements: Vec<String>,
    /// The paths of the workspace's other modules, which can be imported without being required.
    pub modules: Vec<String>,
    /// The user's files that affect the workspace, whether or not they exist yet.
    pub manifests: Vec<PathBuf>,
}

/// A go.work or a go.mod.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    module: Option<Version>,
    r#use: Option<Vec<Use>>,
    replace: Option<Vec<Replace>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Use {
    disk_path: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Replace {
    old: Version,
    new: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Version {
    path: String,
    version: Option<String>,
}

impl Workspace {
    /// The workspace that uses the module in this folder, or an empty workspace if there is none.
    pub fn around(go: Toolchain, module: &Path) -> anyhow::Result<Self> {
        let manifests: Vec<PathBuf> = match std::env::var_os("GOWORK").filter(|it| !it.is_empty()) {
            Some(chosen) if chosen == "off" => Vec::new(),
            Some(chosen) if chosen != "auto" => vec![chosen.into()],
            _ => module.ancestors().map(|folder| folder.join("go.work")).collect(),
        };
        let found = manifests.iter().find(|path| path.is_file()).cloned();
        let mut workspace = Self { manifests, ..Self::default() };
        let Some(file) = found else { return Ok(workspace) };
        let (work, top): (Manifest, _) = (read(go, "work", &file)?, file.with_file_name(""));
        let folders = work.r#use.iter().flatten().map(|it| top.join(&it.disk_path));
        let (own, others): (Vec<_>, Vec<_>) =
            folders.partition(|folder| folder.canonicalize().is_ok_and(|it| it == module));
        if own.is_empty() {
            return Ok(workspace);
        }
        let mut members = Vec::new();
        for folder in others {
            workspace.manifests.push(folder.join("go.mod"));
            let manifest: Manifest = read(go, "mod", &folder.join("go.mod"))?;
            workspace.replacements.extend(manifest.replacements(&folder));
            members.extend(manifest.module.map(|it| (it.path, folder)));
        }
        workspace.replacements.extend(work.replacements(&top));
        for (path, folder) in members {
            workspace.replacements.push(format!("{path}={}", folder.display()));
            workspace.modules.push(path);
        }
        Ok(workspace)
    }
}

impl Manifest {
    /// `folder` holds the manifest, and relative paths start there.
    fn replacements(&self, folder: &Path) -> impl Iterator<Item = String> {
        let versioned = |it: &Version| Some(format!("{}@{}", it.path, it.version.as_ref()?));
        self.replace.iter().flatten().map(move |Replace { old, new }| {
            let new =
                versioned(new).unwrap_or_else(|| folder.join(&new.path).display().to_string());
            format!("{}={new}", versioned(old).unwrap_or_else(|| old.path.clone()))
        })
    }
}

fn read<T: DeserializeOwned>(go: Toolchain, sort: &str, file: &Path) -> anyhow::Result<T> {
    let mut command = go.command(Path::new("/"));
    command.args([sort, "edit", "-json"]).arg(file);
    let printed = toolchain::run(&mut command, "reading go.work")?;
    Ok(serde_json::from_str(&printed.or_fail(&format!("cannot read {}", file.display()))?.stdout)?)
}
