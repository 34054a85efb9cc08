//! gRPC over TCP, or over streams in memory for daemons that share a process.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::{Channel, Endpoint, Error, Server};

use crate::Chunk;

/// The largest gRPC message: a full batch, then a dead letter that wraps the largest tuple, with
/// room for their anchors.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// How long the other end may take to answer a ping. Without pings, a frozen process would hang a
/// stream for ever. Nimbus gets less than a leader's lease. Another worker gets longer, because
/// breaking a link between workers is costly.
pub const NIMBUS_PING_TIMEOUT: Duration = Duration::from_secs(3);
pub const PEER_PING_TIMEOUT: Duration = Duration::from_secs(20);

/// The HTTP/2 window. It is large enough that Gale's credits, and not HTTP/2, limit what is in
/// flight.
const WINDOW_BYTES: u32 = 8 << 20;

/// The size of a blob's chunks, which is well under the 4 MiB that a receiver accepts by default.
const CHUNK_BYTES: usize = 1 << 20;

/// A server with the settings that every daemon uses.
pub fn server() -> Server {
    Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(2 * WINDOW_BYTES)
        .max_frame_size(1 << 20)
        .http2_keepalive_interval(Some(PEER_PING_TIMEOUT))
        .http2_keepalive_timeout(Some(PEER_PING_TIMEOUT))
}

/// The innermost cause, since the outer ones say only "transport error".
pub fn cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    let cause = error.downcast_ref::<tonic::Status>();
    let cause = cause.map_or_else(|| error.to_string(), |it| it.message().into());
    // rustls gives a long message with a link whenever a peer closes without ending the TLS
    // session.
    if cause.contains("close_notify") { "the connection was closed".into() } else { cause }
}

/// Whether a call that ended like this might succeed if it were made again.
pub fn is_transient(status: &tonic::Status) -> bool {
    use tonic::Code::{Aborted, Cancelled, DeadlineExceeded, Internal, Unavailable, Unknown};
    matches!(
        status.code(),
        Aborted | Cancelled | DeadlineExceeded | Internal | Unavailable | Unknown
    )
}

/// Whether the caller itself was turned away, for its token or its version.
pub fn is_refusal(status: &tonic::Status) -> bool {
    use tonic::Code::{PermissionDenied, Unauthenticated, Unimplemented};
    matches!(status.code(), PermissionDenied | Unauthenticated | Unimplemented)
}

/// The client's end of [`in_memory`].
#[derive(Clone, Debug)]
pub struct MemoryConnector(mpsc::Sender<DuplexStream>);

/// A listener that opens no port, and the way to reach it.
pub fn in_memory() -> (MemoryConnector, impl Stream<Item = io::Result<DuplexStream>>) {
    let (sender, receiver) = mpsc::channel(16);
    (MemoryConnector(sender), ReceiverStream::new(receiver).map(Ok))
}

impl MemoryConnector {
    pub async fn connect(&self) -> Result<Channel, Error> {
        let listener = self.0.clone();
        let dial = tower::service_fn(move |_| {
            let listener = listener.clone();
            async move {
                let (ours, theirs) = tokio::io::duplex(256 << 10);
                listener.send(theirs).await.map_err(|_| io::ErrorKind::ConnectionRefused)?;
                Ok::<_, io::Error>(TokioIo::new(ours))
            }
        });
        Endpoint::from_static("http://memory").connect_with_connector(dial).await
    }
}

/// Splits a blob into the messages of a stream.
pub fn chunks(blob: &Bytes) -> Vec<Chunk> {
    blob.chunks(CHUNK_BYTES)
        .map(|chunk| Chunk { bytes: blob.slice_ref(chunk), blob: None })
        .collect()
}

/// Like [`chunks`], for the blob of a checkpoint, with a first message that names the blob.
pub fn blob_chunks(topology: &str, name: crate::BlobName, blob: &Bytes) -> Vec<Chunk> {
    let query = crate::BlobQuery { topology: topology.into(), name: name.to_string() };
    [vec![Chunk { bytes: Bytes::new(), blob: Some(query) }], chunks(blob)].concat()
}

/// Reads the blob that a stream carries. Fails if the blob has more than `limit` bytes.
pub async fn gather(mut chunks: tonic::Streaming<Chunk>, limit: usize) -> tonic::Result<Bytes> {
    let mut blob = Vec::new();
    while let Some(chunk) = chunks.message().await? {
        if blob.len() + chunk.bytes.len() > limit {
            let message =
                format!("a module, an archive or a blob may have at most {} MiB", limit >> 20);
            return Err(tonic::Status::invalid_argument(message));
        }
        blob.extend_from_slice(&chunk.bytes);
    }
    Ok(blob.into())
}
