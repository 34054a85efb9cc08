//! Keeps one machine's workers equal to what Nimbus assigned.

use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Assignment, Offer};
use tonic::transport::Channel;

/// Starts workers. A supervisor knows nothing else about them.
pub trait Launcher {
    /// Dropping it stops the worker.
    type Worker;

    fn launch(&mut self, assignment: &Assignment) -> Self::Worker;
}

#[derive(Debug, thiserror::Error)]
#[error("the supervisor lost Nimbus: {}", .0.message())]
pub struct LostNimbus(#[from] tonic::Status);

pub struct Supervisor<L: Launcher> {
    offer: Offer,
    launcher: L,
    running: Vec<(Assignment, L::Worker)>,
}

impl<L: Launcher> Supervisor<L> {
    pub fn new(name: String, slots: u32, launcher: L) -> Self {
        Self { offer: Offer { supervisor: name, slots }, launcher, running: Vec::new() }
    }

    /// Offers its slots, and follows Nimbus's assignments for as long as they come.
    pub async fn run(&mut self, nimbus: Channel) -> Result<(), LostNimbus> {
        let offered = CoordinationClient::new(nimbus).supervise(self.offer.clone()).await?;
        let mut assignments = offered.into_inner();
        while let Some(wanted) = assignments.message().await? {
            self.reconcile(wanted.workers);
        }
        Ok(())
    }

    /// Stops before it starts, so that no more workers run than there are slots.
    fn reconcile(&mut self, wanted: Vec<Assignment>) {
        self.running.retain(|(assignment, _)| wanted.contains(assignment));
        for assignment in wanted {
            if self.running.iter().all(|(running, _)| *running != assignment) {
                let worker = self.launcher.launch(&assignment);
                self.running.push((assignment, worker));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    struct Recorder(Sender<String>);
    struct Running(Sender<String>, String);

    impl Launcher for Recorder {
        type Worker = Running;

        fn launch(&mut self, assignment: &Assignment) -> Running {
            let name = format!("{}@{}", assignment.topology, assignment.epoch);
            self.0.send(format!("start {name}")).unwrap();
            Running(self.0.clone(), name)
        }
    }

    impl Drop for Running {
        fn drop(&mut self) {
            self.0.send(format!("stop {}", self.1)).unwrap();
        }
    }

    #[test]
    fn only_workers_whose_assignment_changed_are_touched() {
        let (sender, events) = channel();
        let mut supervisor = Supervisor::new("one".into(), 2, Recorder(sender));
        let of = |topology: &str, epoch| Assignment { topology: topology.into(), epoch, worker: 0 };
        supervisor.reconcile(vec![of("a", 1), of("b", 1)]);
        supervisor.reconcile(vec![of("a", 1), of("b", 2)]);
        let events: Vec<String> = events.try_iter().collect();
        assert_eq!(events, ["start a@1", "start b@1", "stop b@1", "start b@2"]);
    }
}
