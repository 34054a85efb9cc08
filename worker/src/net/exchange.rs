use std::sync::Arc;

use gale_proto::exchange_client::ExchangeClient;
use gale_proto::exchange_server::{self, ExchangeServer};
use gale_proto::{Empty, Epoch, Frame, TaskId, transport};
use gale_tuple::MAX_ROW_BYTES;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use super::wire;
use crate::post::Post;

/// A full batch, then a dead letter that wraps the largest tuple, with room for their anchors.
const MAX_FRAME_BYTES: usize = 4 * MAX_ROW_BYTES;

/// Takes frames from peers for as long as it is polled. It never waits for a task, so one slow
/// task cannot hold up another's frames.
pub async fn serve(incoming: TcpIncoming, post: Arc<Post>) -> Result<(), String> {
    let service = ExchangeServer::new(Receiver(post)).max_decoding_message_size(MAX_FRAME_BYTES);
    let served = transport::server().serve_with_incoming(service, incoming).await;
    served.map_err(|error| format!("cannot take frames from other workers: {error}"))
}

/// Sends `frames` to the worker at `address`, on a connection of their own.
pub async fn send(address: String, frames: UnboundedReceiver<Frame>) -> Result<(), String> {
    let lost = |cause: &dyn std::fmt::Display| format!("lost the worker at {address}: {cause}");
    let channel = transport::connect(&address).await.map_err(|error| lost(&error))?;
    let sent = ExchangeClient::new(channel).send(UnboundedReceiverStream::new(frames)).await;
    sent.map(drop).map_err(|status| lost(&status.message()))
}

struct Receiver(Arc<Post>);

impl Receiver {
    fn deliver(&self, frame: Frame) -> Result<(), Status> {
        let (from, to, post) = (TaskId(frame.from), TaskId(frame.to), &self.0);
        if Epoch(frame.epoch) != post.epoch {
            let message =
                format!("a frame of epoch {} reached epoch {}", frame.epoch, post.epoch.0);
            return Err(Status::failed_precondition(message));
        }
        let is_addressed = post.is_local(to) && from.index() < post.addresses.len();
        let message = frame.body.filter(|_| is_addressed).and_then(wire::decode);
        post.send(from, to, message.ok_or_else(|| Status::invalid_argument("a malformed frame"))?);
        Ok(())
    }
}

#[tonic::async_trait]
impl exchange_server::Exchange for Receiver {
    async fn send(&self, request: Request<Streaming<Frame>>) -> tonic::Result<Response<Empty>> {
        let mut frames = request.into_inner();
        while let Some(frame) = frames.message().await? {
            self.deliver(frame)?;
        }
        Ok(Response::new(Empty {}))
    }
}
