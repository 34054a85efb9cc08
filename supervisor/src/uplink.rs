//! A supervisor's stream with whichever Nimbus leads.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{Assignments, Locator, SupervisorReport, transport};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_stream::wrappers::WatchStream;
use tonic::Code;

use crate::Refused;

/// How long to wait after Nimbus has failed a call.
const RECONNECT_WAIT: Duration = Duration::from_millis(100);

pub async fn run(
    nimbus: &Locator,
    reports: watch::Receiver<SupervisorReport>,
    assignments: watch::Sender<Option<Assignments>>,
    is_connected: &AtomicBool,
) -> Refused {
    loop {
        let is_new = assignments.borrow().is_none();
        let leader = tokio::select! {
            leader = nimbus.leader_or_complain() => leader,
            refusal = nimbus.refused(), if is_new => return Refused(refusal),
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
                    is_connected.store(true, Relaxed);
                }
                assignments.send_replace(Some(latest));
            }
            Ok::<_, tonic::Status>(())
        };
        match follow.await {
            // One that has been running stays, since it may have workers to look after.
            Err(status)
                if (status.code() == Code::FailedPrecondition
                    || transport::is_refusal(&status))
                    && assignments.borrow().is_none() =>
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
        is_connected.store(false, Relaxed);
        nimbus.forget();
        sleep(RECONNECT_WAIT).await;
    }
}
