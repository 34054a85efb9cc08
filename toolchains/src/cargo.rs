//! Runs Cargo and rustup.

use std::io::{IsTerminal, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::fingerprint;
use super::language::{BuildError, BuildOutput};
use crate::console;

const TARGET: &str = "wasm32-wasip2";

/// One of Cargo's JSON messages, about an artifact that it built or a build script that it ran.
#[derive(Deserialize)]
struct Message {
    package_id: String,
    manifest_path: Option<PathBuf>,
    #[serde(default)]
    filenames: Vec<PathBuf>,
    /// The output folder, if the message is about a build script.
    out_dir: Option<PathBuf>,
}

/// Builds the library of the package in `folder`. The compiler's messages go to standard error.
pub fn build(folder: &Path, target_folder: &Path) -> Result<BuildOutput, BuildError> {
    ensure_target(folder)?;
    let mut cargo = tool("cargo", folder);
    cargo.args(["rustc", "--lib", "--crate-type", "cdylib", "--release", "--target", TARGET]);
    cargo.args(["--message-format", "json-render-diagnostics", "--target-dir"]).arg(target_folder);
    cargo.args((!stderr().is_terminal()).then_some("--quiet")).stderr(Stdio::inherit());
    let output = cargo.output().map_err(|error| no_rust("cargo", &error))?;
    let lines = output.stdout.split(|&byte| byte == b'\n');
    let messages: Vec<Message> = lines.filter_map(|it| serde_json::from_slice(it).ok()).collect();
    let module = module_in(&messages).filter(|_| output.status.success()).ok_or_else(|| {
        BuildError { cause: "Cargo failed".into(), help: "its messages are above".into() }
    })?;
    let listing = std::fs::read_to_string(module.with_extension("d")).unwrap_or_default();
    let sources = sources_in(&listing);
    // A build script may name a whole folder as its input.
    let folders =
        sources.iter().filter(|path| path.is_dir()).flat_map(|it| fingerprint::all_of(it));
    let manifests = folders.chain(inputs_of_local_packages(&messages)).collect();
    Ok(BuildOutput::new(module, sources, manifests))
}

/// Makes the next build compile this package again.
pub fn clean(folder: &Path, package: &str, target_folder: &Path) {
    let mut cargo = tool("cargo", folder);
    cargo.args(["clean", "--release", "--target", TARGET, "--package", package, "--target-dir"]);
    cargo.arg(target_folder).output().ok();
}

/// Writes a lock file from the crates that are already downloaded, if possible, so that a new
/// package builds with no network.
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
    // rustup has no lock of its own, and two runs at once would both fail.
    let lock = std::fs::File::create(std::env::temp_dir().join("gale-rustup.lock"));
    lock.iter().for_each(|lock| drop(lock.lock()));
    console::say(&format!("installing Rust's {TARGET} target with rustup"));
    tool("rustup", folder).args(["target", "add", TARGET]).stdout(stderr()).status().ok();
    is_installed()?.then_some(()).ok_or_else(|| BuildError {
        cause: format!("Rust's {TARGET} target is missing"),
        help: format!("run `rustup target add {TARGET}`, or install it as you did Rust"),
    })
}

/// Prepares a Rust tool to run in the package's folder, where a rust-toolchain file may choose the
/// compiler. The tool gets no standard input, which belongs to the topology.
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

fn module_in(messages: &[Message]) -> Option<PathBuf> {
    let mut files = messages.iter().flat_map(|message| &message.filenames);
    files.rfind(|file| file.extension() == Some("wasm".as_ref())).cloned()
}

/// The files of local packages that Cargo watches, but does not list among the sources.
fn inputs_of_local_packages(messages: &[Message]) -> Vec<PathBuf> {
    let mut inputs = Vec::new();
    for message in messages.iter().filter(|it| it.package_id.contains("path+file:")) {
        let of_package = messages.iter().filter(|it| it.package_id == message.package_id);
        let Some(manifest) = of_package.filter_map(|it| it.manifest_path.as_ref()).next() else {
            continue;
        };
        inputs.extend([manifest.clone(), manifest.with_file_name("build.rs")]);
        // A build script that names none of its inputs depends on its whole package.
        let output = message.out_dir.as_ref().map(|it| it.with_file_name("output"));
        let printed = output.map(|it| std::fs::read_to_string(it).unwrap_or_default());
        if printed.is_some_and(|it| !it.contains("rerun-if-")) {
            inputs.extend(manifest.parent().into_iter().flat_map(fingerprint::all_of));
        }
    }
    inputs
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
