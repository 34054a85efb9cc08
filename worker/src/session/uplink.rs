//! A worker's stream with whichever Nimbus leads.

use std::convert::Infallible;
use std::time::Duration;

use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Findings, Locator, Orders, WorkerReport, transport};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::WatchStream;

/// Keeps `orders` at the latest, and sends the latest of `reports`. While Nimbus is away the last
/// orders stand.
pub async fn keep(
    nimbus: &Locator,
    reports: watch::Receiver<WorkerReport>,
    orders: watch::Sender<Orders>,
) -> Infallible {
    loop {
        let client = CoordinationClient::new(nimbus.leader_or_complain().await);
        let mut client = client.max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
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
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub async fn send_findings(nimbus: &Locator, mut all: mpsc::Receiver<Findings>) {
    while let Some(findings) = all.recv().await {
        CoordinationClient::new(nimbus.leader().await).put_findings(findings).await.ok();
    }
}
