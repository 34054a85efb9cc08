//! Builds a `.py` file with componentize-py.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use include_dir::include_dir;
use serde::Deserialize;

use super::language::{BuildError, Built, Job, Language};
use super::tools;
use crate::sdk::{Sdk, WIT};
use crate::{cache, log};

pub static PYTHON: Language = Language {
    name: "python",
    sdk: Sdk {
        files: &[("pyproject.toml", include_str!("../../../sdk/python/pyproject.toml"))],
        folders: &[("gale", include_dir!("$CARGO_MANIFEST_DIR/../sdk/python/gale"))],
    },
    build,
};

const COMPONENTIZE_VERSION: &str = "0.25.1";
const NO_PYTHON: &str = "install Python 3 with pip, or point `code` at a built `.wasm`";
const REQUIREMENTS: &str = "requirements.txt";

/// One of these marks the top of a project, above which no requirements are looked for.
const PROJECT_MARKS: [&str; 3] = ["topology.yaml", "pyproject.toml", ".git"];

/// What the SDK's loader says of importing the user's file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    sources: Vec<PathBuf>,
    error: Option<String>,
    native: Option<String>,
    missing: Option<String>,
}

fn build(job: &Job<'_>) -> anyhow::Result<Built> {
    let tool = job.shared.join(format!("componentize-py-{COMPONENTIZE_VERSION}"));
    tools::install(&tool, |folder| {
        let package = format!("componentize-py=={COMPONENTIZE_VERSION}");
        pip_install(folder, &format!("componentize-py {COMPONENTIZE_VERSION}"), folder, &[&package])
    })?;
    let root = import_root(job.source);
    let (dependencies, mut manifests) = dependencies(job, root)?;
    let (entry, module) = (job.folder.join("entry"), job.folder.join("built.wasm"));
    write_entry(&entry, job.source.strip_prefix(root)?)?;

    let mut command = Command::new("python3");
    // Isolated, so that the user's own environment and its packages have no say.
    command.args([
        "-I",
        "-S",
        "-c",
        "import sys; sys.path.append(sys.argv.pop(1)); import componentize_py as it; it.script()",
    ]);
    command.arg(&tool).args(["--quiet", "--wit-path", "guest.wit", "componentize", "_gale_entry"]);
    for folder in [&entry, job.sdk, root, &dependencies] {
        command.arg("--python-path").arg(folder);
    }
    command.arg("--output").arg(&module).current_dir(&entry).env("VIRTUAL_ENV", &entry);
    let printed = tools::run(&mut command, "turning Python into WebAssembly", NO_PYTHON)?;
    let report = fs::read(entry.join("report.json")).unwrap_or_default();
    let report: Report = serde_json::from_slice(&report).unwrap_or_default();
    report.check()?;
    printed.or_fail("componentize-py failed")?;

    manifests.push(root.join("__init__.py"));
    Ok(Built {
        module,
        sources: report.sources.iter().map(|it| root.join(it)).collect(),
        manifests,
    })
}

/// The folder that the file's imports start from: its own, or the one above its package.
fn import_root(source: &Path) -> &Path {
    source.ancestors().skip(1).find(|it| !it.join("__init__.py").exists()).unwrap_or(source)
}

/// The folder in which the nearest requirements are installed, and the files that settle those.
fn dependencies(job: &Job<'_>, root: &Path) -> anyhow::Result<(PathBuf, Vec<PathBuf>)> {
    let folders: Vec<&Path> = job.source.ancestors().skip(1).collect();
    let is_top = |folder: &&Path| PROJECT_MARKS.iter().any(|mark| folder.join(mark).exists());
    let top = folders.iter().position(is_top).or(folders.iter().position(|it| *it == root));
    let mut manifests: Vec<PathBuf> =
        folders[..=top.unwrap_or(0)].iter().map(|folder| folder.join(REQUIREMENTS)).collect();
    let nearest = manifests.iter().find(|path| path.is_file()).cloned();
    let listed = nearest.as_deref().map(|it| with_included(it, 0)).unwrap_or_default();
    let texts: Vec<&str> = listed.iter().map(|(_, text)| &**text).collect();
    let has_packages = texts.iter().flat_map(|it| it.lines()).any(|it| !is_blank(it));

    // By place too, since a requirement may be a relative path.
    let key =
        if has_packages { cache::key(format!("{listed:?}").as_bytes()) } else { "none".into() };
    let folder = job.shared.join("dependencies").join(key);
    tools::install(&folder, |folder| match nearest.as_deref().and_then(Path::parent) {
        Some(home) if has_packages => {
            pip_install(folder, REQUIREMENTS, home, &["-r", REQUIREMENTS])
        }
        _ => Ok(()),
    })?;
    manifests.extend(listed.into_iter().map(|(path, _)| path));
    Ok((folder, manifests))
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.trim().starts_with('#')
}

/// A requirements file and those that it names, each with its text.
fn with_included(path: &Path, depth: u32) -> Vec<(PathBuf, String)> {
    let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let included = text.lines().filter(|_| depth < 4).filter_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["-r" | "--requirement" | "-c" | "--constraint", name, ..] => Some(name),
            _ => None,
        }
    });
    let included = included.flat_map(|name| with_included(&path.with_file_name(name), depth + 1));
    let included: Vec<_> = included.collect();
    [vec![(path.to_owned(), text)], included].concat()
}

/// With pip, or with uv where Python has no pip.
fn pip_install(target: &Path, what: &str, home: &Path, arguments: &[&str]) -> anyhow::Result<()> {
    log::say(&format!("installing {what} into Gale's cache"));
    let run = |program: &str, words: &[&str]| {
        let mut command = Command::new(program);
        command.args(words).arg("--target").arg(target).args(arguments).current_dir(home);
        command.envs([
            ("PIP_USER", "0"),
            ("PIP_REQUIRE_VIRTUALENV", "0"),
            ("PIP_ROOT_USER_ACTION", "ignore"),
        ]);
        tools::run(&mut command, &format!("installing {what}"), NO_PYTHON)
    };
    let mut printed = run("python3", &["-m", "pip", "install", "--no-compile", "--no-input"])?;
    if printed.stderr.contains("No module named pip") {
        let neither = |_| BuildError::new("`python3` has no pip", NO_PYTHON);
        printed = run("uv", &["pip", "install"]).map_err(neither)?;
    }
    Ok(printed.or_fail(&format!("cannot install {what}")).map(drop)?)
}

/// componentize-py shows the sandbox each `--python-path` under its index.
fn write_entry(folder: &Path, file: &Path) -> anyhow::Result<()> {
    // A JSON string is also a Python string.
    let file = serde_json::to_string(file).context("its path is not UTF-8")?;
    let entry = format!(
        "import sys\n\
         sys.dont_write_bytecode = True\n\
         from gale._guest.exports import Project, exports_of\n\
         Operator = exports_of(Project('/2', {file}, '/3', '/0/report.json'))\n"
    );
    fs::remove_dir_all(folder).ok();
    // With this, componentize-py takes the folder for the virtual environment, and seeks no other.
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
        log::say(error);
        Err(match &self.missing {
            Some(name) => BuildError::new(
                format!("there is no module `{name}`"),
                format!("list its package in {REQUIREMENTS}; one with native code needs `shell:`"),
            ),
            None => BuildError::new(error.lines().next().unwrap_or_default(), "its place is above"),
        })
    }
}
