//! A worker's stream to Nimbus: reports go up, and orders come down.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use gale_proto::coordination_client::CoordinationClient;
use gale_proto::uplink::{Uplink, follow_leader};
use gale_proto::{HEARTBEAT, Link, Locator, Orders, ProbeResults, WorkerReport, transport};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_stream::wrappers::WatchStream;
use tonic::{Response, Result, Status, Streaming};

/// The session renews its report with each heartbeat, so a report of this age is overdue.
const OVERDUE: Duration = HEARTBEAT.saturating_add(Duration::from_millis(300));

/// Keeps `orders` at the latest, and sends the latest of `reports`. While Nimbus is away the last
/// orders stand.
pub async fn run(
    nimbus: Locator,
    reports: watch::Receiver<WorkerReport>,
    orders: watch::Sender<Orders>,
) {
    let (heartbeats, outgoing) = watch::channel(reports.borrow().clone());
    // The stream has a connection of its own, so that no heartbeat waits behind a snapshot.
    let uplink = WorkerUplink { own: nimbus.separate(), shared: nimbus, reports: outgoing, orders };
    tokio::select! {
        () = beat(reports, heartbeats) => {}
        never = follow_leader(&uplink.own, &uplink) => match never {},
    }
}

/// Passes each report on, and repeats the last while the session is too busy to make another.
async fn beat(mut reports: watch::Receiver<WorkerReport>, heartbeats: watch::Sender<WorkerReport>) {
    let mut renewed = Instant::now();
    loop {
        match timeout(OVERDUE, reports.changed()).await {
            Ok(Ok(())) => renewed = Instant::now(),
            Ok(Err(_)) => return,
            Err(_) => {}
        }
        let report = reports.borrow_and_update().clone();
        heartbeats
            .send_replace(WorkerReport { stale_seconds: renewed.elapsed().as_secs(), ..report });
    }
}

struct WorkerUplink {
    own: Locator,
    /// The locator that the tasks use, which is told whenever the leader may have changed.
    shared: Locator,
    reports: watch::Receiver<WorkerReport>,
    orders: watch::Sender<Orders>,
}

impl Uplink for WorkerUplink {
    type Message = Orders;
    type Stop = Infallible;

    async fn open(
        &self,
        client: &mut CoordinationClient<Link>,
    ) -> Result<Response<Streaming<Orders>>> {
        self.shared.learn_from(&self.own);
        client.work(WatchStream::new(self.reports.clone())).await
    }

    fn receive(&self, latest: Orders) {
        self.orders.send_replace(latest);
    }

    fn closed(&self, error: Option<Status>, was_connected: bool) -> ControlFlow<Infallible> {
        if was_connected {
            let cause = error.map_or("it stopped leading".into(), |it| transport::cause(&it));
            tracing::warn!("lost Nimbus ({cause}); tasks go on meanwhile");
        }
        self.shared.forget();
        ControlFlow::Continue(())
    }
}

pub async fn send_findings(nimbus: Locator, mut all: mpsc::Receiver<ProbeResults>) {
    while let Some(findings) = all.recv().await {
        CoordinationClient::new(nimbus.leader().await).put_findings(findings).await.ok();
    }
}
