//! Installs build tools into the cache, and runs them.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use super::language::BuildError;
use crate::console;

/// Calls `fill` to install something in the emptied `folder`, unless an earlier run finished doing
/// so.
pub fn install(
    folder: &Path,
    fill: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let done = folder.join(".installed");
    if done.exists() {
        return Ok(());
    }
    fs::create_dir_all(folder.parent().unwrap_or(folder))?;
    let lock = File::create(folder.with_added_extension("lock"))?;
    lock.lock().ok();
    if !done.exists() {
        // Anything in the folder is left from an install that was interrupted.
        fs::remove_dir_all(folder).ok();
        fs::create_dir(folder)?;
        fill(folder)?;
        File::create(done)?;
    }
    Ok(())
}

pub struct ToolOutput {
    pub is_success: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a tool, and meanwhile shows what it is `doing` on a terminal. `if_missing` says how to get
/// the tool. The tool gets no standard input, which belongs to the topology.
pub fn run(command: &mut Command, doing: &str, if_missing: &str) -> Result<ToolOutput, BuildError> {
    let _spinner = console::spinner(doing);
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        let tool = command.get_program().display();
        BuildError::new(format!("cannot run `{tool}`: {error}"), if_missing)
    })?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    Ok(ToolOutput { is_success: output.status.success(), stdout, stderr })
}

impl ToolOutput {
    /// If the tool failed, shows its messages and returns `cause` as the error.
    pub fn or_fail(self, cause: &str) -> Result<Self, BuildError> {
        if self.is_success {
            return Ok(self);
        }
        console::say(self.stderr.trim_end());
        Err(BuildError::new(cause, "its messages are above"))
    }
}
