//! A supervisor's stream with whichever Nimbus leads.

use std::time::Duration;

use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Assignments, Locator, SupervisorReport, transport};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::WatchStream;
use tonic::Code;

use crate::Refused;

/// How long to wait after Nimbus has failed a call.
const RECONNECT_WAIT: Duration = Duration::from_millis(100);

pub async fn keep(
    nimbus: &Locator,
    reports: watch::Receiver<SupervisorReport>,
    assignments: watch::Sender<Option<Assignments>>,
) -> Refused {
    loop {
        let leader = match timeout(transport::NIMBUS_PATIENCE, nimbus.leader()).await {
            Ok(leader) => leader,
            Err(_) => {
                tracing::warn!("{}", nimbus.failures());
                nimbus.leader().await
            }
        };
        let mut client =
            CoordinationClient::new(leader).max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
        let mut was_connected = false;
        let follow = async {
            let mut stream =
                client.supervise(WatchStream::new(reports.clone())).await?.into_inner();
            while let Some(latest) = stream.message().await? {
                if !std::mem::replace(&mut was_connected, true) {
                    tracing::info!("connected to Nimbus");
                }
                assignments.send_replace(Some(latest));
            }
            Ok::<_, tonic::Status>(())
        };
        match follow.await {
            // One that has been running stays, since it may have workers to look after.
            Err(status)
                if status.code() == Code::FailedPrecondition && assignments.borrow().is_none() =>
            {
                return Refused(status.message().into());
            }
            Err(status) if was_connected => {
                tracing::warn!(
                    "lost Nimbus ({}); workers go on meanwhile",
                    transport::cause(&status)
                );
            }
            _ => {}
        }
        nimbus.forget();
        sleep(RECONNECT_WAIT).await;
    }
}
