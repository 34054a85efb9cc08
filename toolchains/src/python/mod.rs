//! Builds a `.py` file with componentize-py.

mod dependencies;
mod pip;
mod requirements;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use include_dir::include_dir;
use serde::Deserialize;

use super::language::{BuildError, BuildJob, BuildOutput, Language};
use super::{fingerprint, tools};
use crate::console;
use crate::sdk::{Sdk, WIT};

pub static PYTHON: Language = Language {
    name: "python",
    sdk: Sdk {
        files: &[("pyproject.toml", include_str!("../../../sdk/python/pyproject.toml"))],
        folders: &[("gale", include_dir!("$CARGO_MANIFEST_DIR/../sdk/python/gale"))],
    },
    build,
};

const COMPONENTIZE_VERSION: &str = "0.25.1";
/// The version of `tzdata` for a project that does not list it.
const TZDATA_VERSION: &str = "2026.6";
const NO_PYTHON: &str = "install Python 3 with pip, or point `code` at a built `.wasm`";
const REQUIREMENTS: &str = "requirements.txt";

/// What the SDK's loader reports after importing the user's file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    sources: Vec<PathBuf>,
    /// The folders that the import listed.
    listed: Vec<PathBuf>,
    /// The project's own packages, whose files are all in the module.
    packages: Vec<PathBuf>,
    warnings: Vec<String>,
    error: Option<String>,
    native: Option<String>,
    missing: Option<String>,
}

fn build(job: &BuildJob<'_>) -> anyhow::Result<BuildOutput> {
    let tool = install_pinned(job, "componentize-py", COMPONENTIZE_VERSION)?;
    let time_zones = install_pinned(job, "tzdata", TZDATA_VERSION)?;
    let root = import_root(job.source);
    let dependencies = dependencies::provide(job, root)?;
    let (entry, module) = (job.folder.join("entry"), job.folder.join("built.wasm"));
    write_entry(&entry, job.source.strip_prefix(root)?)?;

    let mut command = Command::new("python3");
    // Python runs isolated, so that the user's environment and packages do not affect the build.
    command.args([
        "-I",
        "-S",
        "-c",
        "import sys; sys.path.append(sys.argv.pop(1)); import componentize_py as it; it.script()",
    ]);
    command.arg(&tool).args(["--quiet", "--wit-path", "guest.wit", "componentize", "_gale_entry"]);
    for folder in [&entry, job.sdk, root, &dependencies.folder, &time_zones] {
        command.arg("--python-path").arg(folder);
    }
    command.arg("--output").arg(&module).current_dir(&entry).env("VIRTUAL_ENV", &entry);
    let printed = tools::run(&mut command, "turning Python into WebAssembly", NO_PYTHON)?;
    let report = fs::read(entry.join("report.json")).unwrap_or_default();
    let report: Report = serde_json::from_slice(&report).unwrap_or_default();
    report.check()?;
    printed.or_fail("componentize-py failed")?;

    report.warnings.iter().for_each(|warning| console::say(&format!("warning: {warning}")));

    let mut manifests = dependencies.manifests;
    manifests.push(root.join("__init__.py"));
    manifests.extend(report.listed.iter().map(|it| fingerprint::listing_of(&root.join(it))));
    manifests.extend(report.packages.iter().flat_map(|it| fingerprint::all_of(&root.join(it))));
    let sources = report.sources.iter().map(|it| root.join(it)).collect();
    Ok(BuildOutput { module, sources, manifests, installed: dependencies.fingerprint })
}

fn install_pinned(job: &BuildJob<'_>, name: &str, version: &str) -> anyhow::Result<PathBuf> {
    let folder = job.shared.join(format!("{name}-{version}"));
    tools::install(&folder, |folder| {
        let package = format!("{name}=={version}");
        pip::install(folder, &format!("{name} {version}"), folder, &[package.as_ref()]).map(drop)
    })?;
    Ok(folder)
}

/// The folder that the file's imports start from: the file's own, or the folder above its package.
fn import_root(source: &Path) -> &Path {
    source.ancestors().skip(1).find(|it| !it.join("__init__.py").exists()).unwrap_or(source)
}

/// Writes the entry module. componentize-py mounts each `--python-path` under its index, which is
/// what the paths `/0` to `/4` mean.
fn write_entry(folder: &Path, file: &Path) -> anyhow::Result<()> {
    // A JSON string is also a Python string.
    let file = serde_json::to_string(file).context("its path is not UTF-8")?;
    let entry = format!(
        "import sys\n\
         sys.dont_write_bytecode = True\n\
         from gale._guest.exports import Project, exports_of\n\
         Operator = exports_of(Project('/2', {file}, '/3', '/4', '/0/report.json'))\n"
    );
    fs::remove_dir_all(folder).ok();
    // This makes componentize-py take the folder for the virtual environment, and look for no
    // other.
    fs::create_dir_all(folder.join("lib/site-packages"))?;
    fs::write(folder.join("guest.wit"), WIT)?;
    Ok(fs::write(folder.join("_gale_entry.py"), entry)?)
}

impl Report {
    fn check(&self) -> Result<(), BuildError> {
        let Some(error) = &self.error else { return Ok(()) };
        if let Some(name) = &self.native {
            let cause = format!("`{name}` has native code, which cannot run in the sandbox");
            return Err(BuildError::new(
                cause,
                "run this component with `shell:`, as a process of its own",
            ));
        }
        console::say(error);
        Err(match &self.missing {
            Some(name) => BuildError::new(
                format!("there is no module `{name}`"),
                format!("list its package in {REQUIREMENTS}; one with native code needs `shell:`"),
            ),
            None => BuildError::new(error.lines().next().unwrap_or_default(), "its place is above"),
        })
    }
}
