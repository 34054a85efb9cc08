//! A topology under test, and the ways to interrupt it.

use std::fs;

use gale_testbed::{Cluster, Kafka, Layout, Process, S3, wait_for};

use super::sinks::Sink;
use super::socket::Listener;
use super::{FAULT_TIME, Fault, Peer};
use crate::scratch::{Scratch, gale, records};

/// Where a task stands in a commit. Under `at-least-once` a commit is a write and its ack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Its latest records are in no checkpoint.
    Staging,
    /// It is waiting for its peer, which may yet carry the request out.
    Waiting,
    /// Its peer is done, and Nimbus has not heard so.
    Unconfirmed,
}

pub const STEPS: [Step; 3] = [Step::Staging, Step::Waiting, Step::Unconfirmed];

/// The connector under test is the component `tested`, with `${tasks}` tasks.
pub struct Job {
    pub scratch: Scratch,
    /// Another sink of the same tuples. While it is down no checkpoint is confirmed as committed,
    /// and no tree is complete.
    brake: Listener,
}

impl Job {
    /// `components` ends within `bolts`, and `spout` is how a bolt reads its spout.
    pub fn new(guarantee: &str, spout: &str, components: &str) -> Self {
        let mut brake = Listener::default();
        let interval = if guarantee == "exactly-once" { "checkpoint_interval: 50ms" } else { "" };
        let (scratch, brake_keys) = (Scratch::new(), brake.begin());
        let letters = scratch.path("letters.jsonl");
        let topology = format!(
            r#"
name: contract
guarantee: {guarantee}
{interval}
retry_backoff: {{ max: 100ms }}
variables: {{ tasks: 1, count: 1000000000, speed: 500 }}
{components}
  brake: {{ {brake_keys}, inputs: [{spout}] }}
  letters: {{ use: file, with: {{ path: {letters:?}, if_exists: append }}, inputs: [dead-letters] }}
"#
        );
        scratch.write("topology.yaml", topology);
        Self { scratch, brake }
    }

    /// What `gale validate` says of `tested`, which is among its `sinks` or its `sources`.
    pub fn stated_guarantee(&self, ends: &str) -> String {
        let said = self.scratch.gale(&["validate", "--json"]).ok().json();
        let tested = said[ends].as_array().unwrap().iter().find(|it| it["id"] == "tested");
        // A bolt that only asks a server is no sink, and asks again after any failure.
        tested.map_or("at-least-once", |it| it["guarantee"].as_str().unwrap()).into()
    }

    /// Adds a bolt, written as one line.
    pub fn add_bolt(&self, line: &str) {
        self.scratch
            .write("topology.yaml", self.scratch.read("topology.yaml") + "  " + line + "\n");
    }

    /// Goes on from where the last run was.
    pub fn start(&self, args: &[&str]) -> Process {
        let mut command = self.scratch.command(&[&["run", "--data-dir=state"], args].concat());
        Process::start(command.envs([("PASSWORD", Kafka::PASSWORD), S3::SECRET]))
    }

    pub fn letters(&self) -> Vec<serde_json::Value> {
        records(&fs::read_to_string(self.scratch.path("letters.jsonl")).unwrap_or_default())
    }

    /// Waits until the other sink has committed more than any one checkpoint can have had.
    pub fn await_other_sink(&mut self) {
        for _ in 0..3 {
            let before = self.brake.received().len();
            wait_for("the other sink", || {
                (self.brake.received().len() > before + 100).then_some(())
            });
        }
    }

    /// Ends the run at this step, by the signal. `freeze` freezes or thaws the peer.
    pub fn interrupt(&mut self, mut run: Process, step: Step, signal: i32, freeze: impl Fn(bool)) {
        eprintln!("signal {signal} at {step:?}");
        match step {
            Step::Staging => {}
            Step::Waiting => freeze(true),
            Step::Unconfirmed => {
                let before = self.brake.received().len();
                wait_for("the brake", || (self.brake.received().len() > before).then_some(()));
                self.brake.inflict(Fault::Down);
                run.wait_to_say(&format!("cannot write to {}", self.brake.address));
            }
        }
        if step != Step::Staging {
            std::thread::sleep(FAULT_TIME);
        }
        run.signal(signal);
        run.wait();
        match step {
            Step::Staging => {}
            Step::Waiting => freeze(false),
            Step::Unconfirmed => self.brake.heal(Fault::Down),
        }
    }

    /// Submits it to a cluster of two machines.
    pub fn submit(&self, peer: &dyn Peer) -> Cluster {
        let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
        fs::copy(self.scratch.path("topology.yaml"), cluster.path("topology.yaml")).unwrap();
        cluster.environment.push((S3::SECRET.0, S3::SECRET.1.into()));
        let mut flags = [peer.allowances(), self.brake.allowances()].concat();
        flags.extend([
            "--slots=2".into(),
            format!("--allow-dir={}", self.scratch.path("").display()),
        ]);
        for name in ["a", "b"] {
            cluster.add_supervisor(name, &Vec::from_iter(flags.iter().map(String::as_str)));
        }
        cluster.gale(&["submit"]).ok();
        cluster
    }
}

/// Waits for the condition, or for the run to fail, and says whether the run goes on.
pub fn goes_on_until(run: &mut Process, mut is_met: impl FnMut(&Process) -> bool) -> bool {
    wait_for("the run to go on or fail", || match run.child.try_wait().unwrap() {
        Some(status) => {
            assert_eq!(status.code(), Some(1), "{}", run.stderr());
            Some(false)
        }
        None => is_met(run).then_some(true),
    })
}
