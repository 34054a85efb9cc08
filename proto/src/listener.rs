//! A listening port, with or without TLS, that unauthenticated callers cannot fill up.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep, timeout};
use tokio_stream::{Stream, StreamExt};
use tonic::transport::server::{Connected, TcpIncoming};

use crate::tls::TlsAcceptor;

/// How many connections may be open that have yet to be [authenticated](Caller::mark_authenticated), and how
/// long each may stay so. Further connections wait to be accepted.
const MAX_UNAUTHENTICATED: usize = 512;
const AUTHENTICATION_TIMEOUT: Duration = Duration::from_secs(10);

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 22;

/// A stream of accepted connections. Dropping the listener closes the port.
pub struct Listener {
    pub address: SocketAddr,
    connections: mpsc::Receiver<Connection>,
    _accepting: JoinSet<()>,
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let incoming = TcpIncoming::bind(address)?.with_nodelay(Some(true));
        let (address, (sender, connections)) = (incoming.local_addr()?, mpsc::channel(1));
        Ok(Self {
            address,
            connections,
            _accepting: JoinSet::from_iter([accept(incoming, tls, sender)]),
        })
    }
}

impl Stream for Listener {
    type Item = io::Result<Connection>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.connections.poll_recv(context).map(|next| next.map(Ok))
    }
}

async fn accept(mut incoming: TcpIncoming, tls: Option<TlsAcceptor>, to: mpsc::Sender<Connection>) {
    let unauthenticated = Arc::new(Semaphore::new(MAX_UNAUTHENTICATED));
    while let Ok(permit) = unauthenticated.clone().acquire_owned().await {
        let Some(Ok(stream)) = incoming.next().await else {
            // Accepting usually fails because the process has run out of file handles.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (tls, to) = (tls.clone(), to.clone());
        tokio::spawn(async move {
            let stream =
                timeout(AUTHENTICATION_TIMEOUT, handshake(stream, tls)).await.ok()?.ok()?;
            let deadline = Some((Box::pin(sleep(AUTHENTICATION_TIMEOUT)), permit));
            to.send(Connection { stream, caller: Caller::default(), deadline }).await.ok()
        });
    }
}

async fn handshake(mut stream: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<Box<dyn Duplex>> {
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == [HANDSHAKE] {
        return Ok(Box::new(tls.accept(stream).await?));
    }
    stream
        .write_all(b"HTTP/1.0 400 Bad Request\r\n\r\nthis port takes only TLS; use https://\n")
        .await?;
    stream.shutdown().await?;
    // Closing with the request unread would reset the connection, and the client would miss the
    // answer.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    Err(io::ErrorKind::InvalidData.into())
}

/// The connection that a request came on. Each request from a [`Listener`] has this among its
/// extensions.
#[derive(Clone, Debug, Default)]
pub struct Caller(Arc<AtomicBool>);

impl Caller {
    /// Marks the caller as authenticated, so that its connection may stay open.
    pub fn mark_authenticated(&self) {
        self.0.store(true, Relaxed);
    }
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub struct Connection {
    stream: Box<dyn Duplex>,
    caller: Caller,
    deadline: Option<(Pin<Box<Sleep>>, OwnedSemaphorePermit)>,
}

impl Connection {
    fn stream(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut dyn Duplex>> {
        self.deadline.take_if(|_| self.caller.0.load(Relaxed));
        match self.deadline.as_mut().map(|(end, _)| end.as_mut().poll(context)) {
            Some(Poll::Ready(())) => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(Pin::new(&mut *self.stream)),
        }
    }
}

impl Connected for Connection {
    type ConnectInfo = Caller;

    fn connect_info(&self) -> Caller {
        self.caller.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().stream(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().stream(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().stream(context)?.poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().stream(context)?.poll_shutdown(context)
    }
}
