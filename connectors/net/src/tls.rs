//! The TLS acceptor on the port of an `http` or `socket` spout.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use gale_connector::settings;
use gale_connector::tls::AllowedFiles;
use gale_operator::{Fault, Gate, Options};
use gale_tls::{Reload, ServerCertificate};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

/// A silent client occupies one of `max_connections` for at most this long.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// The options `tls_cert` and `tls_key`.
pub struct TlsFiles {
    certificate: String,
    key: String,
}

impl TlsFiles {
    pub fn read(options: &mut Options<'_>) -> Option<Self> {
        let (given, missing) = match (options.text("tls_cert"), options.text("tls_key")) {
            (Some(certificate), Some(key)) => {
                return Some(Self { certificate: certificate.into(), key: key.into() });
            }
            (None, None) => return None,
            (Some(_), None) => ("tls_cert", "tls_key"),
            (None, Some(_)) => ("tls_key", "tls_cert"),
        };
        options.refuse(given, format!("TLS needs `{missing}` too"), "give both, or neither");
        None
    }
}

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// Does the TLS handshake of each new connection. The default is for a port without TLS.
#[derive(Clone, Default)]
pub struct Acceptor(Option<TlsAcceptor>);

impl Acceptor {
    /// Loads the certificate, and adds a task to `tasks` that reloads the files at intervals.
    pub async fn new(
        TlsFiles { certificate, key }: TlsFiles,
        gate: &Gate,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, Fault> {
        let files = AllowedFiles(gate.clone());
        let load = move || {
            ServerCertificate::load(files, certificate.as_ref(), key.as_ref(), Reload::OnRequest)
        };
        let certificate = settings::off_thread(load).await?;
        let mut config = certificate.server_config().map_err(Fault::Fatal)?;
        // A client that closes with a ticket unread resets the connection, and loses its last lines.
        config.send_tls13_tickets = 0;
        tasks.spawn(reload_at_intervals(certificate));
        Ok(Self(Some(Arc::new(config).into())))
    }

    /// Returns `None` if the handshake fails. Any client can cause that, so it is not logged as a
    /// warning.
    pub async fn handshake(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
    ) -> Option<Box<dyn Connection>> {
        let Some(acceptor) = &self.0 else { return Some(Box::new(stream)) };
        let secured = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await;
        let secured = secured.unwrap_or_else(|late| Err(late.into()));
        let secured = secured.inspect_err(|why| tracing::debug!("no TLS with {peer}: {why}"));
        Some(Box::new(secured.ok()?))
    }
}

async fn reload_at_intervals(certificate: Arc<ServerCertificate<AllowedFiles>>) {
    loop {
        sleep(RELOAD_INTERVAL).await;
        let certificate = certificate.clone();
        if spawn_blocking(move || certificate.reload()).await.is_err() {
            return;
        }
    }
}
