//! Keeps a daemon's stream open with whichever Nimbus leads.
//!
//! A worker and a supervisor each send reports up the stream, and get messages back that say all
//! that holds now. A message that is lost in a change of leader therefore does no harm.

use std::ops::ControlFlow;
use std::time::Duration;

use tonic::{Response, Status, Streaming};

use crate::coordination_client::CoordinationClient;
use crate::{Link, Locator, transport};

/// How long to wait after a stream has closed, before looking for the leader again.
const RECONNECT_WAIT: Duration = Duration::from_millis(100);

/// What one kind of daemon does with its stream to Nimbus.
pub trait Uplink {
    type Message;
    /// The reason for which the daemon stops trying to connect.
    type Stop;

    /// Waits for a reason to stop while no leader has been found. By default there is none.
    fn give_up(&self) -> impl Future<Output = Self::Stop> + Send {
        std::future::pending()
    }

    /// Makes the streaming call on the leader that has just been found.
    fn open(
        &self,
        client: &mut CoordinationClient<Link>,
    ) -> impl Future<Output = Result<Response<Streaming<Self::Message>>, Status>> + Send;

    /// Is called before the first message of each stream is received.
    fn connected(&self) {}

    fn receive(&self, message: Self::Message);

    /// Decides whether to connect again. `error` is `None` if Nimbus ended the stream itself, and
    /// `was_connected` says whether the stream brought any message.
    fn closed(&self, error: Option<Status>, was_connected: bool) -> ControlFlow<Self::Stop>;
}

/// Opens the stream on the leader, and again after each failure, until `uplink` says to stop.
pub async fn follow_leader<U: Uplink>(nimbus: &Locator, uplink: &U) -> U::Stop {
    loop {
        let leader = tokio::select! {
            leader = nimbus.leader_or_warn() => leader,
            stop = uplink.give_up() => return stop,
        };
        let mut client =
            CoordinationClient::new(leader).max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
        let mut was_connected = false;
        let follow = async {
            let mut stream = uplink.open(&mut client).await?.into_inner();
            while let Some(message) = stream.message().await? {
                if !std::mem::replace(&mut was_connected, true) {
                    uplink.connected();
                }
                uplink.receive(message);
            }
            Ok::<_, Status>(())
        };
        let error = follow.await.err();
        if let ControlFlow::Break(stop) = uplink.closed(error, was_connected) {
            return stop;
        }
        nimbus.forget();
        tokio::time::sleep(RECONNECT_WAIT).await;
    }
}
