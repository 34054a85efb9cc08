//! Accepts the connections of a `socket` spout, and reads their lines.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::lines::{LineSplitter, Segment};
use crate::listen::{BACKLOG, accept};
use crate::tls::{Acceptor, Connection};

const READ_BYTES: usize = 32 << 10;

/// When the spout is stopping, a connection is read until it has been silent for this long, until
/// its silences add up to [`CLOSING_WAIT`], or until [`CLOSING_BYTES`] have come.
const CLOSING_SILENCE: Duration = Duration::from_millis(300);
const CLOSING_WAIT: Duration = Duration::from_secs(1);

/// This is more than the socket buffers at both ends hold, so all that a client has written is
/// read.
const CLOSING_BYTES: usize = 16 << 20;

pub struct Received {
    pub peer: Arc<str>,
    /// The number of the segment's first line.
    pub line: u64,
    pub segment: Segment,
}

/// The channel of arrivals closes when the server and all its connections have ended.
#[derive(Clone)]
pub struct Server {
    pub acceptor: Acceptor,
    pub max_line: usize,
    pub arrivals: mpsc::Sender<Received>,
    /// The spout drops the sender of this channel when it stops.
    pub is_open: watch::Receiver<()>,
}

impl Server {
    /// Serves up to `most` connections at once, while further ones wait to be accepted. Dropping
    /// the future closes them all.
    pub async fn run(mut self, listener: TcpListener, most: usize) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                (stream, peer) = accept(&listener), if connections.len() < most => {
                    connections.spawn(self.clone().receive(stream, peer));
                }
                Some(_) = connections.join_next() => {}
                _ = self.is_open.changed() => break,
            }
        }
        // Clients that wait to be accepted may have written lines already, so they are read too.
        for _ in 0..=BACKLOG {
            if connections.len() >= most {
                connections.join_next().await;
            }
            let Ok((stream, peer)) = timeout(Duration::from_millis(10), accept(&listener)).await
            else {
                break;
            };
            connections.spawn(self.clone().receive(stream, peer));
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    }

    async fn receive(self, stream: TcpStream, peer: SocketAddr) {
        let Some(stream) = self.acceptor.handshake(stream, peer).await else { return };
        let mut client = Client { stream, is_open: self.is_open, closing: None };
        let (peer, mut splitter) =
            (Arc::<str>::from(peer.to_string()), LineSplitter::new(self.max_line));
        let send =
            |(line, segment)| self.arrivals.send(Received { peer: peer.clone(), line, segment });
        let mut buffer = vec![0; READ_BYTES];
        let mut is_first = true;
        let is_clean = loop {
            let count = match client.read(&mut buffer).await {
                Some(Ok(count @ 1..)) => count,
                Some(end) => break end.is_ok(),
                None => {
                    if let Some((line, _)) = splitter.end(false) {
                        tracing::warn!("{peer} had not finished its line {line} at the stop");
                    }
                    return;
                }
            };
            if std::mem::take(&mut is_first) && is_from_browser(&buffer[..count]) {
                return tracing::warn!(
                    "closed the connection from {peer}: a web page may not write to a socket spout"
                );
            }
            for segment in splitter.push(&buffer[..count]) {
                send(segment).await.ok();
            }
        };
        if let Some(segment) = splitter.end(is_clean) {
            send(segment).await.ok();
        }
    }
}

struct Client {
    stream: Box<dyn Connection>,
    is_open: watch::Receiver<()>,
    /// Once the spout is stopping: how much longer to wait in all, and how many more bytes to read.
    closing: Option<(Duration, usize)>,
}

impl Client {
    /// Returns `None` if the spout is stopping and the client has used up its time or its bytes.
    async fn read(&mut self, buffer: &mut [u8]) -> Option<io::Result<usize>> {
        if self.closing.is_none() {
            tokio::select! {
                biased;
                _ = self.is_open.changed() => {}
                read = self.stream.read(buffer) => return Some(read),
            }
            // A client that watches its connection stops writing, and connects to the next task.
            timeout(CLOSING_SILENCE, self.stream.shutdown()).await.ok();
        }
        let (wait, bytes) = self.closing.unwrap_or((CLOSING_WAIT, CLOSING_BYTES));
        if bytes == 0 {
            return None;
        }
        let began = Instant::now();
        let read = timeout(CLOSING_SILENCE.min(wait), self.stream.read(buffer)).await.ok()?;
        let count = *read.as_ref().unwrap_or(&0);
        self.closing = Some((wait.saturating_sub(began.elapsed()), bytes.saturating_sub(count)));
        Some(read)
    }
}

/// Whether a connection starts with an HTTP request. Any web site can make a browser send one to
/// this port, and its lines would pass for data. A request's head arrives in one read, unless its
/// path is so long that the first line has no end yet.
fn is_from_browser(start: &[u8]) -> bool {
    let has = |text: &[u8]| memchr::memmem::find(start, text).is_some();
    let methods = ["GET /", "HEAD /", "POST /", "OPTIONS /"];
    methods.iter().any(|method| start.starts_with(method.as_bytes()))
        && (has(b" HTTP/1.1\r\nHost: ") || (start.len() > 1000 && !has(b"\n")))
}
