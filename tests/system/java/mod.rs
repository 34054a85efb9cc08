//! Storm's jars. The programs are in `tests/fixtures/java`.

mod cluster;
mod compared;
mod components;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use gale_testbed::{Ended, Process};

use crate::scratch::{Scratch, checkout};

fn output_of(command: &mut Command) -> Ended {
    Process::start(command).end_input().ok()
}

/// The folder that `scripts/fetch-storm` has filled.
static STORM: LazyLock<String> =
    LazyLock::new(|| output_of(&mut Command::new("storm-jars")).stdout);

static JAR: LazyLock<String> = LazyLock::new(|| {
    let (sources, classes) = (checkout().join("tests/fixtures/java"), Scratch::new());
    let files = fs::read_dir(&sources).unwrap().map(|entry| entry.unwrap().path());
    let mut javac = Command::new("javac");
    javac.args(["-proc:none", "-encoding", "UTF-8", "-cp", &format!("{}/*", *STORM), "-d"]);
    output_of(javac.arg(classes.path("")).args(files.filter(|it| it.is_file())));
    let jar = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs.jar");
    let mut pack = Command::new("jar");
    pack.args(["--create", "--file"]).arg(&jar).arg("-C").arg(classes.path("")).arg(".");
    output_of(pack.arg("-C").arg(sources).arg("resources"));
    jar.to_str().unwrap().into()
});

/// `APP` in the topology stands for the programs' jar.
fn project(topology: &str) -> Scratch {
    Scratch::with_topology(&topology.replace("APP", &JAR))
}

/// A zombie has no command line.
fn is_alive(pid: u64) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|it| !it.is_empty())
}
