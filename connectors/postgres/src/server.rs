//! The hosts of one database, and finding the one that takes writes.

use std::time::Duration;

use gale_operator::Fault;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::session::Session;

pub struct Host {
    /// Its host and port, or its socket.
    pub name: String,
    /// It names no other host.
    pub config: Config,
}

pub struct Server {
    /// The host that last took writes comes first.
    pub hosts: Vec<Host>,
    pub tls: MakeRustlsConnect,
    /// For each host, up to the answer that it takes writes.
    pub connect_timeout: Duration,
    pub timeout: Duration,
}

impl Server {
    /// The driver would try the hosts itself, but it waits for ever on one that accepts a
    /// connection and is frozen, and it settles for a standby.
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
