//! TLS on the port of a spout.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use gale_connector::{settings, tls};
use gale_operator::{Fault, Gate, Options};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

/// A client that says nothing has a place among `max_connections` for this long.
const HANDSHAKE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(2);

/// The options `tls_cert` and `tls_key`.
#[derive(Clone)]
pub struct Identity {
    certificate: String,
    key: String,
}

impl Identity {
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

    fn load(&self, gate: &Gate) -> Result<Arc<ServerConfig>, String> {
        let Self { certificate, key } = self;
        let (chain, secret) = (tls::certificates(gate, certificate)?, tls::private_key(gate, key)?);
        let mut config = ServerConfig::builder_with_provider(tls::provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
            .map_err(|error| format!("{key} is not a usable key for {certificate}: {error}"))?;
        // A client that closes with a ticket unread resets the connection, and loses its last lines.
        config.send_tls13_tickets = 0;
        Ok(config.into())
    }

    async fn renew(self, gate: Gate, present: watch::Sender<Arc<ServerConfig>>) {
        let mut trouble = None;
        loop {
            sleep(RENEWAL).await;
            let (identity, gate) = (self.clone(), gate.clone());
            let Ok(loaded) = spawn_blocking(move || identity.load(&gate)).await else { return };
            let error = loaded.map(|renewed| present.send_replace(renewed)).err();
            if let Some(error) = error.as_ref().filter(|it| Some(*it) != trouble.as_ref()) {
                tracing::warn!("{error}; going on with the certificate from before");
            }
            trouble = error;
        }
    }
}

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// The default speaks no TLS.
#[derive(Clone, Default)]
pub struct Greeter(Option<watch::Receiver<Arc<ServerConfig>>>);

impl Greeter {
    /// It takes up renewed files for as long as `tasks` lasts.
    pub async fn new(
        identity: Identity,
        gate: &Gate,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, Fault> {
        let (first, own_gate) = (identity.clone(), gate.clone());
        let (sender, present) =
            watch::channel(settings::off_thread(move || first.load(&own_gate)).await?);
        tasks.spawn(identity.renew(gate.clone(), sender));
        Ok(Self(Some(present)))
    }

    /// Gives nothing if the handshake fails. Anyone can bring that about, so it is no warning.
    pub async fn greet(&self, stream: TcpStream, peer: SocketAddr) -> Option<Box<dyn Connection>> {
        let Some(present) = &self.0 else { return Some(Box::new(stream)) };
        let acceptor = TlsAcceptor::from(present.borrow().clone());
        let secured = timeout(HANDSHAKE, acceptor.accept(stream)).await;
        let secured = secured.unwrap_or_else(|late| Err(late.into()));
        let secured = secured.inspect_err(|why| tracing::debug!("no TLS with {peer}: {why}"));
        Some(Box::new(secured.ok()?))
    }
}
