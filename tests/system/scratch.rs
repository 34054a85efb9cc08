//! A folder to run `gale` in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use gale_testbed::{Ended, Gale, Process, wait_for};

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn example(name: &str) -> String {
    format!("{}/topologies/{name}/topology.yaml", checkout().display())
}

/// Guests are built once, into a cache that all tests share.
pub fn gale() -> Gale {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gale-cache");
    Gale { binary: env!("CARGO_BIN_EXE_gale").into(), cache: Some(cache) }
}

/// `GUESTS` stands for the file of the tests' own guests.
pub fn with_guests(text: &str) -> String {
    text.replace("GUESTS", checkout().join("tests/fixtures/guests/bolts.rs").to_str().unwrap())
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with_topology(text: &str) -> Self {
        let scratch = Self::new();
        scratch.write("topology.yaml", with_guests(text));
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Waits until the file has this text in it.
    #[track_caller]
    pub fn wait_for(&self, name: &str, text: &str) {
        wait_for(text, || fs::read_to_string(self.path(name)).ok().filter(|it| it.contains(text)));
    }

    pub fn records(&self, name: &str) -> Vec<Value> {
        records(&self.read(name))
    }

    /// One text field of each record.
    pub fn column(&self, name: &str, field: &str) -> Vec<String> {
        self.records(name).iter().map(|record| record[field].as_str().unwrap().into()).collect()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(gale().binary);
        command.args(args).current_dir(&self.0).env("GALE_CACHE_DIR", gale().cache.unwrap());
        command
    }

    pub fn start(&self, args: &[&str]) -> Process {
        Process::start(&mut self.command(args))
    }

    pub fn gale(&self, args: &[&str]) -> Ended {
        self.start(args).end_input()
    }

    /// `gale run`, which leaves its counts for [`Self::stats`].
    pub fn run(&self, args: &[&str]) -> Ended {
        self.gale(&[&["run", "--stats", "stats.json"], args].concat())
    }

    pub fn stats(&self) -> Value {
        serde_json::from_str(&self.read("stats.json")).unwrap()
    }

    pub fn count(&self, component: &str, counter: &str) -> u64 {
        self.stats()["components"][component][counter].as_u64().unwrap()
    }
}

pub fn records(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
