//! A supervisor's stream to Nimbus: reports go up, and assignments come down.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gale_proto::coordination_client::CoordinationClient;
use gale_proto::uplink::{Uplink, follow_leader};
use gale_proto::{Assignments, Link, Locator, SupervisorReport, transport};
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tonic::{Code, Response, Result, Status, Streaming};

use crate::Refused;

/// Sends the latest of `reports` and keeps `assignments` up to date. Returns only if Nimbus refuses
/// this supervisor.
pub async fn run(
    nimbus: &Locator,
    reports: watch::Receiver<SupervisorReport>,
    assignments: watch::Sender<Option<Assignments>>,
    is_connected: &AtomicBool,
) -> Refused {
    follow_leader(nimbus, &SupervisorUplink { nimbus, reports, assignments, is_connected }).await
}

struct SupervisorUplink<'a> {
    nimbus: &'a Locator,
    reports: watch::Receiver<SupervisorReport>,
    assignments: watch::Sender<Option<Assignments>>,
    is_connected: &'a AtomicBool,
}

impl SupervisorUplink<'_> {
    /// Only a supervisor that has never had assignments gives up at a refusal. Any other
    /// supervisor may have workers to look after.
    fn may_give_up(&self) -> bool {
        self.assignments.borrow().is_none()
    }
}

impl Uplink for SupervisorUplink<'_> {
    type Message = Assignments;
    type Stop = Refused;

    async fn give_up(&self) -> Refused {
        if self.may_give_up() {
            Refused(self.nimbus.refused().await)
        } else {
            std::future::pending().await
        }
    }

    async fn open(
        &self,
        client: &mut CoordinationClient<Link>,
    ) -> Result<Response<Streaming<Assignments>>> {
        client.supervise(WatchStream::new(self.reports.clone())).await
    }

    fn connected(&self) {
        tracing::info!("connected to Nimbus");
        self.is_connected.store(true, Relaxed);
    }

    fn receive(&self, latest: Assignments) {
        self.assignments.send_replace(Some(latest));
    }

    fn closed(&self, error: Option<Status>, was_connected: bool) -> ControlFlow<Refused> {
        if let Some(status) = error {
            let is_refusal =
                status.code() == Code::FailedPrecondition || transport::is_refusal(&status);
            if is_refusal && self.may_give_up() {
                return ControlFlow::Break(Refused(status.message().into()));
            }
            if was_connected {
                tracing::warn!(
                    "lost Nimbus ({}); workers go on meanwhile",
                    transport::cause(&status)
                );
            }
        }
        self.is_connected.store(false, Relaxed);
        ControlFlow::Continue(())
    }
}
