//! Builds a `.js` or `.ts` file, by running sdk/js/builder in Node.

mod local;
mod npm;
mod packages;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use include_dir::include_dir;
use serde::{Deserialize, Serialize};

use super::language::{BuildError, BuildJob, BuildOutput, Language};
use super::tools;
use crate::sdk::{Sdk, WIT};
use crate::{cache, console};

macro_rules! embedded {
    ($($path:literal),*) => {
        &[$(($path, include_str!(concat!("../../../sdk/js/", $path)))),*]
    };
}

pub static JS: Language = Language {
    name: "js",
    sdk: Sdk {
        files: embedded![
            "package.json",
            "builder/bundle.js",
            "builder/component.js",
            "builder/inputs.js",
            "builder/main.js",
            "builder/mistake.js",
            "builder/tools/package.json",
            "builder/wasi.wit"
        ],
        folders: &[
            ("src", include_dir!("$CARGO_MANIFEST_DIR/../sdk/js/src")),
            ("types", include_dir!("$CARGO_MANIFEST_DIR/../sdk/js/types")),
        ],
    },
    build,
};

const TOOL_FILES: &[(&str, &str)] = embedded![
    "builder/tools/index.js",
    "builder/tools/package.json",
    "builder/tools/package-lock.json"
];

/// The files that the bundler reads in any folder above a source.
const MANIFESTS: [&str; 3] = ["package.json", "tsconfig.json", "jsconfig.json"];

const OLDEST_NODE: u32 = 20;
const GET_NODE: &str = "JavaScript and TypeScript need Node.js 20 or later, with npm, on the PATH";

#[derive(Serialize)]
struct BuilderJob<'a> {
    source: &'a Path,
    /// The folder to which paths in messages are relative.
    root: &'a Path,
    /// Where the dependencies are, if Gale installed them.
    packages: Option<PathBuf>,
    /// A folder whose `node_modules` has a link to each dependency that is on this machine.
    links: &'a Path,
    sdk: PathBuf,
    /// The module that exports the build tools.
    tools: PathBuf,
    folder: &'a Path,
    /// Where recent components are kept.
    components: PathBuf,
    report: &'a Path,
    wit: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Report {
    Built(Bundled),
    Mistake { cause: String, help: String },
}

#[derive(Deserialize)]
struct Bundled {
    module: PathBuf,
    sources: Vec<PathBuf>,
    /// The paths that decided which file each import is, whether or not they exist.
    lookups: Vec<PathBuf>,
}

fn build(job: &BuildJob<'_>) -> anyhow::Result<BuildOutput> {
    check_node()?;
    let mut above = job.source.ancestors().skip(1);
    let package = above.find(|folder| folder.join("package.json").is_file());
    let dependencies = package.map(|it| packages::provide(it, job.shared)).transpose()?;
    let packages::Provided { installed, local, manifests } = dependencies.unwrap_or_default();
    let links = job.folder.join("links");
    local::link(&links, &local)?;
    let report = job.folder.join("report.json");
    // The bundler reports canonical paths, and the builder compares them with these, so these must
    // be canonical too.
    let Bundled { module, sources, lookups } = run_builder(&BuilderJob {
        source: job.source,
        root: package.or(job.source.parent()).unwrap_or(job.source),
        packages: installed.map(fs::canonicalize).transpose()?,
        links: &links,
        sdk: job.sdk.canonicalize()?,
        tools: install_tools(job.shared)?.join("index.js"),
        folder: job.folder,
        components: job.shared.join("components"),
        report: &report,
        wit: WIT,
    })?;
    let folders: BTreeSet<&Path> = sources.iter().flat_map(|it| it.ancestors().skip(1)).collect();
    let read = folders.iter().flat_map(|folder| MANIFESTS.map(|name| folder.join(name)));
    let manifests = read.chain(manifests).chain(lookups).collect();
    Ok(BuildOutput::new(module, sources, manifests))
}

fn check_node() -> Result<(), BuildError> {
    let printed = tools::run(Command::new("node").arg("--version"), "finding Node", GET_NODE)?;
    let version = printed.or_fail("`node` does not work")?.stdout;
    let major = version.trim_start_matches('v').split('.').next().and_then(|it| it.parse().ok());
    if major.is_some_and(|major: u32| major < OLDEST_NODE) {
        return Err(BuildError::new(format!("Node {} is too old", version.trim()), GET_NODE));
    }
    Ok(())
}

fn install_tools(shared: &Path) -> anyhow::Result<PathBuf> {
    let contents: String = TOOL_FILES.iter().map(|(_, text)| *text).collect();
    let folder = shared.join("tools").join(cache::key(contents.as_bytes()));
    tools::install(&folder, |folder| {
        console::say("installing ComponentizeJS and esbuild into Gale's cache; this happens once");
        for (path, text) in TOOL_FILES {
            fs::write(folder.join(path.trim_start_matches("builder/tools/")), text)?;
        }
        Ok(npm::install(folder, &["ci", "--include=optional"], "the build tools")?)
    })?;
    Ok(folder)
}

fn run_builder(job: &BuilderJob<'_>) -> anyhow::Result<Bundled> {
    let mut node = Command::new("node");
    node.arg(job.sdk.join("builder/main.js"));
    node.arg(serde_json::to_string(job).context("a path is not UTF-8")?).current_dir(job.folder);
    let printed = tools::run(&mut node, "bundling and making a component", GET_NODE)?;
    // Standard output has what the file's top-level code logged.
    console::say(printed.or_fail("the build tools failed")?.stdout.trim_end());
    match serde_json::from_slice(&fs::read(job.report)?)? {
        Report::Built(bundled) => Ok(bundled),
        Report::Mistake { cause, help } => Err(BuildError::new(cause, help).into()),
    }
}
