//! Runs npm.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::GET_NODE;
use crate::language::BuildError;
use crate::tools;

/// Installs into `folder`, and runs no package's scripts. `what` names the packages in messages.
pub fn install(folder: &Path, command: &[&str], what: &str) -> Result<(), BuildError> {
    let mut npm = Command::new("npm");
    npm.args(command).args(["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]);
    npm.arg("--prefix=.").current_dir(folder);
    let printed = tools::run(&mut npm, &format!("installing {what}"), GET_NODE)?;
    printed.or_fail(&format!("npm cannot install {what}")).map(drop)
}

/// Whether the user's own `node_modules` has all that this package needs to run.
pub fn is_satisfied(package: &Path) -> Result<bool, BuildError> {
    if !package.ancestors().any(|folder| folder.join("node_modules").is_dir()) {
        return Ok(false);
    }
    let mut npm = Command::new("npm");
    npm.args(["ls", "--omit=dev"]).current_dir(package);
    Ok(tools::run(&mut npm, "checking node_modules", GET_NODE)?.is_success)
}

/// The canonical folder of each member of the workspace whose root is `top`.
pub fn workspace_folders(top: &Path) -> Result<Vec<PathBuf>, BuildError> {
    let mut npm = Command::new("npm");
    npm.args(["exec", "--workspaces", "--offline", "--call", "pwd -P"]).current_dir(top);
    // npm's exit status is ignored, because it fails if the workspace has no members.
    let printed = tools::run(&mut npm, "listing the workspace", GET_NODE)?.stdout;
    Ok(printed.lines().map(PathBuf::from).filter(|path| path.is_absolute()).collect())
}
