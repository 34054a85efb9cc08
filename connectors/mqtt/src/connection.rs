//! Packets to and from a broker. Reading and writing go on together, so that neither side can
//! block the other with a full buffer.

use std::fmt;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use rumqttc::v5::mqttbytes::Error;
use rumqttc::v5::mqttbytes::v5::Packet;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::broker::Trouble;

const READ_BYTES: usize = 64 << 10;

/// The first byte of a DISCONNECT, and of a PUBACK.
const DISCONNECT: u8 = 0xe0;
const PUBACK: u8 = 0x40;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub struct Connection {
    stream: Box<dyn Stream>,
    incoming: BytesMut,
    outgoing: BytesMut,
}

pub enum Broken {
    /// A PUBACK has a reason that the standard does not list for it. Mosquitto refuses a message
    /// over its `message_size_limit` in this way, and the connection can go on.
    OddAck(u8),
    Lost(String),
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OddAck(reason) => write!(f, "it sent an ack with the reason {reason:#x}"),
            Self::Lost(cause) => f.write_str(cause),
        }
    }
}

impl From<Broken> for Trouble {
    fn from(broken: Broken) -> Self {
        broken.to_string().into()
    }
}

impl From<io::Error> for Broken {
    fn from(error: io::Error) -> Self {
        Self::Lost(error.to_string())
    }
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, incoming: BytesMut::new(), outgoing: BytesMut::new() }
    }

    /// The packet leaves during a later `receive` or `flush`.
    pub fn queue(&mut self, packet: &Packet) -> Result<(), String> {
        packet.write(&mut self.outgoing, None).map(drop).map_err(|error| error.to_string())
    }

    pub fn queued_bytes(&self) -> usize {
        self.outgoing.len()
    }

    /// The future may be dropped at any point.
    pub async fn flush(&mut self) -> Result<(), Broken> {
        Ok(poll_fn(|context| self.poll_flush(context)).await?)
    }

    /// Waits for a packet. The future may be dropped at any point.
    pub async fn receive(&mut self) -> Result<Packet, Broken> {
        poll_fn(|context| {
            loop {
                if let Some(packet) = self.buffered()? {
                    return Poll::Ready(Ok(packet));
                }
                let _ = self.poll_flush(context)?;
                self.incoming.reserve(READ_BYTES);
                if ready!(pin!(self.stream.read_buf(&mut self.incoming)).poll(context))? == 0 {
                    return Poll::Ready(Err(Broken::Lost("it closed the connection".into())));
                }
            }
        })
        .await
    }

    /// The next packet, if all of it has been read.
    pub fn buffered(&mut self) -> Result<Option<Packet>, Broken> {
        let (kind, reason) = (self.incoming.first().copied(), self.incoming.get(2).copied());
        match (Packet::read(&mut self.incoming, None), kind) {
            (Err(Error::InsufficientBytes(_)), _) => Ok(None),
            (_, Some(DISCONNECT)) => Err(Broken::Lost(match reason {
                Some(0x8e) => {
                    "another client has taken the session; give each its own `client_id`".into()
                }
                reason => {
                    format!("it ended the connection with the reason {:#x}", reason.unwrap_or(0))
                }
            })),
            (Ok(packet), _) => Ok(Some(packet)),
            (Err(Error::InvalidConnectReturnCode(reason)), Some(PUBACK)) => {
                Err(Broken::OddAck(reason))
            }
            (Err(error), _) => {
                Err(Broken::Lost(format!("it sent a packet that cannot be read ({error})")))
            }
        }
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.outgoing.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.outgoing))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.outgoing.advance(count),
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }
}
