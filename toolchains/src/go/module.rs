//! The Go module that a source is built in: a copy of the user's go.mod, with the SDK added.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use serde::Deserialize;

use super::toolchain::{self, Toolchain};
use super::workspace::Workspace;
use crate::language::{BuildError, BuildJob};

/// The import path of the SDK's module, and of its main package.
pub const SDK_PATH: &str = "gale";

/// The go.mod for code that has none.
const BARE_MANIFEST: &str = "module guest\n\ngo 1.26.0\n";

pub struct Module {
    /// The folder of the package, or the folder that holds the file.
    pub folder: PathBuf,
    /// The argument that names the source to `go`, relative to `folder`.
    pub target: PathBuf,
    /// The user's go.mod, if there is one.
    pub own_manifest: Option<PathBuf>,
    /// The modules that the go.mod requires, and the modules of its workspace.
    pub required: Vec<String>,
    /// The user's files that affect the module, whether or not they exist yet.
    pub manifests: Vec<PathBuf>,
    go: Toolchain,
    flags: Vec<OsString>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    require: Option<Vec<Requirement>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Requirement {
    path: String,
}

impl Module {
    pub fn prepare(go: Toolchain, job: &BuildJob<'_>) -> anyhow::Result<Self> {
        let (folder, target) = match (job.source.parent(), job.source.file_name()) {
            (Some(folder), Some(name)) if job.source.is_file() => {
                (folder, Path::new(".").join(name))
            }
            _ => (job.source, ".".into()),
        };
        let mut manifests = Vec::new();
        let own_manifest = folder.ancestors().map(|it| it.join("go.mod")).find(|manifest| {
            manifests.push(manifest.clone());
            manifest.is_file()
        });
        manifests.extend(own_manifest.iter().map(|it| it.with_extension("sum")));

        // The copy is not named go.mod, so that Go never takes the cache for a module.
        let copy = job.folder.join("build.mod");
        let mut flags = vec!["-mod=mod".into(), "-buildvcs=false".into(), flag("modfile", &copy)];
        let sums = own_manifest.as_ref().and_then(|it| fs::read(it.with_extension("sum")).ok());
        fs::write(copy.with_extension("sum"), sums.unwrap_or_default())?;
        match &own_manifest {
            Some(manifest) => fs::write(&copy, read_own(manifest)?)?,
            None => {
                fs::write(&copy, BARE_MANIFEST)?;
                flags.push(flag("overlay", &write_overlay(job.folder, folder, &copy)?));
            }
        }
        let root = own_manifest.as_deref().and_then(Path::parent);
        let workspace = root.map(|it| Workspace::around(go, it)).transpose()?.unwrap_or_default();
        let mut required = add_local_modules(go, &copy, &workspace, job)?;
        required.extend(workspace.modules);
        manifests.extend(workspace.manifests);
        Ok(Self { folder: folder.into(), target, own_manifest, required, manifests, go, flags })
    }

    /// Starts a `go build` or `go list` command. The caller adds its own flags and the target.
    pub fn command(&self, verb: &str) -> Command {
        let mut go = self.go.command(&self.folder);
        go.arg(verb).args(&self.flags);
        go
    }
}

fn read_own(manifest: &Path) -> Result<Vec<u8>, BuildError> {
    fs::read(manifest).map_err(|error| {
        BuildError::new(format!("cannot read {}: {error}", manifest.display()), "make it readable")
    })
}

/// `-modfile` still needs a go.mod to mark the module's root, so Go is shown one in `root`.
fn write_overlay(folder: &Path, root: &Path, manifest: &Path) -> anyhow::Result<PathBuf> {
    let replace = BTreeMap::from([("Replace", BTreeMap::from([(root.join("go.mod"), manifest)]))]);
    let overlay = folder.join("overlay.json");
    fs::write(&overlay, serde_json::to_vec(&replace).context("its path is not UTF-8")?)?;
    Ok(overlay)
}

/// Edits the go.mod so that imports resolve to the workspace's modules and to Gale's embedded SDK.
/// Returns the modules that it then requires.
fn add_local_modules(
    go: Toolchain,
    manifest: &Path,
    workspace: &Workspace,
    job: &BuildJob<'_>,
) -> anyhow::Result<Vec<String>> {
    let edit = |flags: &[OsString]| {
        let mut command = go.command(job.folder);
        command.args(["mod", "edit"]).args(flags).arg(manifest);
        let mut printed = toolchain::run(&mut command, "reading go.mod")?;
        printed.stderr = printed.stderr.replace(&*manifest.to_string_lossy(), "go.mod");
        printed.or_fail("its go.mod is not valid")
    };
    let mut replace = OsString::from(format!("-replace={SDK_PATH}="));
    replace.push(job.sdk);
    let flags = workspace.replacements.iter().map(|it| format!("-replace={it}").into());
    edit(&Vec::from_iter(flags.chain([format!("-require={SDK_PATH}@v0.0.0").into(), replace])))?;
    let edited: Manifest = serde_json::from_str(&edit(&["-json".into()])?.stdout)?;
    Ok(edited.require.into_iter().flatten().map(|it| it.path).collect())
}

fn flag(name: &str, path: &Path) -> OsString {
    let mut flag = OsString::from(format!("-{name}="));
    flag.push(path);
    flag
}
