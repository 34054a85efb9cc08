//! The listening port of a spout task. The port is bound only when the task starts, because until
//! then the previous task still has it.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use gale_connector::settings;
use gale_operator::{Fault, Gate, Options};
use gale_tuple::Value;
use gale_tuple::abi::Setup;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::address::{Address, socket_for};
use crate::tls::{Acceptor, TlsFiles};

/// The default of `max_connections`: half of the usual limit on a process's open files.
const CONNECTIONS: usize = 512;
pub const BACKLOG: u32 = 1024;

/// How long the previous task, perhaps in another process, has to release the port.
const BIND_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// The options `listen` and `max_connections`, and those of TLS.
pub struct Listen {
    address: Option<Address>,
    connections: usize,
    tls_files: Option<TlsFiles>,
}

impl Listen {
    pub fn read(options: &mut Options<'_>, with: &Value, tasks: u32) -> Self {
        let address = Address::read(options, with, "listen");
        if address.as_ref().is_some_and(|it| u32::from(it.port) + tasks > 1 << 16) {
            let message = format!("{tasks} tasks need as many ports from this one on");
            options.refuse("listen", message, "choose a lower port");
        }
        let connections = settings::number(options, "max_connections").unwrap_or(CONNECTIONS);
        Self { address, connections, tls_files: TlsFiles::read(options) }
    }

    /// Resolves this task's address. Task N listens on the configured port plus N.
    pub async fn port(self, setup: &Setup, gate: &Gate) -> Result<Port, Fault> {
        let mut address = Address::required(self.address)?;
        address.port += setup.task as u16;
        address.admit(gate, "listen on")?;
        let found = address.resolve().await.and_then(|all| {
            let first = all.iter().find(|it| it.is_ipv4()).or(all.first());
            first.copied().ok_or(io::ErrorKind::AddrNotAvailable.into())
        });
        let mut server = JoinSet::new();
        let acceptor = match self.tls_files {
            Some(tls_files) => Acceptor::new(tls_files, gate, &mut server).await?,
            None => Acceptor::default(),
        };
        Ok(Port {
            address: found
                .map_err(|why| Fault::Fatal(format!("cannot listen on {address}: {why}")))?,
            connections: self.connections,
            task: format!("{}[{}]", setup.component, setup.task),
            acceptor,
            server,
        })
    }
}

/// A task's port. Dropping it stops the server.
pub struct Port {
    address: SocketAddr,
    connections: usize,
    task: String,
    acceptor: Acceptor,
    server: JoinSet<()>,
}

impl Port {
    /// Binds the port, and spawns `server` with the listener, the TLS acceptor and the limit on
    /// connections.
    pub async fn serve<F>(
        &mut self,
        server: impl FnOnce(TcpListener, Acceptor, usize) -> F,
    ) -> Result<(), Fault>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (address, deadline) = (self.address, Instant::now() + BIND_TIMEOUT);
        let listener = loop {
            match bind(address) {
                Ok(listener) => break listener,
                Err(why) if why.kind() == io::ErrorKind::AddrInUse && Instant::now() < deadline => {
                    sleep(RETRY_INTERVAL).await;
                }
                Err(why) => return Err(Fault::Fatal(format!("cannot listen on {address}: {why}"))),
            }
        };
        tracing::info!(task = self.task, "listening on {address}");
        self.server.spawn(server(listener, self.acceptor.clone(), self.connections));
        Ok(())
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket_for(address)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Accepts the next connection. Errors are retried, since they mean a client that has left or a
/// lack of file descriptors.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(_) => sleep(RETRY_INTERVAL * 10).await,
        }
    }
}
