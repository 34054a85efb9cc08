//! A connection in PostgreSQL's replication protocol, which `tokio-postgres` does not speak.
//!
//! The crates that do speak it bring TLS settings of their own and read their files past the gate. This
//! one takes its host, its TLS and its password from the same [`Server`] as any session.

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use gale_operator::Fault;
use gale_tuple::Time;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::Config;
use tokio_postgres::config::{self, Host, SslMode, SslNegotiation};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};

use super::pgoutput::{Bytes, EPOCH_MICROS};
use super::position::{Lsn, show};
use super::slot::literal;
use super::values::SETTINGS;
use crate::errors;
use crate::server::Server;
use crate::table::quote;

const READ_BYTES: usize = 256 << 10;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Replication {
    socket: Box<dyn Socket>,
    received: BytesMut,
    /// The host, for messages.
    name: String,
}

pub enum Message {
    /// One message of `pgoutput`.
    Change(BytesMut),
    /// The server has sent all that was committed before this place.
    Keepalive(Lsn),
}

fn broken(name: &str, error: impl std::fmt::Display) -> Fault {
    Fault::Retry(format!("cannot read changes from PostgreSQL at {name}: {error}"))
}

async fn connect(server: &Server, config: &Config) -> io::Result<Box<dyn Socket>> {
    let port = config.get_ports().first().copied().unwrap_or_default();
    let name = match config.get_hosts().first() {
        Some(Host::Unix(folder)) if config.get_hostaddrs().is_empty() => {
            return Ok(Box::new(
                UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?,
            ));
        }
        Some(Host::Tcp(name)) => name,
        _ => "",
    };
    let mut socket = match config.get_hostaddrs().first() {
        Some(address) => TcpStream::connect((*address, port)).await?,
        None => TcpStream::connect((name, port)).await?,
    };
    socket.set_nodelay(true)?;
    if config.get_ssl_mode() == SslMode::Disable {
        return Ok(Box::new(socket));
    } else if config.get_ssl_negotiation() != SslNegotiation::Direct {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        match (socket.read_u8().await?, config.get_ssl_mode()) {
            (b'S', _) => {}
            (_, SslMode::Prefer) => return Ok(Box::new(socket)),
            _ => return Err(io::Error::other("the server does not offer TLS")),
        }
    }
    let tls = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut server.tls.clone(), name)
        .map_err(io::Error::other)?;
    Ok(Box::new(tls.connect(socket).await?))
}

impl Replication {
    /// Connects to the host that `server` has used last, and asks for the changes from `lsn` on.
    pub async fn start(
        server: &Server,
        (slot, publication): (&str, &str),
        lsn: Lsn,
    ) -> Result<Self, Fault> {
        let crate::server::Host { name, config } = &server.hosts[0];
        let starting = async {
            let socket = connect(server, config).await.map_err(|error| broken(name, error))?;
            let mut this = Self { socket, received: BytesMut::new(), name: name.clone() };
            this.log_in(config).await?;
            let options =
                format!("proto_version '1', publication_names {}", literal(&quote(publication)));
            let command =
                format!("START_REPLICATION SLOT {} LOGICAL {} ({options})", quote(slot), show(lsn));
            this.send(|out| frontend::query(&command, out)).await?;
            while this.frame().await?.0 != b'W' {}
            Ok(this)
        };
        let limit = server.connect_timeout + server.timeout;
        tokio::time::timeout(limit, starting)
            .await
            .map_err(|_| broken(name, format!("it did not answer within {limit:?}")))?
    }

