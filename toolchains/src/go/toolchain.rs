//! Finds a `go` that is new enough, and runs it.

use std::path::Path;
use std::process::Command;

use crate::console;
use crate::language::BuildError;
use crate::tools::{self, ToolOutput};

/// The release of Go to download if the installed Go is of an older minor release.
const PINNED: &str = "go1.26.8";

/// The first minor release of Go that can download another.
const FIRST_TO_FETCH: u32 = 21;

const INSTALL: &str = "install Go 1.26 or later, or point `code` at a built `.wasm`";

#[derive(Clone, Copy)]
pub struct Toolchain {
    is_fetched: bool,
}

impl Toolchain {
    /// Runs `go` in `folder`, which may be any folder that exists.
    pub fn find(folder: &Path) -> Result<Self, BuildError> {
        let mut version = Self { is_fetched: false }.command(folder);
        version.arg("version").env("GOTOOLCHAIN", "local");
        let said = run(&mut version, "looking for Go")?.or_fail("`go version` failed")?.stdout;
        let mut releases = said.split_whitespace().filter_map(|it| Some((it, minor_of(it)?)));
        let Some((installed, minor)) = releases.next() else {
            let cause = format!("cannot tell which Go this is from `{}`", said.trim());
            return Err(BuildError::new(cause, INSTALL));
        };
        if Some(minor) >= minor_of(PINNED) {
            return Ok(Self { is_fetched: false });
        }
        if minor < FIRST_TO_FETCH {
            return Err(BuildError::new(format!("{installed} is too old"), INSTALL));
        }
        console::say(&format!("{installed} is too old, so using {PINNED}, which Go fetches once"));
        let toolchain = Self { is_fetched: true };
        let fetched = run(toolchain.command(folder).arg("version"), &format!("fetching {PINNED}"))?;
        let cause = format!("cannot fetch {PINNED}");
        fetched.or_fail(&cause).map_err(|_| BuildError::new(cause, INSTALL))?;
        Ok(toolchain)
    }

    pub fn command(self, folder: &Path) -> Command {
        let mut go = Command::new("go");
        // Go trusts PWD, and would name files through any symbolic link in an inherited value.
        go.current_dir(folder).env("PWD", folder);
        go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
        // A workspace would rule out `-modfile`, so Gale reads go.work itself.
        go.envs([("GO111MODULE", "on"), ("GOWORK", "off")]);
        if self.is_fetched {
            go.env("GOTOOLCHAIN", format!("{PINNED}+auto"));
        }
        go
    }
}

pub fn run(command: &mut Command, doing: &str) -> Result<ToolOutput, BuildError> {
    tools::run(command, doing, INSTALL)
}

/// The minor release, which is 26 for `go1.26.8`, `go1.26rc1` or `go1.26-abcdef`.
fn minor_of(release: &str) -> Option<u32> {
    release.strip_prefix("go1.")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
