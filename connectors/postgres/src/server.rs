//! Finds which of a database's hosts takes writes, and connects to it.

use std::time::Duration;

use gale_operator::Fault;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::session::Session;

#[derive(Clone)]
pub struct Host {
    /// The host and port, or the socket's path, for messages.
    pub name: String,
    /// The settings for this host alone.
    pub config: Config,
}

#[derive(Clone)]
pub struct Server {
    /// The host that last took writes comes first.
    pub hosts: Vec<Host>,
    pub tls: MakeRustlsConnect,
    /// How long each host has to connect and to answer that it takes writes.
    pub connect_timeout: Duration,
    pub timeout: Duration,
}

impl Server {
    /// Tries the hosts in turn. The driver could do that itself, but it waits for ever on a host
    /// that accepts the connection and is frozen, and it accepts a standby.
    pub async fn connect(&mut self) -> Result<Session, Fault> {
        let (mut causes, mut is_transient) = (Vec::new(), false);
        for index in 0..self.hosts.len() {
            let (host, tls) = (&self.hosts[index], self.tls.clone());
            match Session::open(host, tls, self.connect_timeout, self.timeout).await {
                Ok(session) => {
                    self.hosts.rotate_left(index);
                    return Ok(session);
                }
                Err(fault) => {
                    is_transient |= matches!(fault, Fault::Retry(_));
                    causes.push(fault.to_string());
                }
            }
        }
        Err(if is_transient { Fault::Retry } else { Fault::Fatal }(causes.join("; ")))
    }
}