    async fn log_in(&mut self, config: &Config) -> Result<(), Fault> {
        let refuse = |why: &str| Err(Fault::Fatal(format!("the `postgres` spout {why}")));
        let Some(user) = config.get_user() else {
            return refuse("needs the name of a user in `url`");
        };
        if config.get_channel_binding() == config::ChannelBinding::Require {
            return refuse("has no channel binding; write `sslmode=verify-full` in its place");
        }
        let own = [
            ("database", config.get_dbname()),
            ("application_name", config.get_application_name()),
            ("options", config.get_options()),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let parameters = Vec::from_iter(
            [("user", user), ("replication", "database")].into_iter().chain(own).chain(SETTINGS),
        );
        self.send(|out| frontend::startup_message(parameters, out)).await?;
        let password = config.get_password().unwrap_or_default();
        let (mut scram, mut awaits_proof) =
            (ScramSha256::new(password, ChannelBinding::unsupported()), false);
        loop {
            let (tag, body) = self.frame().await?;
            let mut rest = Bytes(&body);
            match (tag, rest.u32()) {
                (b'Z', _) | (b'R', Some(0)) if awaits_proof => {
                    return refuse("got no proof that the server knows the password");
                }
                (b'Z', _) => return Ok(()),
                (b'R', Some(3)) => {
                    self.send(|out| frontend::password_message(password, out)).await?
                }
                (b'R', Some(5)) => {
                    let hash =
                        md5_hash(user.as_bytes(), password, rest.array().unwrap_or_default());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (b'R', Some(10)) => {
                    awaits_proof = true;
                    self.send(|out| {
                        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                    })
                    .await?
                }
                (b'R', Some(11)) => {
                    scram.update(rest.0).map_err(|error| broken(&self.name, error))?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                (b'R', Some(12)) => awaits_proof = scram.finish(rest.0).is_err(),
                (b'R', Some(1..)) => {
                    return refuse("logs in only with a password or a certificate");
                }
                _ => {}
            }
        }
    }

    async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<(), Fault> {
        let mut out = BytesMut::new();
        write(&mut out).map_err(|error| Fault::Fatal(error.to_string()))?;
        let sent = async { self.socket.write_all(&out).await.and(self.socket.flush().await) };
        sent.await.map_err(|error| broken(&self.name, error))
    }

    /// Tells the server that it may drop the log before `confirmed`, and has it say how far it has come.
    pub async fn report(&mut self, received: Lsn, confirmed: Lsn) -> Result<(), Fault> {
        self.send(|out| {
            let mut body = vec![b'r'];
            [received, confirmed, confirmed, Time::now().0 - EPOCH_MICROS]
                .into_iter()
                .for_each(|it| body.put_i64(it));
            body.push(1);
            frontend::CopyData::new(&body[..]).map(|data| data.write(out))
        })
        .await
    }

    /// Waits for more bytes. This is cancel safe.
    pub async fn fill(&mut self) -> Result<(), Fault> {
        if self.received.capacity() - self.received.len() < READ_BYTES / 4 {
            self.received.reserve(READ_BYTES);
        }
        match self.socket.read_buf(&mut self.received).await {
            Ok(0) => Err(broken(&self.name, "it has closed the connection")),
            result => result.map(drop).map_err(|error| broken(&self.name, error)),
        }
    }

    /// The next message, if all of it has come.
    pub fn take(&mut self) -> Result<Option<Message>, Fault> {
        while let Some((tag, mut body)) = self.take_frame()? {
            match (tag, body.first()) {
                (b'd', Some(b'w')) if body.len() > 25 => {
                    body.advance(25);
                    return Ok(Some(Message::Change(body)));
                }
                (b'd', Some(b'k')) => {
                    return Ok(Some(Message::Keepalive(Bytes(&body[1..]).i64().unwrap_or(0))));
                }
                (b'c' | b'C', _) => return Err(broken(&self.name, "it is shutting down")),
                _ => {}
            }
        }
        Ok(None)
    }

    async fn frame(&mut self) -> Result<(u8, BytesMut), Fault> {
        loop {
            match self.take_frame()? {
                Some(frame) => return Ok(frame),
                None => self.fill().await?,
            }
        }
    }

    fn take_frame(&mut self) -> Result<Option<(u8, BytesMut)>, Fault> {
        let mut head = Bytes(&self.received);
        let Some((tag, length)) = head.byte().zip(head.u32()) else { return Ok(None) };
        let Some(length) = (length as usize).checked_sub(4).filter(|it| *it < 1 << 30) else {
            return Err(broken(&self.name, "it has sent a message of an impossible length"));
        };
        if head.0.len() < length {
            return Ok(None);
        }
        self.received.advance(5);
        let body = self.received.split_to(length);
        if tag == b'E' { Err(self.refusal(&body)) } else { Ok(Some((tag, body))) }
    }

    fn refusal(&self, body: &[u8]) -> Fault {
        let field = |tag| {
            body.split(|it| *it == 0)
                .find_map(|it| it.strip_prefix(&[tag]))
                .map(String::from_utf8_lossy)
                .unwrap_or_default()
        };
        let (code, name) = (field(b'C'), &self.name);
        let message = format!("PostgreSQL at {name} says: {} ({code})", field(b'M'));
        match &*code {
            "42501" => {
                Fault::Fatal(format!("{message}. Run `ALTER ROLE .. REPLICATION;` for Gale's user"))
            }
            // The next start finds out whether the slot is gone or has been given up.
            code if errors::is_transient(code) || ["42704", "55000"].contains(&code) => {
                Fault::Retry(message)
            }
            _ => Fault::Fatal(message),
        }
    }
}
