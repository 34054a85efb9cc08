//! Storm's real daemons: ZooKeeper, Nimbus and a supervisor.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use gale_testbed::{Process, wait_for};
use tempfile::TempDir;

use super::gaps::Subject;
use super::jar::{self, JarHost, NAME};
use crate::process;

const ZOOKEEPER_PORT: u16 = 2181;
const NIMBUS_PORT: u16 = 6627;

pub struct Storm<'a> {
    peers: &'a Path,
    /// The supervisor is last.
    daemons: Vec<Process>,
    own: TempDir,
}

impl<'a> Storm<'a> {
    pub fn start(peers: &'a Path) -> anyhow::Result<Self> {
        let mut storm = Self { peers, daemons: Vec::new(), own: TempDir::new()? };
        // The heaps are those that the `storm` script gives.
        for (class, heap, port) in [
            ("command.DevZookeeper", "-Xmx256m", Some(ZOOKEEPER_PORT)),
            ("daemon.nimbus.Nimbus", "-Xmx1024m", Some(NIMBUS_PORT)),
            ("daemon.supervisor.Supervisor", "-Xmx256m", None),
        ] {
            let daemon = Process::start(storm.java(class).args([heap, &qualified(class)]));
            storm.daemons.push(daemon);
            port.map(|port| wait_for(class, || TcpStream::connect(("localhost", port)).ok()));
        }
        Ok(storm)
    }

    fn command(&self, class: &str, args: &[&str]) -> anyhow::Result<()> {
        process::run(self.java(class).arg(qualified(class)).args(args)).map(drop)
    }

    fn java(&self, log: &str) -> Command {
        let (home, own) = (self.peers.join("storm"), self.own.path().display());
        let (mut java, at) = (Command::new("java"), home.display());
        java.env("PYTHONPATH", self.peers.join("python")).current_dir(self.own.path());
        java.args(["-cp", &format!("{at}/lib/*:{at}/conf:{at}/job.jar")]).args([
            format!("-Dstorm.home={at}"),
            format!("-Dstorm.log.dir={at}/logs"),
            format!("-Dlogfile.name={log}.log"),
            format!("-Dlog4j.configurationFile={at}/log4j2/worker.xml"),
            format!(
                "-Dstorm.options=storm.local.dir={own}/local,dev.zookeeper.path={own}/zookeeper"
            ),
        ]);
        java
    }
}

impl JarHost for Storm<'_> {
    fn daemons(&self) -> Vec<u32> {
        self.daemons.iter().map(|it| it.child.id()).collect()
    }

    fn submit_jar(&self, args: &[String]) -> anyhow::Result<()> {
        let mut submit = self.java("submit");
        submit.arg(format!("-Dstorm.jar={}", self.peers.join("storm/job.jar").display()));
        process::run(submit.arg("Submit").args(args)).map(drop)
    }
}

impl Subject for Storm<'_> {
    fn folder(&self) -> PathBuf {
        self.own.path().join("job")
    }

    fn submit(&self) -> anyhow::Result<()> {
        jar::submit_numbers(self)
    }

    fn rebalance(&self, args: &[&str]) -> anyhow::Result<()> {
        let starts = || jar::pids_of(self, 0).len() + jar::pids_of(self, 1).len();
        let before = starts();
        self.command("command.Rebalance", &[&[NAME], args].concat())?;
        wait_for("Storm to start a worker", || (starts() > before).then_some(()));
        Ok(())
    }

    fn worker_of_first_file(&self) -> anyhow::Result<u32> {
        jar::pids_of(self, 0).pop().context("`save` has not started")
    }

    fn kill(&self) -> anyhow::Result<()> {
        self.command("command.KillTopology", &[NAME, "-w", "0"])?;
        let supervisor = self.daemons.last().context("no supervisor")?.child.id();
        let is_alone = || process::family(&[supervisor]).len() == 1;
        wait_for("Storm's workers to end", || is_alone().then_some(()));
        Ok(())
    }
}

fn qualified(class: &str) -> String {
    format!("org.apache.storm.{class}")
}
