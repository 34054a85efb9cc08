//! TLS settings for the daemons' gRPC and HTTP ports, and for their clients.

use std::path::Path;
use std::sync::Arc;

pub use gale_tls::provider;
use gale_tls::{LocalFiles, PemSource, Reload, ServerCertificate};
pub use tokio_rustls::TlsAcceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// Settings for a client that trusts the certificates in `ca`, or else the system's.
pub fn client(ca: Option<&Path>) -> Result<ClientTlsConfig, String> {
    // Installing fails only if the process has a provider already.
    provider().install_default().ok();
    let Some(ca) = ca else { return Ok(ClientTlsConfig::new().with_native_roots()) };
    LocalFiles.certificates(ca)?;
    Ok(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(LocalFiles.pem(ca)?)))
}

/// The certificate and key that a client presents for mutual TLS.
pub fn identity(certificate: &Path, key: &Path) -> Result<Identity, String> {
    LocalFiles.certified_key(certificate, key)?;
    Ok(Identity::from_pem(LocalFiles.pem(certificate)?, LocalFiles.pem(key)?))
}

/// An acceptor that reloads the files when they change, so that a renewal needs no restart.
pub fn server(certificate: &Path, key: &Path) -> Result<TlsAcceptor, String> {
    let certificate = ServerCertificate::load(LocalFiles, certificate, key, Reload::AtHandshake)?;
    let mut config = certificate.server_config()?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(Arc::new(config).into())
}
