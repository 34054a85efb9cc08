//! The frames between a task and its thread in the JVM.
//!
//! A frame is its length in 4 bytes and then that many bytes, and numbers are big-endian. A frame to
//! the JVM is one [`Request`]. A frame from the JVM is any number of [`Record`]s, and may come at any
//! time. The JVM's side travels in each topology's archive, so a later release must still speak
//! [`VERSION`] to the topologies that are stored now.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

pub const VERSION: i64 = 1;

/// A frame holds at most one record beyond 64 KiB, and this leaves room for a tuple that is too large.
const MAX_FRAME_BYTES: usize = 1 << 30;

/// The first byte of a frame to the JVM. Each is answered by [`Record::Done`], apart from `Credit`
/// and `Settled`.
#[derive(Clone, Copy)]
pub enum Request {
    /// The task's setup, as a MessagePack map.
    Open,
    Start,
    /// The first input's id, the sender, whether acks are awaited, the runs, and the rows.
    Process,
    Tick,
    Sync,
    /// A last tick, and then `cleanup`.
    Finish,
    /// The total of `Emit` records up to which a spout may go on. It also activates the spout.
    Credit,
    /// How many of the tags that follow are acked. The rest have failed.
    Settled,
    Deactivate,
}

pub enum Record<'a> {
    /// `ids` has 8 bytes for each of a bolt's anchors, or for a spout's tag.
    Emit {
        stream: u32,
        task: Option<u32>,
        ids: &'a [u8],
        row: &'a [u8],
    },
    Ack(u64),
    Fail(u64, String),
    Extend(u64),
    Done,
    /// An exception, with the input that was being executed. Nothing follows it.
    Crash(Option<u64>, String),
    Error(String),
    Metrics(Vec<(String, f64)>),
    /// A DRPC request's return address, and its result.
    Reply(String, String),
}

impl<'a> Record<'a> {
    pub fn read(frame: &mut &'a [u8]) -> Option<Self> {
        Some(match frame.try_get_u8().ok()? {
            0 => Self::Emit {
                stream: frame.try_get_u32().ok()?,
                task: Some(frame.try_get_u32().ok()?).filter(|it| *it != u32::MAX),
                ids: counted(frame, 8)?,
                row: counted(frame, 1)?,
            },
            1 => Self::Ack(frame.try_get_u64().ok()?),
            2 => Self::Fail(frame.try_get_u64().ok()?, text(frame)?),
            3 => Self::Extend(frame.try_get_u64().ok()?),
            4 => Self::Done,
            5 => Self::Crash(frame.try_get_i64().ok()?.try_into().ok(), text(frame)?),
            6 => Self::Error(text(frame)?),
            7 => {
                let metrics = (0..frame.try_get_u32().ok()?)
                    .map(|_| Some((text(frame)?, frame.try_get_f64().ok()?)));
                Self::Metrics(metrics.collect::<Option<_>>()?)
            }
            8 => Self::Reply(text(frame)?, text(frame)?),
            _ => return None,
        })
    }
}

fn counted<'a>(frame: &mut &'a [u8], size: usize) -> Option<&'a [u8]> {
    let count = frame.try_get_u32().ok()? as usize;
    frame.split_off(..count * size)
}

fn text(frame: &mut &[u8]) -> Option<String> {
    counted(frame, 1).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// One task's socket. Every wait both reads and writes, since the JVM may be blocked in a write of
/// its own, and may be dropped at any point.
pub struct Connection {
    socket: UnixStream,
    unsent: BytesMut,
    received: BytesMut,
    is_lost: bool,
}

impl Connection {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, unsent: BytesMut::new(), received: BytesMut::new(), is_lost: false }
    }

    pub fn send(&mut self, request: Request, write: impl FnOnce(&mut BytesMut)) {
        let start = self.unsent.len();
        self.unsent.put_u32(0);
        self.unsent.put_u8(request as u8);
        write(&mut self.unsent);
        let length = (self.unsent.len() - start - 4) as u32;
        self.unsent[start..start + 4].copy_from_slice(&length.to_be_bytes());
        if let Ok(count) = self.socket.try_write(&self.unsent) {
            self.unsent.advance(count);
        }
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// The next frame, if it has come.
    pub fn take(&mut self) -> Option<Bytes> {
        if self.frame_length().is_none() {
            self.received.reserve(1 << 16);
            let read = self.socket.try_read_buf(&mut self.received);
            self.is_lost |= read
                .map_or_else(|error| error.kind() != std::io::ErrorKind::WouldBlock, |it| it == 0);
        }
        let length = self.frame_length()?;
        Some(self.received.split_to(4 + length).freeze().slice(4..))
    }

    /// Returns when there is a frame to take, or the connection is lost.
    pub async fn readable(&mut self) {
        while self.frame_length().is_none() && !self.is_lost {
            self.exchange().await;
        }
    }

    pub async fn flush(&mut self) {
        while !self.unsent.is_empty() && !self.is_lost {
            self.exchange().await;
        }
    }

    async fn exchange(&mut self) {
        self.received.reserve(1 << 16);
        let (mut reader, mut writer) = self.socket.split();
        tokio::select! {
            read = reader.read_buf(&mut self.received) => self.is_lost |= !read.is_ok_and(|it| it > 0),
            // What the JVM said before it closed the socket is still to be read.
            written = writer.write_buf(&mut self.unsent), if !self.unsent.is_empty() => {
                written.unwrap_or_else(|_| std::mem::take(&mut self.unsent).len());
            }
        }
        self.is_lost |= self.received.len() > MAX_FRAME_BYTES;
    }

    fn frame_length(&self) -> Option<usize> {
        let (length, rest) = self.received.split_first_chunk()?;
        Some(u32::from_be_bytes(*length) as usize).filter(|length| *length <= rest.len())
    }
}
