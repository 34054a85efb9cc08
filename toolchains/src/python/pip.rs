//! Runs pip, or uv where Python has no pip.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

use super::NO_PYTHON;
use crate::console;
use crate::language::BuildError;
use crate::tools;

/// An installed package that came from a folder or an archive on this machine.
#[derive(Deserialize)]
pub struct LocalPackage {
    pub path: PathBuf,
    /// The names of the package's installed files, without their folders.
    pub names: BTreeSet<String>,
}

/// Installs into `target`, and returns the local packages. Relative paths start from `home`, and
/// `what` names the packages in messages.
pub fn install(
    target: &Path,
    what: &str,
    home: &Path,
    arguments: &[&OsStr],
) -> anyhow::Result<Vec<LocalPackage>> {
    console::say(&format!("installing {what} into Gale's cache"));
    // setuptools builds inside a package's own folder. It would take from `build` the files that
    // have since been deleted, and any whose copy there looks newer, so it is given a fresh folder.
    let build = format!("build/gale-{:016x}", fastrand::u64(..));
    let settings = tempfile::NamedTempFile::new()?;
    fs::write(&settings, format!("[build]\nbuild_base = {build}\n"))?;
    let run = |program: &str, words: &[&str]| {
        let mut command = Command::new(program);
        command.args(words).arg("--target").arg(target).args(arguments).current_dir(home);
        command.env("DIST_EXTRA_CONFIG", OsString::from(settings.path())).envs([
            ("PIP_USER", "0"),
            ("PIP_REQUIRE_VIRTUALENV", "0"),
            ("PIP_ROOT_USER_ACTION", "ignore"),
        ]);
        tools::run(&mut command, &format!("installing {what}"), NO_PYTHON)
    };
    let mut printed = run("python3", &["-m", "pip", "install", "--no-compile", "--no-input"])?;
    if printed.stderr.contains("No module named pip") {
        // uv would otherwise keep its build of a folder until that folder's pyproject.toml changes.
        let neither = |_| BuildError::new("`python3` has no pip", NO_PYTHON);
        printed = run("uv", &["pip", "install", "--reinstall"]).map_err(neither)?;
    }
    printed.or_fail(&format!("cannot install {what}"))?;

    let origins = origins_of(target)?;
    for origin in &origins {
        if fs::remove_dir_all(origin.path.join(&build)).is_ok() {
            fs::remove_dir(origin.path.join("build")).ok();
        }
    }
    Ok(origins)
}

fn origins_of(target: &Path) -> anyhow::Result<Vec<LocalPackage>> {
    let mut python = Command::new("python3");
    python.args(["-I", "-S", "-c", include_str!("origins.py")]).arg(target);
    let printed = tools::run(&mut python, "finding local packages", NO_PYTHON)?;
    Ok(serde_json::from_str(&printed.or_fail("cannot list the installed packages")?.stdout)?)
}
