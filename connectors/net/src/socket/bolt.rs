//! The `socket` bolt, which writes lines to a TCP connection.

use std::io;
use std::time::Duration;

use gale_connector::sink::Progress;
use gale_formats::{Encoding, Format};
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Kind, OpenContext, Operator, Options,
    async_trait,
};
use gale_tuple::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::address::{Address, socket_for};
use crate::records::Records;
use crate::sink::{self, Transport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// When the bolt closes, how long a peer that sends replies may stay silent, and how long it may
/// take in all to close its side.
const CLOSING_SILENCE: Duration = Duration::from_secs(2);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(20);

pub struct SocketBoltKind;

fn read(with: &Value) -> (Option<Address>, Encoding, Options<'_>) {
    let mut options = Options::new("socket", with);
    let format = Format::of_messages(&mut options, Format::JsonLines);
    let address = Address::read(&mut options, with, "connect");
    (address, Encoding::read(&mut options, format).for_network(), options)
}

#[async_trait]
impl Kind for SocketBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (_, encoding, options) = read(declared.options);
        let problems = options.finish().into_iter().chain(encoding.check(declared.inputs));
        let problems = problems.collect();
        let why =
            "the peer acknowledges nothing, so a broken connection can lose lines or repeat them";
        let best_guarantee = Some(BestGuarantee::AtMostOnce(why));
        Description {
            problems,
            commits_once: Some(false),
            best_guarantee,
            ..Description::default()
        }
    }

    async fn open(
        &self,
        OpenContext { setup, gate, stages, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let (address, encoding, options) = read(&setup.options);
        options.finish_opening()?;
        let address = Address::required(address)?;
        address.admit(gate, "reach")?;
        let transport = SocketTransport { address, stream: None, has_answered: false };
        Ok(sink::bolt(encoding.writer(&setup.inputs), transport, *stages))
    }
}

struct SocketTransport {
    address: Address,
    stream: Option<TcpStream>,
    /// Whether the peer has ever sent anything.
    has_answered: bool,
}

impl SocketTransport {
    async fn connect(&self) -> io::Result<TcpStream> {
        let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in self.address.resolve().await? {
            let connected = timeout(CONNECT_TIMEOUT, socket_for(address)?.connect(address)).await;
            result = connected.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
            if result.is_ok() {
                break;
            }
        }
        result
    }

    /// A slow reader is waited for as long as its connection lasts.
    async fn write(&mut self, text: &[u8]) -> io::Result<()> {
        let mut stream = match self.stream.take().filter(|it| is_open(it, &mut self.has_answered)) {
            Some(stream) => stream,
            None => self.connect().await?,
        };
        // The peer's replies are read and discarded, or the peer could block on writing them.
        let (mut incoming, mut outgoing) = stream.split();
        let discard = async {
            while incoming.read(&mut [0; 4096]).await? > 0 {
                self.has_answered = true;
            }
            std::future::pending().await
        };
        tokio::select! {
            written = outgoing.write_all(text) => written,
            broken = discard => broken,
        }?;
        self.stream = Some(stream);
        Ok(())
    }
}

/// Whether the peer still has the connection open. Without this check, the first write to a closed
/// connection would succeed and be lost.
fn is_open(stream: &TcpStream, has_answered: &mut bool) -> bool {
    for _ in 0..256 {
        // `try_read` would skip the system call until the runtime has noticed the close.
        match rustix::io::read(stream, &mut [0; 4096]) {
            Ok(1..) => *has_answered = true,
            Ok(0) => return false,
            Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
        }
    }
    true
}

#[async_trait]
impl Transport for SocketTransport {
    const MAY_REFUSE: bool = false;

    fn destination(&self) -> String {
        self.address.to_string()
    }

    /// Waits for a peer that sends replies to close. A reply that came after this process had
    /// exited would reset the connection, and the operating system would drop the lines that it had
    /// yet to send.
    async fn close(&mut self) {
        let answers = |it: &mut TcpStream| is_open(it, &mut self.has_answered) && self.has_answered;
        let Some(mut stream) = self.stream.take_if(answers) else { return };
        let close = async {
            stream.shutdown().await.ok();
            while let Ok(Ok(1..)) = timeout(CLOSING_SILENCE, stream.read(&mut [0; 4096])).await {}
        };
        timeout(CLOSING_TIMEOUT, close).await.ok();
    }

    /// TCP does not tell how much a broken connection delivered, so the whole batch is sent again.
    async fn send(&mut self, records: &Records, progress: &mut Progress) -> Result<(), Fault> {
        let written = self.write(records.text(progress.done..records.count())).await;
        written.map_err(|why| Fault::Retry(format!("cannot write to {}: {why}", self.address)))?;
        progress.done = records.count();
        Ok(())
    }
}
