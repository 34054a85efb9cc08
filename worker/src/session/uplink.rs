//! A worker's stream with whichever Nimbus leads.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Findings, HEARTBEAT, Locator, Orders, WorkerReport, transport};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_stream::wrappers::WatchStream;

/// The session renews its report with each heartbeat, so one that is this old is overdue.
const OVERDUE: Duration = HEARTBEAT.saturating_add(Duration::from_millis(300));

/// Keeps `orders` at the latest, and sends the latest of `reports`. While Nimbus is away the last
/// orders stand.
pub async fn run(
    nimbus: Locator,
    reports: watch::Receiver<WorkerReport>,
    orders: watch::Sender<Orders>,
) {
    let (heartbeats, outgoing) = watch::channel(reports.borrow().clone());
    tokio::select! {
        () = beat(reports, heartbeats) => {}
        never = exchange(&nimbus, outgoing, orders) => match never {},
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

/// The stream has a connection of its own, so that no heartbeat waits behind a snapshot. It tells
/// `shared`, which the tasks use, when the leader may have changed.
async fn exchange(
    shared: &Locator,
    reports: watch::Receiver<WorkerReport>,
    orders: watch::Sender<Orders>,
) -> Infallible {
    let nimbus = shared.separate();
    loop {
        let client = CoordinationClient::new(nimbus.leader_or_complain().await);
        let mut client = client.max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
        shared.learn_from(&nimbus);
        let mut was_connected = false;
        let follow = async {
            let mut stream = client.work(WatchStream::new(reports.clone())).await?.into_inner();
            while let Some(latest) = stream.message().await? {
                was_connected = true;
                orders.send_replace(latest);
            }
            Ok::<_, tonic::Status>(())
        };
        let cause =
            follow.await.err().map_or("it stopped leading".into(), |it| transport::cause(&it));
        if was_connected {
            tracing::warn!("lost Nimbus ({cause}); tasks go on meanwhile");
        }
        nimbus.forget();
        shared.forget();
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub async fn send_findings(nimbus: Locator, mut all: mpsc::Receiver<Findings>) {
    while let Some(findings) = all.recv().await {
        CoordinationClient::new(nimbus.leader().await).put_findings(findings).await.ok();
    }
}
