//! Runs Cargo and rustup.

use std::io::{IsTerminal, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::language::{BuildError, Built};
use crate::log;

const TARGET: &str = "wasm32-wasip2";

/// Builds the library of the package in `folder`. The compiler's messages go to standard error.
pub fn build(folder: &Path, target_folder: &Path) -> Result<Built, BuildError> {
    ensure_target(folder)?;
    let mut cargo = tool("cargo", folder);
    cargo.args(["rustc", "--lib", "--crate-type", "cdylib", "--release", "--target", TARGET]);
    cargo.args(["--message-format", "json-render-diagnostics", "--target-dir"]).arg(target_folder);
    cargo.args((!stderr().is_terminal()).then_some("--quiet")).stderr(Stdio::inherit());
    let output = cargo.output().map_err(|error| no_rust("cargo", &error))?;
    let module =
        module_in(&output.stdout).filter(|_| output.status.success()).ok_or_else(|| {
            BuildError { cause: "Cargo failed".into(), help: "its messages are above".into() }
        })?;
    let listing = std::fs::read_to_string(module.with_extension("d")).unwrap_or_default();
    Ok(Built { module, sources: sources_in(&listing), manifests: Vec::new() })
}

/// Settles the package's dependencies from those already downloaded, if it can, so that a new
/// one builds with no network.
pub fn lock_offline(folder: &Path) {
    if !folder.join("Cargo.lock").exists() {
        tool("cargo", folder).args(["generate-lockfile", "--offline"]).output().ok();
    }
}

fn ensure_target(folder: &Path) -> Result<(), BuildError> {
    let is_installed = || {
        let mut rustc = tool("rustc", folder);
        let output = rustc.args(["--print", "target-libdir", "--target", TARGET]).output();
        let output = output.map_err(|error| no_rust("rustc", &error))?;
        Ok(Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
    };
    if is_installed()? {
        return Ok(());
    }
    // One at a time: rustup does not guard against itself, and both runs would fail.
    let lock = std::fs::File::create(std::env::temp_dir().join("gale-rustup.lock"));
    lock.iter().for_each(|lock| drop(lock.lock()));
    log::say(&format!("installing Rust's {TARGET} target with rustup"));
    tool("rustup", folder).args(["target", "add", TARGET]).stdout(stderr()).status().ok();
    is_installed()?.then_some(()).ok_or_else(|| BuildError {
        cause: format!("Rust's {TARGET} target is missing"),
        help: format!("run `rustup target add {TARGET}`, or install it as you did Rust"),
    })
}

/// It runs in the package's folder, where a rust-toolchain file may choose the compiler, and
/// without standard input, which belongs to the topology.
fn tool(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(name);
    command.current_dir(folder).stdin(Stdio::null());
    command
}

fn no_rust(tool: &str, error: &std::io::Error) -> BuildError {
    BuildError {
        cause: format!("cannot run `{tool}`: {error}"),
        help: "install Rust from https://rustup.rs, or point `code` at a built `.wasm`".into(),
    }
}

fn module_in(messages: &[u8]) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        filenames: Vec<PathBuf>,
    }
    let artifacts = messages
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    artifacts
        .flat_map(|artifact| artifact.filenames)
        .rfind(|file| file.extension() == Some("wasm".as_ref()))
}

/// Reads a Makefile rule, in which a space within a path is escaped.
fn sources_in(rule: &str) -> Vec<PathBuf> {
    let sources = rule.lines().next().and_then(|line| line.split_once(".wasm: "));
    let sources = sources.map_or(String::new(), |(_, sources)| sources.replace("\\ ", "\0"));
    sources
        .split(' ')
        .filter(|path| !path.is_empty())
        .map(|path| path.replace('\0', " ").into())
        .collect()
}
